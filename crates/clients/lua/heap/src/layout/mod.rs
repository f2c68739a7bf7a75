//! The bit patterns and byte offsets that compiled code relies on.
//!
//! Code that allocates inline writes each object's header (and an array's capacity) as soon as it
//! has bumped the pointer, and every other word before the next collection.

mod heap_fields;
mod objects;

pub use crate::parts::key_cache::{
    KEY_CACHE_ENTRIES, KEY_CACHE_ENTRY_SIZE, KEY_CACHE_KEY, KEY_CACHE_MIXER, KEY_CACHE_OFFSET,
    KEY_CACHE_SHAPE,
};
pub use heap_fields::*;
pub use objects::*;
