//! Choosing what to copy so that an object need not exist at a merge.
//!
//! The copy covers the blocks below the merge in which the object, or anything read out of it, is
//! live. It stops at later merges, which a later run deals with if they force anything. So the
//! links of a chain of merges are separated side by side, not one inside the other.

use crate::{
    Group, SEPARATE, Split, is_plain_merge,
    uses::{Spot, Uses},
};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::{DominatorTree, Edge, Frequencies};
use scuttle_ir::{Block, Function, InstData, Op, Type, Value, pass::ForcedEdge};
use scuttle_traits::{Budget, OverBudget};

/// The most instructions that are copied for one group of edges.
const MAX_SIZE: usize = 600;
/// An edge is cold if it is taken less often than this in a call, or for a run of its target.
const COLD: f64 = 0.002;
/// It is also cold if it is taken less than once in so many instructions, and once in so many calls.
const RARE_INSTS: f64 = 10_000.0;
const RARE_CALLS: f64 = 10.0;
/// An object that escapes on this share of the paths from the merge is not worth a copy.
const HOPELESS: f64 = 0.9;
/// How many merges and holders are followed to find that out.
const ESCAPE_DEPTH: usize = 3;
/// The end of a block is left out of the copy if it has at least so many instructions.
const MIN_CUT: usize = 4;
/// The steps that finding live ranges may take: for each use in the function, and at least.
const STEPS_PER_USE: u64 = 16;
const BASE_STEPS: u64 = 20_000;

/// Splits for the `forced` edges, hottest first.
pub(crate) fn plan(
    function: &Function,
    tree: &DominatorTree,
    frequencies: &Frequencies,
    forced: &[ForcedEdge],
) -> Vec<Split> {
    let uses = Uses::new(function, tree);
    let run = |&block| frequencies.block(block) * function[Block::from(block)].insts.len() as f64;
    let insts_per_call: f64 = tree.preorder().iter().map(run).sum();
    let mut planner = Planner {
        least_frequency: (insts_per_call / RARE_INSTS).clamp(COLD, 1.0 / RARE_CALLS),
        function,
        tree,
        frequencies,
        budget: Budget::new(BASE_STEPS + STEPS_PER_USE * uses.count() as u64),
        uses,
    };
    let mut warm: Vec<&ForcedEdge> = forced.iter().filter(|edge| planner.is_warm(edge)).collect();
    warm.sort_by_key(|edge| (edge.target(function), edge.from, edge.index));
    let mut merges: Vec<(f64, &[&ForcedEdge])> = warm
        .chunk_by(|a, b| a.target(function) == b.target(function))
        .map(|edges| (frequencies.block(edges[0].target(function).into()), edges))
        .collect();
    merges.sort_by(|a, b| b.0.total_cmp(&a.0));
    let splits = merges
        .iter()
        .map_while(|(_, edges)| planner.split(edges).ok());
    splits.flatten().collect()
}

/// The object in which `data` stores `value`, if it does.
fn stored_in(data: &InstData, value: Value) -> Option<Value> {
    let stores = matches!(data.op, Op::Store { .. }) && data.args.last() == Some(&value);
    data.args.first().copied().filter(|_| stores)
}

/// The new object in which `data` stores `value`, if it does.
fn new_holder(function: &Function, data: &InstData, value: Value) -> Option<Value> {
    let holder = stored_in(data, value)?;
    matches!(function.producer(holder)?.op, Op::Alloc(_)).then_some(holder)
}

struct Planner<'a> {
    function: &'a Function,
    tree: &'a DominatorTree,
    frequencies: &'a Frequencies,
    uses: Uses,
    budget: Budget,
    /// Of a warm edge.
    least_frequency: f64,
}

/// The blocks to be copied, and how many instructions of each are needed.
type Extent = FxHashMap<Block, usize>;

