//! The objects that have a finalizer, and the queue of those whose finalizer is due.

use std::collections::VecDeque;
use std::ops::Range;

use crate::heap::Attention;
use crate::raw::FINALIZABLE;
use crate::{Heap, Value};

#[derive(Default)]
pub(crate) struct Finalizers {
    /// In the order of registration.
    pub registered: Vec<Value>,
    /// How many of `registered` have been through a minor collection.
    settled: usize,
    pub(super) pending: VecDeque<Value>,
}

impl Finalizers {
    /// The entries of `registered` that may be young.
    pub(super) fn take_recent(&mut self) -> Range<usize> {
        let end = self.registered.len();
        std::mem::replace(&mut self.settled, end)..end
    }
}

impl Heap {
    /// The next unreachable object whose `__gc` is to be called.
    pub fn next_finalizer(&mut self) -> Option<Value> {
        let next = self.finalizers.pending.pop_front();
        if self.finalizers.pending.is_empty() {
            self.lower(Attention::Finalizers);
        }
        next.inspect(|object| object.object().set_flag(FINALIZABLE, false))
    }

    /// Makes every finalizer due, as closing the state does.
    ///
    /// # Panics
    /// If one was registered since the last collection; run a minor one first.
    pub fn queue_all_finalizers(&mut self) {
        assert!(
            self.finalizers.take_recent().is_empty(),
            "an object to finalize may be young"
        );
        self.finalizers
            .pending
            .extend(self.finalizers.registered.drain(..).rev());
        self.finish_queueing();
    }

    /// Queues the unmarked objects, latest registration first, and brings them back to life.
    pub(super) fn queue_finalizers(&mut self) {
        let mut registered = std::mem::take(&mut self.finalizers.registered);
        let due: Vec<Value> = registered
            .extract_if(.., |&mut object| !self.is_marked(object))
            .collect();
        self.finalizers.registered = registered;
        for object in due.into_iter().rev() {
            self.mark(object);
            self.finalizers.pending.push_back(object);
        }
        self.finish_queueing();
    }

    fn finish_queueing(&mut self) {
        self.finalizers.settled = self.finalizers.registered.len();
        if !self.finalizers.pending.is_empty() {
            self.raise(Attention::Finalizers);
        }
    }
}
