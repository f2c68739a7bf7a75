//! The sizes and frequencies of a function's loops.

use crate::options::Options;
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};
use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest, LoopId};
use scuttle_ir::{
    Block, Function, Inst, Value, ValueDef,
    pass::{Analyses, Growth},
};

/// A loop is cold if its header runs less often than this, both in a call and beside the hottest.
const COLD: f64 = 0.05;

/// What the planners share.
pub(crate) struct Survey<'a> {
    pub function: &'a Function,
    pub tree: &'a DominatorTree,
    pub loops: &'a LoopForest,
    pub frequencies: &'a Frequencies,
    pub options: &'a Options,
    growth: &'a Growth,
    /// The least frequency of a header that is not cold.
    warm: f64,
    /// The block of each instruction in a loop.
    homes: SecondaryMap<Inst, PackedOption<Block>>,
    /// The instructions in front of each position of the loop order, and in all.
    offsets: Vec<usize>,
}

impl<'a> Survey<'a> {
    pub fn new(
        function: &'a Function,
        analyses: &'a Analyses,
        growth: &'a Growth,
        options: &'a Options,
    ) -> Self {
        let (tree, loops) = (analyses.tree(function), analyses.loops(function));
        let mut homes = SecondaryMap::new();
        let mut offsets = vec![0];
        let mut size = 0;
        for &id in loops.order() {
            let block = Block::from(id);
            if loops.innermost(id).is_some() {
                for &inst in &function[block].insts {
                    homes[inst] = block.into();
                }
            }
            size += function[block].insts.len();
            offsets.push(size);
        }
        let frequencies = analyses.frequencies(function);
        let headers = loops.loops().map(|id| frequencies.block(loops.header(id)));
        let warm = COLD * headers.fold(0.0, f64::max).min(1.0);
        Self {
            function,
            tree,
            loops,
            frequencies,
            options,
            growth,
            warm,
            homes,
            offsets,
        }
    }

    pub fn header(&self, id: LoopId) -> Block {
        self.loops.header(id).into()
    }

    /// How often the loop has been peeled.
    pub fn peels(&self, id: LoopId) -> u8 {
        self.growth.peels(self.header(id))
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
            && self.size(id) <= self.options.max_size
            && self.frequency(self.header(id)) >= self.warm
    }

    pub fn blocks(&self, id: LoopId) -> impl Iterator<Item = Block> {
        self.loops.blocks(id).iter().map(|&block| block.into())
    }

    pub fn defines(&self, id: LoopId, value: Value) -> bool {
        let home = match self.function.def(value) {
            ValueDef::Param(block) => Some(block),
            ValueDef::Result(inst) => self.homes[inst].expand(),
            ValueDef::Const(_) | ValueDef::Alias(_) => None,
        };
        home.is_some_and(|block| self.loops.contains(id, block.into()))
    }

    pub fn args(&self, edge: Edge) -> &[Value] {
        &self.function.edge(edge).args
    }
}
