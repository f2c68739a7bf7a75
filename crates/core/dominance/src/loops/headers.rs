//! Finds the header of the innermost loop around each block.
//!
//! This is Havlak's algorithm with Ramalingam's repair ("Identifying Loops in Almost Linear
//! Time", 1999). Headers are tried from the leaves of the depth-first tree upward, and each loop
//! is collapsed into its header. An edge is hidden until the search reaches the nearest common
//! ancestor of its ends, since no loop below that holds both. So each edge is followed once.
//!
//! Blocks are named here by their positions in the depth-first order.

use crate::DominatorTree;
use alloc::{vec, vec::Vec};
use core::cmp::{max_by_key, min_by_key};
use scuttle_traits::BlockId;

/// Where a block lies, and the extent of the loop that it heads, or else of the block alone.
#[derive(Clone, Copy)]
pub(super) struct Nesting {
    /// The header of the smallest loop that holds the block and is not headed by it.
    pub enclosing: Option<BlockId>,
    pub loop_count: u32,
    pub block_count: u32,
    pub first_in_preorder: BlockId,
    pub last_in_preorder: BlockId,
}

/// An edge, as a member of one linked list at a time.
#[derive(Clone, Copy)]
struct Link {
    from: u32,
    to: u32,
    next: Option<u32>,
}

struct Search<'a> {
    tree: &'a DominatorTree,
    links: Vec<Link>,
    /// For each block, the edges whose ends have it as their nearest common ancestor.
    hidden: Vec<Option<u32>>,
    /// For each collapsed loop or lone block, the uncovered edges that lead into it.
    entering: Vec<Option<u32>>,
    /// A union-find forest whose roots are the headers of the largest loops found so far.
    collapsed: Vec<u32>,
    nesting: Vec<Nesting>,
}

/// The nesting of each block, in depth-first order.
pub(super) fn find(tree: &DominatorTree) -> Vec<Nesting> {
    let count = tree.preorder().len();
    let alone = |(block, _)| Nesting {
        enclosing: None,
        loop_count: 0,
        block_count: 1,
        first_in_preorder: block,
        last_in_preorder: block,
    };
    let mut search = Search {
        tree,
        links: Vec::with_capacity(tree.edge_count()),
        hidden: vec![None; count],
        entering: vec![None; count],
        collapsed: (0..count as u32).collect(),
        nesting: tree.search_order().map(alone).collect(),
    };
    search.hide_edges();
    let mut pending = Vec::new();
    for header in (0..count as u32).rev() {
        search.uncover_edges(header, &mut pending);
        if !pending.is_empty() {
            search.collapse_loop(header, &mut pending);
        }
    }
    search.nesting
}

impl Search<'_> {
    fn hide_edges(&mut self) {
        let mut ancestors: Vec<usize> = Vec::new();
        for (from, (block, parent)) in self.tree.search_order().enumerate() {
            while ancestors.last().is_some_and(|&last| last != parent) {
                ancestors.pop();
            }
            ancestors.push(from);
            for &successor in self.tree.successors(block) {
                let to = self.tree.search_index(successor);
                let common = if to >= from {
                    from
                } else {
                    ancestors[ancestors.partition_point(|&ancestor| ancestor <= to) - 1]
                };
                let next = self.hidden[common].replace(self.links.len() as u32);
                let (from, to) = (from as u32, to as u32);
                self.links.push(Link { from, to, next });
            }
        }
    }

    /// Uncovers the edges that wait for `block`, and lists the sources of its back edges.
    fn uncover_edges(&mut self, block: u32, latches: &mut Vec<u32>) {
        let mut list = self.hidden[block as usize];
        while let Some(index) = list {
            let Link { from, to, next } = self.links[index as usize];
            if to == block {
                latches.push(from);
            } else {
                let target = self.outermost(to) as usize;
                self.links[index as usize].next = self.entering[target].replace(index);
            }
            list = next;
        }
    }

    /// Collapses everything that leads to `pending` without passing `header`.
    fn collapse_loop(&mut self, header: u32, pending: &mut Vec<u32>) {
        let mut whole = self.nesting[header as usize];
        let header_block = whole.first_in_preorder;
        let position = |block: &BlockId| self.tree.preorder_index(*block);
        whole.loop_count = 1;
        while let Some(block) = pending.pop() {
            let member = self.outermost(block);
            if member == header {
                continue;
            }
            self.collapsed[member as usize] = header;
            let part = &mut self.nesting[member as usize];
            part.enclosing = Some(header_block);
            whole.loop_count += part.loop_count;
            whole.block_count += part.block_count;
            whole.first_in_preorder =
                min_by_key(whole.first_in_preorder, part.first_in_preorder, position);
            whole.last_in_preorder =
                max_by_key(whole.last_in_preorder, part.last_in_preorder, position);
            let mut list = self.entering[member as usize];
            while let Some(index) = list {
                pending.push(self.links[index as usize].from);
                list = self.links[index as usize].next;
            }
        }
        self.nesting[header as usize] = whole;
    }

    fn outermost(&mut self, mut block: u32) -> u32 {
        while self.collapsed[block as usize] != block {
            let grandparent = self.collapsed[self.collapsed[block as usize] as usize];
            self.collapsed[block as usize] = grandparent;
            block = grandparent;
        }
        block
    }
}
