//! Systems that have no timers of a thread's CPU time.

use super::unwind::Registers;
use std::{convert::Infallible, io, marker::PhantomData};

pub(super) struct Timer<T>(Infallible, PhantomData<T>);

impl<T> Timer<T> {
    /// # Safety
    /// As on Linux.
    pub unsafe fn start(_: T, _: fn(&mut T, Registers, u64)) -> io::Result<Self> {
        Err(io::Error::new(
            io::ErrorKind::Unsupported,
            "sampling needs Linux",
        ))
    }

    pub fn stop(self) -> T {
        match self.0 {}
    }
}

pub(super) fn read(_: usize, _: &mut [usize]) -> bool {
    false
}
