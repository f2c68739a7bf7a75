//! Control flow, data flow, and the layout that joins them.

use crate::{BlockId, InstId, ValueId};

/// A control-flow graph.
///
/// Unreachable blocks, irreducible loops, duplicate edges and critical edges are all allowed.
pub trait ControlFlow {
    /// One more than the largest block id. Ids need not all be in use.
    fn block_bound(&self) -> usize;

    /// The block where execution starts.
    fn entry(&self) -> BlockId;

    /// The target of each edge that leaves `block`, in the same order on every call.
    ///
    /// Only asked of blocks that the entry reaches.
    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId>;
}

/// What each instruction reads and defines.
///
/// A value that is neither a result nor a block parameter, such as a constant or an argument of
/// the function, is taken to be available everywhere.
pub trait DataFlow {
    /// One more than the largest instruction id.
    fn inst_bound(&self) -> usize;

    /// One more than the largest value id.
    fn value_bound(&self) -> usize;

    /// The values that `inst` reads, without its edges' arguments and its frame state.
    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId>;

    /// The values that `inst` defines. A terminator's results may be arguments of its own edges.
    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId>;
}

/// Where instructions and merges are. An IR with phis presents them as block parameters.
pub trait Layout: ControlFlow + DataFlow {
    /// The instructions of `block` in order, without phis. The last one is its terminator.
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId>;

    /// The parameters of `block`.
    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId>;

    /// One value for each parameter of the `edge`-th successor of `block`.
    ///
    /// The passes treat two edges between the same blocks separately. If your phis have one input
    /// for each predecessor, split such edges first.
    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId>;

    /// How often the `edge`-th edge of `block` is taken, relative to the block's other edges.
    fn edge_weight(&self, _block: BlockId, _edge: usize) -> u32 {
        1
    }
}
