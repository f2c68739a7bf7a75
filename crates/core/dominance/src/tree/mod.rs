//! The dominator tree and the questions that it answers.

mod build;
mod rows;
mod semi_nca;

pub use rows::Edge;

use alloc::vec::Vec;
use core::iter;
use index_vec::IndexVec;
use rows::{Node, Scratch};
use scuttle_traits::{BlockId, ControlFlow};

/// The dominators of a graph, with its edges in both directions and its usual orders.
///
/// A block that the entry does not reach is in no list and no order. It dominates nothing and
/// nothing dominates it, not even itself. The same holds for a block made after the tree.
///
#[doc = example!(
    "&[&[1, 2], &[3], &[3], &[]]",
    "assert_eq!(tree.immediate_dominator(b(3)), Some(b(0)));",
    "assert!(!tree.dominates(b(1), b(3)));",
    "assert_eq!(tree.predecessors(b(3)).len(), 2);",
)]
#[derive(Clone, Debug, Default)]
pub struct DominatorTree {
    nodes: IndexVec<BlockId, Node>,
    successors: Vec<BlockId>,
    incoming: Vec<Edge>,
    preorder: Vec<BlockId>,
    reverse_postorder: Vec<BlockId>,
    /// The blocks in the order in which the depth-first search found them.
    visits: Vec<semi_nca::Visit>,
    scratch: Scratch,
}

impl DominatorTree {
    /// The dominator tree of `graph`.
    ///
    /// # Panics
    /// If the entry or a successor is not below the graph's block bound.
    pub fn new(graph: &impl ControlFlow) -> Self {
        let mut tree = Self::default();
        tree.compute(graph);
        tree
    }

    /// Replaces this tree by that of `graph`, reusing its memory.
    ///
    /// # Panics
    /// If the entry or a successor is not below the graph's block bound.
    pub fn compute(&mut self, graph: &impl ControlFlow) {
        self.search(graph);
        self.finish();
    }

    #[inline]
    fn node(&self, block: BlockId) -> &Node {
        self.nodes.get(block).unwrap_or(&Node::UNREACHABLE)
    }

    /// The graph's block bound when the tree was computed.
    #[inline]
    pub fn block_bound(&self) -> usize {
        self.nodes.len()
    }

    /// Whether a path leads from the entry to `block`.
    #[inline]
    pub fn is_reachable(&self, block: BlockId) -> bool {
        self.node(block).visited != 0
    }

    /// The last block before `block` on every path to it. The entry has none.
    #[inline]
    pub fn immediate_dominator(&self, block: BlockId) -> Option<BlockId> {
        let node = self.node(block);
        (node.depth != 0).then_some(node.parent)
    }

    /// How many other blocks dominate `block`.
    #[inline]
    pub fn depth(&self, block: BlockId) -> u32 {
        self.node(block).depth
    }

