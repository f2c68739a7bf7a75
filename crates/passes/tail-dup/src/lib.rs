#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod escapes;
mod separate;
mod split;
mod thread;
mod uses;

pub use split::REWRITES;

use scuttle_ir::{
    Function, PassContext,
    pass::{Hints, Outcome, Transform, Workspace},
};

/// The options of [`run`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    max_tail: usize,
    max_threaded: usize,
}

impl Options {
    /// The most instructions that are copied to separate one group of edges. By default 600.
    #[must_use]
    pub const fn with_max_tail(mut self, instructions: usize) -> Self {
        self.max_tail = instructions;
        self
    }

    /// The most instructions that are copied to reach a test that an edge decides. By default 12.
    #[must_use]
    pub const fn with_max_threaded(mut self, instructions: usize) -> Self {
        self.max_threaded = instructions;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_tail: 600,
            max_threaded: 12,
        }
    }
}

/// Threads jumps, and separates the forced edges of `hints` from the others into their targets. Returns
/// whether it changed anything.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()), or `hints` are not about it.
pub fn run(
    function: &mut Function,
    hints: &Hints,
    options: &Options,
    context: &mut PassContext,
) -> bool {
    let mut workspace = Workspace::with_hints(hints.clone());
    options.run(function, &mut workspace, context).is_change()
}

impl Transform for Options {
    fn run(
        &self,
        function: &mut Function,
        workspace: &mut Workspace,
        context: &mut PassContext,
    ) -> Outcome {
        let Workspace {
            analyses,
            hints,
            growth,
            ..
        } = workspace;
        let mut splits = match hints {
            Some(hints) => separate::plan(function, analyses, &hints.forced, self.max_tail),
            None => Vec::new(),
        };
        let tree = analyses.tree(function);
        let threads = thread::plan(function, tree, self.max_threaded);
        if !growth.objects_first
            || !splits.is_empty()
            || hints
                .as_ref()
                .is_some_and(|hints| thread::may_help(function, analyses, &threads, hints))
        {
            splits.extend(threads);
        }
        let splits = split::choose(function, tree, splits, growth, context);
        let outcome = Outcome::of_copies(splits.iter().map(|split| split.purpose.motive()));
        if outcome.is_change() {
            split::apply(function, tree, splits, growth);
        }
        outcome
    }
}
