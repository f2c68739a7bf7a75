//! The garbage that compiled code does not make.
//!
//! A loop may make garbage only to wait for a finalizer, for a weak entry to go, or for the count of
//! bytes to rise or fall. So once a program can see collections, compiled code subtracts each object
//! of the source from an *allowance*, whether it makes the object or not. Those bytes show in the
//! count, and an allowance that is used up brings a full collection.

use scuttle_lua_heap::layout::NURSERY_SIZE;

use crate::Vm;

/// Objects that are not made take next to no time, so many of them pay for one collection: this
/// many bytes, and more for each byte that it has to mark.
const LEAST_ALLOWANCE: i64 = 32 << 20;
const ALLOWANCE_PER_BYTE: i64 = 256;

/// A program that asks for the count no more often than this is not waiting for it.
const CASUAL_READINGS: u32 = 8;

#[repr(C)]
pub(crate) struct Garbage {
    /// See [`VM_ALLOWANCE`](crate::VM_ALLOWANCE).
    pub allowance: i64,
    /// All the allowance that there has been since the last full collection.
    granted: i64,
    /// The bytes that had really been allocated by that collection.
    allocated_before: u64,
    readings: u32,
}

impl Garbage {
    pub(crate) const START: Garbage = Garbage {
        allowance: LEAST_ALLOWANCE,
        granted: LEAST_ALLOWANCE,
        allocated_before: 0,
        readings: 0,
    };
}

impl Vm {
    /// The bytes in use, as `collectgarbage("count")` reports them.
    pub fn count_bytes(&mut self) -> usize {
        match self.garbage.readings < CASUAL_READINGS {
            true => self.garbage.readings += 1,
            false => self.heap.note_observable_collection(),
        }
        let spent = (self.garbage.granted - self.garbage.allowance) as u64;
        let made = self.heap.stats().allocated_bytes - self.garbage.allocated_before;
        let mut unmade = spent.saturating_sub(made) as usize;
        if self.heap.is_running() {
            // Minor collections would have taken the rest.
            unmade %= NURSERY_SIZE;
        }
        self.heap.bytes_in_use() + unmade
    }

    /// Renews the allowance if compiled code has used it up, and asks for the collection that it
    /// has paid for.
    pub fn renew_allowance(&mut self) {
        if self.garbage.allowance > 0 {
            return;
        }
        self.garbage.granted += LEAST_ALLOWANCE - self.garbage.allowance;
        self.garbage.allowance = LEAST_ALLOWANCE;
        if self.heap.is_running() {
            self.heap.request_full_collection();
        }
    }

    /// Starts afresh, after a full collection.
    pub(crate) fn reset_garbage(&mut self) {
        let allowance = LEAST_ALLOWANCE + ALLOWANCE_PER_BYTE * self.heap.bytes_in_use() as i64;
        self.garbage = Garbage {
            allowance,
            granted: allowance,
            allocated_before: self.heap.stats().allocated_bytes,
            ..self.garbage
        };
    }
}
