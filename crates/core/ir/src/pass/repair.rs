//! Restoring SSA form after subgraphs have been copied.
//!
//! A use inside a version of its value's subgraph takes that version's value. Any other takes the
//! nearest one up the dominator tree, where a block in the iterated frontier of the versions
//! counts as a definition. Such a block gets its parameter only when a use asks for it.

use super::duplicate::{Definition, Duplicator};
use crate::{Block, FrameState, Function, Inst, Slot, Value};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::{DominatorTree, Frontiers};
use scuttle_traits::BlockId;
use smallvec::SmallVec;

/// A block where the values of one original block get a new name.
struct Site {
    block: BlockId,
    /// The version that it belongs to. Without one, versions meet here.
    version: Option<usize>,
    /// The position of the nearest other site that dominates it.
    parent: Option<usize>,
}

/// What is known about a frame state.
struct Frame {
    /// The slots whose values a subgraph defines.
    slots: SmallVec<[u32; 6]>,
    /// It or a frame around it has some.
    is_affected: bool,
    /// Its latest copy, which the next exit can usually share.
    copy: Option<FrameState>,
}

struct Repair<'a> {
    copies: &'a Duplicator,
    function: &'a mut Function,
    tree: DominatorTree,
    frontiers: Option<Frontiers>,
    /// By subgraph and position in it. Each list is in preorder.
    sites: FxHashMap<(u32, u32), Vec<Site>>,
    params: FxHashMap<(Value, BlockId), Value>,
    /// The keys of `params`, in the order of their making.
    added: Vec<(Value, BlockId)>,
    frames: Vec<Option<Frame>>,
}

pub(super) fn repair(copies: &Duplicator, function: &mut Function) {
    let mut repair = Repair {
        copies,
        tree: DominatorTree::new(function),
        frontiers: None,
        sites: FxHashMap::default(),
        params: FxHashMap::default(),
        added: Vec::new(),
        frames: function.states().map(|_| None).collect(),
        function,
    };
    for block in repair.tree.preorder().to_vec() {
        repair.rename_in(block.into());
    }
    let mut next = 0;
    while let Some(&(value, block)) = repair.added.get(next) {
        for edge in repair.tree.incoming(block).to_vec() {
            let from = Block::from(edge.from);
            let arg = repair.name(value, from);
            repair.function[from].edges[edge.index as usize]
                .args
                .push(arg);
        }
        next += 1;
    }
}

