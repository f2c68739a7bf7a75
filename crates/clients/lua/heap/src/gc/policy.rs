//! Refilling the bump pointers, and deciding when to collect.

use super::poison;
use crate::heap::{Attention, Bump, SURVIVOR};
use crate::layout::{MAX_BUMP_SIZE, NURSERY_SIZE};
use crate::raw::Object;
use crate::{Config, Heap, OutOfMemory, Space};

const YOUNG: usize = Space::Young as usize;
/// The end of the nursery, which serves allocation between the request for a collection and the
/// next safe point.
const NURSERY_RESERVE: usize = 8 * MAX_BUMP_SIZE;
/// The least that the old space may grow between full collections.
const MIN_GROWTH: usize = 2 << 20;
/// Once a program can observe collections, a full one follows after this many times the live bytes
/// have passed through the nursery, even if none of them survived.
const OBSERVED_RATIO: usize = 16;
/// Compiled code leaves its fast path at the end of each region, so tiny ones are left to others.
const MIN_TENURED_REGION: usize = 512;

pub(crate) struct Policy {
    /// A full collection is due when the old space and the side bytes pass this.
    threshold: usize,
    /// The memory of host objects and shapes.
    side_bytes: usize,
    /// The bytes of the objects that the last full collection marked.
    pub(super) marked_bytes: usize,
    /// The bytes that have been allocated in, or copied to, the old space since.
    old_bytes: usize,
    /// The bytes that have passed through the nursery since.
    young_bytes: usize,
    /// The nursery's garbage while the collector is stopped, which `bytes_in_use` still reports.
    unreported_bytes: usize,
    /// What explicit steps have paid towards the next full collection.
    step_credit: usize,
    stopped: bool,
    stress: Option<fastrand::Rng>,
    pub(super) roots_visited: usize,
    pub(super) traced_hosts: Vec<Object>,
}

impl Policy {
    pub fn new(config: &Config) -> Policy {
        Policy {
            threshold: MIN_GROWTH.min(config.max_heap),
            side_bytes: 0,
            marked_bytes: 0,
            old_bytes: 0,
            young_bytes: 0,
            unreported_bytes: 0,
            step_credit: 0,
            stopped: false,
            stress: config.stress.map(fastrand::Rng::with_seed),
            roots_visited: 0,
            traced_hosts: Vec::new(),
        }
    }
}

impl Heap {
    /// The bytes of the objects that are alive or not yet known to be dead.
    pub fn bytes_in_use(&self) -> usize {
        let policy = &self.policy;
        let open = self
            .bumps
            .iter()
            .zip(self.bump_starts)
            .map(|(bump, start)| bump.top - start);
        let counted = policy.marked_bytes + policy.old_bytes + policy.side_bytes;
        counted + policy.unreported_bytes + open.sum::<usize>()
    }

    /// Whether full collections happen by themselves.
    pub fn is_running(&self) -> bool {
        !self.policy.stopped
    }

    /// Stops or restarts automatic full collections. Reaching the limit causes one regardless, and
    /// minor ones, which a program cannot see, go on.
    pub fn set_running(&mut self, running: bool) {
        self.policy.stopped = !running;
        self.check_threshold();
    }

    /// Makes [`Heap::wanted_collection`] ask for a full collection.
    pub fn request_full_collection(&mut self) {
        self.raise(Attention::Full);
    }

    /// Counts a step of `collectgarbage` as if `bytes` had been allocated, and tells whether the steps
    /// have paid for a full collection. A step of zero pays for one in a small heap.
    pub fn credit_step(&mut self, bytes: usize) -> bool {
        let step = if bytes == 0 { MIN_GROWTH / 2 } else { bytes };
        self.policy.step_credit = self.policy.step_credit.saturating_add(step);
        self.policy.step_credit > self.policy.marked_bytes
    }

    /// Counts memory that a host object has taken since it was made, until the next full collection
    /// asks [`Trace::owned_bytes`](crate::Trace::owned_bytes) again.
    pub fn note_external_bytes(&mut self, bytes: usize) {
        self.stats.allocated_bytes += bytes as u64;
        self.note_side_bytes(bytes);
    }

    pub(crate) fn note_side_bytes(&mut self, bytes: usize) {
        self.policy.side_bytes += bytes;
        self.check_threshold();
    }

    pub(super) fn footprint(&self) -> usize {
        self.old.occupied + self.policy.side_bytes
    }

    fn check_threshold(&mut self) {
        if self.is_raised(Attention::Full) {
            return;
        }
        let is_due = !self.policy.stopped && self.footprint() > self.policy.threshold;
        if is_due || self.is_at_limit() {
            self.request_full_collection();
        }
    }

    pub(super) fn full_collection_is_due(&mut self) -> bool {
        if self.is_raised(Attention::Full) || self.policy.young_bytes > self.limit.young_bytes() {
            return true;
        }
        if self.policy.stopped {
            return false;
        }
        let live =
            self.policy.marked_bytes + self.policy.side_bytes + 8 * self.policy.roots_visited;
        match &mut self.policy.stress {
            Some(random) => {
                self.policy.young_bytes + self.policy.old_bytes > random.usize(live / 4..=2 * live)
            }
            None => {
                self.assume_collection_unobservable().is_none()
                    && self.policy.young_bytes > OBSERVED_RATIO * live
            }
        }
    }

