//! Machine code and its life.

mod compiler;
mod thread;
mod work;

pub use compiler::Compiler;
pub use scuttle_runtime::{
    Assumption, Attempt, Deoptimizer, ExitKind, FrameHeap, FrameMarking, InstallError, Installed,
    LiveFrame, OpenSlots, Policy, Runtime, SlotAt, StackCopy, Statistics, Unit,
};
pub use thread::{CompilerThread, Progress, Ticket};
pub use work::{Stopwatch, Work};
