//! A speculative optimizer for virtual machines.
//!
//! A client builds [`ir`] with frame states from its bytecode and feedback. An [`Optimizer`]
//! inlines, removes allocations and moves code.

#![forbid(unsafe_code)]

mod error;
mod optimizer;
mod options;
mod passes;
mod pipeline;

pub use error::Error;
pub use optimizer::{Optimizer, Prepared};
pub use options::{Options, Verify};
pub use passes::{Pass, UnknownPass};
pub use scuttle_deopt as deopt;
pub use scuttle_inline as inline;
pub use scuttle_ir as ir;
