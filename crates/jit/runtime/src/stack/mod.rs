//! Native stacks: entering compiled code, and reading the frames that it leaves there.

pub(crate) mod copy;
pub(crate) mod entry;
pub(crate) mod exit;
pub(crate) mod open;
mod roots;
pub(crate) mod stacks;
pub(crate) mod state;
pub(crate) mod walk;
