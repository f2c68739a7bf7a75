//! Copying parts of a function, for peeling and tail duplication.
//!
//! A copy is first made as it stands, still naming the original values. The caller then leads
//! edges to it. One repair at the end renames every use, so many copies cost a single walk.

mod growth;
mod hint;
mod repair;

pub use growth::{Growth, Motive};
pub use hint::ForcedEdge;

use crate::{Block, Function, Inst, Op, Type, Value};
use rustc_hash::FxHashMap;

/// Copies regions of a function, and restores SSA form afterwards.
///
/// A *region* is a list of blocks that can be entered only at the first. Between the first copy
/// and [`finish`](Self::finish) the function is not valid, and the only edits allowed are to drop
/// edges, and to lead an edge from the first block of a region or copy to that of another copy of
/// the same region, or of the region itself.
#[derive(Debug)]
pub struct Duplicator {
    regions: Vec<Region>,
    /// For each block of a region or a copy: the region, and 0 or the number of the copy.
    homes: Vec<Option<(usize, usize)>>,
    /// For each value that a region defines, where.
    definitions: Vec<Option<Definition>>,
}

/// A region of a [`Duplicator`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionId(usize);

#[derive(Debug)]
struct Region {
    /// The original, then its copies.
    versions: Vec<Version>,
    positions: FxHashMap<Block, usize>,
}

#[derive(Debug)]
struct Version {
    blocks: Vec<Block>,
    /// What the blocks define, in order.
    values: Vec<Value>,
}

#[derive(Clone, Copy, Debug)]
struct Definition {
    region: u32,
    /// Positions in each [`Version`].
    block: u32,
    value: u32,
}

impl Duplicator {
    /// Prepares to copy parts of `function`.
    pub fn new(function: &Function) -> Self {
        Self {
            regions: Vec::new(),
            homes: vec![None; function.block_count()],
            definitions: vec![None; function.value_count()],
        }
    }

    /// Whether `block` may be in a region. Deferred and folded work is tied to its place.
    pub fn can_copy(function: &Function, block: Block) -> bool {
        function[block].insts.iter().all(|&inst| {
            let data = &function[inst];
            !data.deferred && !matches!(data.op, Op::Alloc(made) if made.folded)
        })
    }

    /// Declares a region.
    ///
    /// # Panics
    /// If a block is in another region, or was made after this duplicator.
    pub fn region(&mut self, function: &Function, blocks: &[Block]) -> RegionId {
        let region = self.regions.len();
        let mut values = Vec::new();
        for (position, &block) in blocks.iter().enumerate() {
            let earlier = self.homes[block.index()].replace((region, 0));
            assert!(earlier.is_none(), "{block} is in two regions");
            let results = function[block]
                .insts
                .iter()
                .flat_map(|&inst| &function[inst].results);
            for &value in function[block].params.iter().chain(results) {
                self.definitions[value.index()] = Some(Definition {
                    region: region as u32,
                    block: position as u32,
                    value: values.len() as u32,
                });
                values.push(value);
            }
        }
        self.regions.push(Region {
            positions: blocks.iter().copied().zip(0..).collect(),
            versions: vec![Version {
                blocks: blocks.to_vec(),
                values,
            }],
        });
        RegionId(region)
    }

    /// Copies `region`, and returns the new blocks in its order. Nothing leads to them yet: an
    /// edge of the region to its own first block still goes to the original.
    pub fn copy(&mut self, function: &mut Function, region: RegionId) -> &[Block] {
        let Region {
            versions,
            positions,
        } = &mut self.regions[region.0];
        let originals = &versions[0].blocks;
        let blocks: Vec<Block> = originals.iter().map(|_| function.add_block()).collect();
        self.homes
            .resize(function.block_count(), Some((region.0, versions.len())));
        let mut values = Vec::with_capacity(versions[0].values.len());
        for (&original, &block) in originals.iter().zip(&blocks) {
            let mut data = function[original].clone();
            for param in &mut data.params {
                *param = function.add_param(block, function.ty(*param));
                values.push(*param);
            }
            for inst in &mut data.insts {
                *inst = copy_inst(function, *inst);
                values.extend(&function[*inst].results);
            }
            for edge in &mut data.edges {
                if let Some(&position @ 1..) = positions.get(&edge.target) {
                    edge.target = blocks[position];
                }
            }
            function[block] = data;
        }
        versions.push(Version { blocks, values });
        &versions[versions.len() - 1].blocks
    }

    /// Makes each use name the version of its value that reaches it, adding block parameters where
    /// versions meet. Frame states are copied, never changed.
    pub fn finish(self, function: &mut Function) {
        if !self.regions.is_empty() {
            repair::repair(&self, function);
        }
    }
}

fn copy_inst(function: &mut Function, inst: Inst) -> Inst {
    let data = function[inst].clone();
    let types: smallvec::SmallVec<[Type; 2]> = data
        .results
        .iter()
        .map(|&result| function.ty(result))
        .collect();
    let copy = function.add_inst(data.op, &data.args, &types, data.origin);
    function[copy].exit = data.exit;
    copy
}

impl Function {
    /// Moves the instructions of `block` from position `at` on, and its edges, to a new block that
    /// it jumps to.
    ///
    /// # Panics
    /// If `at` is past the terminator.
    pub fn split_block(&mut self, block: Block, at: usize) -> Block {
        let rest = self.add_block();
        let origin = self[self[block].insts[at]].origin;
        self[rest].insts = self[block].insts.split_off(at);
        self[rest].edges = std::mem::take(&mut self[block].edges);
        let jump = self.add_inst(Op::Jump, &[], &[], origin);
        self[block].insts.push(jump);
        self[block].edges.push(crate::Edge::new(rest, []));
        rest
    }
}