    /// Sets the threshold after a full collection.
    pub(super) fn plan_next_full_collection(&mut self, side_bytes: usize) {
        (self.policy.side_bytes, self.policy.step_credit) = (side_bytes, 0);
        (
            self.policy.old_bytes,
            self.policy.young_bytes,
            self.policy.unreported_bytes,
        ) = (0, 0, 0);
        let (footprint, limit) = (self.footprint(), self.config.max_heap);
        // Near the limit the steps shrink, but not so far that the program does nothing but collect.
        let headroom = limit.saturating_sub(footprint).max(limit / 16);
        // A collection that freed next to nothing means that the program is still building its data.
        let is_building = footprint > self.policy.threshold - self.policy.threshold / 16;
        // It then climbs fixed steps, so that what marking costs does not depend on when it started.
        let growth = if is_building {
            let mut steps = std::iter::successors(Some(MIN_GROWTH), |step| step.checked_mul(3));
            steps
                .find(|&step| step > footprint + footprint / 2)
                .map_or(footprint, |step| step - footprint)
        } else {
            footprint
        };
        let growth = growth.max(MIN_GROWTH).min(headroom);
        self.policy.threshold = footprint + growth;
        self.old.trim(growth);
    }

    /// Asks for a collection once as much has been allocated young as the limit allows.
    pub(super) fn shorten_nursery(&mut self) {
        let bump = &mut self.bumps[YOUNG];
        bump.limit = bump
            .limit
            .min(bump.top.saturating_add(self.limit.young_bytes()));
    }

    /// Allocates when the bump pointer `index` has no room.
    #[inline(never)]
    pub(crate) fn refill(&mut self, index: usize, size: usize) -> Object {
        if index == YOUNG {
            self.raise(Attention::Minor);
            let top = self.bumps[YOUNG].top;
            if top + size > self.nursery_range().end {
                return self.bump(SURVIVOR, size);
            }
            self.bumps[YOUNG].top = top + size;
            return Object::at(top);
        }
        self.retire_bump(index);
        let least = if index == Space::Old as usize {
            MIN_TENURED_REGION
        } else {
            0
        };
        let mut region = self.old.take_region(size.max(least));
        if let Some(random) = &mut self.policy.stress
            && index != SURVIVOR
        {
            // Short regions bring programs that allocate only old objects back here, to collect.
            let end = (region.start + size + random.usize(..4096))
                .next_multiple_of(128)
                .min(region.end);
            self.old.give_back(end..region.end);
            region.end = end;
            if self.policy.roots_visited < random.usize(..4096) {
                self.raise(Attention::Minor);
            }
        }
        self.bump_starts[index] = region.start;
        self.bumps[index] = Bump {
            top: region.start + size,
            limit: region.end,
        };
        self.check_threshold();
        Object::at(region.start)
    }

    #[inline(never)]
    pub(crate) fn allocate_large(&mut self, size: usize) -> Result<Object, OutOfMemory> {
        let Some(object) = self.old.allocate_large(size) else {
            self.request_full_collection();
            return Err(OutOfMemory);
        };
        self.stats.allocated_bytes += size as u64;
        self.policy.old_bytes += size;
        self.anticipate_request(size);
        self.check_threshold();
        Ok(object)
    }

    /// Counts what an old bump pointer has allocated, and takes its region away.
    fn retire_bump(&mut self, index: usize) {
        let Bump { top, limit } = std::mem::take(&mut self.bumps[index]);
        let filled = std::mem::take(&mut self.bump_starts[index])..top;
        self.stats.allocated_bytes += filled.len() as u64;
        self.policy.old_bytes += filled.len();
        self.old.give_back(top..limit);
        if index == Space::Old as usize && !filled.is_empty() {
            self.stats.pretenured_bytes += filled.len() as u64;
            self.old.note_tenured_region(filled);
        }
    }

    pub(super) fn retire_old_bumps(&mut self) {
        (YOUNG + 1..self.bumps.len()).for_each(|index| self.retire_bump(index));
    }

    /// Starts the nursery afresh, after a collection that copied `copied` bytes out of it.
    pub(crate) fn reset_nursery(&mut self, copied: usize) {
        let used = self.bump_starts[YOUNG]..self.bumps[YOUNG].top;
        self.stats.allocated_bytes += used.len() as u64;
        self.policy.young_bytes += used.len();
        if self.policy.stopped {
            self.policy.unreported_bytes += used.len() - copied;
        }
        let nursery = self.nursery_range();
        let mut bump = Bump {
            top: nursery.start,
            limit: nursery.end - NURSERY_RESERVE,
        };
        if let Some(random) = &mut self.policy.stress {
            // Going on from where allocation stopped keeps stale pointers on the poison for longer.
            if (nursery.start..nursery.start + NURSERY_SIZE / 2).contains(&used.end) {
                bump.top = used.end;
            }
            if !used.is_empty() {
                poison(used);
            }
            // The interval grows with the roots, or deep recursion would take quadratic time.
            let interval = random.usize(..=2048 + 8 * self.policy.roots_visited);
            bump.limit = bump.limit.min(bump.top + interval);
        }
        self.bump_starts[YOUNG] = bump.top;
        self.bumps[YOUNG] = bump;
        self.shorten_nursery();
    }
}
