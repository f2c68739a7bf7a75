//! Machine code and its life.

mod collect;
mod compiler;
mod exits;
mod runtime;
mod statistics;
mod unit;

pub use compiler::Compiler;
pub use exits::{Deoptimizer, ExitKind};
pub use runtime::{Assumption, Installed, Policy, Runtime};
pub use statistics::Statistics;
pub use unit::{Attempt, Unit};
