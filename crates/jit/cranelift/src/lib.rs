#![doc = include_str!("../README.md")]

mod abi;
mod backend;
mod c_abi;
mod callback;
mod counts;
mod emitter;
mod error;
mod layout;
mod lower;
mod model;
mod platform;
mod runtime;
mod vocabulary;

pub use abi::{Abi, DeoptHandler, TaggedBits, Width};
pub use backend::{Backend, Compiled, Forcing, Options};
pub use emitter::{Address, Condition, Emitter, Label, Tagged, Word};
pub use error::Error;
pub use layout::Layout;
pub use model::{Answers, Boxing, ObjectModel};
pub use runtime::code::{Code, CodeSpace};
pub use runtime::entry::Entry;
pub use runtime::exit::TakenExit;
pub use runtime::open::OpenFrame;
pub use runtime::sampler::{Sample, SampledFrame, Sampler};
pub use runtime::stacks::Stacks;
pub use runtime::state::{NativeStack, StackState};
pub use runtime::walk::{Activation, Frame};
pub use vocabulary::{field_of, resume_of};
