//! What pretenuring asks and changes. It needs no control flow.

use crate::{DataFlow, InstId, ValueId};

/// A function as a graph of values, without blocks or order.
pub trait ValueGraph: DataFlow {
    /// Every instruction that can run, in the same order on every call.
    fn instructions(&self) -> impl Iterator<Item = InstId>;

    /// A pair `(merge, input)` for each value that a phi, a block parameter or a select can give.
    ///
    /// Inputs that are never objects, such as null, are best left out: a merge of those with old
    /// objects then counts as old.
    fn merge_inputs(&self) -> impl Iterator<Item = (ValueId, ValueId)>;

    /// The allocations whose space cannot change, as when several share one bump of a pointer.
    fn fixed_allocations(&self) -> impl Iterator<Item = InstId> {
        core::iter::empty()
    }
}

/// An IR whose allocations can be moved to the old space.
pub trait Tenure {
    /// Makes `allocation` allocate in the old space.
    fn tenure(&mut self, allocation: InstId);

    /// Gives `store` its write barrier back, if it was left out because the object was young.
    fn restore_barrier(&mut self, store: InstId);
}
