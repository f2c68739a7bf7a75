#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod analysis;
mod rewrite;

use scuttle_ir::{
    Block, Function, PassContext, Type,
    pass::{Outcome, Transform, Workspace},
};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &["unbox.param", "unbox.test"];

/// The pass, as a [`Transform`]. It has nothing to set yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Unboxes the parameters of `function` that it pays to, and tells whether anything changed.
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
        let mut params = function
            .blocks()
            .skip(1)
            .flat_map(|block| &function[block].params);
        if !params.any(|&param| function.ty(param) == Type::Tagged) {
            return Outcome::Unchanged;
        }
        let tree = workspace.analyses.tree(function);
        let analysis = analysis::analyze(function, tree);
        let order: Vec<Block> = tree.preorder().iter().map(|&block| block.into()).collect();
        let before = context.fuel.used();
        rewrite::apply(function, &order, &analysis, context);
        Outcome::Instructions.only_if(context.fuel.used() != before)
    }
}
