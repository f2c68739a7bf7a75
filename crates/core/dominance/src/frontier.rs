//! Dominance frontiers.

use crate::DominatorTree;
use alloc::{vec, vec::Vec};
use scuttle_traits::BlockId;

/// Answers which blocks lie just beyond the dominance of others: where SSA needs its merges.
///
/// The frontiers of a ladder or a loop nest have quadratic size in all, so none is stored. A
/// query costs O(log E) for each block given and for each edge into a block that it returns,
/// whatever the size of the graph. Every query takes the tree that this was built from.
///
#[doc = example!(
    "&[&[1, 2], &[3], &[3], &[]]",
    "let mut frontiers = Frontiers::new(&tree);",
    "assert_eq!(frontiers.of(&tree, b(1)), [b(3)]);",
    "assert_eq!(frontiers.of(&tree, b(0)), []);",
)]
#[derive(Clone, Debug)]
pub struct Frontiers {
    /// The target of each edge that is not an edge of the tree, in preorder of the sources.
    targets: Vec<BlockId>,
    /// For each position in the preorder, and its end, where its part of `targets` starts.
    starts: Vec<u32>,
    /// An implicit binary tree of minima over the depths of `targets`, which are its second half.
    depths: Vec<u32>,
    /// Those edges again, as the preorder positions of the target's immediate dominator and of the
    /// source, in rising order, with the target. It is filled when it is first needed.
    by_dominator: Vec<(u32, u32, BlockId)>,
    /// The leaves that the current query has hidden, so that it meets each edge once.
    hidden: Vec<usize>,
    pending: Vec<usize>,
    is_found: Vec<bool>,
    found: Vec<BlockId>,
}

/// The depth of a hidden leaf.
const HIDDEN: u32 = u32::MAX;

impl Frontiers {
    /// Prepares for queries in linear time.
    pub fn new(tree: &DominatorTree) -> Self {
        let mut targets = Vec::new();
        let mut starts = vec![0];
        for &from in tree.preorder() {
            let successors = tree.successors(from).iter();
            targets.extend(successors.filter(|&&to| tree.immediate_dominator(to) != Some(from)));
            starts.push(targets.len() as u32);
        }
        let mut depths = vec![HIDDEN; targets.len()];
        depths.extend(targets.iter().map(|&to| tree.depth(to)));
        for node in (1..targets.len()).rev() {
            depths[node] = depths[2 * node].min(depths[2 * node + 1]);
        }
        Self {
            targets,
            starts,
            depths,
            by_dominator: Vec::new(),
            hidden: Vec::new(),
            pending: Vec::new(),
            is_found: vec![false; tree.block_bound()],
            found: Vec::new(),
        }
    }

    /// The blocks that have a predecessor which `block` dominates, and that `block` does not
    /// strictly dominate. They come in reverse postorder.
    pub fn of(&mut self, tree: &DominatorTree, block: BlockId) -> &[BlockId] {
        self.found.clear();
        self.collect(tree, block);
        self.finish(tree)
    }

    /// The part of the frontier of `block` that `top` strictly dominates, in reverse postorder.
    ///
    /// What is left out costs nothing; each step from `block` up to `top` costs O(log E). So the
    /// merges of a short-lived value are found without meeting the loops around it.
    pub fn below(&mut self, tree: &DominatorTree, block: BlockId, top: BlockId) -> &[BlockId] {
        self.found.clear();
        if self.by_dominator.is_empty() {
            self.sort_by_dominator(tree);
        }
        let position = |block| tree.preorder_index(block).map_or(0, |index| index as u32);
        let (first, count) = (position(block), tree.subtree(block).len() as u32);
        let above = tree.dominators(block).skip(1);
        for dominator in above.take_while(|&dominator| tree.dominates(top, dominator)) {
            let start_of = |source| {
                let key = (position(dominator), source);
                (self.by_dominator).partition_point(|edge| (edge.0, edge.1) < key)
            };
            let edges = &self.by_dominator[start_of(first)..start_of(first + count)];
            self.found.extend(edges.iter().map(|edge| edge.2));
        }
        self.finish(tree);
        self.found.dedup();
        &self.found
    }

    fn sort_by_dominator(&mut self, tree: &DominatorTree) {
        for (source, ends) in (0..).zip(self.starts.windows(2)) {
            for &to in &self.targets[ends[0] as usize..ends[1] as usize] {
                let dominator = tree.immediate_dominator(to);
                let position = dominator.and_then(|block| tree.preorder_index(block));
                let edge = position.map(|position| (position as u32, source, to));
                self.by_dominator.extend(edge);
            }
        }
        self.by_dominator.sort_unstable();
    }

    /// The frontiers of `blocks`, the frontiers of those, and so on, in reverse postorder: the
    /// places where definitions in `blocks` meet others.
    pub fn iterated(
        &mut self,
        tree: &DominatorTree,
        blocks: impl IntoIterator<Item = BlockId>,
    ) -> &[BlockId] {
        self.found.clear();
        for block in blocks {
            self.collect(tree, block);
        }
        let mut next = 0;
        while let Some(&block) = self.found.get(next) {
            self.collect(tree, block);
            next += 1;
        }
        self.finish(tree)
    }

    /// Follows the edges that leave the subtree of `block` for a block that is no deeper.
    fn collect(&mut self, tree: &DominatorTree, block: BlockId) {
        let Some(first) = tree.preorder_index(block) else {
            return;
        };
        let leaves = self.targets.len();
        let mut low = leaves + self.starts[first] as usize;
        let mut high = leaves + self.starts[first + tree.subtree(block).len()] as usize;
        while low < high {
            self.pending.extend((low % 2 == 1).then_some(low));
            self.pending.extend((high % 2 == 1).then_some(high - 1));
            (low, high) = (low.div_ceil(2), high / 2);
        }
        while let Some(node) = self.pending.pop() {
            if self.depths[node] > tree.depth(block) {
                continue;
            }
            if node < leaves {
                self.pending.extend([2 * node, 2 * node + 1]);
                continue;
            }
            self.set_depth(node, HIDDEN);
            self.hidden.push(node);
            let target = self.targets[node - leaves];
            if !core::mem::replace(&mut self.is_found[target.index()], true) {
                self.found.push(target);
            }
        }
    }

    fn set_depth(&mut self, mut node: usize, mut depth: u32) {
        while node > 0 && self.depths[node] != depth {
            self.depths[node] = depth;
            depth = depth.min(self.depths[node ^ 1]);
            node /= 2;
        }
    }

    fn finish(&mut self, tree: &DominatorTree) -> &[BlockId] {
        while let Some(leaf) = self.hidden.pop() {
            let target = self.targets[leaf - self.targets.len()];
            self.set_depth(leaf, tree.depth(target));
            self.is_found[target.index()] = false;
        }
        self.found
            .sort_unstable_by_key(|&block| tree.reverse_postorder_index(block));
        &self.found
    }
}
