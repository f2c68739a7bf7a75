//! Machine code, its tables, and the memory that it is installed in.

mod memory;
pub(crate) mod metadata;
pub(crate) mod sites;
pub(crate) mod space;
