//! Finding loops that count through a small new array.

use crate::{Job, Survey, UNROLL};
use scuttle_dominance::LoopId;
use scuttle_ir::{Inst, Op, Value, ValueDef};

/// The longest array that a loop is unrolled for.
const MAX_LENGTH: usize = 8;
/// The most operations between a counter and the index.
const MAX_DEPTH: usize = 4;

pub(crate) fn plan(survey: &Survey<'_>, indexed: &[(Inst, usize)]) -> Vec<Job> {
    let function = survey.function;
    let mut lengths: Vec<(LoopId, usize)> = (indexed.iter())
        .filter_map(|&(access, length)| {
            let index = *function[access].args.get(1)?;
            let id = counting_loop(survey, index)?;
            let is_open = length <= MAX_LENGTH
                && survey.is_candidate(id)
                && usize::from(function[survey.header(id)].peels) <= length;
            is_open.then_some((id, length))
        })
        .collect();
    lengths.sort_unstable_by(|a, b| b.cmp(a));
    lengths.dedup_by_key(|&mut (id, _)| id);
    // The last copy finds that the array has ended, which leaves the loop itself unreachable.
    let jobs = lengths
        .iter()
        .map(|&(id, length)| survey.peel(id, UNROLL, length + 1));
    jobs.collect()
}

/// The operand that `value` follows from, if all else about it is constant.
fn source(survey: &Survey<'_>, value: Value) -> Option<Value> {
    let data = survey.function.producer(value)?;
    let is_pure = matches!(
        data.op,
        Op::Binary(_) | Op::Checked(..) | Op::Convert(..) | Op::Box | Op::Unbox(_)
    );
    let mut variable = data
        .args
        .iter()
        .filter(|&&arg| survey.function.as_const(arg).is_none());
    variable
        .next()
        .copied()
        .filter(|_| is_pure && variable.next().is_none())
}

fn sources(survey: &Survey<'_>, value: Value) -> impl Iterator<Item = Value> {
    std::iter::successors(Some(value), |&value| source(survey, value)).take(MAX_DEPTH + 1)
}

/// The loop in each of whose iterations `index` is a constant that follows from the one before.
fn counting_loop(survey: &Survey<'_>, index: Value) -> Option<LoopId> {
    let function = survey.function;
    let counter = sources(survey, index).last()?;
    let ValueDef::Param(header) = function.def(counter) else {
        return None;
    };
    let id = survey.loops.headed_by(header.into())?;
    let at = function[header]
        .params
        .iter()
        .position(|&param| param == counter)?;
    let is_constant = |value| {
        function
            .as_const(function.boxed(value).unwrap_or(value))
            .is_some()
    };
    let steps = |value| sources(survey, value).any(|source| source == counter);
    let mut entries = survey.loops.entry_edges(survey.tree, id).iter();
    let mut back_edges = survey.loops.back_edges(survey.tree, id).iter();
    let counts = entries.all(|&edge| is_constant(survey.args(edge)[at]))
        && back_edges.all(|&edge| steps(survey.args(edge)[at]));
    counts.then_some(id)
}
