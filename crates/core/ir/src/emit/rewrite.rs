//! Showing the reducers a function that already exists.

use super::{
    emitter::{Emitter, Outcome},
    flow::Arrival,
    reducer::{Operation, Reducer},
    scope::Scope,
};
use crate::{
    Block, FrameState, Function, FunctionId, Inst, Op, PassContext, Regions, Slot, Value,
    pass::Analyses,
};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use scuttle_dominance::DominatorTree;

/// What a [`rewrite`] has changed, where that calls for more work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewritten {
    /// A block has other edges, so the analyses are out of date.
    pub graph: bool,
    /// A loop gets other arguments, so one of its parameters may have become redundant.
    pub loop_arguments: bool,
    /// A loop has lost an edge, a visited block has gained a parameter, or a value was replaced after
    /// its uses had been visited. Another walk may find more.
    pub visited_code: bool,
}

/// Puts each reachable instruction of `function` through `reducer`, in place. `analyses` must be
/// those of the function.
///
/// A block is visited after all the edges that lead forward to it, knowing which of them are dead,
/// so one decided branch helps everything below it in the same walk.
///
/// # Panics
/// It may if the function is not [valid](crate::verify()).
pub fn rewrite(
    function: &mut Function,
    analyses: &Analyses,
    reducer: impl Reducer,
    context: &mut PassContext,
) -> Rewritten {
    let tree = analyses.tree(function);
    let params = count_params(function, tree);
    let taken = std::mem::replace(function, Function::new("", FunctionId(0), &[], &[]));
    let mut resolved = SecondaryMap::new();
    resolved.resize(taken.state_count());
    let mut walk = Walk {
        emitter: Emitter::start(Scope::new(taken, context, Some(analyses)), reducer),
        tree,
        resolved,
        insts: Vec::new(),
        back_edges: FxHashMap::default(),
        replaced_params: false,
        outcome: Rewritten::default(),
    };
    for &block in tree.preorder() {
        if walk.enter(block.into()) {
            walk.block(block.into());
        }
        walk.leave(block.into());
    }
    let outcome;
    (*function, outcome) = walk.finish(params);
    outcome
}

struct Walk<'c, R> {
    emitter: Emitter<'c, R>,
    tree: &'c DominatorTree,
    /// The frame states that no longer name a replaced value.
    resolved: SecondaryMap<FrameState, bool>,
    /// The instructions that the current block had.
    insts: Vec<Inst>,
    /// For each loop header that has been met, how many of its back edges are still to come.
    back_edges: FxHashMap<Block, usize>,
    replaced_params: bool,
    outcome: Rewritten,
}

