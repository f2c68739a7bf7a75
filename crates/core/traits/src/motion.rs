//! What code motion asks and changes.

use crate::{BlockId, InstId, ValueId};

/// What it takes to keep a value alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValueKind {
    /// Nothing, as for a constant or a reserved register.
    Free,
    /// A register.
    Plain,
    /// A register, and a root slot across a collection.
    Traced,
    /// A register. It is derived if it is computed from a derived pointer.
    Pointer,
    /// An address inside an object that may move, so it must not live across a collection.
    Derived,
}

/// How an instruction depends on where collections happen, beyond what its effects say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Safepoints {
    /// Not at all.
    Indifferent,
    /// It may collect only because it allocates something with no identity, such as a box. So it
    /// can be moved and copied.
    Boxes,
    /// It reads memory that a collection may change or leave stale, so it cannot pass one.
    Disturbed,
    /// It is right only while no collection is put before it, as is a store without its barrier.
    Reliant,
}

/// The facts that decide whether moving an instruction is legal and whether it pays.
pub trait Motion {
    /// What it takes to keep `value` alive.
    fn value_kind(&self, value: ValueId) -> ValueKind;

    /// How `inst` depends on where collections happen.
    fn safepoints(&self, _inst: InstId) -> Safepoints {
        Safepoints::Indifferent
    }

    /// Whether a block can be put on the `edge`-th edge of `block`.
    fn can_split(&self, _block: BlockId, _edge: usize) -> bool {
        true
    }

    /// Whether an exit can compute the result of `inst` from its operands. Only asked of
    /// instructions that could be moved and that read no memory.
    fn can_defer(&self, _inst: InstId) -> bool {
        false
    }

    /// Whether `inst` already is left to the exits, which therefore keep its operands alive.
    fn is_deferred(&self, _inst: InstId) -> bool {
        false
    }
}

/// An IR whose instructions can be moved and copied. It need only be valid after the last edit.
///
/// Copies are made first, then uses are changed, then blocks and edges get their instructions.
/// Ids stay valid throughout, and a copy can be asked about before it is in a block.
pub trait MoveCode {
    /// Makes a copy of `inst`, which has one result, in no block. Returns it and its result.
    fn duplicate(&mut self, inst: InstId) -> (InstId, ValueId);

    /// Changes the `index`-th of the [operands](crate::DataFlow::operands) of `inst`.
    fn set_operand(&mut self, inst: InstId, index: usize, value: ValueId);

    /// Changes the `index`-th of the [arguments](crate::Layout::edge_args) of an edge.
    fn set_edge_arg(&mut self, block: BlockId, edge: usize, index: usize, value: ValueId);

    /// Makes `insts` the instructions of `block`. The terminator stays the same, and each
    /// instruction that leaves the block is given to another one by an earlier or later call.
    fn set_insts(&mut self, block: BlockId, insts: &[InstId]);

    /// Leads the `edge`-th edge of `block` to a new block that runs `insts` and then jumps on with
    /// the edge's arguments.
    fn split_edge(&mut self, block: BlockId, edge: usize, insts: &[InstId]);

    /// Leaves `insts` to the exits that need them. Nothing else uses their results. It is the last
    /// edit, and only names instructions that [can be deferred](Motion::can_defer). Each is then
    /// in no block or [is deferred](Motion::is_deferred).
    fn defer(&mut self, _insts: &[InstId]) {}
}
