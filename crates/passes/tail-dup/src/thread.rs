//! Finding edges whose arguments decide a test in the block that they lead to.

use crate::split::{Group, Purpose, Split, is_plain_merge};
use rustc_hash::FxHashSet;
use scuttle_dominance::{DominatorTree, Edge};
use scuttle_ir::{
    Block, Const, Field, Function, Inst, Op, Value,
    pass::{Analyses, ForcedEdge, Hints},
};
use scuttle_traits::{Evaluation, Known, RemovableObjects};
use smallvec::SmallVec;

/// What one edge decides.
#[derive(Clone, Copy, Default)]
struct Verdict {
    /// The position of the first guard that must fail.
    failing_guard: Option<usize>,
    leaves_by: Option<usize>,
}

/// The splits that reach their test within `max_size` instructions.
pub(crate) fn plan(function: &Function, tree: &DominatorTree, max_size: usize) -> Vec<Split> {
    let blocks = tree.preorder().iter();
    let splits = blocks.filter_map(|&block| split(function, tree, block.into(), max_size));
    splits.collect()
}

/// Whether `threads` may let an object be removed: by taking a merge apart that forces one, or by
/// making a loop that forces or indexes one plain enough to be unrolled.
pub(crate) fn may_help(
    function: &Function,
    analyses: &Analyses,
    threads: &[Split],
    hints: &Hints,
) -> bool {
    let loops = analyses.loops(function);
    let mut affected = FxHashSet::<Block>::default();
    for split in threads {
        let merge = split.blocks[0];
        affected.insert(merge);
        let around = loops.innermost(merge.into());
        affected.extend(around.map(|id| Block::from(loops.header(id))));
    }
    let is_affected = |edge: &ForcedEdge| affected.contains(&edge.target(function));
    !hints.indexed.is_empty() || hints.forced.iter().any(is_affected)
}

fn split(
    function: &Function,
    tree: &DominatorTree,
    merge: Block,
    max_size: usize,
) -> Option<Split> {
    let is_test = |&inst: &Inst| matches!(function[inst].op, Op::Guard { .. } | Op::Branch);
    if function[merge].params.is_empty() || !is_plain_merge(tree, merge) {
        return None;
    }
    let start = &function[merge].insts[..function[merge].insts.len().min(max_size)];
    let start = &start[..=start.iter().rposition(is_test)?];
    let incoming = tree.incoming(merge.into());
    let verdicts: SmallVec<[(Edge, Verdict); 4]> = (incoming
        .iter()
        .map(|&edge| (edge, decide(function, start, edge))))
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
            purpose: Purpose::ThreadBranch,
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
        purpose: Purpose::ThreadGuard,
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

/// Runs the `start` of a merge on the arguments of `edge`.
fn decide(function: &Function, start: &[Inst], edge: Edge) -> Verdict {
    let edge = function.edge(edge);
    let mut results: SmallVec<[(Value, Known<Field>); 12]> = SmallVec::new();
    for (at, &inst) in start.iter().enumerate() {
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
