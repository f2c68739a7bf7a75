//! Replaces loads by values that are already at hand, and removes stores that change nothing.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 -> i64 {
//! b0(v0: tagged, v1: bool):
//!   store[i64 0] v0, 0
//!   jump b1
//! b1:
//!   v2 = load[i64 0] v0
//!   v3 = add v2, 1
//!   store[i64 0] v0, v3
//!   branch v1, b1, b2
//! b2:
//!   v4 = load[i64 0] v0
//!   return v4
//! }".parse()?;
//! scuttle_load_forward::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 -> i64 {
//! b0(v0: tagged, v1: bool):
//!   store[i64 0] v0, 0
//!   jump b1(0)
//! b1(v2: i64):
//!   v3 = add v2, 1
//!   store[i64 0] v0, v3
//!   branch v1, b1(v3), b2
//! b2:
//!   return v3
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! Fields, elements, raw memory and shapes are treated alike. Each class of memory (a region and
//! a key) has a history of writes and merges. A load searches it backwards, past writes that
//! cannot alias, for a store, a load, a guard on a load or the allocation. At a merge it searches
//! every edge, and becomes a parameter if all of them have the value.
//!
//! No load is added or moved, so none gets ahead of the guard that protects it. An exit reads all
//! memory, so a store is only removed as overwritten if no exit comes between the two.
//!
//! Each search takes a bounded number of steps and then gives up, so the cost is linear.

#![forbid(unsafe_code)]

mod alias;
mod history;
mod location;
mod merges;
mod search;
mod survey;
mod sweep;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, PassContext};

/// The name of every rewrite.
pub const REWRITES: &[&str] = &[
    "load-forward.field",
    "load-forward.element",
    "load-forward.raw",
    "load-forward.shape",
    "load-forward.param",
    "load-forward.redundant_store",
    "load-forward.overwritten_store",
];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Forwards the loads of `function`, and tells whether anything changed.
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    let tree = DominatorTree::new(function);
    let Some(survey) = survey::Survey::new(function, &tree) else {
        return false;
    };
    let before = context.fuel.used();
    sweep::sweep(function, &tree, survey, context);
    let changed = context.fuel.used() != before;
    if changed {
        function.resolve_aliases();
    }
    changed
}
