//! What finished coroutines leave for new ones, and when a coroutine enters compiled code.
//!
//! A yield from compiled code keeps a native stack. While few are kept that is cheap. Among many, a
//! new stack costs system calls and page faults, and each switch misses the caches, which only work
//! between the switches can pay for. So a coroutine without a stack is then given *patience*: a number
//! of hot calls and loop iterations to interpret before it enters compiled code. Each resumption and
//! each new stack adds its cost, and what one coroutine leaves over passes to the next. Coroutines that
//! do little between switches thus never keep a stack, and those that do much soon stop waiting.

use std::ptr::NonNull;

use crate::Vm;
use crate::fiber::{Fiber, Fibers};
use crate::thread::Thread;

/// What a switch to one of many stacks costs, in interpreted calls and loop iterations.
const SWITCH_COST: u32 = 16;
/// Several times what a new stack costs, so that stacks take a small part of the time. It is also the
/// most patience that there can be.
const NEW_STACK_COST: u32 = 8192;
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
    /// What no running coroutine has.
    patience: u32,
}

impl Pool {
    pub(crate) fn new(max_heap: usize) -> Pool {
        Pool {
            fibers: Fibers::new(max_heap),
            threads: Vec::new(),
            spare_room: (max_heap / SPARE_SHARE).min(MAX_SPARE_BYTES),
            empty_thread: Thread::new(),
            patience: 0,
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

    /// A fiber for `thread`, which has none, to run on.
    #[inline(always)]
    pub(super) fn take_fiber(
        &mut self,
        thread: &mut Thread,
        vm: NonNull<Vm>,
    ) -> Option<Box<Fiber>> {
        let fiber = match self.fibers.take_idle() {
            Some(fiber) => fiber,
            None => self.new_fiber(vm)?,
        };
        thread.must_interpret = fiber.is_shared();
        thread.native_floor = fiber.floor();
        let patience = std::mem::take(&mut self.patience);
        if self.fibers.are_many() {
            thread.patience = (patience + SWITCH_COST).min(NEW_STACK_COST);
        }
        Some(fiber)
    }

    #[cold]
    fn new_fiber(&mut self, vm: NonNull<Vm>) -> Option<Box<Fiber>> {
        let mapped = self.fibers.mapped_stacks();
        let fiber = self.fibers.make(vm)?;
        // On the shared stack, patience only saves the interpreter from asking for compiled code.
        if fiber.is_shared() || self.fibers.mapped_stacks() > mapped {
            self.patience = NEW_STACK_COST;
        }
        Some(fiber)
    }

    /// Takes back the patience that `thread` has not used.
    #[inline(always)]
    pub(super) fn return_patience(&mut self, thread: &mut Thread) {
        self.patience = self.patience.max(std::mem::take(&mut thread.patience));
    }

    /// Gives some of the stacks back that have not been used since the last call.
    pub(crate) fn trim(&mut self) {
        self.fibers.trim();
    }
}
