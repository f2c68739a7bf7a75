//! Folding, value numbering, guard removal and control-flow cleanup, in one sweep.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 -> i64 {
//! b0(v0: tagged):
//!   frame s0 = @0:0 retry [v0]
//!   v1 = is_box[i64] v0
//!   guard v1 exit s0
//!   v2 = is_object v0
//!   branch v2, b1, b2
//! b1:
//!   jump b3(0)
//! b2:
//!   v3 = unbox[i64] v0
//!   v4 = mul v3, 1
//!   jump b3(v4)
//! b3(v5: i64):
//!   return v5
//! }".parse()?;
//! scuttle_simplify::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 -> i64 {
//! b0(v0: tagged):
//!   v1 = is_box[i64] v0
//!   frame s0 = @0:0 retry [v0]
//!   guard v1 exit s0
//!   v2 = unbox[i64] v0
//!   return v2
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! A block is visited after all the edges that lead forward to it, knowing which of them are
//! dead, so one folded branch helps everything below it in the same sweep.
//!
//! A deopt sees the same values as before: what guards and branches prove is used in
//! instructions only, never in frame states, which other exits may share. A branch becomes a
//! guard only where an earlier guard shows that taking its exit needlessly is harmless.
//!
//! The cost is O(n log n). Memory is left to load forwarding, ranges to range analysis, and unused
//! instructions to dead-code removal.

#![forbid(unsafe_code)]

mod blocks;
mod facts;
mod fold;
mod numbering;
mod params;
mod states;
mod subsumption;
mod sweep;
mod walk;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, PassContext};

/// The name of every rewrite.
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

        let outcome = sweep::sweep(function, &tree, context);
        sweep_again = blocks::tidy(function, context) || outcome.missed_facts;
        if !sweep_again && !outcome.loop_inputs_changed {
            break;
        }
    }

    context.fuel.used() != before
}
