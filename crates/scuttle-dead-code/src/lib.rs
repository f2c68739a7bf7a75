//! Removes what nothing needs: instructions, block parameters, unreachable blocks, and
//! descriptions of removed objects that no frame reaches.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 {
//! b0(v0: bool):
//!   jump b1(0)
//! b1(v1: i64):
//!   v2 = add v1, 1
//!   branch v0, b1(v2), b2
//! b2:
//!   return
//! }".parse()?;
//! scuttle_dead_code::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 {
//! b0(v0: bool):
//!   jump b1
//! b1:
//!   branch v0, b1, b2
//! b2:
//!   return
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! It marks from the instructions that write, exit or are pinned, so dead cycles go too. All that
//! an exit can rebuild is marked with it. The cost is linear. Branches and loops stay, however
//! empty, and so does checked arithmetic, whose exit is an effect.

#![forbid(unsafe_code)]

mod descriptions;
mod mark;

use mark::Marks;
use scuttle_ir::{Block, BlockData, Function, PassContext, pass::Cfg};

/// The name of every rewrite.
pub const REWRITES: &[&str] = &[
    "dead-code.sweep",
    "dead-code.inst",
    "dead-code.param",
    "dead-code.description",
];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Removes dead code from `function`, and tells whether it had any in its reachable blocks.
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    let cfg = Cfg::new(function);
    clear_unreachable(function, cfg.order());
    let dropped_descriptions = descriptions::drop_unreached(function, cfg.order(), context);
    let marks = Marks::new(function, &cfg);
    for state in function.states().filter(|&state| !marks.has_state(state)) {
        function[state].slots = Vec::new();
    }
    sweep(function, cfg.order(), &marks, context) || dropped_descriptions
}

/// Empties the unreachable blocks, so that later passes do not pay for them.
fn clear_unreachable(function: &mut Function, reachable: &[Block]) {
    let mut is_reachable = vec![false; function.block_count()];
    for block in reachable {
        is_reachable[block.index()] = true;
    }
    for block in function
        .blocks()
        .filter(|block| !is_reachable[block.index()])
    {
        function[block] = BlockData::default();
    }
}

fn sweep(
    function: &mut Function,
    order: &[Block],
    marks: &Marks,
    context: &mut PassContext,
) -> bool {
    let insts = order.iter().flat_map(|&block| &function[block].insts);
    let dead_insts = insts.filter(|&&inst| !marks.has_inst(inst)).count();
    let params = order[1..].iter().flat_map(|&block| &function[block].params);
    let dead_params = params.filter(|&&param| !marks.has_value(param)).count();
    // Dead code uses other dead code, so it goes all at once or not at all.
    if dead_insts + dead_params == 0 || !context.fire("dead-code.sweep") {
        return false;
    }
    context.count("dead-code.inst", dead_insts);
    context.count("dead-code.param", dead_params);
    for &block in order {
        function[block].insts.retain(|&inst| marks.has_inst(inst));
    }
    if dead_params > 0 {
        function.remove_params(|_, param| !marks.has_value(param));
    }
    true
}
