//! What differs from one host to the next, apart from its C convention.
//!
//! A host is a processor module and a way to write code pages. A processor module has:
//!
//! - `append_thunk` and `link_call`: the bytes of a [`Thunk`], and of a call to one.
//! - `CALL_PUSHES_RETURN_ADDRESS`. A stack walk starts at an address with the newest frame's return
//!   address just below it. Where a call pushes that, the start is the frame's stack pointer.
//!   Elsewhere a thunk writes a frame record, which also has the frame pointer.

#[cfg(any(test, all(target_arch = "aarch64", target_os = "macos")))]
mod chunks;
mod thunk;

cfg_select! {
    all(target_arch = "aarch64", target_os = "macos") => {
        mod aarch64;
        mod apple_pages;
        use {aarch64 as processor, apple_pages as pages};
    }
    all(
        target_arch = "aarch64",
        target_os = "linux",
        target_endian = "little",
        target_pointer_width = "64",
    ) => {
        mod aarch64;
        mod protected_pages;
        use {aarch64 as processor, protected_pages as pages};
    }
    all(
        target_arch = "x86_64",
        target_pointer_width = "64",
        any(
            target_os = "linux",
            target_os = "macos",
            target_os = "windows",
            target_os = "android",
            target_os = "freebsd",
            target_os = "netbsd",
            target_os = "openbsd",
            target_os = "illumos",
        ),
    ) => {
        mod protected_pages;
        mod x86_64;
        use {protected_pages as pages, x86_64 as processor};
    }
    _ => {
        mod unsupported;
        use unsupported::{self as pages, self as processor};
    }
}

pub(crate) use pages::Pages;
pub use processor::{CALL_PUSHES_RETURN_ADDRESS, IS_SUPPORTED, append_thunk, link_call};
pub use thunk::Thunk;

/// A size that is a whole number of pages on every host: they have 4, 16 or 64 KiB.
pub(crate) const CHUNK_BYTES: usize = 1 << 20;
