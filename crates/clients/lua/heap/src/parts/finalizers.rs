//! The objects that have a finalizer, and the queue of those whose finalizer is due.

use std::collections::VecDeque;
use std::ops::Range;

use crate::Value;

#[derive(Default)]
pub(crate) struct Finalizers {
    /// In the order of registration.
    pub registered: Vec<Value>,
    /// How many of `registered` have been through a minor collection.
    settled: usize,
    pub pending: VecDeque<Value>,
}

impl Finalizers {
    /// The entries of `registered` that may be young.
    pub fn take_recent(&mut self) -> Range<usize> {
        let end = self.registered.len();
        std::mem::replace(&mut self.settled, end)..end
    }

    /// Notes that no entry of `registered` is young.
    pub fn settle(&mut self) {
        self.settled = self.registered.len();
    }
}
