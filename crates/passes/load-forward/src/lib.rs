#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod alias;
mod contents;
mod escapes;
mod history;
mod location;
mod loops;
mod merges;
mod reducer;
mod search;

use scuttle_ir::{
    Function, PassContext, emit,
    pass::{Outcome, Transform, Workspace},
};

pub use reducer::Forwarder;

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    "load-forward.field",
    "load-forward.element",
    "load-forward.raw",
    "load-forward.shape",
    "load-forward.param",
    "load-forward.redundant_store",
    "load-forward.overwritten_store",
];

/// The pass, as a [`Transform`]. It has nothing to set yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Forwards the loads of `function`, and tells whether anything changed.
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
        let before = context.fuel.used();
        emit::rewrite(function, &workspace.analyses, Forwarder::new(), context);
        Outcome::Instructions.only_if(context.fuel.used() != before)
    }
}
