#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod divide;
mod facts;
mod interval;
mod merges;
mod rewrite;
mod sweep;

use scuttle_ir::{
    Function, PassContext,
    pass::{Outcome, Transform, Workspace},
};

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

/// The options of [`run`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    strength_reduction: bool,
}

impl Options {
    /// Whether multiplying and dividing by a constant may become a sequence of cheaper
    /// instructions. By default they may.
    #[must_use]
    pub const fn with_strength_reduction(mut self, allow: bool) -> Self {
        self.strength_reduction = allow;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            strength_reduction: true,
        }
    }
}

/// Optimizes the arithmetic of `function`, and tells whether that changed it.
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
        const ANALYSES: usize = 2;
        let tree = workspace.analyses.tree(function);
        let mut merges = merges::Merges::new(function, tree);
        for _ in 0..ANALYSES {
            if merges.are_settled() {
                break;
            }
            sweep::sweep(function, tree, &mut merges, None);
        }
        let before = context.fuel.used();
        let rewriting = sweep::Rewriting {
            context,
            reduces_strength: self.strength_reduction,
        };
        sweep::sweep(function, tree, &mut merges, Some(rewriting));
        function.resolve_aliases();
        Outcome::Instructions.only_if(context.fuel.used() != before)
    }
}
