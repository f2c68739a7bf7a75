//! A host that has no back end. With no [`Backend`](crate::Backend), there is no code to install.

use super::Thunk;
use cranelift_codegen::{binemit::Reloc, isa};
use std::env::consts::{ARCH, OS};
use std::{io, ops::Range};

pub(crate) const CALL_PUSHES_RETURN_ADDRESS: bool = false;

pub(crate) fn isa() -> Result<isa::Builder, String> {
    Err(format!("there is no back end for {OS} on {ARCH}"))
}

pub(crate) fn append_thunk(_: &mut Vec<u8>, _: i32, _: Thunk) -> usize {
    unreachable!("there is no back end")
}

pub(crate) fn link_call(_: Reloc, _: &mut [u8; 4], _: i64) -> Option<()> {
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
