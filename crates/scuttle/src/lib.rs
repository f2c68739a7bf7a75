//! A speculative optimizer for virtual machines.
//!
//! A client builds [`ir`] with frame states from its bytecode and feedback. An [`Optimizer`]
//! inlines, removes allocations and moves code:
//!
//! ```
//! use scuttle::{Optimizer, Options, ir::Function};
//!
//! let function: Function = "function twice -> f64 {
//!     entry(x: f64):
//!       point = alloc[1]
//!       store[f64 0] point, x
//!       y = load[f64 0] point
//!       sum = add x, y
//!       return sum
//!     }".parse()?;
//! let mut optimizer = Optimizer::new(Options::default());
//! let prepared = optimizer.prepare(function, None)?;
//! assert!(!optimizer.optimize(prepared).to_string().contains("alloc"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Machine code
//!
//! The default feature `native` adds a `Compiler`, which goes on through Cranelift, and a `Runtime`,
//! which owns the code.
//!
//! | When | The client |
//! |---|---|
//! | It starts | Makes a `Compiler`, a `Runtime` and, with `Compiler::entry`, a way to call code |
//! | A function is hot | Starts an `Attempt` of its `Unit`, builds IR, notes assumptions, then prepares, compiles and installs |
//! | An exit calls its handler | Rebuilds frames with a `Deoptimizer`, and tells `Runtime::count_exit` |
//! | An assumption breaks | Calls `Runtime::invalidate` |
//! | It collects | Visits the roots of `Stacks::all_frames` and `Runtime::visit_constants`; now and then calls `Runtime::free_retired` |
//! | It switches coroutines | Calls `Stacks::switch` |

#![forbid(unsafe_code)]

mod error;
#[cfg(feature = "native")]
mod native;
mod optimizer;
mod options;
mod passes;
mod pipeline;

pub use error::Error;
#[cfg(feature = "native")]
pub use native::{
    Assumption, Attempt, Compiler, Deoptimizer, ExitKind, Installed, Policy, Runtime, Statistics,
    Unit,
};
pub use optimizer::{Optimizer, Prepared};
pub use options::{Options, Verify};
pub use passes::{Pass, UnknownPass};
#[cfg(feature = "native")]
pub use scuttle_cranelift as backend;
pub use scuttle_deopt as deopt;
pub use scuttle_inline as inline;
pub use scuttle_ir as ir;
