//! Holding requests for memory to the [limits](crate::parts::limit).

use crate::layout::MAX_BUMP_SIZE;
use crate::parts::limit::Usage;
use crate::platform::release_free_memory;
use crate::{Heap, Loan, OutOfMemory};

impl Heap {
    /// The most bytes that may stay alive.
    pub fn max_bytes(&self) -> usize {
        self.config.max_heap
    }

    /// Refuses a single request for the heap that is certain to pass the limit, that would take the
    /// heap far past it before a collection could tell, or that the system cannot meet.
    #[inline]
    pub fn check_size(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes <= MAX_BUMP_SIZE {
            return Ok(());
        }
        self.check_room(bytes)
    }

    /// [`Heap::check_size`] for a request of any size, which is one of many before the next safe point.
    pub fn check_series(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.limit.is_refused() {
            return Err(OutOfMemory);
        }
        self.check_room(bytes)
    }

    fn check_room(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        if self.limit.has_room(self.usage(), bytes) {
            return Ok(());
        }
        self.refuse()
    }

    /// Makes `loan` stand for `bytes`, which its holder is about to use. All loans together are
    /// held to the limit. A refusal changes nothing.
    #[inline]
    pub fn resize_loan(&mut self, loan: &mut Loan, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes <= MAX_BUMP_SIZE.max(loan.bytes()) || self.limit.lend(self.usage(), loan, bytes) {
            return Ok(());
        }
        self.refuse()
    }

    fn refuse(&mut self) -> Result<(), OutOfMemory> {
        self.request_full_collection();
        Err(OutOfMemory)
    }

    pub(super) fn usage(&self) -> Usage {
        Usage {
            footprint: self.footprint(),
            string_table: self.interner.max_bytes(),
        }
    }

    /// Tells whether the heap is exhausted, after a full collection that began with this footprint.
    pub(super) fn judge_limit(&mut self, footprint_before: usize) -> bool {
        let is_in_doubt = self.limit.is_in_doubt();
        if is_in_doubt {
            self.old.trim(0);
        }
        // Otherwise what large objects and host objects have freed would add to new chunks.
        if is_in_doubt || footprint_before > self.config.max_heap / 2 {
            release_free_memory();
        }
        let is_exhausted = self.limit.judge(self.usage());
        if is_exhausted {
            self.shorten_nursery();
        }
        is_exhausted
    }
}
