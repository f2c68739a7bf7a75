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
use scuttle_ir::{Block, Function, PassContext, emit};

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
    let before = context.fuel.used();
    let mut tree = DominatorTree::default();
    let mut sweep_again = true;
    for _ in 0..SWEEPS {
        tree.compute(function);
        if !(params::remove_redundant(function, &tree, context) || sweep_again) {
            break;
        }
        let before_sweep = context.fuel.used();
        emit::rewrite(function, &tree, Simplifier::new(), context);
        let has_loop_params = tree
            .preorder()
            .iter()
            .any(|&block| tree.is_header(block) && !function[Block::from(block)].params.is_empty());
        let may_free_params = has_loop_params && context.fuel.used() != before_sweep;
        sweep_again = blocks::tidy(function, context);
        if !sweep_again && !may_free_params {
            break;
        }
    }
    context.fuel.used() != before
}
