//! Finding loops whose back edges carry an object that the header forces to exist.

use crate::{
    job::{Job, Purpose},
    survey::Survey,
};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_dominance::{Edge, LoopId};
use scuttle_ir::{
    Block, Op, Value,
    pass::{ForcedEdge, ObjectUse},
};

/// The most copies that one loop gets for its objects.
const MAX_PEELS: u8 = 3;
/// The most versions that one run adds to a loop.
const MAX_VERSIONS: usize = 3;
/// An edge is cold if it is taken on less than this share of the iterations. The bar is higher
/// once the loop has been copied, since it may hold its own versions by then.
const COLD: f64 = 0.005;
const COLD_AGAIN: f64 = 0.05;
/// An object that escapes on this share of the iterations is not worth a copy.
const HOPELESS: f64 = 0.9;

pub(crate) fn plan(survey: &Survey<'_>, forced: &[ForcedEdge]) -> Vec<Job> {
    let mut carriers: Vec<(LoopId, &ForcedEdge)> = (forced.iter())
        .filter_map(|forced| {
            let header = forced.target(survey.function);
            let id = survey.loops.headed_by(header.into())?;
            let enters = !survey.loops.contains(id, forced.from.into());
            let cold = if survey.peels(id) == 0 {
                COLD
            } else {
                COLD_AGAIN
            };
            let is_warm = enters || heat(survey, forced) >= cold * survey.frequency(header);
            (is_warm && is_open(survey, id)).then_some((id, forced))
        })
        .collect();
    carriers.sort_by_key(|&(id, _)| id);
    let by_loop = carriers.chunk_by(|a, b| a.0 == b.0);
    let jobs = by_loop.filter_map(|carriers| {
        let id = carriers[0].0;
        let forced = carriers.iter().map(|&(_, forced)| forced);
        let (mut carried, entering): (Vec<_>, Vec<_>) =
            forced.partition(|it| survey.loops.contains(id, it.from.into()));
        carried.retain(|it| !is_hopeless(survey, id, it));
        version(survey, id, carried, &entering)
    });
    jobs.collect()
}

/// A second version of each loop for the iterations that follow one of the `escaped` edges.
pub(crate) fn plan_escapes(survey: &Survey<'_>, escaped: &[(Block, usize)]) -> Vec<Job> {
    let headers = escaped
        .iter()
        .map(|&(from, index)| survey.function[from].edges[index].target);
    let mut loops: Vec<LoopId> = headers
        .filter_map(|it| survey.loops.headed_by(it.into()))
        .collect();
    loops.sort_unstable();
    loops.dedup();
    loops.retain(|&id| is_open(survey, id));
    let escaped: FxHashSet<(Block, usize)> = escaped.iter().copied().collect();
    let jobs = loops.into_iter().filter_map(|id| {
        let back_edges = survey.loops.back_edges(survey.tree, id).iter();
        let leaves = |edge: &Edge| escaped.contains(&(edge.from.into(), edge.index as usize));
        let first: Vec<usize> = back_edges.map(|edge| leaves(edge).into()).collect();
        let second = vec![1; first.len()];
        first.contains(&0).then(|| Job {
            id,
            purpose: Purpose::Escapes,
            routes: vec![first, second],
            retires_original: false,
        })
    });
    jobs.collect()
}

fn is_open(survey: &Survey<'_>, id: LoopId) -> bool {
    survey.is_candidate(id) && survey.peels(id) < MAX_PEELS
}

fn heat(survey: &Survey<'_>, forced: &ForcedEdge) -> f64 {
    survey.frequencies.edge(survey.tree, forced.edge())
}

/// Whether the object would have to exist in the next iteration anyway: it escapes there, or
/// becomes part of its own successor, as the links of a list do.
fn is_hopeless(survey: &Survey<'_>, id: LoopId, forced: &ForcedEdge) -> bool {
    let function = survey.function;
    let args = survey.args(forced.edge()).iter();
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
                escapes |= ObjectUse::of(function, inst, param) == ObjectUse::Escapes;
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

fn classes(survey: &Survey<'_>, objects: &[&ForcedEdge]) -> Version {
    let each = objects
        .iter()
        .map(|it| it.receivers(survey.function).map(|param| (param, it.class)));
    each.flatten().collect()
}

fn agree(a: &Version, b: &Version) -> bool {
    a.iter()
        .all(|(param, class)| b.get(param).is_none_or(|other| other == class))
}

/// A version of the loop for each pattern of classes on the `carried` edges, hottest first.
///
/// Each version is entered only from the one before it, which nests the loops and keeps them
/// reducible. An edge that would skip a version returns to the original, with real objects.
fn version(
    survey: &Survey<'_>,
    id: LoopId,
    mut carried: Vec<&ForcedEdge>,
    entering: &[&ForcedEdge],
) -> Option<Job> {
    carried.sort_by(|a, b| {
        let by_heat = heat(survey, b).total_cmp(&heat(survey, a));
        by_heat.then((a.from, a.index).cmp(&(b.from, b.index)))
    });
    let (mut versions, mut wanted) = (Vec::<Version>::new(), FxHashMap::default());
    for objects in carried.chunk_by(|a, b| a.edge() == b.edge()) {
        let classes = classes(survey, objects);
        let at = versions
            .iter()
            .position(|it| agree(&classes, it))
            .unwrap_or(versions.len());
        if at < MAX_VERSIONS {
            versions.resize_with(versions.len().max(at + 1), Version::default);
            versions[at].extend(classes);
            wanted.insert((objects[0].from, objects[0].index), at);
        }
    }
    // The original can serve the class that it is entered with, unless another would be skipped.
    let entry = classes(survey, entering);
    let fitting = versions
        .iter()
        .position(|it| !entry.is_empty() && agree(&entry, it));
    let order: Vec<Option<usize>> = match (versions.len(), fitting) {
        (0, _) => return None,
        (1, _) | (3.., _) | (_, None) => [None]
            .into_iter()
            .chain((0..versions.len()).map(Some))
            .collect(),
        (_, Some(first)) => vec![Some(first), Some(1 - first)],
    };
    let params = &survey.function[survey.header(id)].params;
    let route = |from: usize, edge: &Edge| {
        let hands_on = |version: &Version| {
            let mut passed = survey.args(*edge).iter().zip(params);
            passed.all(|(arg, param)| {
                version
                    .get(param)
                    .is_none_or(|it| version.get(arg) == Some(it))
            })
        };
        match wanted.get(&(edge.from.into(), edge.index as usize)) {
            Some(&to) => order
                .iter()
                .take(from + 2)
                .position(|&it| it == Some(to))
                .unwrap_or(0),
            None if order[from].is_some_and(|at| hands_on(&versions[at])) => from,
            None => 0,
        }
    };
    let back_edges = survey.loops.back_edges(survey.tree, id);
    let routes =
        (0..order.len()).map(|from| back_edges.iter().map(|edge| route(from, edge)).collect());
    Some(Job {
        id,
        purpose: Purpose::Objects,
        routes: routes.collect(),
        retires_original: order.len() > 2,
    })
}
