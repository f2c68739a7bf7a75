//! Choosing what to copy so that an object need not exist at a merge.
//!
//! The copy covers the blocks below the merge in which the object, or anything read out of it, is
//! live. It stops at later merges, which a later run deals with if they force anything. So the
//! links of a chain of merges are separated side by side, not one inside the other.

use crate::{
    escapes::Escapes,
    split::{Group, Purpose, Split, is_plain_merge},
    uses::{ExitUses, Operands, Spot},
};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{
    Block, Function, InstData, Op, Type, Value,
    pass::{Analyses, ForcedEdge},
};
use scuttle_traits::{Budget, OverBudget};

/// An edge is cold if it is taken less often than this in a call, or for a run of its target.
const COLD: f64 = 0.002;
/// It is also cold if it is taken less than once in so many instructions, and once in so many calls.
const RARE_INSTS: f64 = 10_000.0;
const RARE_CALLS: f64 = 10.0;
/// The end of a block is left out of the copy if it has at least so many instructions.
const MIN_CUT: usize = 4;
/// The steps that finding live ranges may take: for each use in the function, and at least.
const STEPS_PER_USE: u64 = 16;
const BASE_STEPS: u64 = 20_000;

/// Splits of at most `max_size` instructions for the `forced` edges, hottest first.
pub(crate) fn plan(
    function: &Function,
    analyses: &Analyses,
    forced: &[ForcedEdge],
    max_size: usize,
) -> Vec<Split> {
    let mut warm = warm_edges(function, analyses, forced);
    if warm.is_empty() {
        return Vec::new();
    }
    let (tree, frequencies) = (analyses.tree(function), analyses.frequencies(function));
    warm.sort_by_key(|edge| (edge.target(function), edge.from, edge.index));
    let by_merge = warm.chunk_by(|a, b| a.target(function) == b.target(function));
    let mut merges: Vec<&[&ForcedEdge]> = by_merge.collect();
    let heat = |edges: &[&ForcedEdge]| frequencies.block(edges[0].target(function).into());
    merges.sort_by(|a, b| heat(b).total_cmp(&heat(a)));

    let operands = Operands::new(function, tree);
    let mut escapes = Escapes::new(
        function,
        tree,
        frequencies,
        &operands,
        budget(operands.count()),
    );
    let candidates = merges
        .iter()
        .map_while(|edges| candidate(function, tree, &operands, &mut escapes, edges).ok());
    let candidates: Vec<Candidate<'_>> = candidates.filter(|it| !it.edges.is_empty()).collect();
    if candidates.is_empty() {
        return Vec::new();
    }

    let exit_uses = ExitUses::new(function, tree);
    let mut planner = Planner {
        function,
        tree,
        operands: &operands,
        budget: budget(operands.count() + exit_uses.count()),
        exit_uses,
        max_size,
    };
    let splits = candidates
        .into_iter()
        .map_while(|it| planner.split(it).ok());
    splits.flatten().collect()
}

fn budget(uses: usize) -> Budget {
    Budget::new(BASE_STEPS + STEPS_PER_USE * uses as u64)
}

/// Those of `forced` that lead to a plain merge and are not cold.
fn warm_edges<'f>(
    function: &Function,
    analyses: &Analyses,
    forced: &'f [ForcedEdge],
) -> Vec<&'f ForcedEdge> {
    let tree = analyses.tree(function);
    let to_plain_merge = |edge: &&ForcedEdge| is_plain_merge(tree, edge.target(function));
    let mut warm: Vec<&ForcedEdge> = forced.iter().filter(to_plain_merge).collect();
    if warm.is_empty() {
        return warm;
    }
    let frequencies = analyses.frequencies(function);
    let run = |&block| frequencies.block(block) * function[Block::from(block)].insts.len() as f64;
    let insts_per_call: f64 = tree.preorder().iter().map(run).sum();
    let least = (insts_per_call / RARE_INSTS).clamp(COLD, 1.0 / RARE_CALLS);
    warm.retain(|forced| {
        let merge = frequencies.block(forced.target(function).into());
        frequencies.edge(tree, forced.edge()) >= (COLD * merge).max(least)
    });
    warm
}