impl Planner<'_> {
    fn is_warm(&self, forced: &ForcedEdge) -> bool {
        let merge = forced.target(self.function);
        is_plain_merge(self.tree, merge)
            && self.frequencies.edge(self.tree, forced.edge())
                >= (COLD * self.frequencies.block(merge.into())).max(self.least_frequency)
    }

    fn is_below(&self, merge: Block, block: Block) -> bool {
        self.tree.dominates(merge.into(), block.into())
    }

    /// The split for `forced`, which all lead to one merge.
    fn split(&mut self, forced: &[&ForcedEdge]) -> Result<Option<Split>, OverBudget> {
        let merge = forced[0].target(self.function);
        let (mut hopeful, mut roots) = (Vec::new(), Vec::new());
        let mut escapes = FxHashMap::default();
        for forced in forced {
            let references = self.references_at(merge, forced);
            let mut escaping = 0.0;
            for &value in &references {
                escaping += match escapes.get(&value) {
                    Some(&known) => known,
                    None => {
                        *escapes
                            .entry(value)
                            .or_insert(self.escapes(merge, value, ESCAPE_DEPTH)?)
                    }
                };
            }
            if escaping < HOPELESS * self.frequencies.block(merge.into()) {
                hopeful.push(*forced);
                roots.extend(references);
            }
        }
        if hopeful.is_empty() {
            return Ok(None);
        }
        let extent = self.extent(merge, roots)?;
        let mut blocks: Vec<Block> = extent.keys().copied().collect();
        blocks.sort_unstable_by_key(|&block| self.tree.preorder_index(block.into()));
        let length = |block: Block| self.function[block].insts.len();
        let cuts: Vec<(Block, usize)> = (blocks.iter().map(|&block| (block, extent[&block])))
            .filter(|&(block, needed)| length(block) - needed >= MIN_CUT)
            .collect();
        let left_out: usize = cuts
            .iter()
            .map(|&(block, needed)| length(block) - needed - 1)
            .sum();
        let size = blocks.iter().map(|&block| length(block)).sum::<usize>() - left_out;
        Ok((size <= MAX_SIZE).then(|| Split {
            rewrite: SEPARATE,
            groups: self.groups(merge, &hopeful),
            blocks,
            cuts,
            size,
        }))
    }

    /// The values through which code below `merge` can reach the forced object.
    fn references_at(&self, merge: Block, forced: &ForcedEdge) -> Vec<Value> {
        let is_visible = |&value: &Value| {
            let home = self.uses.home(self.function, value);
            home.is_some_and(|home| self.is_below(home, merge) || self.is_below(merge, home))
        };
        let visible = forced.references.iter().copied().filter(is_visible);
        visible.chain(forced.receivers(self.function)).collect()
    }

    /// How often `value` escapes after `merge`: itself, or within `depth` more merges and holders.
    fn escapes(&mut self, merge: Block, value: Value, depth: usize) -> Result<f64, OverBudget> {
        let spots = self.uses.spots(value, &mut self.budget)?.into_iter();
        let (below, mut beyond): (_, Vec<_>) =
            spots.partition(|spot| self.is_below(merge, spot.block));
        let below = self.escapes_at(below, value, depth)?;
        let home = self.uses.home(self.function, value);
        let Some(home) = home.filter(|&home| !self.is_below(merge, home)) else {
            return Ok(below);
        };
        if !beyond.is_empty() {
            let reached = self.reached_from(merge, home)?;
            beyond.retain(|spot| reached.contains(&spot.block));
        }
        let beyond = self.escapes_at(beyond, value, depth)?;
        // One escape counts for every pass of a loop that the value is made before.
        let [passes, made] = [merge, home].map(|block| self.frequencies.block(block.into()));
        Ok((below / passes.min(made) + beyond / made).min(1.0) * passes)
    }

    /// The blocks that can run after `start` before `home` runs again, of those below `home`.
    fn reached_from(&mut self, start: Block, home: Block) -> Result<FxHashSet<Block>, OverBudget> {
        let (mut reached, mut work) = (FxHashSet::default(), vec![start]);
        while let Some(block) = work.pop() {
            for &next in self.tree.successors(block.into()) {
                self.budget.spend(1)?;
                let next = Block::from(next);
                if next != home && self.is_below(home, next) && reached.insert(next) {
                    work.push(next);
                }
            }
        }
        Ok(reached)
    }

    fn escapes_at(
        &mut self,
        mut spots: Vec<Spot>,
        value: Value,
        depth: usize,
    ) -> Result<f64, OverBudget> {
        let (function, frequencies) = (self.function, self.frequencies);
        spots.sort_unstable_by_key(|spot| (spot.block, spot.at));
        spots.dedup_by_key(|spot| (spot.block, spot.at));
        let mut total = 0.0;
        for spots in spots.chunk_by(|a, b| a.block == b.block) {
            let block = spots[0].block;
            let (frequency, mut escaping) = (frequencies.block(block.into()), 0.0);
            for inst in spots.iter().map(|spot| function[block].insts[spot.at]) {
                if function.lets_escape(inst, value) {
                    escaping += frequency;
                } else if let Some(holder) = stored_in(&function[inst], value)
                    .filter(|_| depth > 0)
                    .and_then(|object| function.new_holder(object))
                {
                    escaping += self.escapes(block, holder, depth - 1)?;
                } else if function[inst].op.is_terminator() && depth > 0 {
                    escaping += self.escapes_onward(block, value, depth - 1)?;
                }
            }
            total += escaping.min(frequency);
        }
        Ok(total)
    }

    /// How often `value` escapes after an edge of `from` has passed it on.
    fn escapes_onward(
        &mut self,
        from: Block,
        value: Value,
        depth: usize,
    ) -> Result<f64, OverBudget> {
        let (function, mut total) = (self.function, 0.0);
        for (index, edge) in (0..).zip(&function[from].edges) {
            if let Some(at) = edge.args.iter().position(|&arg| arg == value) {
                let escaping =
                    self.escapes(edge.target, function[edge.target].params[at], depth)?;
                let share = (escaping / self.frequencies.block(edge.target.into())).min(1.0);
                total += share
                    * self.frequencies.edge(
                        self.tree,
                        Edge {
                            from: from.into(),
                            index,
                        },
                    );
            }
        }
        Ok(total)
    }

    fn extent(&mut self, merge: Block, mut work: Vec<Value>) -> Result<Extent, OverBudget> {
        let function = self.function;
        let mut extent = Extent::from_iter([(merge, 0)]);
        let mut seen = FxHashSet::default();
        while let Some(value) = work.pop() {
            if !seen.insert(value) {
                continue;
            }
            let spots = self.uses.spots(value, &mut self.budget)?;
            for &Spot { block, at } in spots.iter().filter(|spot| self.is_below(merge, spot.block))
            {
                let needed = extent.entry(block).or_default();
                *needed = (*needed).max(at + 1);
                let data = &function[function[block].insts[at]];
                match data.op {
                    Op::Load(field) if field.ty == Type::Tagged && data.args[0] == value => {
                        work.push(data.result());
                    }
                    _ => work.extend(new_holder(function, data, value)),
                }
            }
            if let Some(home) = self
                .uses
                .home(function, value)
                .filter(|&it| !self.is_below(merge, it))
            {
                self.add_live_out(merge, home, &spots, &mut extent)?;
            }
        }
        let mut open: Vec<Block> = extent
            .keys()
            .copied()
            .filter(|&block| block != merge)
            .collect();
        while let Some(block) = open.pop() {
            for from in self.tree.predecessors(block.into()).map(Block::from) {
                self.budget.spend(1)?;
                if extent.insert(from, function[from].insts.len()).is_none() {
                    open.push(from);
                }
            }
        }
        Ok(extent)
    }

    /// Adds the blocks below `merge` from which a value of `home` goes on to uses elsewhere.
    fn add_live_out(
        &mut self,
        merge: Block,
        home: Block,
        spots: &[Spot],
        extent: &mut Extent,
    ) -> Result<(), OverBudget> {
        let blocks = spots.iter().map(|spot| spot.block);
        let mut work: Vec<Block> = blocks
            .filter(|&block| !self.is_below(merge, block))
            .collect();
        let mut seen = FxHashSet::from_iter([home]);
        while let Some(block) = work.pop() {
            if !seen.insert(block) {
                continue;
            }
            for from in self.tree.predecessors(block.into()).map(Block::from) {
                self.budget.spend(1)?;
                if self.is_below(merge, from) {
                    extent.insert(from, self.function[from].insts.len());
                } else {
                    work.push(from);
                }
            }
        }
        Ok(())
    }

    /// Edges that bring the same classes share a copy, unless they are what is in conflict.
    fn groups(&self, merge: Block, forced: &[&ForcedEdge]) -> Vec<Group> {
        let group = |edges| Group {
            edges,
            leaves_by: None,
        };
        let (mut groups, mut by_classes) = (Vec::new(), FxHashMap::default());
        for objects in forced.chunk_by(|a, b| a.edge() == b.edge()) {
            let classes = objects
                .iter()
                .map(|it| (it.receivers(self.function).next(), it.class));
            let mut classes: Vec<_> = classes.collect();
            classes.sort_unstable();
            let at = *by_classes.entry(classes).or_insert(groups.len());
            if at == groups.len() {
                groups.push(group(Vec::new()));
            }
            groups[at].edges.push(objects[0].edge());
        }
        match &groups[..] {
            [all] if all.edges.len() == self.tree.incoming(merge.into()).len() => {
                all.edges.iter().map(|&edge| group(vec![edge])).collect()
            }
            _ => groups,
        }
    }
}
