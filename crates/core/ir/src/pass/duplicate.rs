//! Copying parts of a function, for peeling and tail duplication.
//!
//! A copy is first made as it stands, still naming the original values. The caller then leads
//! edges to it. One repair at the end renames every use, so many copies cost a single walk.

use crate::{Block, Function, Inst, Op, Type, Value};
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption};
use rustc_hash::FxHashMap;

/// Copies subgraphs of a function, and restores SSA form afterwards.
///
/// A *subgraph* is a list of blocks that can be entered only at the first. Between the first copy
/// and [`finish`](Self::finish) the function is not valid, and the only edits allowed are to drop
/// edges, and to lead an edge that enters a subgraph or one of its copies to another of those.
///
/// ```
/// use scuttle_ir::{Function, pass::Duplicator, verify};
///
/// let mut function: Function = "function f -> i64 {
///     start(c: bool):
///       branch c, join(1), join(2)
///     join(x: i64):
///       jump end
///     end:
///       return x
///     }".parse()?;
/// let entry = function.entry();
/// let mut duplicator = Duplicator::new(&function);
/// let join = duplicator.subgraph(&function, &[function[entry].edges[1].target]);
/// function[entry].edges[1].target = duplicator.copy(&mut function, join)[0];
/// duplicator.finish(&mut function);
///
/// assert_eq!(verify(&function), Ok(()));
/// assert!(function.to_string().ends_with("b3(v3: i64):\n  return v3\n}\n"));
/// # Ok::<(), scuttle_ir::ParseError>(())
/// ```
#[derive(Debug)]
pub struct Duplicator {
    pub(super) subgraphs: Vec<Subgraph>,
    /// For each block of a subgraph or a copy: the subgraph, and 0 or the number of the copy.
    pub(super) homes: SecondaryMap<Block, Option<(u32, u32)>>,
    /// For each value that a subgraph defines, where.
    defined: SecondaryMap<Value, PackedOption<DefinitionId>>,
    definitions: PrimaryMap<DefinitionId, Definition>,
}

/// A subgraph of a [`Duplicator`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubgraphId(usize);

#[derive(Debug)]
pub(super) struct Subgraph {
    /// The original, then its copies.
    pub(super) versions: Vec<Version>,
    positions: FxHashMap<Block, usize>,
}

#[derive(Debug)]
pub(super) struct Version {
    pub(super) blocks: Vec<Block>,
    /// What the blocks define, in order.
    pub(super) values: Vec<Value>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Definition {
    pub(super) subgraph: u32,
    /// Positions in each [`Version`].
    pub(super) block: u32,
    pub(super) value: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct DefinitionId(u32);
entity_impl!(DefinitionId, "d");

impl Duplicator {
    /// Prepares to copy parts of `function`.
    pub fn new(function: &Function) -> Self {
        let mut defined = SecondaryMap::new();
        defined.resize(function.value_count());
        Self {
            subgraphs: Vec::new(),
            homes: SecondaryMap::new(),
            defined,
            definitions: PrimaryMap::new(),
        }
    }

    #[inline]
    pub(super) fn definition(&self, value: Value) -> Option<Definition> {
        Some(self.definitions[self.defined[value].expand()?])
    }

    #[inline]
    pub(super) fn defines(&self, value: Value) -> bool {
        self.defined[value].is_some()
    }

    /// Whether `block` may be in a subgraph. Deferred and folded work is tied to its place.
    pub fn can_copy(function: &Function, block: Block) -> bool {
        function[block].insts.iter().all(|&inst| {
            let data = &function[inst];
            !data.deferred && !matches!(data.op, Op::Alloc(made) if made.folded)
        })
    }

    /// Declares a subgraph.
    ///
    /// # Panics
    /// If a block is in another subgraph.
    pub fn subgraph(&mut self, function: &Function, blocks: &[Block]) -> SubgraphId {
        let subgraph = self.subgraphs.len();
        let mut values = Vec::new();
        for (position, &block) in blocks.iter().enumerate() {
            let earlier = self.homes[block].replace((subgraph as u32, 0));
            assert!(earlier.is_none(), "{block} is in two subgraphs");
            let results = function[block]
                .insts
                .iter()
                .flat_map(|&inst| &function[inst].results);
            for &value in function[block].params.iter().chain(results) {
                let definition = self.definitions.push(Definition {
                    subgraph: subgraph as u32,
                    block: position as u32,
                    value: values.len() as u32,
                });
                self.defined[value] = definition.into();
                values.push(value);
            }
        }
        self.subgraphs.push(Subgraph {
            positions: blocks.iter().copied().zip(0..).collect(),
            versions: vec![Version {
                blocks: blocks.to_vec(),
                values,
            }],
        });
        SubgraphId(subgraph)
    }

    /// Copies `subgraph`, and returns the new blocks in its order. Nothing leads to them yet: an
    /// edge of the subgraph to its own first block still goes to the original.
    pub fn copy(&mut self, function: &mut Function, subgraph: SubgraphId) -> &[Block] {
        let Subgraph {
            versions,
            positions,
        } = &mut self.subgraphs[subgraph.0];
        let originals = &versions[0].blocks;
        let blocks: Vec<Block> = originals.iter().map(|_| function.add_block()).collect();
        for &block in &blocks {
            self.homes[block] = Some((subgraph.0 as u32, versions.len() as u32));
        }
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
