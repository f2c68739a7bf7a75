//! The parts of a heap's state. None knows the [`Heap`](crate::Heap), whose methods connect them.

pub mod assumptions;
pub mod finalizers;
pub mod identities;
pub mod interner;
pub mod key_cache;
pub mod limit;
pub mod old_space;
pub mod policy;
pub mod remembered;
pub mod shape_table;
pub mod sites;
pub mod steps;
