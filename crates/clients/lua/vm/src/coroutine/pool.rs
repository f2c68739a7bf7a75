//! What finished coroutines leave for new ones, and when a coroutine enters compiled code.
//!
//! A yield from compiled code keeps a native stack. While few are kept that is cheap. Among many, a
//! new stack costs system calls and page faults, and each switch misses the caches, which only work
//! between the switches can pay for. So a coroutine without a stack is then given *patience*: a number
//! of hot calls and loop iterations to interpret before it enters compiled code.
//!
//! That is the lesser of two debts, to which each resumption adds its cost, and which interpreting pays
//! off. A coroutine's own starts at the cost of a stack, so one that lives long gets a stack when it has
//! earned it. The machine's starts at zero and rises with each new stack, so short-lived coroutines run
//! compiled code on the stacks that there are, and add to them slowly. Coroutines that do little between
//! switches never pay off either.

use std::ptr::NonNull;

use super::CoroutineState;
use crate::Vm;
use crate::fiber::{Fiber, Fibers};
use crate::thread::Thread;

/// What a switch to one of many stacks costs, in interpreted calls and loop iterations.
const SWITCH_COST: u32 = 16;
/// Several times what a new stack costs, so that stacks take a small part of the time.
pub(super) const OWN_STACK_COST: u32 = 8192;
/// More again for a coroutine that has not earned the stack, and may never use it enough.
const COMMON_STACK_COST: u32 = 8 * OWN_STACK_COST;
/// The most memory of spare threads, as a part of the heap's limit and in all.
const SPARE_SHARE: usize = 256;
const MAX_SPARE_BYTES: usize = 4 << 20;
/// A thread with more slots is not kept.
const MAX_SPARE_SLOTS: usize = 512;

/// What the coroutines of one machine share.
pub(crate) struct Pool {
    pub(super) fibers: Fibers,
    #[expect(clippy::vec_box, reason = "coroutines take the boxes")]
    threads: Vec<Box<Thread>>,
    /// How many more bytes of threads may be kept.
    spare_room: usize,
    /// Stands for the thread of a coroutine that has none.
    pub(super) empty_thread: Thread,
    debt: u32,
}

impl Pool {
    pub(crate) fn new(max_heap: usize) -> Pool {
        Pool {
            fibers: Fibers::new(max_heap),
            threads: Vec::new(),
            spare_room: (max_heap / SPARE_SHARE).min(MAX_SPARE_BYTES),
            empty_thread: Thread::new(),
            debt: 0,
        }
    }

    /// A thread with only its root frame.
    pub(super) fn take_thread(&mut self) -> Box<Thread> {
        let Some(thread) = self.threads.pop() else {
            return Box::new(Thread::new());
        };
        self.spare_room += thread.footprint();
        thread
    }

    pub(super) fn return_thread(&mut self, mut thread: Box<Thread>) {
        if thread.slots.capacity() > MAX_SPARE_SLOTS {
            return;
        }
        // This also clears its values, which the collector would not see.
        thread.reset();
        if let Some(room) = self.spare_room.checked_sub(thread.footprint()) {
            self.spare_room = room;
            self.threads.push(thread);
        }
    }

    /// A fiber for `coroutine`, which has a thread and no fiber, to run on.
    #[inline(always)]
    pub(super) fn take_fiber(
        &mut self,
        coroutine: &mut CoroutineState,
        vm: NonNull<Vm>,
    ) -> Option<Box<Fiber>> {
        let fiber = match self.fibers.take_idle() {
            Some(fiber) => fiber,
            None => self.new_fiber(vm)?,
        };
        // The last private stack is not given away, since it is cheaper to run on than the shared one.
        let must_interpret = fiber.is_shared() || self.fibers.are_exhausted();
        let patience = if must_interpret {
            // It only saves the interpreter from asking for compiled code.
            COMMON_STACK_COST
        } else if self.fibers.are_many() {
            self.debt = (self.debt + SWITCH_COST).min(COMMON_STACK_COST);
            coroutine.debt = (coroutine.debt + SWITCH_COST).min(OWN_STACK_COST);
            coroutine.given_patience = self.debt.min(coroutine.debt);
            coroutine.given_patience
        } else {
            0
        };
        let thread = coroutine.thread_mut();
        thread.must_interpret = must_interpret;
        thread.patience = patience;
        thread.native_floor = fiber.floor();
        Some(fiber)
    }

    #[cold]
    fn new_fiber(&mut self, vm: NonNull<Vm>) -> Option<Box<Fiber>> {
        let mapped = self.fibers.mapped_stacks();
        let fiber = self.fibers.make(vm)?;
        if self.fibers.mapped_stacks() > mapped && self.fibers.are_many() {
            self.debt = COMMON_STACK_COST;
        }
        Some(fiber)
    }

    /// Takes what `coroutine` has interpreted off the debts. It has stopped, on `thread`.
    #[inline(always)]
    pub(super) fn settle(&mut self, coroutine: &mut CoroutineState, thread: &mut Thread) {
        if coroutine.given_patience > 0 {
            let given = std::mem::take(&mut coroutine.given_patience);
            let spent = given - std::mem::take(&mut thread.patience);
            coroutine.debt -= spent;
            self.debt = self.debt.saturating_sub(spent);
        }
    }

    /// Gives some of the stacks back that have not been used since the last call.
    pub(crate) fn trim(&mut self) {
        self.fibers.trim();
    }
}
