//! Choosing what to hoist.

use crate::cost::speculative_cost;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use scuttle_dominance::{DominatorTree, LoopForest, LoopId};
use scuttle_ir::{Block, Function, Inst, Op, PassContext, Type, Value, ValueDef, pass::Analyses};

/// The least saving that is worth a register, and that is worth a reload after each call.
const LEAST_COST: u32 = 2;
const LEAST_COST_OVER_CALLS: u32 = 6;
/// A saving that is worth a place on the stack when the registers have run out.
const COST_WORTH_SPILLING: u32 = 10;

/// An instruction that can be hoisted.
#[derive(Clone, Copy)]
struct Invariant {
    destination: Block,
    out_of: LoopId,
    /// Its own cost and that of the operands that would have to go with it.
    cost: u32,
    chosen: bool,
}

struct Planner<'a> {
    function: &'a Function,
    tree: &'a DominatorTree,
    loops: &'a LoopForest,
    may_box: bool,
    /// For each value, the highest block in which it could be defined.
    earliest: SecondaryMap<Value, Block>,
    invariants: FxHashMap<Inst, Invariant>,
}

/// An instruction that goes to the end of another block.
pub(crate) struct Move {
    pub inst: Inst,
    pub from: Block,
    pub to: Block,
}

/// The moves, in the order of the function, which has every operand before its users. Each loop has
/// so many `registers` for integers and for floats.
pub(crate) fn plan(
    function: &Function,
    analyses: &Analyses,
    registers: [u8; 2],
    context: &mut PassContext,
) -> Vec<Move> {
    let (tree, loops) = (analyses.tree(function), analyses.loops(function));
    let order: Vec<Block> = tree.preorder().iter().map(|&block| block.into()).collect();
    let mut planner = Planner {
        function,
        tree,
        loops,
        may_box: !function.has_derived_pointer_between(&order),
        earliest: SecondaryMap::with_default(function.entry()),
        invariants: FxHashMap::default(),
    };
    planner.earliest.resize(function.value_count());
    let frequencies = analyses.frequencies(function);
    let has_calls = loops_with_calls(function, loops);
    let mut registers = vec![registers; loops.len()];
    let mut candidates = Vec::new();
    for &block in &order {
        function[block]
            .params
            .iter()
            .for_each(|param| planner.earliest[*param] = block);
        for &inst in &function[block].insts {
            let Some(invariant) = planner.consider(block, inst) else {
                continue;
            };
            candidates.push(Move {
                inst,
                from: block,
                to: invariant.destination,
            });
            let ty = function.ty(function[inst].result());
            let is_hotter =
                frequencies.block(block.into()) > frequencies.block(invariant.destination.into());
            let free = &mut registers[invariant.out_of.index()]
                [usize::from(ty.is_float() || ty.lanes().is_some())];
            // It most likely takes over the register of an operand that has been hoisted.
            let continues = planner
                .operands(inst)
                .any(|(_, operand)| operand.chosen && operand.out_of == invariant.out_of);
            let pays = continues
                || invariant.cost >= least_cost(*free, has_calls[invariant.out_of.index()]);
            if ty != Type::Bool && is_hotter && pays && context.fire("hoist.invariant") {
                *free = free.saturating_sub(u8::from(!continues));
                planner.choose(inst);
            }
        }
    }
    candidates.retain(|it| planner.invariants[&it.inst].chosen);
    candidates
}

/// The least saving that is worth hoisting out of a loop that has `free` registers.
fn least_cost(free: u8, has_calls: bool) -> u32 {
    match (free, has_calls) {
        (0, _) => COST_WORTH_SPILLING,
        (_, true) => LEAST_COST_OVER_CALLS,
        (_, false) => LEAST_COST,
    }
}

fn loops_with_calls(function: &Function, loops: &LoopForest) -> Vec<bool> {
    let mut has_calls = vec![false; loops.len()];
    for &block in loops.order() {
        if let Some(id) = loops.innermost(block) {
            let insts = &function[Block::from(block)].insts;
            has_calls[id.index()] |= insts
                .iter()
                .any(|&inst| matches!(function[inst].op, Op::Call(_) | Op::Invoke(_)));
        }
    }
    for id in loops.loops().rev() {
        if let Some(parent) = loops.parent(id) {
            has_calls[parent.index()] |= has_calls[id.index()];
        }
    }
    has_calls
}

impl Planner<'_> {
    /// The operands of `inst` that can be hoisted.
    fn operands(&self, inst: Inst) -> impl Iterator<Item = (Inst, Invariant)> {
        self.function[inst]
            .args
            .iter()
            .filter_map(|&arg| match self.function.def(arg) {
                ValueDef::Result(producer) => Some((producer, *self.invariants.get(&producer)?)),
                _ => None,
            })
    }

    fn consider(&mut self, block: Block, inst: Inst) -> Option<Invariant> {
        let invariant = self.invariant(block, inst);
        self.invariants.extend(invariant.map(|it| (inst, it)));
        for result in &self.function[inst].results {
            self.earliest[*result] = invariant.map_or(block, |invariant| invariant.destination);
        }
        invariant
    }

    fn invariant(&self, block: Block, inst: Inst) -> Option<Invariant> {
        self.loops.innermost(block.into())?;
        let data = &self.function[inst];
        let own = speculative_cost(self.function, data, self.may_box)?;
        let latest = data
            .args
            .iter()
            .map(|arg| self.earliest[*arg])
            .max_by_key(|&home| self.tree.depth(home.into()))?;
        let out_of = self
            .loops
            .outermost_entered(latest.into(), block.into())
            .filter(|&id| self.loops.is_reducible(id))?;
        // The block above the header will not do if it is part of a loop beside this one.
        let above = self.tree.immediate_dominator(self.loops.header(out_of))?;
        let is_usable = self.loops.innermost(above) == self.loops.parent(out_of)
            && self.tree.dominates(latest.into(), above);
        let pulled = self.operands(inst).filter(|(_, operand)| !operand.chosen);
        let cost = pulled.fold(own, |cost, (_, operand)| cost.saturating_add(operand.cost));
        is_usable.then_some(Invariant {
            destination: above.into(),
            out_of,
            cost,
            chosen: false,
        })
    }

    /// Hoists `root` and all that it needs.
    fn choose(&mut self, root: Inst) {
        let mut work = vec![root];
        while let Some(inst) = work.pop() {
            if let Some(invariant) = self
                .invariants
                .get_mut(&inst)
                .filter(|invariant| !invariant.chosen)
            {
                invariant.chosen = true;
                work.extend(self.operands(inst).map(|(operand, _)| operand));
            }
        }
    }
}
