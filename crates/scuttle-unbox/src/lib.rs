//! Passes the content of boxes through merges, in place of the boxes.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 -> f64 {
//! b0(v0: bool):
//!   v1 = box 0.0
//!   jump b1(v1)
//! b1(v2: tagged):
//!   v3 = unbox[f64] v2
//!   v4 = add v3, 1.0
//!   v5 = box v4
//!   branch v0, b1(v5), b2
//! b2:
//!   return v4
//! }".parse()?;
//! scuttle_unbox::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 -> f64 {
//! b0(v0: bool):
//!   v1 = box 0.0
//!   jump b1(0.0)
//! b1(v2: f64):
//!   v3 = box v2
//!   v4 = add v2, 1.0
//!   v5 = box v4
//!   branch v0, b1(v4), b2
//! b2:
//!   return v4
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! The kinds that each tagged parameter can have are found optimistically, so cycles of
//! parameters are no obstacle. An input counts as a box if it is made as one, or if a guard or
//! branch above its edge has tested it. Tests that the kinds decide are folded, also on
//! parameters that stay tagged.
//!
//! Boxes have no identity, so nothing can tell the box that is made again after the merge from
//! the original. That box may collect, so this pass must run before barriers are removed. The cost
//! is linear. Unused boxes are left to simplification and dead-code removal.

#![forbid(unsafe_code)]

mod analysis;
mod rewrite;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function, PassContext, Type};

/// The name of every rewrite.
pub const REWRITES: &[&str] = &["unbox.param", "unbox.test"];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Unboxes the parameters of `function` that it pays to, and tells whether anything changed.
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    let mut params = function
        .blocks()
        .skip(1)
        .flat_map(|block| &function[block].params);
    if !params.any(|&param| function.ty(param) == Type::Tagged) {
        return false;
    }
    let tree = DominatorTree::new(function);
    let merges = analysis::analyze(function, &tree);
    let order: Vec<Block> = tree.preorder().iter().map(|&block| block.into()).collect();
    let before = context.fuel.used();
    rewrite::apply(function, &order, &merges, context);
    context.fuel.used() != before
}
