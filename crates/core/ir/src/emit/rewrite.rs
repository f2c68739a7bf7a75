//! Showing the reducers a function that already exists.

use super::{
    emitter::{Emitter, Outcome},
    flow::Arrival,
    reducer::{Operation, Reducer},
    scope::Scope,
};
use crate::{Block, Function, FunctionId, Inst, PassContext, Regions};
use scuttle_dominance::DominatorTree;

/// Puts each reachable instruction of `function` through `reducer`, in place. `tree` must be the
/// function's dominator tree.
///
/// A block is visited after all the edges that lead forward to it, knowing which of them are dead,
/// so one decided branch helps everything below it in the same walk.
///
/// # Panics
/// It may if the function is not [valid](crate::verify()).
pub fn rewrite(
    function: &mut Function,
    tree: &DominatorTree,
    reducer: impl Reducer,
    context: &mut PassContext,
) {
    let taken = std::mem::replace(function, Function::new("", FunctionId(0), &[], &[]));
    let mut emitter = Emitter::start(Scope::new(taken, context, Some(tree)), reducer);
    let mut insts = Vec::new();
    let mut replaced_params = false;
    for &id in tree.preorder() {
        let block = Block::from(id);
        if block == emitter.function().entry() || enter(&mut emitter, tree, block) {
            let function = emitter.function_mut();
            let mut params = function[block].params.iter();
            replaced_params |= params.any(|&param| function.resolve(param) != param);
            insts.clear();
            insts.append(&mut function[block].insts);
            for &inst in &insts {
                revisit(&mut emitter, inst);
                if !emitter.is_reachable() {
                    break;
                }
            }
            resolve_edges(emitter.function_mut(), block);
        }
        emitter.scope.finished += 1;
    }
    *function = emitter.finish();
    if replaced_params {
        function.remove_replaced_params();
    }
    function.resolve_aliases();
}

/// Starts `block` if it is still reachable.
fn enter(emitter: &mut Emitter<'_, impl Reducer>, tree: &DominatorTree, block: Block) -> bool {
    let (id, flow) = (block.into(), &emitter.scope.flow);
    if !tree.is_header(id) {
        return emitter.bind(block);
    }
    let mut sources = tree.predecessors(id);
    if sources.all(|source| !tree.is_back_edge(source, id) || tree.dominates(id, source)) {
        let dominator = flow.dominator_of_sources(block);
        return emitter.enter(block, dominator, Arrival::Loop(Regions::ALL));
    }
    // Its back edges have yet to be seen, but they all come by way of its dominator.
    let dominator = tree.immediate_dominator(id).map(Block::from);
    let dominator = dominator.filter(|&dominator| flow.is_entered(dominator));
    emitter.enter(block, dominator, Arrival::Irreducible)
}

#[inline]
fn revisit(emitter: &mut Emitter<'_, impl Reducer>, inst: Inst) {
    let function = emitter.function();
    let data = &function[inst];
    if data.deferred {
        return emitter.scope.append(inst);
    }
    let mut operation = Operation {
        op: data.op,
        args: data.args.clone(),
        result: match data.results[..] {
            [result] => Some(function.ty(result)),
            _ => None,
        },
        original: Some(inst),
    };
    for arg in &mut operation.args {
        *arg = function.resolve(*arg);
    }
    match emitter.reduce(&mut operation) {
        Outcome::Keep => {
            let data = &mut emitter.function_mut()[inst];
            data.op = operation.op;
            data.args = operation.args;
            if data.exit.is_some() && !data.op.has_exit() {
                data.exit = None;
            }
            emitter.append(inst);
        }
        Outcome::Replace(value) => {
            let function = emitter.function_mut();
            function.replace(function[inst].result(), value);
        }
        Outcome::Remove => {}
    }
}

fn resolve_edges(function: &mut Function, block: Block) {
    for index in 0..function[block].edges.len() {
        if function[block].edges[index].args.is_empty() {
            continue;
        }
        let mut args = std::mem::take(&mut function[block].edges[index].args);
        for arg in &mut args {
            *arg = function.resolve(*arg);
        }
        function[block].edges[index].args = args;
    }
}
