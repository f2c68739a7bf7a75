//! The parts of the C library that differ between Unix and Windows. Both modules have the same names.

use std::ffi::c_int;
use std::io::{Error, Result};

cfg_select! {
    windows => {
        mod windows;
        pub(crate) use windows::*;
    }
    _ => {
        mod standard_streams;
        mod unix;
        pub(crate) use unix::*;
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Standard {
    Input,
    Output,
    Error,
}

#[derive(Clone, Copy)]
pub(crate) enum Zone {
    Universal,
    Local,
}

/// The C library's last error, unless the call succeeded.
pub(crate) fn check(succeeded: bool) -> Result<()> {
    if succeeded { Ok(()) } else { Err(last_error()) }
}

/// No system takes a longer path, command or name of a variable.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// Refuses overlong text with the error `number`, before a copy that the heap's limit would not count.
fn check_length(text: &[u8], number: c_int) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(error_of(number));
    }
    Ok(())
}

/// For text with a zero in it, which C would cut short.
fn invalid_text() -> Error {
    error_of(libc::EINVAL)
}
