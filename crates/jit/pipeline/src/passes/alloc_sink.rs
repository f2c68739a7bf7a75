//! `scuttle-alloc-sink` as a pass over the IR.

use scuttle_alloc_sink::{Options, Reason, plan_with};
use scuttle_ir::{
    Fate, Field, Fuel, Function, Inst, Op, PassContext, Shape, SourceRemark,
    pass::{Analyses, ForcedEdge, Hints, Outcome, Transform, Workspace},
};

const REMOVE: &str = "alloc-sink.remove";
const MOVE: &str = "alloc-sink.move";

type Plan = scuttle_alloc_sink::Plan<Shape, Field>;

/// When it finds nothing to remove, it leaves the hints for the passes that copy code.
#[derive(Clone, Debug, Default)]
pub(crate) struct AllocSink(pub Options);

impl AllocSink {
    pub const NAME: &str = "alloc-sink";
    pub const REWRITES: &[&str] = &[REMOVE, MOVE];

    /// None if nothing is allocated.
    fn plan(&self, function: &Function, analyses: &Analyses, fuel: &mut Fuel) -> Option<Plan> {
        let mut insts = function.blocks().flat_map(|block| &function[block].insts);
        if !insts.any(|&inst| matches!(function[inst].op, Op::Alloc(_))) {
            return None;
        }
        let (tree, loops) = (analyses.tree(function), analyses.loops(function));
        Some(plan_with(function, tree, loops, &self.0, fuel))
    }

    /// The hints of a plan that is never applied.
    pub fn survey(&self, function: &Function, analyses: &Analyses) -> Hints {
        let plan = self.plan(function, analyses, &mut Fuel::unlimited());
        plan.map(|plan| hints(function, &plan)).unwrap_or_default()
    }
}

impl Transform for AllocSink {
    fn run(
        &self,
        function: &mut Function,
        workspace: &mut Workspace,
        context: &mut PassContext,
    ) -> Outcome {
        let plan = self.plan(function, &workspace.analyses, &mut context.fuel);
        // What an earlier run has kept gets a new verdict now.
        let history = &mut workspace.provisional_remarks;
        history.retain(|remark| remark.fate != Fate::Kept);
        let Some(plan) = plan else {
            return Outcome::Unchanged;
        };
        for remark in plan.remarks() {
            if context.remarks.is_some() {
                history.push(SourceRemark::new(Self::NAME, function, remark));
            }
            context.count(REMOVE, usize::from(remark.fate == Fate::Removed));
            context.count(MOVE, usize::from(remark.fate == Fate::Moved));
        }
        if plan.is_empty() {
            workspace.hints = Some(hints(function, &plan));
        }
        Outcome::Graph.only_if(plan.apply(function))
    }
}

fn hints(function: &Function, plan: &Plan) -> Hints {
    let forced = plan.obstacles().iter().map(|obstacle| {
        let references = obstacle.references.iter().map(|&value| value.into());
        ForcedEdge::new(obstacle.from.into(), obstacle.edge, references.collect())
            .with_objects(obstacle.objects)
            .with_class(obstacle.class)
    });
    let escaped = plan.escaping_back_edges().iter();
    let escaped = escaped.map(|&(from, index)| (from.into(), index));
    let remarks = plan.remarks().iter();
    let indexed = remarks.filter(|remark| remark.reason == Reason::VariableIndex);
    let indexed = indexed.filter_map(|remark| {
        let length = function.as_int(*function[Inst::from(remark.subject)].args.first()?)?;
        Some((Inst::from(remark.cause?), usize::try_from(length).ok()?))
    });
    Hints::default()
        .with_forced(forced.collect())
        .with_escaped(escaped.collect())
        .with_indexed(indexed.collect())
}

/// One remark for each place in the source, whatever its copies and the runs in `history`.
///
/// What the last run kept still allocates; it counts as moved if an earlier run put it there.
pub(crate) fn final_verdicts(mut history: Vec<SourceRemark>) -> Vec<SourceRemark> {
    history.sort_by_key(|remark| (remark.subject.inline, remark.subject.position));
    let places = history.chunk_by(|a, b| a.subject == b.subject);
    let verdicts = places.map(|place| {
        let kept = place.iter().find(|remark| remark.fate == Fate::Kept);
        let mut verdict = kept.unwrap_or(&place[place.len() - 1]).clone();
        if kept.is_some() && place.iter().any(|remark| remark.fate == Fate::Moved) {
            verdict.fate = Fate::Moved;
        }
        verdict
    });
    verdicts.collect()
}
