//! What the write barrier records.

use crate::Value;

/// How many remembered slots make a collection worthwhile.
const REMEMBERED_LIMIT: usize = 1 << 17;

/// The slots of old objects that may hold young values.
pub(crate) struct RememberedSlots {
    pub slots: Vec<*mut Value>,
    limit: usize,
}

impl Default for RememberedSlots {
    fn default() -> RememberedSlots {
        RememberedSlots {
            slots: Vec::new(),
            limit: REMEMBERED_LIMIT,
        }
    }
}

impl RememberedSlots {
    /// Adds a slot, and tells whether it is time to collect.
    #[inline]
    pub fn insert(&mut self, slot: *mut Value) -> bool {
        if self.slots.last() != Some(&slot) {
            self.slots.push(slot);
        }
        // A loop that does not allocate may never reach a safe point, so repeats are dropped here.
        if self.slots.len() == 2 * self.limit {
            self.slots.sort_unstable();
            self.slots.dedup();
            self.limit = self.slots.len().max(REMEMBERED_LIMIT);
        }
        self.slots.len() == REMEMBERED_LIMIT
    }
}
