//! Estimating how likely an object is to escape, however the merges on its way are taken apart.

use crate::uses::{Operands, Spot};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::{DominatorTree, Edge, Frequencies};
use scuttle_ir::{Block, Function, Op, Value, pass::ObjectUse};
use scuttle_traits::{Budget, OverBudget};
use smallvec::SmallVec;

/// An object that escapes with this chance is not worth a copy.
const HOPELESS: f64 = 0.9;
/// How many merges and holders are followed.
const MAX_DEPTH: usize = 32;

/// The chances of what becomes of an object. With the rest, it dies.
#[derive(Clone, Copy, Default)]
struct Prospect {
    escapes: f64,
    /// A loop carries it back to a parameter that is still being asked about.
    goes_round: f64,
}

impl Prospect {
    fn add(&mut self, other: Self, weight: f64) {
        self.escapes += other.escapes * weight;
        self.goes_round += other.goes_round * weight;
    }

    /// An object that goes round has the same chances again.
    fn escapes_in_the_end(self) -> f64 {
        self.escapes / (1.0 - self.goes_round).max(f64::MIN_POSITIVE)
    }

    fn clamped(self) -> Self {
        let escapes = self.escapes.min(1.0);
        Self {
            escapes,
            goes_round: self.goes_round.min(1.0 - escapes),
        }
    }
}

pub(crate) struct Escapes<'a> {
    function: &'a Function,
    tree: &'a DominatorTree,
    frequencies: &'a Frequencies,
    operands: &'a Operands,
    budget: Budget,
    known: FxHashMap<(Block, Value), Prospect>,
    /// The answers that hold only while the present question is open.
    provisional: Vec<(Block, Value)>,
    depth: usize,
}

impl<'a> Escapes<'a> {
    pub fn new(
        function: &'a Function,
        tree: &'a DominatorTree,
        frequencies: &'a Frequencies,
        operands: &'a Operands,
        budget: Budget,
    ) -> Self {
        Self {
            function,
            tree,
            frequencies,
            operands,
            budget,
            known: FxHashMap::default(),
            provisional: Vec::new(),
            depth: 0,
        }
    }

    /// Whether the object behind `references` escapes too often after `merge` for a copy to pay:
    /// itself, through a parameter that it is passed to, or with an object that it is stored in.
    pub fn is_hopeless(&mut self, merge: Block, references: &[Value]) -> Result<bool, OverBudget> {
        let mut chance = 0.0;
        for &value in references {
            chance += self.prospect(merge, value)?.escapes_in_the_end();
            for question in self.provisional.drain(..) {
                self.known.remove(&question);
            }
        }
        Ok(chance >= HOPELESS)
    }

    fn prospect(&mut self, block: Block, value: Value) -> Result<Prospect, OverBudget> {
        if let Some(&known) = self.known.get(&(block, value)) {
            return Ok(known);
        }
        if self.depth == MAX_DEPTH {
            return Ok(Prospect::default());
        }
        let open = Prospect {
            escapes: 0.0,
            goes_round: 1.0,
        };
        self.known.insert((block, value), open);
        self.depth += 1;
        let prospect = self.estimate(block, value)?;
        self.depth -= 1;
        self.known.insert((block, value), prospect);
        if prospect.goes_round > 0.0 {
            self.provisional.push((block, value));
        }
        Ok(prospect)
    }

    fn frequency(&self, block: Block) -> f64 {
        self.frequencies.block(block.into())
    }

    fn is_below(&self, top: Block, block: Block) -> bool {
        self.tree.dominates(top.into(), block.into())
    }

    fn estimate(&mut self, start: Block, value: Value) -> Result<Prospect, OverBudget> {
        let spots: SmallVec<[Spot; 16]> = self.operands.spots(value).collect();
        self.budget.spend(spots.len())?;
        let home = self.operands.home(value);
        let earlier_home = home.filter(|&home| !self.is_below(start, home));
        // One escape counts for every pass of a loop that the value is made before.
        let made = self.frequency(earlier_home.unwrap_or(start));
        let passes = made.min(self.passes_with_object(start, value, &spots));
        let mut reached = None;
        let mut prospect = Prospect::default();
        for spots in spots.chunk_by(|a, b| a.block == b.block) {
            let block = spots[0].block;
            if self.is_below(start, block) {
                let weight = self.frequency(block) * self.share_of_objects(block, value) / passes;
                prospect.add(self.prospect_in_block(spots, value)?, weight);
            } else if let Some(home) = earlier_home
                && self.may_escape(spots, value)
            {
                let reached = match &reached {
                    Some(reached) => reached,
                    None => reached.insert(self.reached_from(start, home)?),
                };
                if reached.contains(&block) {
                    let weight = self.frequency(block) / made;
                    prospect.add(self.prospect_in_block(spots, value)?, weight);
                }
            }
        }
        Ok(prospect.clamped())
    }

