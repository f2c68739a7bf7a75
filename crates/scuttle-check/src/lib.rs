//! Evidence that Scuttle compiles correctly.
//!
//! - An [`Interpreter`] runs a [`Program`] on the small object [`model`], and traps where an
//!   operation's precondition does not hold.
//! - With the `native` feature, which is on by default, the same programs run as machine code on
//!   a heap with a moving collector.
//! - [`generate`] makes a program from a seed. A [`Checker`] compares its unoptimized, optimized
//!   and native runs, and [`shrink`] makes a failure small enough to read.
//!
//! ```
//! use scuttle_check::{Checker, generate};
//!
//! let mut checker = Checker::interpreting();
//! checker.check(&generate(1))?;
//! assert_eq!(checker.statistics.programs, 1);
//! # Ok::<(), scuttle_check::Failure>(())
//! ```

#![deny(unsafe_code)]

mod argument;
mod campaign;
mod case;
mod check;
mod generate;
mod interpret;
mod listing;
pub mod model;
#[cfg(feature = "native")]
#[allow(unsafe_code, reason = "it runs machine code on raw memory")]
pub mod native;
mod program;
mod recipe;
mod scalar;
mod shrink;
mod snapshot;

pub use argument::{Argument, ArgumentError};
pub use campaign::Finding;
pub use case::{Case, Header, HeaderError};
pub use check::{Checker, Failure, Statistics, Symptom};
pub use generate::generate;
pub use interpret::{DEPTH_LIMIT, Interpreter, PassedExit, Trace, Trap, Violation};
pub use program::{Location, Program, Unsupported};
pub use recipe::Recipe;
pub use scalar::Scalar;
pub use shrink::shrink;
pub use snapshot::{Ending, Outcome, Snapshot};
