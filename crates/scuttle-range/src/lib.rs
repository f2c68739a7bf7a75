//! Finds the range of every integer, removes the checks that it decides, and replaces division by
//! a constant with the cheapest sequence that is exact over that range.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 -> i64 {
//! b0(v0: i64):
//!   jump b1(0)
//! b1(v1: i64):
//!   v2 = lt v1, v0
//!   branch v2, b2, b3
//! b2:
//!   frame s0 = @0:0 retry [v1]
//!   v3 = checked[add] v1, 1 exit s0
//!   jump b1(v3)
//! b3:
//!   v4 = div v1, 8
//!   return v4
//! }".parse()?;
//! scuttle_range::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 -> i64 {
//! b0(v0: i64):
//!   jump b1(0)
//! b1(v1: i64):
//!   v2 = lt v1, v0
//!   branch v2, b2, b3
//! b2:
//!   v3 = add v1, 1
//!   jump b1(v3)
//! b3:
//!   v4 = ushr v1, 3
//!   return v4
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! A sweep down the dominator tree gives each value an interval, and keeps a few facts of the form
//! `a <= b + k` from the conditions above it. The first sweep assumes nothing of a loop's
//! parameters. It proves what the back edges pass (an interval, a direction, an invariant limit),
//! which the next sweep starts from. Every sweep is sound by itself, so there is no fixed point to
//! wait for: there are at most three, and the cost is linear.
//!
//! Values keep their meaning wherever they are defined, so exits see no difference. Branches on
//! what has become constant are left to simplification.

#![forbid(unsafe_code)]

mod divide;
mod facts;
mod interval;
mod merges;
mod rewrite;
mod sweep;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, PassContext};

/// The name of every rewrite.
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
