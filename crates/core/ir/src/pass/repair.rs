//! Restoring SSA form after subgraphs have been copied.
//!
//! A use inside a version of its value's subgraph takes that version's value. Any other takes the
//! nearest one up the dominator tree, where a block in the iterated frontier of the versions
//! counts as a definition. Such a block gets its parameter only when a use asks for it.

use super::duplicate::{Definition, Duplicator};
use crate::{Block, Exit, FrameState, Function, Inst, Slot, Value, ValueList};
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::{DominatorTree, Frontiers};
use scuttle_traits::BlockId;
use smallvec::SmallVec;
use std::ops::Range;

/// A block where the values of one original block get a new name.
struct Site {
    block: BlockId,
    /// The version that it belongs to. Without one, versions meet here.
    version: Option<usize>,
    /// The position of the nearest other site that dominates it.
    parent: Option<usize>,
}

/// The sites of one original block, as far as any use has needed them.
struct Sites {
    /// In preorder.
    list: Vec<Site>,
    /// None is missing among these places in reverse postorder.
    searched: Range<usize>,
}

struct Repair<'a> {
    copies: &'a Duplicator,
    function: &'a mut Function,
    tree: DominatorTree,
    frontiers: Option<Frontiers>,
    /// The target and the source of each edge that goes back in reverse postorder, as places in that
    /// order. They are sorted.
    retreats: Option<Vec<(usize, usize)>>,
    /// By subgraph and position in it.
    sites: FxHashMap<(u32, u32), Sites>,
    params: FxHashMap<(Value, BlockId), Value>,
    /// The keys of `params`, in the order of their making.
    added: Vec<(Value, BlockId)>,
    /// The states that name a value of a subgraph, themselves or in a frame around them.
    affected: EntitySet<FrameState>,
    copied_slots: FxHashMap<FrameState, SmallVec<[u32; 6]>>,
    /// The latest copy of a state, which the next exit can usually share.
    latest_copies: SecondaryMap<FrameState, Option<FrameState>>,
}

impl Duplicator {
    /// Makes each use name the version of its value that reaches it, adding block parameters where
    /// versions meet. Frame states are copied, never changed.
    pub fn finish(self, function: &mut Function) {
        if !self.subgraphs.is_empty() {
            repair(&self, function);
        }
    }
}

