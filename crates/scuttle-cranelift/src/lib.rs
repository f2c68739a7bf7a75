//! Machine code from Scuttle IR, through Cranelift, for x86-64 with the System V convention.
//!
//! 1. Describe your values and your heap in an [`ObjectModel`], and give your context a
//!    [`StackState`] and a stack limit.
//! 2. [`Backend::compile`] a function, on any thread.
//! 3. [`CodeSpace::install`] it, and call it through an [`Entry`].
//! 4. In your collector, walk [`CodeSpace::activations`] and visit each [`Code`]'s constants. In
//!    your [`DeoptHandler`], rebuild frames from [`CodeSpace::taken_exit`].
//!
//! `examples/smallest_client.rs` takes these steps. Cranelift's types appear nowhere in this
//! interface.

#[cfg(not(all(target_arch = "x86_64", unix)))]
compile_error!("scuttle-cranelift supports only x86-64 Unix systems");

mod backend;
mod emitter;
mod error;
mod lower;
mod model;
mod runtime;
mod vocabulary;

pub use backend::{Backend, Compiled, Forcing, Options};
pub use emitter::{Address, Condition, Emitter, Label, Tagged, Word};
pub use error::Error;
pub use model::{Abi, Answers, Boxing, DeoptHandler, Layout, ObjectModel, TaggedBits, Width};
pub use runtime::code::{Code, CodeSpace};
pub use runtime::entry::Entry;
pub use runtime::exit::TakenExit;
pub use runtime::stacks::Stacks;
pub use runtime::state::{NativeStack, StackState};
pub use runtime::walk::{Activation, Frame};
pub use vocabulary::{field_of, resume_of};
