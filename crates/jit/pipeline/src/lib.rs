#![doc = include_str!("../README.md")]
#![deny(unsafe_code)]

mod clock;
mod error;
mod job;
#[cfg(feature = "native")]
mod native;
mod optimizer;
mod options;
pub mod pass_options;
mod passes;
mod pipeline;

pub use error::Error;
#[cfg(feature = "native")]
pub use native::{
    Assumption, Attempt, Compiler, Deoptimizer, ExitKind, FrameHeap, FrameMarking, InstallError,
    Installed, LiveFrame, OpenSlots, Policy, Runtime, SlotAt, Statistics, Unit,
};
pub use optimizer::{Optimizer, Prepared};
pub use options::{Options, Verify};
pub use passes::{Pass, UnknownPass};
