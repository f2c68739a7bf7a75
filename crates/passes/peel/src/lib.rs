#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod carried;
mod invariants;
mod job;
mod options;
mod survey;
mod unroll;

pub use job::REWRITES;
pub use options::Options;

use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Hints, Outcome, Transform, Workspace},
};
use survey::Survey;

/// Copies the loops that are worth it. Returns whether there were any.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()), or `hints` are not about it.
pub fn run(
    function: &mut Function,
    hints: &Hints,
    options: &Options,
    context: &mut PassContext,
) -> bool {
    let mut workspace = Workspace::with_hints(hints.clone());
    options.run(function, &mut workspace, context).is_change()
}

impl Transform for Options {
    fn run(
        &self,
        function: &mut Function,
        workspace: &mut Workspace,
        context: &mut PassContext,
    ) -> Outcome {
        let Workspace {
            analyses,
            hints,
            growth,
            ..
        } = workspace;
        if !analyses.has_loops(function) {
            return Outcome::Unchanged;
        }
        let survey = Survey::new(function, analyses, growth, self);
        let mut jobs = Vec::new();
        if let Some(hints) = hints {
            jobs = unroll::plan(&survey, hints);
            // An escape may be on a slow path that unrolling shows never to be taken.
            if jobs.is_empty() {
                jobs = carried::plan_escapes(&survey, &hints.escaped);
            }
            jobs.extend(carried::plan(&survey, &hints.forced));
            job::sort_by_heat(&survey, &mut jobs);
        }
        if !(jobs.is_empty() && growth.objects_first) {
            let mut optional = invariants::plan(&survey);
            job::sort_by_heat(&survey, &mut optional);
            jobs.extend(optional);
        }
        let jobs = job::choose(function, analyses, jobs, growth, self, context);
        if jobs.is_empty() {
            return Outcome::Unchanged;
        }
        let (tree, loops) = (analyses.tree(function), analyses.loops(function));
        let mut duplicator = Duplicator::new(function);
        for job in &jobs {
            let blocks = loops.blocks(job.id).iter();
            let blocks: Vec<Block> = blocks.map(|&block| block.into()).collect();
            let back_edges = loops.back_edges(tree, job.id);
            job.apply(function, &mut duplicator, growth, &blocks, back_edges);
        }
        duplicator.finish(function);
        Outcome::of_copies(jobs.iter().map(|job| job.purpose.motive()))
    }
}
