//! A host that has no back end. There is no code to install.

use super::thunk::Thunk;
use std::{io, ops::Range};

/// Whether code can be run on this host.
pub const IS_SUPPORTED: bool = false;

/// Whether a call leaves its return address on the stack.
pub const CALL_PUSHES_RETURN_ADDRESS: bool = false;

/// Never called on this host.
pub fn append_thunk(_: &mut Vec<u8>, _: i32, _: Thunk) -> usize {
    unreachable!("there is no back end")
}

/// Never called on this host.
pub fn link_call(_: &mut [u8; 4], _: i64) -> Option<()> {
    unreachable!("there is no back end")
}

pub(crate) enum Pages {}

impl Pages {
    pub fn map(_: usize) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn range(&self) -> Range<usize> {
        match *self {}
    }

    /// # Safety
    /// As on other hosts.
    pub unsafe fn write(&self, _: usize, _: &[u8]) -> io::Result<()> {
        match *self {}
    }
}
