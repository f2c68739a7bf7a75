#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod arguments;
mod blocks;
mod fold;
mod numbering;
mod params;
mod reducer;
mod states;
mod subsumption;

use scuttle_ir::{
    Function, PassContext,
    emit::{Reducer, rewrite},
    pass::{Outcome, Transform, Workspace},
};

pub use reducer::Simplifier;

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    "simplify.constant",
    "simplify.algebra",
    "simplify.comparison",
    "simplify.conversion",
    "simplify.select",
    "simplify.lane",
    "simplify.unbox",
    "simplify.rebox",
    "simplify.test",
    "simplify.same",
    "simplify.allocation",
    "simplify.number",
    "simplify.known",
    "simplify.negated_condition",
    "simplify.guard_holds",
    "simplify.guard_fails",
    "simplify.branch",
    "simplify.branch_to_guard",
    "simplify.branch_to_value",
    "simplify.param",
    "simplify.twin_param",
    "simplify.merge_blocks",
    "simplify.skip_block",
    "simplify.exit_box",
];

/// A sweep can make a loop's parameters redundant, and removing those can give it more to do.
const SWEEPS: usize = 3;

/// The pass, as a [`Transform`]. It has nothing to set yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Simplifies `function`, and tells whether that changed it.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    options
        .run(function, &mut Workspace::default(), context)
        .is_change()
}

impl Transform for Options {
    fn run(
        &self,
        function: &mut Function,
        workspace: &mut Workspace,
        context: &mut PassContext,
    ) -> Outcome {
        run_with(function, workspace, || (), context)
    }
}

/// As [`Transform::run`], but each instruction that stays goes on to a reducer that `next` makes, in
/// the same walk. What either finds then helps the other at once.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run_with<R: Reducer>(
    function: &mut Function,
    workspace: &mut Workspace,
    mut next: impl FnMut() -> R,
    context: &mut PassContext,
) -> Outcome {
    let before = context.fuel.used();
    let mut outcome = Outcome::Instructions;
    let mut sweep_again = true;
    for _ in 0..SWEEPS {
        let analyses = &workspace.analyses;
        let tree = analyses.tree(function);
        if !(params::remove_redundant(function, tree, context) || sweep_again) {
            break;
        }
        let rewritten = rewrite(function, analyses, (Simplifier::new(), next()), context);
        let order = if rewritten.graph {
            function.reverse_postorder()
        } else {
            tree.reverse_postorder()
                .iter()
                .map(|&id| id.into())
                .collect()
        };
        let before_tidying = context.fuel.used();
        sweep_again = blocks::tidy(function, &order, context) || rewritten.visited_code;
        if rewritten.graph || context.fuel.used() != before_tidying {
            outcome = Outcome::Graph;
            workspace.forget(outcome);
        }
        if !sweep_again && !rewritten.loop_arguments {
            break;
        }
    }
    outcome.only_if(context.fuel.used() != before)
}
