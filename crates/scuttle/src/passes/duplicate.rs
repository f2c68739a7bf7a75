//! `scuttle-peel` and `scuttle-tail-dup`, told what stands in the way of allocation sinking.

use scuttle_alloc_sink::{Options, Plan, Reason, plan};
use scuttle_ir::{Field, ForcedEdge, Fuel, Function, Inst, PassContext, Shape};

pub(crate) fn peel(function: &mut Function, context: &mut PassContext) -> bool {
    let plan = survey(function);
    let mut hints = scuttle_peel::Hints::default();
    hints.forced = forced_edges(&plan);
    let escaped = plan.escaping_back_edges().iter();
    hints
        .escaped
        .extend(escaped.map(|&(from, index)| (from.into(), index)));
    let indexed = plan
        .remarks()
        .iter()
        .filter(|remark| remark.reason == Reason::VariableIndex);
    hints.indexed.extend(indexed.filter_map(|remark| {
        let length = function.as_int(*function[Inst::from(remark.subject)].args.first()?)?;
        Some((Inst::from(remark.cause?), usize::try_from(length).ok()?))
    }));
    scuttle_peel::run(function, &hints, context)
}

pub(crate) fn tail_dup(function: &mut Function, context: &mut PassContext) -> bool {
    let forced = forced_edges(&survey(function));
    scuttle_tail_dup::run(function, &forced, context)
}

/// A plan that is read but never applied.
fn survey(function: &Function) -> Plan<Shape, Field> {
    plan(function, &Options::default(), &mut Fuel::unlimited())
}

fn forced_edges(plan: &Plan<Shape, Field>) -> Vec<ForcedEdge> {
    let edges = plan.obstacles().iter().map(|obstacle| {
        let references = obstacle.references.iter().map(|&value| value.into());
        let mut forced = ForcedEdge::new(obstacle.from.into(), obstacle.edge, references.collect());
        (forced.objects, forced.class) = (obstacle.objects, obstacle.class);
        forced
    });
    edges.collect()
}
