//! The two limits on memory: the configured one, and what the system will give.
//!
//! Small allocations cannot fail, so both limits are found ahead of time. Passing the configured one
//! asks for a full collection. So does a *probe* that fails: as the heap grows, it asks the system
//! whether there is still headroom for all that can be allocated before the next safe point. If the
//! collection does not help, the heap is *exhausted*, and that safe point raises an error.
//!
//! Requests that are large enough to matter alone are checked one by one, and can be refused.

use std::cell::Cell;
use std::rc::Rc;

use crate::layout::{MAX_BUMP_SIZE, NURSERY_SIZE};
use crate::platform::{release_free_memory, system_has_room};
use crate::{Config, Heap, OutOfMemory};

/// How far the heap grows between two probes.
const PROBE_STEP: usize = 2 << 20;
/// A request of this size has a probe of its own.
const PROBED_REQUEST: usize = PROBE_STEP / 2;
/// Room for all that survives in the nursery, and for aligning the chunks that take it.
const PROMOTION_BYTES: usize = 2 * NURSERY_SIZE;
/// Loans may come to this much under any limit, so that a small heap can still load a program.
const LEAST_LOAN_LIMIT: usize = 8 << 20;

pub(crate) struct Limit {
    /// A full collection is due when the charged bytes pass this.
    ceiling: usize,
    /// The system is probed when they pass this.
    next_probe: usize,
    /// Whether a probe has failed since the last full collection.
    is_refused: bool,
    /// How many full collections in a row have found the heap exhausted.
    overruns: u32,
    /// The bytes of all loans.
    loans: Rc<Cell<usize>>,
}

impl Limit {
    pub fn new(config: &Config) -> Limit {
        Limit {
            ceiling: config.max_heap,
            next_probe: PROBE_STEP,
            is_refused: false,
            overruns: 0,
            loans: Rc::default(),
        }
    }

    /// How much an exhausted heap may grow before the next error. It halves each time, so a program
    /// that catches the errors and frees nothing gains only a bounded amount.
    fn grace(&self) -> usize {
        (2 * NURSERY_SIZE).checked_shr(self.overruns).unwrap_or(0)
    }

    /// How much may be allocated young before the next full collection.
    pub(super) fn young_bytes(&self) -> usize {
        if self.overruns > 1 {
            self.grace()
        } else {
            usize::MAX
        }
    }
}

/// Working memory outside the heap, such as a buffer. It counts against the limit until it is dropped.
#[derive(Debug, Default)]
pub struct Loan {
    /// The heap's sum of all loans, once this is part of it.
    total: Option<Rc<Cell<usize>>>,
    bytes: usize,
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        if let Some(total) = &self.total {
            total.update(|total| total - self.bytes);
        }
    }
}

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
        if self.limit.is_refused {
            return Err(OutOfMemory);
        }
        self.check_room(bytes)
    }

    fn check_room(&mut self, bytes: usize) -> Result<(), OutOfMemory> {
        let limit = self.config.max_heap;
        let fits = bytes <= limit
            && self.charged_bytes().saturating_add(bytes) <= limit.saturating_add(limit / 2);
        self.grant(fits, bytes, bytes)
    }

    /// Makes `loan` stand for `bytes`, which its holder is about to use. All loans together are
    /// held to the limit. A refusal changes nothing.
    #[inline]
    pub fn resize_loan(&mut self, loan: &mut Loan, bytes: usize) -> Result<(), OutOfMemory> {
        if bytes <= MAX_BUMP_SIZE.max(loan.bytes) {
            return Ok(());
        }
        let more = bytes - loan.bytes;
        let total = self.limit.loans.get().saturating_add(more);
        // A block that grows may be copied, so the system needs room for all of it.
        self.grant(total <= self.loan_limit(), more, bytes)?;
        self.limit.loans.set(total);
        loan.bytes = bytes;
        loan.total.get_or_insert_with(|| self.limit.loans.clone());
        Ok(())
    }

    fn loan_limit(&self) -> usize {
        self.config.max_heap.max(LEAST_LOAN_LIMIT)
    }

    /// Grants `more` bytes in a block of `block`, if they `fit` their own bound, and if the heap and
    /// the loans together stay within twice the limit.
    fn grant(&mut self, fit: bool, more: usize, block: usize) -> Result<(), OutOfMemory> {
        let in_use = self.charged_bytes() + self.limit.loans.get();
        if fit
            && in_use.saturating_add(more) <= self.loan_limit().saturating_mul(2)
            && (block < PROBED_REQUEST
                || system_has_room(block.saturating_add(self.room_to_collect())))
        {
            return Ok(());
        }
        self.request_full_collection();
        Err(OutOfMemory)
    }

    /// A request cannot wait for a collection, so this asks for one if the next request, at twice
    /// the `size` of the last, would be refused.
    pub(super) fn anticipate_request(&mut self, size: usize) {
        if size >= PROBED_REQUEST && !system_has_room(2 * size + self.room_to_collect()) {
            self.request_full_collection();
        }
    }

    /// What counts against the limit.
    fn charged_bytes(&self) -> usize {
        self.footprint() + self.interner.max_bytes()
    }

    /// What a request must leave of the system's memory: room to promote, and for the mark stack.
    fn room_to_collect(&self) -> usize {
        PROMOTION_BYTES + self.footprint() / 4
    }

    /// What a probe asks for: room to collect, to grow until the next probe and after an error, and
    /// for the table of strings to double.
    fn headroom(&self) -> usize {
        self.room_to_collect() + PROMOTION_BYTES + self.interner.max_bytes()
    }

    /// Whether either limit asks for a full collection.
    pub(super) fn is_at_limit(&mut self) -> bool {
        let charged = self.charged_bytes();
        if charged > self.limit.next_probe {
            self.limit.next_probe = charged + PROBE_STEP;
            self.limit.is_refused |= !system_has_room(self.headroom());
        }
        self.limit.is_refused || charged > self.limit.ceiling
    }

    /// Tells whether the heap is exhausted, after a full collection that began with this footprint.
    pub(super) fn judge_limit(&mut self, footprint_before: usize) -> bool {
        let (charged, limit) = (self.charged_bytes(), self.config.max_heap);
        let is_in_doubt = std::mem::take(&mut self.limit.is_refused) || self.limit.overruns > 0;
        if is_in_doubt {
            self.old.trim(0);
        }
        // Otherwise what large objects and host objects have freed would add to new chunks.
        if is_in_doubt || footprint_before > limit / 2 {
            release_free_memory();
        }
        // Near a limit the steps shrink, but not so far that the program does nothing but collect.
        let is_refused = is_in_doubt && !system_has_room(self.headroom() + charged / 16);
        let is_exhausted = is_refused || charged > limit;
        self.limit.next_probe = charged + PROBE_STEP;
        if is_exhausted {
            self.limit.overruns = self.limit.overruns.saturating_add(1);
            self.limit.ceiling = charged + self.limit.grace().min(limit / 16);
            self.shorten_nursery();
        } else {
            self.limit.overruns = 0;
            self.limit.ceiling = limit.max(charged + limit / 16);
        }
        is_exhausted
    }
}
