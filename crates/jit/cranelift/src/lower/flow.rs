//! The order of blocks, and which of them rarely run.

use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest, LoopId};
use scuttle_ir::{Block, Function, Op};

/// An edge less likely than this is laid out of line.
const RARE: f64 = 1.0 / 8.0;

/// Below this share of runs, saving every register is cheaper than spilling some always.
const SELDOM: f64 = 1.0 / 16.0;

pub(super) struct Flow {
    pub tree: DominatorTree,
    pub loops: LoopForest,
    frequencies: Frequencies,
    /// Every path from the block ends in a deopt, without looping.
    doomed: Vec<bool>,
    cold: Vec<bool>,
}

impl Flow {
    pub fn new(function: &Function) -> Self {
        let tree = DominatorTree::new(function);
        let loops = LoopForest::new(&tree);
        let weight =
            |edge: Edge| function[Block::from(edge.from)].edges[edge.index as usize].weight;
        let mut flow = Self {
            frequencies: Frequencies::new(&tree, &loops, weight),
            tree,
            loops,
            doomed: vec![false; function.block_count()],
            cold: vec![false; function.block_count()],
        };
        flow.find_doomed(function);
        flow.find_cold();
        flow
    }

    /// The reachable blocks, with loops contiguous and only back edges going backward.
    pub fn order(&self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator {
        self.loops.order().iter().map(|&block| block.into())
    }

    pub fn is_cold(&self, block: Block) -> bool {
        self.cold[block.index()]
    }

    /// Whether the block runs in few trips of its loop or, outside any, in few calls.
    pub fn is_seldom_run(&self, block: Block) -> bool {
        let header = self
            .loops
            .innermost(block.into())
            .map(|id| self.loops.header(id));
        self.frequency(block) < SELDOM * header.map_or(1.0, |header| self.frequencies.block(header))
    }

    pub fn frequency(&self, block: Block) -> f64 {
        self.frequencies.block(block.into())
    }

    pub fn edge_frequency(&self, from: Block, index: usize) -> f64 {
        self.frequencies.edge(&self.tree, edge(from, index))
    }

    /// The place of `block` in a preorder of the dominator tree.
    pub fn preorder_index(&self, block: Block) -> u32 {
        let index = self.tree.preorder_index(block.into());
        index.expect("the block is reachable") as u32
    }

    pub fn is_merge(&self, block: Block) -> bool {
        self.tree.incoming(block.into()).len() > 1
    }

    pub fn headed_by(&self, block: Block) -> Option<LoopId> {
        self.loops.headed_by(block.into())
    }

    /// Whether the edge stays in the innermost loop of its source, if that has one.
    pub fn stays_in_loop(&self, from: Block, index: usize) -> bool {
        let to = self.tree.successors(from.into())[index];
        let innermost = self.loops.innermost(from.into());
        innermost.is_none_or(|id| self.loops.contains(id, to))
    }

    /// The way out of a loop is unlikely, but what follows it is no colder than what came before.
    pub fn is_cold_edge(&self, from: Block, index: usize) -> bool {
        let to = self.tree.successors(from.into())[index];
        let is_rare = self.frequencies.probability(&self.tree, edge(from, index)) < RARE;
        self.is_cold(from)
            || (self.doomed[to.index()] && !self.doomed[from.index()])
            || (is_rare && self.stays_in_loop(from, index))
    }

    fn find_doomed(&mut self, function: &Function) {
        for &id in self.loops.order().iter().rev() {
            let block = Block::from(id);
            let mut targets = function[block].edges.iter().map(|edge| edge.target);
            self.doomed[block.index()] = match function[function.terminator(block)].op {
                Op::Deopt(_) | Op::Unreachable => true,
                Op::Return | Op::TailCall | Op::TailInvoke(_) => false,
                _ => targets.all(|target| self.doomed[target.index()]),
            };
        }
    }

    fn find_cold(&mut self) {
        for &id in &self.loops.order()[1..] {
            let mut forward = self
                .tree
                .incoming(id)
                .iter()
                .filter(|edge| !self.tree.is_back_edge(edge.from, id));
            let is_cold =
                forward.all(|edge| self.is_cold_edge(edge.from.into(), edge.index as usize));
            // A loop that is rarely entered can still be where the time goes.
            let is_busy_loop = self.loops.headed_by(id).is_some_and(|own| {
                let outer = self.loops.parent(own).map(|outer| self.loops.header(outer));
                self.frequencies.block(id)
                    >= outer.map_or(1.0, |header| self.frequencies.block(header)) * RARE
            });
            self.cold[id.index()] = is_cold && !is_busy_loop;
        }
    }
}

fn edge(from: Block, index: usize) -> Edge {
    Edge {
        from: from.into(),
        index: index as u32,
    }
}
