//! A walk down the dominator tree of the graph that is left as edges die.

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function};
use std::{cmp::Reverse, collections::BinaryHeap};

/// Hands out each live block once every edge that leads forward to it is known to be live or
/// dead. It goes under the deepest open block that is above all of its live predecessors.
pub(crate) struct Walk<'t> {
    tree: &'t DominatorTree,
    blocks: Vec<Progress>,
    /// The visit numbers of the current block and its ancestors.
    open: Vec<u32>,
    /// Blocks that can be visited, deepest first.
    ready: BinaryHeap<(usize, Reverse<Block>)>,
    visits: u32,
    dying: Vec<Block>,
    pub lost_loop_edge: bool,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// Forward edges whose fate is open.
    waiting: u32,
    live_edges: u32,
    last_live_edge: Option<(Block, u32)>,
    /// The lowest visit number of a live predecessor.
    earliest: u32,
    visit: Option<u32>,
    has_back_edge: bool,
    /// A back edge can reach it before any forward edge has.
    irreducible: bool,
}

/// A block, and what is known of the ways into it.
pub(crate) struct Visit {
    pub block: Block,
    /// How many ancestors it has.
    pub depth: usize,
    pub has_back_edge: bool,
    /// The source and index of its only edge.
    pub only_edge: Option<(Block, usize)>,
    /// The source of its only edge is no longer open, so what held there has been forgotten.
    pub orphaned: bool,
}

impl<'t> Walk<'t> {
    pub fn new(function: &Function, tree: &'t DominatorTree) -> Self {
        let mut blocks = vec![
            Progress {
                earliest: u32::MAX,
                ..Progress::default()
            };
            function.block_count()
        ];
        for &block in tree.preorder() {
            let progress = &mut blocks[block.index()];
            for source in tree.predecessors(block) {
                if tree.is_back_edge(source, block) {
                    progress.has_back_edge = true;
                    progress.irreducible |= !tree.dominates(block, source);
                } else {
                    progress.waiting += 1;
                }
            }
        }
        let ready = BinaryHeap::from([(0, Reverse(function.entry()))]);
        Self {
            tree,
            blocks,
            open: Vec::new(),
            ready,
            visits: 0,
            dying: Vec::new(),
            lost_loop_edge: false,
        }
    }

    /// The next block. Each edge of the previous one must have been followed or killed.
    pub fn next(&mut self) -> Option<Visit> {
        let (depth, Reverse(block)) = self.ready.pop()?;
        self.open.truncate(depth);
        let parent = self.open.last().copied();
        self.open.push(self.visits);
        let progress = &mut self.blocks[block.index()];
        progress.visit = Some(self.visits);
        self.visits += 1;
        let only = progress.live_edges == 1 && !progress.has_back_edge;
        Some(Visit {
            block,
            depth,
            has_back_edge: progress.has_back_edge,
            only_edge: progress
                .last_live_edge
                .filter(|_| only)
                .map(|(source, index)| (source, index as usize)),
            orphaned: only && parent != Some(progress.earliest),
        })
    }

    /// Notes that the edge `index` of the current block, `source`, is live.
    pub fn follow(&mut self, source: Block, index: usize, target: Block) {
        if self.tree.is_back_edge(source.into(), target.into()) {
            return;
        }
        let current = self.visits - 1;
        let progress = &mut self.blocks[target.index()];
        progress.live_edges += 1;
        progress.last_live_edge = Some((source, index as u32));
        progress.earliest = progress.earliest.min(current);
        self.settle_edge_to(target);
    }

    /// Notes that an edge is gone, and with it every block that only it led to.
    pub fn kill(&mut self, source: Block, target: Block) {
        self.kill_edge(source, target);
        let tree = self.tree;
        while let Some(dead) = self.dying.pop() {
            tree.successors(dead.into())
                .iter()
                .for_each(|&next| self.kill_edge(dead, next.into()));
        }
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.blocks[block.index()].has_back_edge
    }

    fn kill_edge(&mut self, source: Block, target: Block) {
        self.lost_loop_edge |= self.is_header(target);
        if !self.tree.is_back_edge(source.into(), target.into()) {
            self.settle_edge_to(target);
        }
    }

    fn settle_edge_to(&mut self, target: Block) {
        self.blocks[target.index()].waiting -= 1;
        let Progress {
            waiting,
            mut earliest,
            irreducible,
            ..
        } = self.blocks[target.index()];
        if waiting > 0 {
            return;
        }
        if irreducible {
            // Its back edges have yet to be seen, but they all come by way of its dominator.
            let dominator = self.tree.immediate_dominator(target.into());
            let visit = dominator.and_then(|dominator| self.blocks[dominator.index()].visit);
            earliest = earliest.min(visit.unwrap_or(u32::MAX));
        }
        if earliest == u32::MAX {
            self.dying.push(target);
        } else {
            let depth = self.open.partition_point(|&visit| visit <= earliest);
            self.ready.push((depth, Reverse(target)));
        }
    }
}
