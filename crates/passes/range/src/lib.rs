#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod divide;
mod facts;
mod interval;
mod merges;
mod rewrite;
mod sweep;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, PassContext};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    "range.constant",
    "range.comparison",
    "range.guard",
    "range.overflow",
    "range.identity",
    "range.unsigned",
    "range.divide",
    "range.multiply",
    "range.reciprocal",
    "range.small_box",
];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Optimizes the arithmetic of `function`, and tells whether that changed it.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    const ANALYSES: usize = 2;
    let tree = DominatorTree::new(function);
    let mut merges = merges::Merges::new(function, &tree);
    for _ in 0..ANALYSES {
        if merges.are_settled() {
            break;
        }
        sweep::sweep(function, &tree, &mut merges, None);
    }
    let before = context.fuel.used();
    sweep::sweep(function, &tree, &mut merges, Some(context));
    function.resolve_aliases();
    context.fuel.used() != before
}
