//! `stdin`, `stdout` and `stderr` on Unix. They are macros, for which each C library has other symbols.

use std::ptr::NonNull;

use libc::FILE;

use super::Standard;

cfg_select! {
    // These must be the library's own: glibc shows a prompt before a read only if it is in `stdout`.
    any(target_os = "linux", target_os = "freebsd", target_vendor = "apple") => {
        // SAFETY: the C library defines these three, and nothing here assigns them.
        unsafe extern "C" {
            #[cfg_attr(not(target_os = "linux"), link_name = "__stdinp")]
            safe static stdin: NonNull<FILE>;
            #[cfg_attr(not(target_os = "linux"), link_name = "__stdoutp")]
            safe static stdout: NonNull<FILE>;
            #[cfg_attr(not(target_os = "linux"), link_name = "__stderrp")]
            safe static stderr: NonNull<FILE>;
        }

        pub(crate) fn standard(which: Standard) -> NonNull<FILE> {
            match which {
                Standard::Input => stdin,
                Standard::Output => stdout,
                Standard::Error => stderr,
            }
        }
    }
    _ => {
        pub(crate) use on_descriptor as standard;
    }
}

/// The process's one stream of ours on a standard descriptor. It needs nothing beyond POSIX.
#[allow(dead_code, reason = "some hosts have their own streams")]
pub(crate) fn on_descriptor(which: Standard) -> NonNull<FILE> {
    use std::sync::OnceLock;

    static ADDRESSES: [OnceLock<usize>; 3] = [const { OnceLock::new() }; 3];
    let address = ADDRESSES[which as usize].get_or_init(|| {
        let (descriptor, mode) = match which {
            Standard::Input => (libc::STDIN_FILENO, c"r"),
            Standard::Output => (libc::STDOUT_FILENO, c"w"),
            Standard::Error => (libc::STDERR_FILENO, c"w"),
        };
        // SAFETY: the mode and the path are C strings, and only an open stream is set up.
        unsafe {
            let mut stream = libc::fdopen(descriptor, mode.as_ptr());
            if stream.is_null() {
                // The descriptor is not open that way, as under `nohup`. Nor is this stream, so each
                // use fails as it should.
                let opposite = if mode == c"r" { c"w" } else { c"r" };
                stream = libc::fopen(c"/dev/null".as_ptr(), opposite.as_ptr());
            } else if let Standard::Error = which {
                libc::setvbuf(stream, std::ptr::null_mut(), libc::_IONBF, 0);
            }
            stream.expose_provenance()
        }
    });
    NonNull::new(std::ptr::with_exposed_provenance_mut(*address)).expect("a stream can be opened")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_descriptor_has_one_stream() {
        for (which, descriptor) in [(Standard::Output, 1), (Standard::Error, 2)] {
            let stream = on_descriptor(which);
            assert_eq!(stream, on_descriptor(which));
            // SAFETY: the stream is open.
            assert_eq!(unsafe { libc::fileno(stream.as_ptr()) }, descriptor);
        }
    }
}
