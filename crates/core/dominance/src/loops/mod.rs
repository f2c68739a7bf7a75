//! The loop forest and the questions that it answers.

mod headers;

use crate::{DominatorTree, Edge};
use alloc::{vec, vec::Vec};
use core::iter;
use index_vec::{Idx, IndexVec, index_vec};
use scuttle_traits::BlockId;

/// A loop. Ids follow a preorder of the forest, so a loop comes before those in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LoopId(u32);

impl LoopId {
    /// A number below [`LoopForest::len`], for looking up a table. The id also implements `Idx` of
    /// `index_vec` 0.1.
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

impl Idx for LoopId {
    #[inline]
    fn from_usize(index: usize) -> Self {
        Self(u32::try_from(index).expect("fewer than 2^32 loops"))
    }

    #[inline]
    fn index(self) -> usize {
        self.index()
    }
}

/// The loops of a graph and how they nest.
///
/// A loop is a largest set of reachable blocks that all lead to each other. Its header is the one
/// that a depth-first search finds first, and its inner loops are the loops that remain without
/// the header. Where the header dominates the rest, this is the natural loop of its back edges.
/// Otherwise the loop is *irreducible*: it can be entered at other blocks too.
///
/// A method may panic if it is given a [`LoopId`] from another forest.
///
#[doc = example!(
    "&[&[1], &[2], &[2, 3], &[1, 4], &[]]",
    "let loops = LoopForest::new(&tree);",
    "let inner = loops.headed_by(b(2)).unwrap();",
    "let outer = loops.parent(inner).unwrap();",
    "assert_eq!(loops.blocks(outer), [b(1), b(2), b(3)]);",
)]
#[derive(Clone, Debug, Default)]
pub struct LoopForest {
    loops: IndexVec<LoopId, Loop>,
    innermost: IndexVec<BlockId, Option<LoopId>>,
    order: Vec<BlockId>,
}

#[derive(Clone, Copy, Debug)]
struct Loop {
    parent: Option<LoopId>,
    /// A loop further out, spaced so that any search outward takes a logarithmic number of steps.
    jump: LoopId,
    depth: u32,
    /// How many loops it holds, itself included.
    loop_count: u32,
    /// Where its blocks start in the order.
    start: u32,
    block_count: u32,
    is_reducible: bool,
}

/// The next unused loop id and position in the order, within one loop or outside all.
#[derive(Clone, Copy, Default)]
struct Cursor {
    id: u32,
    position: u32,
}

impl LoopForest {
    /// The loops of the graph whose dominator tree is `tree`.
    pub fn new(tree: &DominatorTree) -> Self {
        let order = tree.reverse_postorder();
        let mut forest = Self {
            order: order.to_vec(),
            ..Self::default()
        };
        let count = order.iter().filter(|&&block| tree.is_header(block)).count();
        if count > 0 {
            forest.lay_out(tree, &headers::find(tree), count);
        }
        forest
    }

    /// Gives out ids and positions so that what each loop holds is contiguous.
    fn lay_out(&mut self, tree: &DominatorTree, nesting: &[headers::Nesting], count: usize) {
        let filler = Loop {
            parent: None,
            jump: LoopId(0),
            depth: 0,
            loop_count: 0,
            start: 0,
            block_count: 0,
            is_reducible: true,
        };
        self.loops = index_vec![filler; count];
        self.innermost = index_vec![None; tree.block_bound()];
        let mut cursors = vec![Cursor::default(); count + 1];
        for &block in tree.reverse_postorder() {
            let found = nesting[tree.search_index(block)];
            let parent = found.enclosing.and_then(|header| self.innermost[header]);
            let cursor = &mut cursors[parent.map_or(count, LoopId::index)];
            let Cursor { id, position } = *cursor;
            cursor.id += found.loop_count;
            cursor.position += found.block_count;
            self.order[position as usize] = block;
            if found.loop_count == 0 {
                self.innermost[block] = parent;
                continue;
            }
            cursors[id as usize] = Cursor {
                id: id + 1,
                position: position + 1,
            };
            let id = LoopId(id);
            self.innermost[block] = Some(id);
            self.loops[id] = Loop {
                parent,
                jump: parent.map_or(id, |parent| self.jump_from_child_of(parent)),
                depth: parent.map_or(0, |parent| self.depth(parent)) + 1,
                loop_count: found.loop_count,
                start: position,
                block_count: found.block_count,
                is_reducible: tree.dominates(block, found.first_in_preorder)
                    && tree.dominates(block, found.last_in_preorder),
            };
        }
    }

    fn jump_from_child_of(&self, parent: LoopId) -> LoopId {
        let far = self.loops[parent].jump;
        let farther = self.loops[far].jump;
        if self.depth(parent) - self.depth(far) == self.depth(far) - self.depth(farther) {
            farther
        } else {
            parent
        }
    }

