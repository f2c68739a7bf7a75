#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod carried;
mod invariants;
mod job;
mod survey;
mod unroll;

use job::{Job, apply};
use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Hints},
};
use survey::Survey;

const INVARIANTS: &str = "peel.invariants";
const BOXES: &str = "peel.boxes";
const OBJECTS: &str = "peel.objects";
const ESCAPES: &str = "peel.escapes";
const UNROLL: &str = "peel.unroll";

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[INVARIANTS, BOXES, OBJECTS, ESCAPES, UNROLL];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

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
    let Options {} = options;
    let tree = DominatorTree::new(function);
    let loops = LoopForest::new(&tree);
    if loops.is_empty() {
        return false;
    }
    let survey = Survey::new(function, &tree, &loops);
    let mut jobs = unroll::plan(&survey, hints);
    // An escape may be on a slow path that unrolling shows never to be taken.
    if jobs.is_empty() {
        jobs = carried::plan_escapes(&survey, &hints.escaped);
    }
    jobs.extend(carried::plan(&survey, &hints.forced));
    survey.sort(&mut jobs);
    let mut optional = invariants::plan(&survey);
    survey.sort(&mut optional);
    jobs.extend(optional);
    let mut growth = function.growth;
    let jobs = survey.choose(jobs, &mut growth, context);
    function.growth = growth;
    let mut duplicator = Duplicator::new(function);
    let changed = !jobs.is_empty();
    for job in jobs {
        let blocks: Vec<Block> = loops
            .blocks(job.id)
            .iter()
            .map(|&block| block.into())
            .collect();
        apply(
            function,
            &mut duplicator,
            &blocks,
            loops.back_edges(&tree, job.id),
            &job,
        );
    }
    duplicator.finish(function);
    changed
}