    /// Whether every path to `b` passes through `a`, as it does if they are one block.
    /// Takes constant time.
    #[inline]
    pub fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        let (a, b) = (self.node(a).subtree, self.node(b).subtree);
        b.start.wrapping_sub(a.start) < a.len
    }

    /// Whether `a` dominates `b` and is another block.
    #[inline]
    pub fn strictly_dominates(&self, a: BlockId, b: BlockId) -> bool {
        a != b && self.dominates(a, b)
    }

    /// The deepest block that dominates both, unless one is unreachable. Takes O(log V) time.
    pub fn nearest_common_dominator(&self, a: BlockId, b: BlockId) -> Option<BlockId> {
        if !self.is_reachable(b) {
            return None;
        }
        self.nearest_dominator_where(a, |block| self.dominates(block, b))
    }

    /// The deepest dominator of `block`, itself included, that passes `test`.
    ///
    /// Whatever dominates a block that passes must pass too. Asks `test` O(log V) times.
    pub fn nearest_dominator_where(
        &self,
        mut block: BlockId,
        mut test: impl FnMut(BlockId) -> bool,
    ) -> Option<BlockId> {
        if !self.is_reachable(block) {
            return None;
        }
        while !test(block) {
            let parent = self.immediate_dominator(block)?;
            let jump = self.nodes[block].jump;
            block = if jump == parent || test(jump) {
                parent
            } else {
                jump
            };
        }
        Some(block)
    }

    /// `block`, its immediate dominator, and so on up to the entry.
    pub fn dominators(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let first = self.is_reachable(block).then_some(block);
        iter::successors(first, |&block| self.immediate_dominator(block))
    }

    /// The blocks whose immediate dominator is `block`, in reverse postorder.
    pub fn children(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let mut rest = self.subtree(block).get(1..).unwrap_or_default();
        iter::from_fn(move || {
            let child = *rest.first()?;
            rest = &rest[self.nodes[child].subtree.len as usize..];
            Some(child)
        })
    }

    /// The blocks that `block` dominates, itself first: a slice of [`Self::preorder`].
    #[inline]
    pub fn subtree(&self, block: BlockId) -> &[BlockId] {
        let range = self.node(block).subtree.range();
        self.preorder.get(range).unwrap_or_default()
    }

    /// The reachable blocks in a preorder of the tree.
    ///
    /// As in reverse postorder, every edge but a [back edge](Self::is_back_edge) goes forward.
    #[inline]
    pub fn preorder(&self) -> &[BlockId] {
        &self.preorder
    }

    /// The position of `block` in [`Self::preorder`].
    #[inline]
    pub fn preorder_index(&self, block: BlockId) -> Option<usize> {
        let node = self.node(block);
        (node.visited != 0).then_some(node.subtree.start as usize)
    }

    /// The reachable blocks in reverse postorder of a search that takes successors in order.
    #[inline]
    pub fn reverse_postorder(&self) -> &[BlockId] {
        &self.reverse_postorder
    }

    /// The position of `block` in [`Self::reverse_postorder`].
    #[inline]
    pub fn reverse_postorder_index(&self, block: BlockId) -> Option<usize> {
        let node = self.node(block);
        (node.visited != 0).then_some(node.reverse_postorder as usize)
    }

    /// Whether the edge from `from` to `to` closes a loop, reducible or not.
    #[inline]
    pub fn is_back_edge(&self, from: BlockId, to: BlockId) -> bool {
        self.is_reachable(from)
            && self.node(to).reverse_postorder <= self.node(from).reverse_postorder
    }

    /// Whether a [back edge](Self::is_back_edge) leads to `block`, which then heads a loop.
    #[inline]
    pub fn is_header(&self, block: BlockId) -> bool {
        let last = self.incoming(block).last();
        last.is_some_and(|edge| self.is_back_edge(edge.from, block))
    }

    /// The target of each edge that leaves `block`.
    #[inline]
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[self.node(block).successors.range()]
    }

    /// The edges into `block` from reachable blocks, in reverse postorder of their sources.
    #[inline]
    pub fn incoming(&self, block: BlockId) -> &[Edge] {
        &self.incoming[self.node(block).incoming.range()]
    }

    /// The source of each of [`Self::incoming`]. A block is repeated for each of its edges.
    #[inline]
    pub fn predecessors(
        &self,
        block: BlockId,
    ) -> impl ExactSizeIterator<Item = BlockId> + DoubleEndedIterator + Clone {
        self.incoming(block).iter().map(|edge| edge.from)
    }

    /// How many edges leave reachable blocks.
    #[inline]
    pub fn edge_count(&self) -> usize {
        self.successors.len()
    }

    /// A number below [`Self::edge_count`] for `edge`, which must leave a reachable block.
    #[inline]
    pub fn edge_number(&self, edge: Edge) -> usize {
        (self.nodes[edge.from].successors.start + edge.index) as usize
    }

    /// Each block in depth-first order, with the position there of the block that led to it.
    pub(crate) fn search_order(&self) -> impl Iterator<Item = (BlockId, usize)> {
        self.visits
            .iter()
            .map(|visit| (visit.block, visit.parent as usize))
    }

    /// The position of a reachable `block` in [`Self::search_order`].
    pub(crate) fn search_index(&self, block: BlockId) -> usize {
        self.nodes[block].visited as usize - 1
    }
}