impl<R: Reducer> Walk<'_, R> {
    /// Starts `block` if it is still reachable.
    fn enter(&mut self, block: Block) -> bool {
        let (id, tree, emitter) = (block.into(), self.tree, &mut self.emitter);
        if block == emitter.function().entry() {
            return true;
        }
        if !tree.is_header(id) {
            return emitter.bind(block);
        }
        let flow = &emitter.scope.flow;
        let sources = || {
            tree.predecessors(id)
                .filter(|&source| tree.is_back_edge(source, id))
        };
        self.back_edges.insert(block, sources().count());
        if sources().all(|source| tree.dominates(id, source)) {
            let dominator = flow.dominator_of_sources(block);
            return emitter.enter(block, dominator, Arrival::Loop(Regions::ALL));
        }
        // Its back edges have yet to be seen, but they all come by way of its dominator.
        let dominator = tree.immediate_dominator(id).map(Block::from);
        let dominator = dominator.filter(|&dominator| flow.is_entered(dominator));
        emitter.enter(block, dominator, Arrival::Irreducible)
    }

    /// Closes each loop whose last back edge came from `block`, or would have.
    fn leave(&mut self, block: Block) {
        if self.back_edges.is_empty() {
            return;
        }
        let (tree, flow) = (self.tree, &mut self.emitter.scope.flow);
        for &id in tree.successors(block.into()) {
            let header = Block::from(id);
            if tree.is_back_edge(block.into(), id)
                && let Some(left) = self.back_edges.get_mut(&header)
            {
                *left -= 1;
                if *left == 0 {
                    self.back_edges.remove(&header);
                    flow.close(header);
                    let has_lost_edge = flow.incoming(header).count() != tree.incoming(id).len();
                    self.outcome.visited_code |= has_lost_edge && flow.is_entered(header);
                }
            }
        }
    }

    fn block(&mut self, block: Block) {
        let function = self.emitter.function_mut();
        let mut params = function[block].params.iter();
        self.replaced_params |= params.any(|&param| function.resolve(param) != param);
        let first_weight = |function: &Function| function[block].edges.first().map(|it| it.weight);
        let weight = first_weight(function);
        let mut insts = std::mem::take(&mut self.insts);
        insts.append(&mut function[block].insts);
        for &inst in &insts {
            self.inst(inst);
            if !self.emitter.is_reachable() {
                break;
            }
        }
        insts.clear();
        self.insts = insts;
        let function = self.emitter.function();
        let targets = function[block].edges.iter().map(|edge| edge.target);
        let earlier = self.tree.successors(block.into()).iter();
        self.outcome.graph |=
            !targets.eq(earlier.map(|&id| Block::from(id))) || first_weight(function) != weight;
        self.resolve_edges(block);
    }

    #[inline(always)]
    fn inst(&mut self, inst: Inst) {
        let function = self.emitter.function_mut();
        let data = &mut function[inst];
        let (op, mut args) = (data.op, std::mem::take(&mut data.args));
        let function = &*function;
        let data = &function[inst];
        resolve_all(function, &mut args);
        let mut operation = Operation {
            op,
            args,
            result: match data.results[..] {
                [result] => Some(function.ty(result)),
                _ => None,
            },
            original: Some(inst),
        };
        if data.deferred {
            self.emitter.function_mut()[inst].args = operation.args;
            return self.emitter.scope.append(inst);
        }
        match self.emitter.reduce(&mut operation) {
            Outcome::Keep => {
                let data = &mut self.emitter.function_mut()[inst];
                data.op = operation.op;
                data.args = operation.args;
                if let Some(exit) = &data.exit
                    && !(exit.objects.is_empty() && self.resolved[exit.state])
                {
                    self.resolve_exit(inst);
                }
                if matches!((op, operation.op), (Op::Branch, Op::Jump)) {
                    self.resolve_last_exit();
                }
                self.emitter.append(inst);
            }
            Outcome::Replace(value) => {
                let function = self.emitter.function_mut();
                function.replace(function[inst].result(), value);
            }
            Outcome::Remove => {}
        }
    }

    /// A branch may have left a guard behind, whose exit comes from a block that is not visited.
    fn resolve_last_exit(&mut self) {
        let block = self.emitter.scope.block();
        if let Some(&last) = self.emitter.function()[block].insts.last() {
            self.resolve_exit(last);
        }
    }

    fn resolve_exit(&mut self, inst: Inst) {
        let function = self.emitter.function_mut();
        let Some(mut exit) = function[inst].exit.take() else {
            return;
        };
        if !exit.objects.is_empty() {
            exit.described_mut()
                .for_each(|slot| resolve_slot(function, slot));
        }
        let mut next = Some(exit.state);
        function[inst].exit = Some(exit);
        while let Some(state) = next
            && !std::mem::replace(&mut self.resolved[state], true)
        {
            let mut slots = std::mem::take(&mut function[state].slots);
            for slot in &mut slots {
                resolve_slot(function, slot);
            }
            function[state].slots = slots;
            next = function[state].parent;
        }
    }

    fn resolve_edges(&mut self, block: Block) {
        let function = self.emitter.function_mut();
        for index in 0..function[block].edges.len() {
            let edge = &function[block].edges[index];
            if edge.args.iter().any(|&arg| function.resolve(arg) != arg) {
                self.outcome.loop_arguments |= self.tree.is_header(edge.target.into());
                let mut args = std::mem::take(&mut function[block].edges[index].args);
                resolve_all(function, &mut args);
                function[block].edges[index].args = args;
            }
        }
    }

    fn finish(mut self, params: usize) -> (Function, Rewritten) {
        let Emitter { scope, reducer, .. } = &mut self.emitter;
        self.outcome.visited_code |= count_params(&scope.function, self.tree) != params;
        scope.function.forget_aliases();
        let before = scope.context.fuel.used();
        reducer.finish(scope);
        self.outcome.visited_code |= scope.context.fuel.used() != before;
        let mut function = self.emitter.scope.function;
        if self.replaced_params {
            function.remove_replaced_params();
        }
        function.resolve_aliases();
        (function, self.outcome)
    }
}

fn count_params(function: &Function, tree: &DominatorTree) -> usize {
    let blocks = tree.preorder().iter().map(|&id| &function[Block::from(id)]);
    blocks.map(|data| data.params.len()).sum()
}

#[inline(always)]
fn resolve_all(function: &Function, values: &mut [Value]) {
    for value in values {
        *value = function.resolve(*value);
    }
}

#[inline(always)]
fn resolve_slot(function: &Function, slot: &mut Slot) {
    if let Slot::Value(value) = slot {
        *value = function.resolve(*value);
    }
}
