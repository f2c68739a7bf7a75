//! Machine code and its life.

mod collect;
mod compiler;
mod exits;
mod inspect;
mod marking;
mod policy;
mod runtime;
mod statistics;
mod unit;

pub use compiler::Compiler;
pub use exits::{Deoptimizer, ExitKind};
pub use inspect::{FrameHeap, LiveFrame, OpenSlots, SlotAt};
pub use marking::FrameMarking;
pub use policy::Policy;
pub use runtime::{Assumption, Installed, Runtime};
pub use statistics::Statistics;
pub use unit::{Attempt, Unit};
