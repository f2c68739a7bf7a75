//! Where compiled code finds the heap's own fields.

use std::mem::offset_of;

use crate::{Heap, Space};

/// The offset in [`Heap`] of a space's bump pointer. An allocation fits if `top + size <= limit`.
pub const fn heap_top(space: Space) -> i32 {
    (offset_of!(Heap, bumps) + 16 * space as usize) as i32
}

/// The offset in [`Heap`] of a space's limit.
pub const fn heap_limit(space: Space) -> i32 {
    heap_top(space) + 8
}

/// The offset in [`Heap`] of the nursery's first address, which never changes.
pub const HEAP_NURSERY_START: i32 = offset_of!(Heap, nursery_start) as i32;
/// The offset in [`Heap`] of the 256 strings of one byte.
pub const HEAP_BYTE_STRINGS: i32 = offset_of!(Heap, byte_strings) as i32;

/// The offset in [`Heap`] of the log where compiled code's barrier appends the addresses of slots. It
/// calls [`Heap::flush_slot_log`] when it has filled it.
pub const HEAP_SLOT_LOG: i32 = offset_of!(Heap, slot_log) as i32;
/// The offset in [`Heap`] of the number of bytes that the log holds.
pub const HEAP_LOGGED_BYTES: i32 = offset_of!(Heap, logged_bytes) as i32;
