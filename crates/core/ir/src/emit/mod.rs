//! Optimizing instructions as they arrive.
//!
//! An [`Emitter`] builds a function block by block. It shows each instruction to a stack of
//! [`Reducer`]s, which may answer it with an earlier value, drop it or change it, and appends only
//! what is left. [`rewrite`] shows the same reducers a function that already exists.
//!
//! Both keep a [`Scope`]: the dominators of the current block, and what the guards and branches
//! above it have proven.

mod emitter;
mod facts;
mod flow;
mod promises;
mod reducer;
mod rewrite;
mod scope;

pub use emitter::Emitter;
pub use flow::{Arrival, Time};
pub use reducer::{Operation, Reducer, Reducers, Reduction};
pub use rewrite::{Rewritten, rewrite};
pub use scope::Scope;
