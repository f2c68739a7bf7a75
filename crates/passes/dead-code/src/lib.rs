#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod descriptions;
mod mark;

use mark::Marks;
use scuttle_ir::{
    Block, BlockData, Function, PassContext,
    pass::{Outcome, Transform, Workspace},
};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    "dead-code.sweep",
    "dead-code.inst",
    "dead-code.param",
    "dead-code.description",
];

/// The pass, as a [`Transform`]. It has nothing to set yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Removes dead code from `function`, and tells whether it had any in its reachable blocks.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    options
        .run(function, &mut Workspace::default(), context)
        .is_change()
}

impl Transform for Options {
    fn run(
        &self,
        function: &mut Function,
        workspace: &mut Workspace,
        context: &mut PassContext,
    ) -> Outcome {
        function.resolve_aliases();
        let tree = workspace.analyses.tree(function);
        let order = Vec::from_iter(tree.reverse_postorder().iter().map(|&id| Block::from(id)));
        clear_unreachable(function, &order);
        let dropped_descriptions = descriptions::drop_unreached(function, &order, context);
        let marks = Marks::new(function, tree);
        for state in function.states().filter(|&state| !marks.has_state(state)) {
            function[state].slots = Vec::new();
        }
        let swept = sweep(function, &order, &marks, context);
        Outcome::Instructions.only_if(swept || dropped_descriptions)
    }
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
    let dead_insts = marks.dead_insts;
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