fn repair(copies: &Duplicator, function: &mut Function) {
    let tree = DominatorTree::new(function);
    let mut repair = Repair {
        copies,
        tree,
        frontiers: None,
        retreats: None,
        sites: FxHashMap::default(),
        params: FxHashMap::default(),
        added: Vec::new(),
        affected: affected_states(copies, function),
        copied_slots: FxHashMap::default(),
        latest_copies: SecondaryMap::new(),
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

fn place(tree: &DominatorTree, block: BlockId) -> usize {
    let index = tree.reverse_postorder_index(block);
    index.expect("the block is reachable")
}

fn retreats(tree: &DominatorTree) -> Vec<(usize, usize)> {
    let mut retreats = Vec::new();
    for (target, &block) in tree.reverse_postorder().iter().enumerate() {
        let sources = tree.incoming(block).iter().map(|it| place(tree, it.from));
        retreats.extend(sources.filter(|&it| it >= target).map(|it| (target, it)));
    }
    retreats
}

fn affected_states(copies: &Duplicator, function: &Function) -> EntitySet<FrameState> {
    let mut affected = EntitySet::with_capacity(function.state_count());
    let is_copied = |slot: &Slot| slot.value().is_some_and(|value| copies.defines(value));
    for state in function.states() {
        let data = &function[state];
        if data.parent.is_some_and(|it| affected.contains(it)) || data.slots.iter().any(is_copied) {
            affected.insert(state);
        }
    }
    affected
}

impl Repair<'_> {
    fn rename_in(&mut self, block: Block) {
        let copies = self.copies;
        let has_copied = |values: &[Value]| values.iter().any(|&value| copies.defines(value));
        let mut last_exit = None;
        for at in 0..self.function[block].insts.len() {
            let inst = self.function[block].insts[at];
            let data = &self.function[inst];
            let is_affected =
                |it: &Exit| self.affected.contains(it.state) || !it.objects.is_empty();
            let has_affected_exit = data.exit.as_ref().is_some_and(is_affected);
            if has_copied(&data.args) {
                let args = data.args.clone();
                self.function[inst].args = self.names(args, block);
            }
            if has_affected_exit {
                self.rename_exit(inst, block, &mut last_exit);
            }
        }
        for index in 0..self.function[block].edges.len() {
            let args = &mut self.function[block].edges[index].args;
            if has_copied(args) {
                let args = std::mem::take(args);
                self.function[block].edges[index].args = self.names(args, block);
            }
        }
    }

    fn names(&mut self, mut values: ValueList, block: Block) -> ValueList {
        for value in &mut values {
            *value = self.name(*value, block);
        }
        values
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

    fn rename_state(&mut self, state: FrameState, block: Block) -> FrameState {
        let chain = self.function.frames(state);
        let affected: SmallVec<[_; 8]> =
            chain.take_while(|&it| self.affected.contains(it)).collect();
        let mut parent = affected
            .last()
            .and_then(|&outermost| self.function[outermost].parent);
        let mut renamed = SmallVec::<[(usize, Slot); 8]>::new();
        for &original in affected.iter().rev() {
            renamed.clear();
            for &at in self.copied_slots(original).iter() {
                let Slot::Value(value) = self.function[original].slots[at as usize] else {
                    continue;
                };
                renamed.push((at as usize, self.name(value, block).into()));
            }
            let fits = |&candidate: &FrameState| {
                let data = &self.function[candidate];
                data.parent == parent && renamed.iter().all(|&(at, slot)| data.slots[at] == slot)
            };
            let mut candidates = std::iter::once(original).chain(self.latest_copies[original]);
            parent = match candidates.find(fits) {
                Some(shared) => Some(shared),
                None => {
                    let mut data = self.function[original].clone();
                    data.parent = parent;
                    for &(at, slot) in &renamed {
                        data.slots[at] = slot;
                    }
                    self.latest_copies[original] = Some(self.function.intern_state(data));
                    self.latest_copies[original]
                }
            };
        }
        parent.unwrap_or(state)
    }

    /// The slots of `state` whose values a subgraph defines. Many exits may share a wide frame, so
    /// it is searched only once.
    fn copied_slots(&mut self, state: FrameState) -> SmallVec<[u32; 6]> {
        let slots = self.copied_slots.entry(state).or_insert_with(|| {
            let mut slots = SmallVec::new();
            for (at, slot) in (0..).zip(&self.function[state].slots) {
                if slot.value().is_some_and(|value| self.copies.defines(value)) {
                    slots.push(at);
                }
            }
            slots
        });
        SmallVec::from_slice(slots)
    }

    /// The name by which `block` knows the original `value`.
    #[inline]
    fn name(&mut self, value: Value, block: Block) -> Value {
        let Some(definition) = self.copies.definition(value) else {
            return value;
        };
        let version = match self.copies.homes[block] {
            Some((subgraph, version)) if subgraph == definition.subgraph => version as usize,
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
        let needed = place(&self.tree, block) + 1;
        let searched = self.sites.get(&key).map_or(0..0, |it| it.searched.clone());
        if needed > searched.end {
            // Doubling keeps the repeated searches linear in all.
            let sites = self.find_sites(definition, needed.max(searched.end + searched.len()));
            self.sites.insert(key, sites);
        }
        let (sites, tree) = (&self.sites[&key].list, &self.tree);
        let position = tree.preorder_index(block);
        let last = sites.partition_point(|site| tree.preorder_index(site.block) <= position);
        let site = nearest(sites, last.checked_sub(1), tree, block);
        let site = &sites[site.expect("some version of a value reaches each of its uses")];
        (site.block, site.version)
    }

    /// Finds at least the sites before `end` in reverse postorder. In a long chain of merges, a value
    /// meets its other versions again long after its last use.
    fn find_sites(&mut self, definition: Definition, mut end: usize) -> Sites {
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
        // A later site leads to an earlier one only by an edge that goes back, to below `top`.
        let above = top.map_or(0, |top| place(tree, top));
        let retreats = self.retreats.get_or_insert_with(|| retreats(tree));
        let first = retreats.partition_point(|it| it.0 <= above);
        for &(target, source) in &retreats[first..] {
            if target >= end {
                break;
            }
            end = end.max(source + 1);
        }
        let start = sites.iter().map(|site| place(tree, site.block)).min();
        let frontiers = self.frontiers.get_or_insert_with(|| Frontiers::new(tree));
        let mut next = 0;
        while let (Some(site), Some(top)) = (sites.get(next), top) {
            for &block in frontiers.below(tree, site.block, top) {
                if place(tree, block) < end && seen.insert(block) {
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
        Sites {
            list: sites,
            searched: start.unwrap_or(0)..end,
        }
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
