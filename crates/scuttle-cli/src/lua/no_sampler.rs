//! The sampler of systems that have no timers of CPU time.

use std::io;

pub enum Sampler {}

impl Sampler {
    pub fn start() -> io::Result<Self> {
        Err(io::Error::other("sampling needs Linux"))
    }

    pub fn drain(&self, _: impl FnMut(usize)) {
        match *self {}
    }
}
