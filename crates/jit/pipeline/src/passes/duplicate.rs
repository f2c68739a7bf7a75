//! `scuttle-peel` and `scuttle-tail-dup`, told what stands in the way of allocation sinking.

use super::Obstacles;
use scuttle_alloc_sink::{Options, Plan, Reason, plan};
use scuttle_ir::{Field, Fuel, Function, Inst, PassContext, Shape, pass::ForcedEdge};

pub(crate) fn peel(
    function: &mut Function,
    context: &mut PassContext,
    known: &mut Option<Obstacles>,
) -> bool {
    let obstacles = known.get_or_insert_with(|| survey(function));
    scuttle_peel::run(function, obstacles, &Default::default(), context)
}

pub(crate) fn tail_dup(
    function: &mut Function,
    context: &mut PassContext,
    known: &mut Option<Obstacles>,
) -> bool {
    let obstacles = known.get_or_insert_with(|| survey(function));
    scuttle_tail_dup::run(function, obstacles, &Default::default(), context)
}

/// Reads a plan that is never applied.
fn survey(function: &Function) -> Obstacles {
    obstacles(
        function,
        &plan(function, &Options::default(), &mut Fuel::unlimited()),
    )
}

pub(super) fn obstacles(function: &Function, plan: &Plan<Shape, Field>) -> Obstacles {
    let escaped = plan.escaping_back_edges().iter();
    let escaped = escaped.map(|&(from, index)| (from.into(), index));
    let remarks = plan.remarks().iter();
    let indexed = remarks.filter(|remark| remark.reason == Reason::VariableIndex);
    let indexed = indexed.filter_map(|remark| {
        let length = function.as_int(*function[Inst::from(remark.subject)].args.first()?)?;
        Some((Inst::from(remark.cause?), usize::try_from(length).ok()?))
    });
    Obstacles::default()
        .with_forced(forced_edges(plan))
        .with_escaped(escaped.collect())
        .with_indexed(indexed.collect())
}

fn forced_edges(plan: &Plan<Shape, Field>) -> Vec<ForcedEdge> {
    let edges = plan.obstacles().iter().map(|obstacle| {
        let references = obstacle.references.iter().map(|&value| value.into());
        ForcedEdge::new(obstacle.from.into(), obstacle.edge, references.collect())
            .with_objects(obstacle.objects)
            .with_class(obstacle.class)
    });
    edges.collect()
}
