//! Changing parameters, their arguments and their users.

use crate::analysis::{Analysis, Merge, is_merge};
use scuttle_ir::{Block, Const, Function, Inst, Kinds, Op, PassContext, Type, Value};

pub(crate) fn apply(
    function: &mut Function,
    order: &[Block],
    analysis: &Analysis,
    context: &mut PassContext,
) {
    let merges = &analysis.merges;
    let mut params = order.iter().flat_map(|&block| &function[block].params);
    let may_box = params.any(|param| merges[param.index()].unboxed_type().is_some())
        && !function.has_derived_pointer_between(order);
    for tests in analysis.tests.chunk_by(|a, b| a.0 == b.0) {
        fold_tests(function, tests, merges, context);
    }
    let mut unboxed = vec![false; function.value_count()];
    let mut any = false;
    for &block in order[1..].iter().filter(|_| may_box) {
        any |= unbox_params(function, block, merges, &mut unboxed, context);
    }
    if any {
        for &block in order {
            fold_unboxing(function, block, &unboxed);
            unbox_arguments(function, block);
        }
    }
    function.resolve_aliases();
}

/// `tests` are those of one block.
fn fold_tests(
    function: &mut Function,
    tests: &[(Block, Inst)],
    merges: &[Merge],
    context: &mut PassContext,
) {
    let mut folded = Vec::new();
    for &(_, inst) in tests {
        if let Some(answer) = answer(function, inst, merges)
            && context.fire("unbox.test")
        {
            let answer = function.constant(Const::Bool(answer));
            function.replace(function[inst].result(), answer);
            folded.push(inst);
        }
    }
    if !folded.is_empty() {
        let mut folded = folded.iter().peekable();
        let insts = &mut function[tests[0].0].insts;
        insts.retain(|inst| folded.next_if_eq(&inst).is_none());
    }
}

/// What `inst` gives, if it tests a parameter whose kinds decide it.
fn answer(function: &Function, inst: Inst, merges: &[Merge]) -> Option<bool> {
    let data = &function[inst];
    let merged = |value: Value| is_merge(function, value).then(|| merges[value.index()].kinds);
    if !matches!(data.op, Op::Same) {
        let tested = Kinds::tested_by(data.op)?;
        return merged(data.args[0])?.decide(tested);
    }
    let (a, b) = (data.args[0], data.args[1]);
    merged(a).or(merged(b))?;
    let kinds = |value| merged(value).unwrap_or_else(|| Kinds::of(function, value));
    (!kinds(a).may_be_same(kinds(b))).then_some(false)
}

/// Puts an unboxed parameter in the place of each one that qualifies, and boxes it again.
fn unbox_params(
    function: &mut Function,
    block: Block,
    merges: &[Merge],
    unboxed: &mut [bool],
    context: &mut PassContext,
) -> bool {
    let origin = function[function[block].insts[0]].origin;
    let mut boxes = Vec::new();
    for index in 0..function[block].params.len() {
        let param = function[block].params[index];
        let merge = merges[param.index()];
        if let Some(ty) = merge.unboxed_type().filter(|_| context.fire("unbox.param")) {
            let content = function.add_param(block, ty);
            function[block].params.swap_remove(index);
            let boxing = function.add_inst(Op::Box, &[content], &[Type::Tagged], origin);
            function.replace(param, function[boxing].result());
            unboxed[param.index()] = true;
            boxes.push(boxing);
        }
    }
    let any = !boxes.is_empty();
    function[block].insts.splice(..0, boxes);
    any
}

fn content_of(function: &Function, boxed: Value, ty: Type) -> Option<Value> {
    function
        .boxed(function.resolve(boxed))
        .filter(|&content| function.ty(content) == ty)
}

fn fold_unboxing(function: &mut Function, block: Block, unboxed: &[bool]) {
    let mut insts = std::mem::take(&mut function[block].insts);
    insts.retain(|&inst| {
        let data = &function[inst];
        let content = match data.op {
            Op::Unbox(ty) if unboxed[data.args[0].index()] => {
                content_of(function, data.args[0], ty)
            }
            _ => None,
        };
        let Some(content) = content else { return true };
        function.replace(data.result(), content);
        false
    });
    function[block].insts = insts;
}

/// The analysis uses only what holds before the terminator, so arguments can be unboxed there.
fn unbox_arguments(function: &mut Function, block: Block) {
    let terminator = function[block]
        .insts
        .pop()
        .expect("the block has a terminator");
    for edge in 0..function[block].edges.len() {
        let target = function[block].edges[edge].target;
        for index in 0..function[target].params.len() {
            let (arg, ty) = (
                function[block].edges[edge].args[index],
                function.ty(function[target].params[index]),
            );
            if function.ty(arg) == ty {
                continue;
            }
            function[block].edges[edge].args[index] =
                content_of(function, arg, ty).unwrap_or_else(|| {
                    let unboxing = function.add_inst(
                        Op::Unbox(ty),
                        &[arg],
                        &[ty],
                        function[terminator].origin,
                    );
                    function[block].insts.push(unboxing);
                    function[unboxing].result()
                });
        }
    }
    function[block].insts.push(terminator);
}
