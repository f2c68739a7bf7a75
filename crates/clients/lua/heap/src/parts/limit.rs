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

use crate::layout::NURSERY_SIZE;
use crate::platform::system_has_room;

/// How far the heap grows between two probes.
const PROBE_STEP: usize = 2 << 20;
/// A request of this size has a probe of its own.
const PROBED_REQUEST: usize = PROBE_STEP / 2;
/// Room for all that survives in the nursery, and for aligning the chunks that take it.
const PROMOTION_BYTES: usize = 2 * NURSERY_SIZE;
/// Loans may come to this much under any limit, so that a small heap can still load a program.
const LEAST_LOAN_LIMIT: usize = 8 << 20;

/// How much memory the heap has at present.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    /// The old space, host objects and shapes.
    pub footprint: usize,
    pub string_table: usize,
}

impl Usage {
    /// What counts against the limit.
    fn charged(self) -> usize {
        self.footprint + self.string_table
    }

    /// What a request must leave of the system's memory: room to promote, and for the mark stack.
    fn room_to_collect(self) -> usize {
        PROMOTION_BYTES + self.footprint / 4
    }

    /// What a probe asks for: room to collect, to grow until the next probe and after an error, and
    /// for the table of strings to double.
    fn headroom(self) -> usize {
        self.room_to_collect() + PROMOTION_BYTES + self.string_table
    }

    /// Whether the system would refuse the next request, at twice the `size` of the last.
    pub fn is_short_after(self, size: usize) -> bool {
        size >= PROBED_REQUEST && !system_has_room(2 * size + self.room_to_collect())
    }
}

pub(crate) struct Limit {
    max_heap: usize,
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
    pub fn new(max_heap: usize) -> Limit {
        Limit {
            max_heap,
            ceiling: max_heap,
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
    pub fn young_bytes(&self) -> usize {
        if self.overruns > 1 {
            self.grace()
        } else {
            usize::MAX
        }
    }

    /// Whether a probe has failed since the last full collection.
    pub fn is_refused(&self) -> bool {
        self.is_refused
    }

    /// Whether the heap may grow by `bytes` before the next safe point.
    pub fn has_room(&self, usage: Usage, bytes: usize) -> bool {
        let limit = self.max_heap;
        bytes <= limit
            && usage.charged().saturating_add(bytes) <= limit.saturating_add(limit / 2)
            && self.grants(usage, bytes, bytes)
    }

    /// Raises `loan` to `bytes`, and tells whether it could.
    pub fn lend(&mut self, usage: Usage, loan: &mut Loan, bytes: usize) -> bool {
        let more = bytes - loan.bytes;
        let total = self.loans.get().saturating_add(more);
        // A block that grows may be copied, so the system needs room for all of it.
        if total > self.loan_limit() || !self.grants(usage, more, bytes) {
            return false;
        }
        self.loans.set(total);
        loan.bytes = bytes;
        loan.total.get_or_insert_with(|| self.loans.clone());
        true
    }

    fn loan_limit(&self) -> usize {
        self.max_heap.max(LEAST_LOAN_LIMIT)
    }

    /// Whether the system has a block of `block` bytes, and with `more` bytes the heap and the loans
    /// together stay within twice the limit.
    fn grants(&self, usage: Usage, more: usize, block: usize) -> bool {
        let in_use = usage.charged() + self.loans.get();
        in_use.saturating_add(more) <= self.loan_limit().saturating_mul(2)
            && (block < PROBED_REQUEST
                || system_has_room(block.saturating_add(usage.room_to_collect())))
    }

    /// Whether either limit asks for a full collection.
    pub fn is_reached(&mut self, usage: Usage) -> bool {
        let charged = usage.charged();
        if charged > self.next_probe {
            self.next_probe = charged + PROBE_STEP;
            self.is_refused |= !system_has_room(usage.headroom());
        }
        self.is_refused || charged > self.ceiling
    }

    /// Whether the system may have too little for the heap to go on.
    pub fn is_in_doubt(&self) -> bool {
        self.is_refused || self.overruns > 0
    }

    /// Tells whether the heap is exhausted, after a full collection.
    pub fn judge(&mut self, usage: Usage) -> bool {
        let (charged, limit) = (usage.charged(), self.max_heap);
        // Near a limit the steps shrink, but not so far that the program does nothing but collect.
        let is_refused = self.is_in_doubt() && !system_has_room(usage.headroom() + charged / 16);
        let is_exhausted = is_refused || charged > limit;
        self.is_refused = false;
        self.next_probe = charged + PROBE_STEP;
        if is_exhausted {
            self.overruns = self.overruns.saturating_add(1);
            self.ceiling = charged + self.grace().min(limit / 16);
        } else {
            self.overruns = 0;
            self.ceiling = limit.max(charged + limit / 16);
        }
        is_exhausted
    }
}

/// Working memory outside the heap, such as a buffer. It counts against the limit until it is dropped.
#[derive(Debug, Default)]
pub struct Loan {
    /// The heap's sum of all loans, once this is part of it.
    total: Option<Rc<Cell<usize>>>,
    bytes: usize,
}

impl Loan {
    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        if let Some(total) = &self.total {
            total.update(|total| total - self.bytes);
        }
    }
}
