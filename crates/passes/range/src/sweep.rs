//! One sweep down the dominator tree.

use crate::{
    facts::{Facts, Term, is_quantity},
    interval::Interval,
    merges::Merges,
    rewrite::Rewriter,
};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{BinaryOp, Block, Function, InstData, Op, PassContext, Type};

/// No array is longer, as it would not fit in memory.
const LONGEST_ARRAY: i64 = 1 << 56;

/// What the last sweep needs.
pub(crate) struct Rewriting<'a> {
    pub context: &'a mut PassContext,
    pub reduces_strength: bool,
}

/// Gives every integer its facts and, with `rewriting`, rewrites each instruction by them.
///
/// Facts stay under the names that operands had at the start, so no alias is resolved on the way.
pub(crate) fn sweep(
    function: &mut Function,
    tree: &DominatorTree,
    merges: &mut Merges,
    mut rewriting: Option<Rewriting<'_>>,
) {
    let mut facts = Facts::new(function);
    let mut insts = Vec::new();
    for &id in tree.preorder() {
        let (block, depth) = (Block::from(id), tree.depth(id) as usize);
        facts.enter(depth);
        if let Some((condition, truth)) = function.entry_condition(tree, block) {
            facts.learn(function, condition, truth);
        }
        merges.define_params(function, block, &mut facts);
        insts.clear();
        for index in 0..function[block].insts.len() {
            let inst = function[block].insts[index];
            let data = &function[inst];
            let guarded = match data.op {
                Op::Guard { expect, .. } => Some((data.args[0], expect)),
                _ => None,
            };
            define(function, data, &mut facts);
            if let Some(rewriting) = &mut rewriting {
                Rewriter {
                    function,
                    context: rewriting.context,
                    reduces_strength: rewriting.reduces_strength,
                    facts: &facts,
                    insts: &mut insts,
                    inst,
                }
                .rewrite();
            }
            if let Some((condition, truth)) = guarded {
                facts.learn(function, condition, truth);
            }
        }
        if rewriting.is_some() {
            function[block].insts.clone_from(&insts);
        }
        for (index, edge) in function[block].edges.iter().enumerate() {
            if merges.has_integers(function, edge.target) {
                facts.enter(depth + 1);
                if let Some((condition, truth)) = function.edge_condition(block, index) {
                    facts.learn(function, condition, truth);
                }
                merges.follow(function, tree, &facts, block, edge);
            }
        }
    }
    merges.finish_sweep();
}

/// Gives the result of `data` its facts.
fn define(function: &Function, data: &InstData, facts: &mut Facts) {
    let &[result] = &data.results[..] else { return };
    let ty = function.ty(result);
    if !(ty.is_int() || ty == Type::Bool) {
        return;
    }
    let arg = |at: usize| facts.interval(function, data.args[at]);
    let interval = match data.op {
        Op::Unary(op) => arg(0).unary(op, ty),
        Op::Binary(op) => arg(0).binary(op, arg(1), ty),
        Op::Checked(op, _) => Some(arg(0).checked(op, arg(1), ty)),
        Op::Convert(conversion, _) => arg(0).convert(conversion, function.ty(data.args[0]), ty),
        Op::Compare(cond) if is_quantity(function, data.args[0]) => facts
            .compare(function, cond, data.args[0], data.args[1])
            .map(|truth| Interval::only(truth.into())),
        Op::Select => Some(match arg(0).single() {
            Some(truth) => arg(if truth == 0 { 2 } else { 1 }),
            None => arg(1).hull(arg(2)),
        }),
        Op::Length => Some(Interval::new(0, LONGEST_ARRAY)),
        _ => None,
    };
    if let Some(interval) = interval {
        facts.define(result, interval);
        relate(function, data, facts);
    } else if matches!(data.op, Op::Binary(BinaryOp::Add)) {
        facts.define_sum(result, data.args[0], arg(1), Some(ty));
    }
}

/// Relates the result of `data`, which has not wrapped, to its operands.
fn relate(function: &Function, data: &InstData, facts: &mut Facts) {
    let (Op::Binary(op) | Op::Checked(op, _), &[a, b]) = (data.op, &data.args[..]) else {
        return;
    };
    let (left, right) = (facts.interval(function, a), facts.interval(function, b));
    match op {
        BinaryOp::Add if right.single().is_none() && facts.drift(a).is_none() => {
            facts.define_sum(data.result(), b, left, None)
        }
        BinaryOp::Add => facts.define_sum(data.result(), a, right, None),
        BinaryOp::Sub => {
            if let Some(step) = Interval::only(0).exact(BinaryOp::Sub, right, Type::I64) {
                facts.define_sum(data.result(), a, step, None);
            }
        }
        BinaryOp::Rem | BinaryOp::URem | BinaryOp::FloorMod if right.is_natural() => {
            facts.add_limit(
                function,
                data.result(),
                Term {
                    value: b,
                    offset: -1,
                },
            );
        }
        BinaryOp::And if right.is_natural() && function.ty(b).is_int() => {
            facts.add_limit(function, data.result(), b.into())
        }
        _ => {}
    }
}
