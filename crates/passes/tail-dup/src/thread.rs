//! Finding edges whose arguments decide a test in the block that they lead to.

use crate::{Group, Split, THREAD_BRANCH, THREAD_GUARD};
use scuttle_dominance::{DominatorTree, Edge};
use scuttle_ir::{Block, Const, Field, Function, Op, Value};
use scuttle_traits::{Evaluation, Known, RemovableObjects};
use smallvec::SmallVec;

/// The most instructions that are copied to reach a test.
const MAX_SIZE: usize = 12;

/// What one edge decides.
#[derive(Clone, Copy, Default)]
struct Verdict {
    /// The position of the first guard that must fail.
    failing_guard: Option<usize>,
    leaves_by: Option<usize>,
}

pub(crate) fn plan(function: &Function, tree: &DominatorTree, merge: Block) -> Option<Split> {
    if function[merge].params.is_empty() {
        return None;
    }
    let incoming = tree.incoming(merge.into());
    let verdicts: SmallVec<[(Edge, Verdict); 4]> = (incoming
        .iter()
        .map(|&edge| (edge, decide(function, merge, edge))))
    .collect();
    let group = |leaves_by, belongs: &dyn Fn(Verdict) -> bool| {
        let edges = verdicts.iter().filter(|(_, verdict)| belongs(*verdict));
        let edges: Vec<Edge> = edges.map(|&(edge, _)| edge).collect();
        (!edges.is_empty()).then_some(Group { edges, leaves_by })
    };
    let branches: Vec<Group> = (0..2)
        .filter_map(|index| group(Some(index), &|verdict| verdict.leaves_by == Some(index)))
        .collect();
    if !branches.is_empty() {
        return Some(Split {
            rewrite: THREAD_BRANCH,
            blocks: vec![merge],
            cuts: Vec::new(),
            size: function[merge].insts.len(),
            groups: branches,
        });
    }
    // An edge that is sure to exit only spoils what is known about the parameters.
    let guard = verdicts
        .iter()
        .filter_map(|(_, verdict)| verdict.failing_guard)
        .min()?;
    let failing = group(None, &|verdict| verdict.failing_guard == Some(guard))?;
    let has_survivor = verdicts
        .iter()
        .any(|(_, verdict)| verdict.failing_guard.is_none());
    has_survivor.then(|| Split {
        rewrite: THREAD_GUARD,
        blocks: vec![merge],
        cuts: vec![(merge, guard + 1)],
        size: guard + 2,
        groups: failing
            .edges
            .iter()
            .map(|&edge| Group {
                edges: vec![edge],
                leaves_by: None,
            })
            .collect(),
    })
}

/// Runs the start of `merge` on the arguments of `edge`.
fn decide(function: &Function, merge: Block, edge: Edge) -> Verdict {
    let edge = function.edge(edge);
    let mut results: SmallVec<[(Value, Known<Field>); MAX_SIZE]> = SmallVec::new();
    for (at, &inst) in function[merge].insts.iter().take(MAX_SIZE).enumerate() {
        let known = |value: Value| {
            let result = results.iter().find(|result| result.0 == value);
            let meaning = function.passed_for(edge, value);
            result.map_or(Known::Value(meaning.into()), |result| result.1)
        };
        let data = &function[inst];
        let meaning = match (data.op, data.args.first().map(|&arg| known(arg))) {
            (Op::Guard { expect, .. }, Some(condition)) => {
                let fails = match condition {
                    Known::Integer(truth) => truth != i64::from(expect),
                    Known::Value(it) => function.as_const(it.into()) == Some(Const::Bool(!expect)),
                    _ => false,
                };
                if fails {
                    return Verdict {
                        failing_guard: Some(at),
                        leaves_by: None,
                    };
                }
                None
            }
            (Op::Unbox(ty), Some(Known::Value(boxed))) => (function.boxed(boxed.into()))
                .filter(|&inner| function.ty(inner) == ty)
                .map(|inner| Known::Value(inner.into())),
            _ => match function.evaluate(inst.into(), |value| known(value.into())) {
                Evaluation::Integer(value) => Some(Known::Integer(value)),
                Evaluation::Edge(index) => {
                    return Verdict {
                        failing_guard: None,
                        leaves_by: Some(index),
                    };
                }
                _ => None,
            },
        };
        results.extend(meaning.map(|meaning| (data.result(), meaning)));
    }
    Verdict::default()
}
