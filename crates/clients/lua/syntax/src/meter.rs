//! Counting the memory that compiling takes, so that the caller can refuse it.

use std::cell::Cell;

use crate::{Result, SyntaxError};

/// Memory is asked for in steps of this size. The first is free.
const STEP: usize = 256 << 10;
/// What the allocator adds to a small block, at most.
pub(crate) const BLOCK_OVERHEAD: usize = 24;

pub(crate) struct Meter<'a> {
    used: Cell<usize>,
    granted: Cell<usize>,
    ask: &'a dyn Fn(usize) -> bool,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(ask: &'a dyn Fn(usize) -> bool) -> Self {
        Self {
            used: Cell::new(0),
            granted: Cell::new(STEP),
            ask,
        }
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.used.update(|used| used + bytes);
    }

    pub(crate) fn subtract(&self, bytes: usize) {
        self.used.update(|used| used - bytes);
    }

    /// Asks for what has been added. Any loop whose length the source decides must come by here.
    pub(crate) fn check(&self, line: u32) -> Result<()> {
        if self.used.get() > self.granted.get() {
            self.granted.set(self.used.get() + STEP);
            if !(self.ask)(self.granted.get()) {
                return Err(SyntaxError::new(line, "not enough memory"));
            }
        }
        Ok(())
    }
}

/// The most that one entry of a hash table takes: in a table that has just doubled, and the old one.
pub(crate) const fn hashed_size<T>() -> usize {
    (size_of::<T>() + 1) * 7 / 2
}
