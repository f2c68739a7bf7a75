//! Machine code and its life.

mod collect;
mod compiler;
mod exits;
mod policy;
mod runtime;
mod statistics;
mod unit;

pub use compiler::Compiler;
pub use exits::{Deoptimizer, ExitKind};
pub use policy::Policy;
pub use runtime::{Assumption, Installed, Runtime};
pub use statistics::Statistics;
pub use unit::{Attempt, Unit};
