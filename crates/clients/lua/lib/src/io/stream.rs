//! The C library's streams. Lua's files are defined in their terms: buffering modes, reading and
//! writing through one position, pipes to a shell.

use std::cell::Cell;
use std::ffi::c_int;
use std::io::{Error, ErrorKind, Result};
use std::ptr::NonNull;

use crate::platform::{self, Standard, check};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    Standard,
    File,
    Pipe,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Input,
    Output,
}

/// An open stream, which is closed when dropped unless it is a standard one.
pub(crate) struct Stream {
    file: NonNull<libc::FILE>,
    pub origin: Origin,
    /// Which way data last went through the buffer.
    direction: Cell<Option<Direction>>,
}

/// Flushes every stream.
pub(crate) fn flush_all() {
    // SAFETY: a null stream stands for all of them.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

impl Stream {
    fn new(file: NonNull<libc::FILE>, origin: Origin) -> Stream {
        Stream {
            file,
            origin,
            direction: Cell::new(None),
        }
    }

    pub fn standard_input() -> Stream {
        Stream::new(platform::standard(Standard::Input), Origin::Standard)
    }

    pub fn standard_output() -> Stream {
        Stream::new(platform::standard(Standard::Output), Origin::Standard)
    }

    pub fn standard_error() -> Stream {
        Stream::new(platform::standard(Standard::Error), Origin::Standard)
    }

    pub fn open(path: &[u8], mode: &[u8]) -> Result<Stream> {
        Ok(Stream::new(platform::open(path, mode)?, Origin::File))
    }

    pub fn temporary() -> Result<Stream> {
        Ok(Stream::new(platform::open_temporary()?, Origin::File))
    }

    pub fn pipe(command: &[u8], mode: &[u8]) -> Result<Stream> {
        // The child's output is to come after ours.
        flush_all();
        Ok(Stream::new(
            platform::open_pipe(command, mode)?,
            Origin::Pipe,
        ))
    }

    pub fn address(&self) -> usize {
        self.file.as_ptr() as usize
    }

    pub fn is_standard_output(&self) -> bool {
        self.file == platform::standard(Standard::Output)
    }

    /// Closes the stream, and returns the wait status of a pipe's process.
    pub fn close(self) -> Result<c_int> {
        let status = std::mem::ManuallyDrop::new(self).release();
        check(status != -1).map(|()| status)
    }

    fn release(&mut self) -> c_int {
        // SAFETY: the stream is open, and both callers give it up.
        unsafe {
            match self.origin {
                Origin::Standard => 0,
                Origin::File => libc::fclose(self.file.as_ptr()),
                Origin::Pipe => platform::pclose(self.file.as_ptr()),
            }
        }
    }

    /// Comes before each run of reads, and forgets an earlier failure or end of file. C leaves a
    /// read undefined unless the writes before it were flushed, and glibc can drop them.
    pub fn start_reading(&self) -> Result<()> {
        if self.direction.replace(Some(Direction::Input)) == Some(Direction::Output) {
            self.flush()?;
        }
        // SAFETY: the stream is open.
        unsafe { platform::clearerr(self.file.as_ptr()) };
        Ok(())
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        if self.direction.replace(Some(Direction::Output)) == Some(Direction::Input) {
            // C asks for a seek between a read and a write. A stream that refuses has no position.
            self.seek(libc::SEEK_CUR, 0).ok();
        }
        // SAFETY: the stream is open, and the length is the slice's.
        check(
            unsafe { libc::fwrite(bytes.as_ptr().cast(), 1, bytes.len(), self.file.as_ptr()) }
                == bytes.len(),
        )
    }

    pub fn flush(&self) -> Result<()> {
        // SAFETY: the stream is open.
        check(unsafe { libc::fflush(self.file.as_ptr()) } == 0)
    }

    /// Moves the position, and returns the new one.
    pub fn seek(&self, whence: c_int, offset: i64) -> Result<i64> {
        // SAFETY: the stream is open.
        unsafe {
            check(platform::seek(self.file.as_ptr(), offset, whence) == 0)
                .map(|()| platform::tell(self.file.as_ptr()))
        }
    }

    pub fn set_buffering(&self, mode: c_int, size: usize) -> Result<()> {
        let size = platform::buffer_size(size);
        // SAFETY: the stream is open, and supplies its own buffer.
        check(unsafe { libc::setvbuf(self.file.as_ptr(), std::ptr::null_mut(), mode, size) } == 0)
    }

    /// Whether an operation has failed since [`Stream::start_reading`].
    pub fn status(&self) -> Result<()> {
        // SAFETY: the stream is open.
        check(unsafe { libc::ferror(self.file.as_ptr()) } == 0)
    }

    #[inline]
    pub fn next_byte(&self) -> Option<u8> {
        // SAFETY: the stream is open. Only standard input can be shared with another thread, and a
        // host that runs several states must not let two of them read it at once.
        u8::try_from(unsafe { platform::getc_unlocked(self.file.as_ptr()) }).ok()
    }

    pub fn peek(&self) -> Option<u8> {
        let byte = self.next_byte()?;
        // SAFETY: the stream is open, and one byte can always be pushed back.
        unsafe { libc::ungetc(byte.into(), self.file.as_ptr()) };
        Some(byte)
    }

    /// Fills `buffer`, unless the stream ends or fails first, and returns the number of bytes read.
    pub fn fill(&self, buffer: &mut [u8]) -> usize {
        // SAFETY: the stream is open, and the length is the slice's.
        unsafe {
            libc::fread(
                buffer.as_mut_ptr().cast(),
                1,
                buffer.len(),
                self.file.as_ptr(),
            )
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.release();
    }
}

/// An error as `strerror` words it.
pub(crate) fn describe_error(error: &Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// Whether the reader at the other end has gone.
pub(crate) fn is_broken_pipe(error: &Error) -> bool {
    error.kind() == ErrorKind::BrokenPipe
}
