//! What compiled code needs while it runs.

pub(crate) mod code;
pub(crate) mod entry;
pub(crate) mod exit;
mod memory;
pub(crate) mod metadata;
pub(crate) mod open;
mod roots;
pub(crate) mod sampler;
pub(crate) mod stacks;
pub(crate) mod state;
pub(crate) mod walk;
