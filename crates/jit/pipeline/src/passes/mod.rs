//! The pass table.

mod alloc_sink;
mod code_sink;
mod duplicate;
mod pretenure;

pub(crate) use alloc_sink::settle_remarks;

use scuttle_ir::{Function, PassContext};
use std::{fmt, str::FromStr};

/// How a pass is run. It says whether it changed anything.
#[derive(Clone, Copy)]
pub(crate) enum Runner {
    /// It needs the client.
    Client,
    Plain(fn(&mut Function, &mut PassContext) -> bool),
    /// It finds or uses what stands in the way of allocation sinking, which is kept for as long as
    /// the function does not change.
    Surveying(fn(&mut Function, &mut PassContext, &mut Option<Obstacles>) -> bool),
}

pub(crate) type Obstacles = scuttle_ir::pass::Hints;

macro_rules! with_defaults {
    ($run:path) => {
        Runner::Plain(|function, context| $run(function, &Default::default(), context))
    };
}

macro_rules! passes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal, $run:expr, $rewrites:expr;)*) => {
        /// An optimization. Any set of them can be turned off.
        ///
        /// ```
        /// use scuttle_pipeline::Pass;
        ///
        /// assert_eq!("alloc-sink".parse(), Ok(Pass::AllocSink));
        /// assert!(Pass::AllocSink.rewrites().contains(&"alloc-sink.remove"));
        /// ```
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Pass {
            $($(#[$doc])* $variant,)*
        }

        impl Pass {
            /// Every pass. A later release may have more.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name of its crate, without `scuttle-`.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// The name of each kind of rewrite that it makes. They are for reports, and may change.
            pub const fn rewrites(self) -> &'static [&'static str] {
                match self {
                    $(Self::$variant => $rewrites,)*
                }
            }

            /// How to run it.
            pub(crate) fn run(self) -> Runner {
                match self {
                    $(Self::$variant => $run,)*
                }
            }
        }
    };
}

passes! {
    /// Replaces calls by the bodies of their callees.
    Inline = "inline", Runner::Client, scuttle_inline::REWRITES;
    /// Folds constants, numbers values, and removes guards that must hold.
    Simplify = "simplify", with_defaults!(scuttle_simplify::run), scuttle_simplify::REWRITES;
    /// Removes what has no use and no effect.
    DeadCode = "dead-code", with_defaults!(scuttle_dead_code::run), scuttle_dead_code::REWRITES;
    /// Passes unboxed values through merges.
    Unbox = "unbox", with_defaults!(scuttle_unbox::run), scuttle_unbox::REWRITES;
    /// Replaces loads by values that are already known.
    LoadForward = "load-forward", with_defaults!(scuttle_load_forward::run), scuttle_load_forward::REWRITES;
    /// Copies the first iteration of a loop in front of it.
    Peel = "peel", Runner::Surveying(duplicate::peel), scuttle_peel::REWRITES;
    /// Copies the code after a merge into its predecessors.
    TailDup = "tail-dup", Runner::Surveying(duplicate::tail_dup), scuttle_tail_dup::REWRITES;
    /// Removes allocations, or moves them to the paths where they escape.
    AllocSink = "alloc-sink", Runner::Surveying(alloc_sink::run), alloc_sink::REWRITES;
    /// Removes checks that the ranges of integers decide.
    Range = "range", with_defaults!(scuttle_range::run), scuttle_range::REWRITES;
    /// Moves invariant work out of loops.
    Hoist = "hoist", with_defaults!(scuttle_hoist::run), scuttle_hoist::REWRITES;
    /// Allocates in the old space what is stored in an old allocation.
    Pretenure = "pretenure", Runner::Plain(pretenure::run), scuttle_pretenure::REWRITES;
    /// Moves work down to where it is used, or into the exits that use it.
    CodeSink = "code-sink", Runner::Plain(code_sink::run), scuttle_code_sink::REWRITES;
    /// Removes write barriers and folds allocations together.
    Barriers = "barriers", with_defaults!(scuttle_barriers::run), scuttle_barriers::REWRITES;
}

/// A name is not that of a pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown pass `{name}`; the passes are {}", names())]
pub struct UnknownPass {
    name: String,
}

fn names() -> String {
    let names: Vec<_> = Pass::ALL.iter().map(|pass| pass.name()).collect();
    names.join(", ")
}

impl FromStr for Pass {
    type Err = UnknownPass;

    fn from_str(name: &str) -> Result<Self, UnknownPass> {
        let found = Self::ALL.iter().find(|pass| pass.name() == name);
        found.copied().ok_or_else(|| UnknownPass {
            name: name.to_owned(),
        })
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
