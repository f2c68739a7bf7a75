//! Finding loops that count through a small new array, or follow a short chain of new objects.

use crate::{Hints, Job, Survey, UNROLL};
use scuttle_dominance::LoopId;
use scuttle_ir::{ForcedEdge, Op, Value, ValueDef};

/// The most elements or links that a loop is unrolled for.
const MAX_LENGTH: usize = 8;
/// The most operations between a counter and the index.
const MAX_DEPTH: usize = 4;
/// The most values that are looked at between one link of a chain and the next.
const MAX_STEPS: usize = 16;

pub(crate) fn plan(survey: &Survey<'_>, hints: &Hints) -> Vec<Job> {
    let function = survey.function;
    let arrays = hints.indexed.iter().filter_map(|&(access, length)| {
        let index = *function[access].args.get(1)?;
        Some((counting_loop(survey, index)?, length))
    });
    let chains = (hints.forced.iter())
        .filter_map(|forced| Some((following_loop(survey, forced)?, forced.objects)));
    let mut lengths: Vec<(LoopId, usize)> = (arrays.chain(chains))
        .filter(|&(id, length)| {
            length <= MAX_LENGTH
                && survey.is_candidate(id)
                && usize::from(function[survey.header(id)].peels) <= length
        })
        .collect();
    lengths.sort_unstable_by(|a, b| b.cmp(a));
    lengths.dedup_by_key(|&mut (id, _)| id);
    // The last copy finds that there is no more, which leaves the loop itself unreachable.
    let jobs = lengths
        .iter()
        .map(|&(id, length)| survey.peel(id, UNROLL, length + 1));
    jobs.collect()
}

/// The loop that `forced` enters, if an iteration goes on to an object that the last one holds.
fn following_loop(survey: &Survey<'_>, forced: &ForcedEdge) -> Option<LoopId> {
    let function = survey.function;
    let header = forced.target(function);
    let id = survey.loops.headed_by(header.into())?;
    let follows = |cursor: Value| {
        let at = function[header]
            .params
            .iter()
            .position(|&param| param == cursor);
        let mut back_edges = survey.loops.back_edges(survey.tree, id).iter();
        at.is_some_and(|at| {
            back_edges.any(|&edge| is_read_from(survey, survey.args(edge)[at], cursor))
        })
    };
    let enters = !survey.loops.contains(id, forced.from.into());
    (enters && forced.receivers(function).any(follows)).then_some(id)
}

/// Whether, on some path through one iteration, loads lead from `cursor` to `next`.
fn is_read_from(survey: &Survey<'_>, next: Value, cursor: Value) -> bool {
    let function = survey.function;
    let mut work = vec![next];
    for _ in 0..MAX_STEPS {
        let Some(value) = work.pop() else { break };
        match function.def(value) {
            ValueDef::Result(inst) if matches!(function[inst].op, Op::Load(_)) => {
                let holder = function[inst].args[0];
                if holder == cursor {
                    return true;
                }
                work.push(holder);
            }
            ValueDef::Param(block) if survey.loops.headed_by(block.into()).is_none() => {
                let at = function[block]
                    .params
                    .iter()
                    .position(|&param| param == value);
                let edges = survey.tree.incoming(block.into()).iter().take(MAX_STEPS);
                work.extend(edges.filter_map(|&edge| Some(survey.args(edge)[at?])));
            }
            _ => {}
        }
    }
    false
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
