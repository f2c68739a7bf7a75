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

use scuttle_dominance::DominatorTree;
use scuttle_ir::{
    Function, PassContext,
    emit::{Reducer, rewrite},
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

/// The options of [`run`]. A later release may add some.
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
    let Options {} = options;
    run_with(function, || (), context)
}

/// As [`run`], but each instruction that stays goes on to a reducer that `next` makes, in the same
/// walk. What either finds then helps the other at once.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run_with<R: Reducer>(
    function: &mut Function,
    mut next: impl FnMut() -> R,
    context: &mut PassContext,
) -> bool {
    let before = context.fuel.used();
    let mut tree = DominatorTree::default();
    let mut sweep_again = true;
    for _ in 0..SWEEPS {
        tree.compute(function);
        if !(params::remove_redundant(function, &tree, context) || sweep_again) {
            break;
        }
        let rewritten = rewrite(function, &tree, (Simplifier::new(), next()), context);
        sweep_again = blocks::tidy(function, context) || rewritten.visited_code;
        if !sweep_again && !rewritten.loop_arguments {
            break;
        }
    }
    context.fuel.used() != before
}
