//! The narrow interfaces through which Scuttle's analyses and passes see an IR.
//!
//! You answer questions about your own IR and the library builds the rest: predecessors, use
//! lists and orders. Each pass asks only for the traits that it needs. A pass reads the IR and
//! returns a plan; applying the plan is a separate step, so a pass that gives up changes nothing.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod budget;
pub mod contracts;
mod effects;
mod exits;
mod flow;
mod ids;
mod motion;
mod objects;
mod remark;
mod removal;
mod tenure;

pub use budget::{Budget, Fuel, OverBudget};
pub use effects::{Effects, HasEffects, Region, Regions};
pub use exits::FrameStates;
pub use flow::{ControlFlow, DataFlow, Layout};
pub use ids::{BlockId, InstId, ObjectId, StateId, ValueId};
pub use motion::{Motion, MoveCode, Safepoints, ValueKind};
pub use objects::{ObjectOp, Objects, Space};
pub use remark::{Fate, Remark};
pub use removal::{Content, Description, Evaluation, Known, RemovableObjects, SinkAllocations};
pub use tenure::{Tenure, ValueGraph};
