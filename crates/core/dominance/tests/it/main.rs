//! Checks every analysis against its definition, and the tree against LLVM's.

mod frequency;
mod graph;
mod loops;
mod tree;
