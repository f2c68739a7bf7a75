//! The life of code: attempts to compile it, its assumptions and exits, and when it is freed.

mod collect;
mod exits;
mod inspect;
mod marking;
mod policy;
mod runtime;
mod statistics;
mod unit;

pub use exits::{Deoptimizer, ExitKind};
pub use inspect::{FrameHeap, LiveFrame, OpenSlots, SlotAt};
pub use marking::FrameMarking;
pub use policy::Policy;
pub use runtime::{Assumption, Installed, Runtime};
pub use statistics::Statistics;
pub use unit::{Attempt, Unit};
