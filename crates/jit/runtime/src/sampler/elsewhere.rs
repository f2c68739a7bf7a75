//! Hosts that cannot be sampled.

use super::unwind::Registers;
use std::{convert::Infallible, io, marker::PhantomData};

pub(super) struct Timer<T>(Infallible, PhantomData<T>);

impl<T> Timer<T> {
    /// # Safety
    /// As on Linux.
    pub unsafe fn start(_: T, _: fn(&mut T, Registers, u64)) -> io::Result<Self> {
        Err(unsupported())
    }

    pub fn stop(self) -> T {
        match self.0 {}
    }
}

pub(super) enum Reader {}

impl Reader {
    pub fn new() -> io::Result<Self> {
        Err(unsupported())
    }

    pub fn read(&self, _: usize, _: &mut [usize]) -> bool {
        match *self {}
    }
}

fn unsupported() -> io::Error {
    let why = "sampling needs Linux on x86-64 or AArch64";
    io::Error::new(io::ErrorKind::Unsupported, why)
}