    /// How many loops there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    /// Whether the reachable graph has no cycle.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, outer ones before those in them.
    pub fn loops(&self) -> impl DoubleEndedIterator<Item = LoopId> + ExactSizeIterator + use<> {
        (0..self.loops.len() as u32).map(LoopId)
    }

    /// The reachable blocks, ordered so that each loop is contiguous and starts with its header,
    /// and every edge but a back edge goes forward.
    #[inline]
    pub fn order(&self) -> &[BlockId] {
        &self.order
    }

    /// The smallest loop that holds `block`.
    #[inline]
    pub fn innermost(&self, block: BlockId) -> Option<LoopId> {
        *self.innermost.get(block)?
    }

    /// How many loops hold `block`.
    #[inline]
    pub fn block_depth(&self, block: BlockId) -> u32 {
        self.innermost(block).map_or(0, |id| self.depth(id))
    }

    /// The loop whose header is `block`.
    #[inline]
    pub fn headed_by(&self, block: BlockId) -> Option<LoopId> {
        self.innermost(block).filter(|&id| self.header(id) == block)
    }

    /// The block to which the loop's back edges lead.
    #[inline]
    pub fn header(&self, id: LoopId) -> BlockId {
        self.order[self.loops[id].start as usize]
    }

    /// The position of the loop's header in [`Self::order`].
    #[inline]
    pub fn start(&self, id: LoopId) -> usize {
        self.loops[id].start as usize
    }

    /// The smallest other loop that holds this one.
    #[inline]
    pub fn parent(&self, id: LoopId) -> Option<LoopId> {
        self.loops[id].parent
    }

    /// The loops whose parent is this one.
    pub fn children(&self, id: LoopId) -> impl Iterator<Item = LoopId> {
        let after = |id: LoopId| LoopId(id.0 + self.loops[id].loop_count);
        let inside = move |child: LoopId| (child < after(id)).then_some(child);
        iter::successors(inside(LoopId(id.0 + 1)), move |&child| inside(after(child)))
    }

    /// Whether the loop holds no other.
    #[inline]
    pub fn is_innermost(&self, id: LoopId) -> bool {
        self.loops[id].loop_count == 1
    }

    /// How many loops hold this one, itself included.
    #[inline]
    pub fn depth(&self, id: LoopId) -> u32 {
        self.loops[id].depth
    }

    /// Whether the header dominates the loop, which can then be entered nowhere else.
    #[inline]
    pub fn is_reducible(&self, id: LoopId) -> bool {
        self.loops[id].is_reducible
    }

    /// The loop's blocks, with those of its inner loops: a slice of [`Self::order`].
    #[inline]
    pub fn blocks(&self, id: LoopId) -> &[BlockId] {
        let found = &self.loops[id];
        &self.order[found.start as usize..][..found.block_count as usize]
    }

    /// Whether `block` is in the loop or one of its inner loops. Takes constant time.
    #[inline]
    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        self.innermost(block)
            .is_some_and(|inner| self.contains_loop(id, inner))
    }

    /// Whether `inner` is `outer` or lies in it. Takes constant time.
    #[inline]
    pub fn contains_loop(&self, outer: LoopId, inner: LoopId) -> bool {
        inner.0.wrapping_sub(outer.0) < self.loops[outer].loop_count
    }

    /// The largest loop that holds `to` but not `from`. Takes logarithmic time.
    pub fn outermost_entered(&self, from: BlockId, to: BlockId) -> Option<LoopId> {
        let is_entered = |&id: &LoopId| !self.contains(id, from);
        let mut id = self.innermost(to).filter(is_entered)?;
        while let Some(parent) = self.parent(id).filter(is_entered) {
            id = Some(self.loops[id].jump)
                .filter(is_entered)
                .unwrap_or(parent);
        }
        Some(id)
    }

    /// The edges from the loop to its header. `tree` is the one that the forest was built from.
    pub fn back_edges<'a>(&self, tree: &'a DominatorTree, id: LoopId) -> &'a [Edge] {
        self.split_header_edges(tree, id).1
    }

    /// The edges from outside the loop to its header. An irreducible loop has other ways in.
    pub fn entry_edges<'a>(&self, tree: &'a DominatorTree, id: LoopId) -> &'a [Edge] {
        self.split_header_edges(tree, id).0
    }

    fn split_header_edges<'a>(
        &self,
        tree: &'a DominatorTree,
        id: LoopId,
    ) -> (&'a [Edge], &'a [Edge]) {
        let header = self.header(id);
        let edges = tree.incoming(header);
        edges.split_at(edges.partition_point(|edge| !tree.is_back_edge(edge.from, header)))
    }
}
