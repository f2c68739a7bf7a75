#![doc = include_str!("../README.md")]

mod code;
mod error;
mod life;
mod platform;
mod sampler;
mod stack;
mod vocabulary;
mod width;

pub use code::metadata::Compiled;
pub use code::space::{Code, CodeSpace};
pub use error::{InstallError, MemoryError};
pub use life::{
    Assumption, Attempt, Deoptimizer, ExitKind, FrameHeap, FrameMarking, Installed, LiveFrame,
    OpenSlots, Policy, Runtime, SlotAt, Statistics, Unit,
};
pub use sampler::{ClientFrame, ClientStack, Sample, SampledFrame, SampledMemory, Sampler};
pub use stack::copy::StackCopy;
pub use stack::entry::Entry;
pub use stack::exit::TakenExit;
pub use stack::open::OpenFrame;
pub use stack::stacks::Stacks;
pub use stack::state::{NativeStack, StackState};
pub use stack::walk::{Activation, Frame};
pub use vocabulary::{field_of, resume_of};
pub use width::{TaggedBits, Width};

/// What a code generator and this crate agree on. A virtual machine needs none of it.
pub mod codegen {
    pub use crate::code::metadata::{
        Cells, FORCED, Home, LongRoot, Metadata, Position, Recorded, Safepoint,
    };
    pub use crate::platform::{
        CALL_PUSHES_RETURN_ADDRESS, IS_SUPPORTED, Thunk, append_thunk, link_call,
    };
    pub use crate::stack::state::{SLOW_ARGUMENTS, offsets};
    pub use crate::vocabulary::{bits_of, join, origin_of, repr_of, resume_code};
}