impl Repair<'_> {
    fn definition(&self, value: Value) -> Option<Definition> {
        *self.copies.definitions.get(value.index())?
    }

    fn rename_in(&mut self, block: Block) {
        let mut last_exit = None;
        for at in 0..self.function[block].insts.len() {
            let inst = self.function[block].insts[at];
            for at in 0..self.function[inst].args.len() {
                self.function[inst].args[at] = self.name(self.function[inst].args[at], block);
            }
            self.rename_exit(inst, block, &mut last_exit);
        }
        let mut edges = std::mem::take(&mut self.function[block].edges);
        for arg in edges.iter_mut().flat_map(|edge| &mut edge.args) {
            *arg = self.name(*arg, block);
        }
        self.function[block].edges = edges;
    }

    fn rename_exit(&mut self, inst: Inst, block: Block, last: &mut Option<[FrameState; 2]>) {
        let Some(mut exit) = self.function[inst].exit.take() else {
            return;
        };
        for slot in exit.described_mut() {
            if let Slot::Value(value) = slot {
                *value = self.name(*value, block);
            }
        }
        let renamed = match *last {
            Some([old, new]) if old == exit.state => new,
            _ => self.rename_state(exit.state, block),
        };
        *last = Some([exit.state, renamed]);
        exit.state = renamed;
        self.function[inst].exit = Some(exit);
    }

    fn is_affected(&self, state: FrameState) -> bool {
        (self.frames[state.index()].as_ref()).is_some_and(|frame| frame.is_affected)
    }

    fn scan_frames(&mut self, state: FrameState) {
        let chain = self.function.frames(state);
        let unseen: SmallVec<[_; 8]> = chain
            .take_while(|it| self.frames[it.index()].is_none())
            .collect();
        for &state in unseen.iter().rev() {
            let data = &self.function[state];
            let is_copied =
                |slot: &Slot| slot.value().is_some_and(|it| self.definition(it).is_some());
            let slots = (0..).zip(&data.slots).filter(|(_, slot)| is_copied(slot));
            let slots: SmallVec<[u32; 6]> = slots.map(|(at, _)| at).collect();
            self.frames[state.index()] = Some(Frame {
                is_affected: !slots.is_empty()
                    || data.parent.is_some_and(|it| self.is_affected(it)),
                slots,
                copy: None,
            });
        }
    }

    fn rename_state(&mut self, state: FrameState, block: Block) -> FrameState {
        self.scan_frames(state);
        let chain = self.function.frames(state);
        let affected: SmallVec<[_; 8]> = chain.take_while(|&it| self.is_affected(it)).collect();
        let mut parent = affected
            .last()
            .and_then(|&outermost| self.function[outermost].parent);
        for &original in affected.iter().rev() {
            let mut frame = self.frames[original.index()]
                .take()
                .expect("it has been scanned");
            let slots: SmallVec<[(usize, Slot); 8]> = (frame.slots.iter())
                .filter_map(|&at| {
                    let value = self.function[original].slots[at as usize].value()?;
                    Some((at as usize, Slot::Value(self.name(value, block))))
                })
                .collect();
            let fits = |&candidate: &FrameState| {
                let data = &self.function[candidate];
                data.parent == parent && slots.iter().all(|&(at, slot)| data.slots[at] == slot)
            };
            parent = std::iter::once(original)
                .chain(frame.copy)
                .find(fits)
                .or_else(|| {
                    let mut data = self.function[original].clone();
                    data.parent = parent;
                    slots.iter().for_each(|&(at, slot)| data.slots[at] = slot);
                    frame.copy = Some(self.function.add_state(data));
                    frame.copy
                });
            self.frames[original.index()] = Some(frame);
        }
        parent.unwrap_or(state)
    }

    /// The name by which `block` knows the original `value`.
    #[inline]
    fn name(&mut self, value: Value, block: Block) -> Value {
        let Some(definition) = self.definition(value) else {
            return value;
        };
        let version = match self.copies.homes[block.index()] {
            Some((subgraph, version)) if subgraph == definition.subgraph as usize => version,
            _ => match self.reaching(definition, block.into()) {
                (_, Some(version)) => version,
                (meeting, None) => return self.param(value, meeting),
            },
        };
        let versions = &self.copies.subgraphs[definition.subgraph as usize].versions;
        versions[version].values[definition.value as usize]
    }

    fn param(&mut self, value: Value, block: BlockId) -> Value {
        *self.params.entry((value, block)).or_insert_with(|| {
            self.added.push((value, block));
            self.function
                .add_param(block.into(), self.function.ty(value))
        })
    }

    /// The block and version of the nearest site that dominates `block`.
    fn reaching(&mut self, definition: Definition, block: BlockId) -> (BlockId, Option<usize>) {
        let key = (definition.subgraph, definition.block);
        if !self.sites.contains_key(&key) {
            let sites = self.find_sites(definition);
            self.sites.insert(key, sites);
        }
        let (sites, tree) = (&self.sites[&key], &self.tree);
        let position = tree.preorder_index(block);
        let last = sites.partition_point(|site| tree.preorder_index(site.block) <= position);
        let site = nearest(sites, last.checked_sub(1), tree, block);
        let site = &sites[site.expect("some version of a value reaches each of its uses")];
        (site.block, site.version)
    }

    fn find_sites(&mut self, definition: Definition) -> Vec<Site> {
        let tree = &self.tree;
        let versions = self.copies.subgraphs[definition.subgraph as usize]
            .versions
            .iter();
        let mut sites: Vec<Site> = (versions.enumerate())
            .map(|(version, copy)| Site {
                block: copy.blocks[definition.block as usize].into(),
                version: Some(version),
                parent: None,
            })
            .filter(|site| tree.is_reachable(site.block))
            .collect();
        let mut seen: FxHashSet<BlockId> = sites.iter().map(|site| site.block).collect();
        // The value is dead above this, which keeps the loops around a subgraph out of the search.
        let blocks = sites.iter().map(|site| site.block);
        let top = blocks.reduce(|a, b| tree.nearest_common_dominator(a, b).unwrap_or(a));
        let frontiers = self.frontiers.get_or_insert_with(|| Frontiers::new(tree));
        let mut next = 0;
        while let (Some(site), Some(top)) = (sites.get(next), top) {
            for &block in frontiers.below(tree, site.block, top) {
                if seen.insert(block) {
                    sites.push(Site {
                        block,
                        version: None,
                        parent: None,
                    });
                }
            }
            next += 1;
        }
        sites.sort_unstable_by_key(|site| tree.preorder_index(site.block));
        for at in 1..sites.len() {
            sites[at].parent = nearest(&sites, Some(at - 1), tree, sites[at].block);
        }
        sites
    }
}

/// The first of `start` and the sites above it that dominates `block`.
fn nearest(
    sites: &[Site],
    start: Option<usize>,
    tree: &DominatorTree,
    block: BlockId,
) -> Option<usize> {
    std::iter::successors(start, |&at| sites[at].parent)
        .find(|&at| tree.dominates(sites[at].block, block))
}
