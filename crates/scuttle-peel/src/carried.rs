//! Finding loops whose back edges carry an object that the header forces to exist.

use crate::{Job, OBJECTS, Survey};
use rustc_hash::FxHashSet;
use scuttle_dominance::{Edge, LoopId};
use scuttle_ir::{ForcedEdge, Op, Passed, Value};

/// The most copies that one loop gets for its objects.
const MAX_PEELS: u8 = 3;
/// An edge is cold if it is taken on less than this share of the iterations.
const COLD: f64 = 0.002;
/// An object that escapes on this share of the iterations is not worth a copy.
const HOPELESS: f64 = 0.9;

pub(crate) fn plan(survey: &Survey<'_>, forced: &[ForcedEdge]) -> Vec<Job> {
    let mut carriers: Vec<(LoopId, &ForcedEdge)> = (forced.iter())
        .filter_map(|forced| {
            let header = forced.target(survey.function);
            let id = survey.loops.headed_by(header.into())?;
            let is_open = survey.loops.contains(id, forced.from.into())
                && survey.is_candidate(id)
                && survey.function[header].peels < MAX_PEELS
                && heat(survey, forced) >= COLD * survey.frequency(header);
            is_open.then_some((id, forced))
        })
        .collect();
    carriers.sort_by_key(|&(id, _)| id);
    let by_loop = carriers.chunk_by(|a, b| a.0 == b.0);
    let jobs = by_loop.filter_map(|carriers| {
        let id = carriers[0].0;
        let forced = carriers.iter().map(|&(_, forced)| forced);
        version(
            survey,
            id,
            &forced
                .filter(|it| !is_hopeless(survey, id, it))
                .collect::<Vec<_>>(),
        )
    });
    jobs.collect()
}

fn edge_of(forced: &ForcedEdge) -> Edge {
    Edge {
        from: forced.from.into(),
        index: forced.index as u32,
    }
}

fn heat(survey: &Survey<'_>, forced: &ForcedEdge) -> f64 {
    survey.frequencies.edge(survey.tree, edge_of(forced))
}

/// Whether the object would have to exist in the next iteration anyway: it escapes there, or
/// becomes part of its own successor, as the links of a list do.
fn is_hopeless(survey: &Survey<'_>, id: LoopId, forced: &ForcedEdge) -> bool {
    let function = survey.function;
    let args = survey.args(edge_of(forced)).iter();
    let passed = args.zip(&function[survey.header(id)].params);
    let passed: Vec<(Value, Value)> = passed
        .filter_map(|(arg, &param)| forced.references.contains(arg).then_some((*arg, param)))
        .collect();
    let mut escaping = 0.0;
    for block in survey.blocks(id) {
        let mut escapes = false;
        for &inst in &function[block].insts {
            let data = &function[inst];
            for &(arg, param) in &passed {
                let is_store = matches!(data.op, Op::Store { .. });
                if is_store && data.args[0] == arg && data.args.last() == Some(&param) {
                    return true;
                }
                escapes |= function.lets_escape(inst, param);
            }
        }
        escaping += if escapes {
            survey.frequency(block)
        } else {
            0.0
        };
    }
    escaping >= HOPELESS * survey.frequency(survey.header(id))
}

/// A second version of the loop for the hottest of the `forced` edges and those like it.
fn version(survey: &Survey<'_>, id: LoopId, forced: &[&ForcedEdge]) -> Option<Job> {
    let function = survey.function;
    let hottest = forced
        .iter()
        .max_by(|a, b| heat(survey, a).total_cmp(&heat(survey, b)))?;
    let shapes = |forced: &ForcedEdge| function.passed(forced.from, forced.index);
    let model = shapes(hottest);
    let is_alike = |forced: &ForcedEdge| {
        let mut pairs = shapes(forced).into_iter().zip(&model);
        pairs.all(|(own, &other)| own == other || own == Passed::Other || other == Passed::Other)
    };
    let alike: Vec<&ForcedEdge> = forced.iter().copied().filter(|it| is_alike(it)).collect();
    let receivers: FxHashSet<Value> = alike.iter().flat_map(|it| it.receivers(function)).collect();
    let chosen: FxHashSet<_> = alike.iter().map(|it| (it.from, it.index)).collect();
    let is_chosen = |edge: &Edge| chosen.contains(&(edge.from.into(), edge.index as usize));
    let params = &function[survey.header(id)].params;
    let hands_on = |edge: &Edge| {
        let mut passed = survey.args(*edge).iter().zip(params);
        passed.all(|(arg, param)| !receivers.contains(param) || receivers.contains(arg))
    };
    let back_edges = || survey.loops.back_edges(survey.tree, id).iter().copied();
    Some(Job {
        id,
        rewrite: OBJECTS,
        copies: 1,
        onward: back_edges().filter(is_chosen).collect(),
        staying: back_edges()
            .filter(|edge| is_chosen(edge) || hands_on(edge))
            .collect(),
    })
}
