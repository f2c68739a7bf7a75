//! The sizes and frequencies of a function's loops.

use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest, LoopId};
use scuttle_ir::{Block, Function, Value, ValueDef};

/// The most instructions that are copied for one loop.
pub(crate) const MAX_SIZE: usize = 3000;
/// A loop is cold if its header runs less often than this, both in a call and beside the hottest.
const COLD: f64 = 0.05;

/// What the planners share.
pub(crate) struct Survey<'a> {
    pub function: &'a Function,
    pub tree: &'a DominatorTree,
    pub loops: &'a LoopForest,
    pub frequencies: Frequencies,
    /// The least frequency of a header that is not cold.
    warm: f64,
    /// The block of each instruction.
    homes: Vec<Option<Block>>,
    /// The instructions in front of each position of the loop order, and in all.
    offsets: Vec<usize>,
}

impl<'a> Survey<'a> {
    pub fn new(function: &'a Function, tree: &'a DominatorTree, loops: &'a LoopForest) -> Self {
        let (mut homes, mut offsets, mut size) = (vec![None; function.inst_count()], vec![0], 0);
        for block in loops.order().iter().map(|&block| Block::from(block)) {
            function[block]
                .insts
                .iter()
                .for_each(|inst| homes[inst.index()] = Some(block));
            size += function[block].insts.len();
            offsets.push(size);
        }
        let frequencies = function.frequencies(tree, loops);
        let headers = loops.loops().map(|id| frequencies.block(loops.header(id)));
        let warm = COLD * headers.fold(0.0, f64::max).min(1.0);
        Self {
            function,
            tree,
            loops,
            frequencies,
            warm,
            homes,
            offsets,
        }
    }

    pub fn header(&self, id: LoopId) -> Block {
        self.loops.header(id).into()
    }

    pub fn size(&self, id: LoopId) -> usize {
        let start = self.loops.start(id);
        self.offsets[start + self.loops.blocks(id).len()] - self.offsets[start]
    }

    pub fn frequency(&self, block: Block) -> f64 {
        self.frequencies.block(block.into())
    }

    pub fn is_candidate(&self, id: LoopId) -> bool {
        self.loops.is_reducible(id)
            && self.size(id) <= MAX_SIZE
            && self.frequency(self.header(id)) >= self.warm
    }

    pub fn blocks(&self, id: LoopId) -> impl Iterator<Item = Block> {
        self.loops.blocks(id).iter().map(|&block| block.into())
    }

    pub fn defines(&self, id: LoopId, value: Value) -> bool {
        let home = match self.function.def(value) {
            ValueDef::Param(block) => Some(block),
            ValueDef::Result(inst) => self.homes[inst.index()],
            _ => None,
        };
        home.is_some_and(|block| self.loops.contains(id, block.into()))
    }

    pub fn args(&self, edge: Edge) -> &[Value] {
        &self.function.edge(edge).args
    }

    /// The instructions in all reachable blocks.
    pub fn total_size(&self) -> usize {
        self.offsets[self.offsets.len() - 1]
    }
}
