//! Machine code and its life.

mod compiler;

pub use compiler::Compiler;
pub use scuttle_runtime::{
    Assumption, Attempt, Deoptimizer, ExitKind, FrameHeap, FrameMarking, InstallError, Installed,
    LiveFrame, OpenSlots, Policy, Runtime, SlotAt, Statistics, Unit,
};
