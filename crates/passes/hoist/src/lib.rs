#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod cost;
mod plan;

use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{Block, Function, PassContext};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &["hoist.invariant"];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Hoists the invariants of `function`, and tells whether there were any.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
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
