//! Finding loops whose back edges carry an object that the header forces to exist.

use crate::{Job, OBJECTS, Survey};
use rustc_hash::FxHashMap;
use scuttle_dominance::{Edge, LoopId};
use scuttle_ir::{ForcedEdge, Op, Value};

/// The most copies that one loop gets for its objects.
const MAX_PEELS: u8 = 3;
/// The most versions that one run adds to a loop.
const MAX_VERSIONS: usize = 3;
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
            forced.filter(|it| !is_hopeless(survey, id, it)).collect(),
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

/// The class of the object in each parameter of one version of the loop.
type Version = FxHashMap<Value, u32>;

/// A version of the loop for each pattern of classes on the `forced` edges, hottest first.
///
/// Each version is entered only from the one before it, which nests the loops and keeps them
/// reducible. An edge that would skip a version returns to the original, with real objects.
fn version(survey: &Survey<'_>, id: LoopId, mut forced: Vec<&ForcedEdge>) -> Option<Job> {
    let function = survey.function;
    forced.sort_by(|a, b| {
        let by_heat = heat(survey, b).total_cmp(&heat(survey, a));
        by_heat.then((a.from, a.index).cmp(&(b.from, b.index)))
    });
    let (mut versions, mut wanted) = (Vec::<Version>::new(), FxHashMap::default());
    for objects in forced.chunk_by(|a, b| edge_of(a) == edge_of(b)) {
        let classes = objects
            .iter()
            .flat_map(|it| it.receivers(function).map(|param| (param, it.class)));
        let classes: Vec<(Value, u32)> = classes.collect();
        let fits = |version: &Version| {
            classes
                .iter()
                .all(|(param, class)| version.get(param).is_none_or(|it| it == class))
        };
        let at = versions.iter().position(fits).unwrap_or(versions.len());
        if at < MAX_VERSIONS {
            versions.resize_with(versions.len().max(at + 1), Version::default);
            versions[at].extend(classes);
            wanted.insert((objects[0].from, objects[0].index), at + 1);
        }
    }
    let params = &function[survey.header(id)].params;
    let route = |from: usize, edge: Edge| {
        let hands_on = |version: &Version| {
            let mut passed = survey.args(edge).iter().zip(params);
            passed.all(|(arg, param)| {
                !version.contains_key(param) || version.get(arg) == version.get(param)
            })
        };
        match wanted.get(&(edge.from.into(), edge.index as usize)) {
            Some(&to) if to <= from + 1 => to,
            None if from > 0 && hands_on(&versions[from - 1]) => from,
            _ => 0,
        }
    };
    let back_edges = survey.loops.back_edges(survey.tree, id);
    let routes =
        (0..=versions.len()).map(|from| back_edges.iter().map(|&edge| route(from, edge)).collect());
    (!versions.is_empty()).then(|| Job {
        id,
        rewrite: OBJECTS,
        routes: routes.collect(),
        retires_original: versions.len() > 1,
    })
}
