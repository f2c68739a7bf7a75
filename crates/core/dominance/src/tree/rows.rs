//! The rows of the tree's tables.

use alloc::vec::Vec;
use core::ops::Range;
use scuttle_traits::BlockId;

/// An edge of the graph, named by where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    /// The block that it leaves.
    pub from: BlockId,
    /// Its position among that block's successors.
    pub index: u32,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Node {
    /// The immediate dominator. The entry names itself.
    pub parent: BlockId,
    /// A farther dominator, spaced so that any search up the tree takes O(log V) steps.
    pub jump: BlockId,
    pub depth: u32,
    /// The blocks that this one dominates, as positions in the preorder. Empty if unreachable.
    pub subtree: Span,
    /// One more than the position in `visits`, or zero if the search has not been here.
    pub visited: u32,
    pub reverse_postorder: u32,
    pub successors: Span,
    pub incoming: Span,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: u32,
    pub len: u32,
}

impl Span {
    pub const EMPTY: Self = Self { start: 0, len: 0 };

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }
}

impl Node {
    pub const UNREACHABLE: Self = Self {
        parent: BlockId::from_raw(0),
        jump: BlockId::from_raw(0),
        depth: 0,
        subtree: Span {
            start: u32::MAX,
            len: 0,
        },
        visited: 0,
        reverse_postorder: 0,
        successors: Span::EMPTY,
        incoming: Span::EMPTY,
    };
}

/// Memory that is kept only so that the next computation need not allocate.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    pub stack: Vec<Frame>,
    pub path: Vec<u32>,
}

/// A block that the search has entered, and the part of the successor table that it has yet to try.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame {
    pub block: BlockId,
    pub visit: u32,
    pub next: u32,
    pub end: u32,
}
