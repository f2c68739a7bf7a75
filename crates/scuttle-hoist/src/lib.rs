//! Moves pure work that does not change in a loop in front of it.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 -> f64 {
//! b0(v0: f64):
//!   jump b1(0.0)
//! b1(v1: f64):
//!   v2 = sqrt v0
//!   v3 = add v1, v2
//!   v4 = lt v3, 100.0
//!   branch v4, b1(v3) weight 9, b2
//! b2:
//!   return v3
//! }".parse()?;
//! scuttle_hoist::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 -> f64 {
//! b0(v0: f64):
//!   v1 = sqrt v0
//!   jump b1(0.0)
//! b1(v2: f64):
//!   v3 = add v2, v1
//!   v4 = lt v3, 100.0
//!   branch v4, b1(v3) weight 9, b2
//! b2:
//!   return v3
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! Only operations that are harmless on any operands move, so it does not matter which guards they
//! pass, and exits see the same values. Invariant guards, loads and unboxing are left to peeling.
//!
//! A hoisted value holds a register throughout the loop. So it must save more than a reload would
//! cost, its block must run more often than the place it goes to, and each loop takes only a few.
//! A condition stays beside its branch or guard, where it needs no register. The cost is
//! O(n log n).

#![forbid(unsafe_code)]

mod cost;
mod plan;

use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{Block, Function, PassContext};

/// The name of every rewrite.
pub const REWRITES: &[&str] = &["hoist.invariant"];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Hoists the invariants of `function`, and tells whether there were any.
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    let tree = DominatorTree::new(function);
    let loops = LoopForest::new(&tree);
    if loops.is_empty() {
        return false;
    }
    let order: Vec<Block> = tree.preorder().iter().map(|&block| block.into()).collect();
    let destinations = plan::plan(function, &tree, &loops, &order, context);
    let mut moved = Vec::new();
    for &block in &order {
        function[block].insts.retain(|&inst| {
            destinations[inst.index()]
                .map(|to| moved.push((inst, to)))
                .is_none()
        });
    }
    // The original order has every operand before its users.
    for &(inst, destination) in &moved {
        // What was known of the operand may have followed from a condition in the loop.
        function[inst].small = false;
        let insts = &mut function[destination].insts;
        insts.insert(insts.len() - 1, inst);
    }
    !moved.is_empty()
}