/// The edges into one merge whose objects may stay removed after it.
struct Candidate<'f> {
    merge: Block,
    edges: Vec<&'f ForcedEdge>,
    /// The values through which code below the merge can reach those objects.
    references: Vec<Value>,
}

/// Leaves out those of `forced`, which all lead to one merge, whose objects escape anyway.
fn candidate<'f>(
    function: &Function,
    tree: &DominatorTree,
    operands: &Operands,
    escapes: &mut Escapes<'_>,
    forced: &[&'f ForcedEdge],
) -> Result<Candidate<'f>, OverBudget> {
    let merge = forced[0].target(function);
    let is_visible = |&value: &Value| {
        let Some(home) = operands.home(value) else {
            return false;
        };
        tree.dominates(home.into(), merge.into()) || tree.dominates(merge.into(), home.into())
    };
    let mut candidate = Candidate {
        merge,
        edges: Vec::new(),
        references: Vec::new(),
    };
    for &forced in forced {
        let visible = forced.references.iter().copied().filter(is_visible);
        let references: Vec<Value> = visible.chain(forced.receivers(function)).collect();
        if !escapes.is_hopeless(merge, &references)? {
            candidate.edges.push(forced);
            candidate.references.extend(references);
        }
    }
    Ok(candidate)
}

/// The new object in which `data` stores `value`, if it does.
fn new_holder(function: &Function, data: &InstData, value: Value) -> Option<Value> {
    let stores = matches!(data.op, Op::Store { .. }) && data.args.last() == Some(&value);
    let holder = *data.args.first().filter(|_| stores)?;
    matches!(function.producer(holder)?.op, Op::Alloc(_)).then_some(holder)
}

struct Planner<'a> {
    function: &'a Function,
    tree: &'a DominatorTree,
    operands: &'a Operands,
    exit_uses: ExitUses,
    budget: Budget,
    max_size: usize,
}

/// The blocks to be copied, and how many instructions of each are needed.
type Extent = FxHashMap<Block, usize>;

impl Planner<'_> {
    fn is_below(&self, merge: Block, block: Block) -> bool {
        self.tree.dominates(merge.into(), block.into())
    }

    fn split(&mut self, candidate: Candidate<'_>) -> Result<Option<Split>, OverBudget> {
        let merge = candidate.merge;
        let Some(extent) = self.extent(merge, candidate.references)? else {
            return Ok(None);
        };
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
        Ok((size <= self.max_size).then(|| Split {
            purpose: Purpose::Separate,
            groups: self.groups(merge, &candidate.edges),
            blocks,
            cuts,
            size,
        }))
    }

    /// None if it is sure to be too large.
    fn extent(&mut self, merge: Block, mut work: Vec<Value>) -> Result<Option<Extent>, OverBudget> {
        let function = self.function;
        let mut extent = Extent::from_iter([(merge, 0)]);
        let mut seen = FxHashSet::default();
        while let Some(value) = work.pop() {
            if !seen.insert(value) {
                continue;
            }
            let mut spots: Vec<Spot> = self.operands.spots(value).collect();
            self.budget.spend(spots.len())?;
            self.exit_uses
                .add_spots(value, &mut spots, &mut self.budget)?;
            for &Spot { block, at } in spots.iter().filter(|spot| self.is_below(merge, spot.block))
            {
                let at = at as usize;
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
                .operands
                .home(value)
                .filter(|&it| !self.is_below(merge, it))
            {
                self.add_live_out(merge, home, &spots, &mut extent)?;
            }
            if extent.values().sum::<usize>() > self.max_size {
                return Ok(None);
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
            if extent.len() > self.max_size {
                return Ok(None);
            }
        }
        Ok(Some(extent))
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
