//! What the steps of `collectgarbage` have paid towards a full collection.
//!
//! No collection is incremental, so a step only adds credit, and a collection runs once the credit
//! covers the bytes to mark. A step without a size starts out generous, for the program that takes a
//! few to see an object go. It shrinks with each collection that steps bring about, for the program
//! that takes one in every frame.

const LARGEST_STEP: usize = 1 << 20;
/// A step halves at most this often, to 1 KiB.
const MAX_HALVINGS: usize = 10;
/// How many halvings one collection of a large heap causes, if no program could be waiting for it.
const UNOBSERVED_HALVINGS: usize = 4;

#[derive(Default)]
pub(crate) struct Steps {
    credit: usize,
    /// The bytes that steps have had marked lately. Each [`LARGEST_STEP`] of them halves a step.
    spent: usize,
    is_paid: bool,
}

impl Steps {
    /// Counts a step of `bytes`, or of the usual size for zero. Tells whether the steps so far and the
    /// heap's growth cover a collection that marks `live` bytes.
    pub fn take(&mut self, bytes: usize, growth: usize, live: usize, is_observable: bool) -> bool {
        let usual = LARGEST_STEP >> (self.spent / LARGEST_STEP);
        self.credit = self
            .credit
            .saturating_add(if bytes == 0 { usual } else { bytes });
        self.is_paid = self.credit.saturating_add(growth) > live;
        if self.is_paid && bytes == 0 {
            let halvings = if is_observable {
                1
            } else {
                UNOBSERVED_HALVINGS
            };
            self.spent += live.min(halvings * LARGEST_STEP);
            self.spent = self.spent.min(MAX_HALVINGS * LARGEST_STEP);
        }
        self.is_paid
    }

    /// Starts afresh after a full collection. One that had another cause lets steps grow again.
    pub fn note_collection(&mut self) {
        self.credit = 0;
        if !std::mem::take(&mut self.is_paid) {
            self.spent = self.spent.saturating_sub(LARGEST_STEP);
        }
    }
}