    /// How often `start` runs with an object in `value`, whose uses are `spots`. A test that finds
    /// none there, as one for nil does, shows how often it does not.
    fn passes_with_object(&self, start: Block, value: Value, spots: &[Spot]) -> f64 {
        let passes = self.frequency(start);
        let mut with_object = passes;
        for spot in spots {
            if self.is_below(start, spot.block) {
                let tests = self.frequency(spot.block).min(passes);
                let found = tests * self.share_of_objects(spot.block, value);
                with_object = with_object.min(passes - tests + found);
            }
        }
        with_object
    }

    /// The edge that `block` takes whenever `value` is a new object, if it tests for that.
    fn edge_of_objects(&self, block: Block, value: Value) -> Option<Edge> {
        let function = self.function;
        let (condition, _) = function.edge_condition(block, 0)?;
        let test = function.producer(condition)?;
        let holds = match (test.op, &test.args[..]) {
            (Op::IsObject, &[tested]) if tested == value => true,
            (Op::IsBox(_), &[tested]) if tested == value => false,
            (Op::Same, &[a, b]) if a == value && function.as_const(b).is_some() => false,
            (Op::Same, &[a, b]) if b == value && function.as_const(a).is_some() => false,
            _ => return None,
        };
        Some(Edge {
            from: block.into(),
            index: u32::from(!holds),
        })
    }

    /// The share of the runs of `block` in which `value` can be a new object.
    fn share_of_objects(&self, block: Block, value: Value) -> f64 {
        let edge = self.edge_of_objects(block, value);
        edge.map_or(1.0, |edge| self.frequencies.probability(self.tree, edge))
    }

    fn may_escape(&self, spots: &[Spot], value: Value) -> bool {
        spots.iter().any(|spot| {
            let inst = self.function[spot.block].insts[spot.at as usize];
            self.function[inst].op.is_terminator()
                || ObjectUse::of(self.function, inst, value) != ObjectUse::Inspects
        })
    }

    /// The blocks that can run after `start` before `home` runs again, of those below `home`.
    fn reached_from(&mut self, start: Block, home: Block) -> Result<FxHashSet<Block>, OverBudget> {
        let mut reached = FxHashSet::default();
        let mut work = vec![start];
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

    /// What becomes of `value` through `spots`, which are its uses in one block.
    fn prospect_in_block(&mut self, spots: &[Spot], value: Value) -> Result<Prospect, OverBudget> {
        let (function, block) = (self.function, spots[0].block);
        let mut prospect = Prospect::default();
        for same in spots.chunk_by(|a, b| a == b) {
            let inst = function[block].insts[same[0].at as usize];
            match ObjectUse::of(function, inst, value) {
                ObjectUse::Escapes => prospect.escapes += 1.0,
                ObjectUse::StoresIn(holder) => {
                    prospect.escapes += self.prospect(block, holder)?.escapes_in_the_end();
                }
                ObjectUse::Inspects if function[inst].op.is_terminator() => {
                    prospect.add(self.prospect_onward(block, value)?, 1.0);
                }
                ObjectUse::Inspects => {}
            }
        }
        Ok(prospect.clamped())
    }

    /// What becomes of `value` through the edges of `block` that pass it on.
    fn prospect_onward(&mut self, block: Block, value: Value) -> Result<Prospect, OverBudget> {
        let function = self.function;
        let only = self.edge_of_objects(block, value);
        let mut prospect = Prospect::default();
        for (index, onward) in (0..).zip(&function[block].edges) {
            let Some(at) = onward.args.iter().position(|&arg| arg == value) else {
                continue;
            };
            let edge = Edge {
                from: block.into(),
                index,
            };
            let taken = match only {
                Some(only) if only == edge => 1.0,
                Some(_) => continue,
                None => self.frequencies.probability(self.tree, edge),
            };
            let param = function[onward.target].params[at];
            prospect.add(self.prospect(onward.target, param)?, taken);
        }
        Ok(prospect)
    }
}
