//! Finding the objects whose finalizer is due, and handing them out.

use crate::heap::Attention;
use crate::raw::FINALIZABLE;
use crate::{Heap, Value};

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
        self.finalizers.settle();
        if !self.finalizers.pending.is_empty() {
            self.raise(Attention::Finalizers);
        }
    }
}
