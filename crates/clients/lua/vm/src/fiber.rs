//! The native stacks of coroutines, and switching between them. A *fiber* is a run on one of them.
//!
//! A bounded number of fibers get a *private* stack. All others take turns on one *shared* stack:
//! when such a fiber is suspended, the part that it uses is copied out, and it is copied back to the
//! same addresses before the fiber goes on. So any number can be suspended, at the cost of their
//! frames alone. Two invariants make that sound:
//!
//! 1. Nothing reads a fiber's frames while it is suspended. The collector reads compiled frames, so
//!    a fiber on the shared stack must stay in the interpreter.
//! 2. Only the running fiber is on the shared stack. One that resumes another suspends itself with a
//!    request, which [`Stacks::serve_requests`] carries out from a stack that is not shared.
//!
//! Only the interpreter, compiled code and callers of [`Vm::call_yieldable`] can be on the stack of a
//! suspended coroutine, and none of them owns anything. So a fiber is dropped by forgetting its
//! frames.
//!
//! On a host whose [stacks are threads](crate::platform), none can be shared, so there is a limit on
//! the number of fibers.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use scuttle_lua_heap::system_has_room;

use crate::limits::COROUTINE_STACK_BYTES;
use crate::platform::{self, CAN_SHARE_STACKS, Stack, Switch, Tenancy, Yielder};
use crate::{LuaResult, Vm};

/// How many unused private stacks are kept for reuse.
const SPARE_STACKS: usize = 512;
/// How many private stacks there may be. Each takes two memory mappings, of which a process has some
/// tens of thousands.
const PRIVATE_STACKS: std::ops::RangeInclusive<usize> = 4..=4096;
/// The same where stacks are threads, which take four mappings each.
const THREAD_STACKS: usize = 8192;
/// The least that a private stack counts for in the heap: about the pages that any run touches.
const LEAST_FOOTPRINT: usize = 16 << 10;
/// What a new private stack must leave of the system's memory.
const SYSTEM_RESERVE: usize = 32 << 20;
/// A bound on the stack that [`Stacks::switch_out_of_small_frame`] uses below its variable: its frame, the
/// registers that the switch saves, and the red zone.
const SWITCH_BYTES: usize = 1024;

/// The values passed either way are on top of the coroutine's value stack; only their number goes
/// through the switch.
type Context = platform::Context<Lease, LuaResult<usize>>;

/// The native stacks of one machine.
pub(crate) struct Stacks {
    shared: OnceCell<Stack>,
    spare: RefCell<Vec<Stack>>,
    /// How many private stacks there are, spare ones included, and how many there may be.
    private: Cell<usize>,
    max_private: Cell<usize>,
    /// That of the running fiber.
    yielder: Cell<*const Yielder>,
    is_on_shared: Cell<bool>,
    /// About how far down the fiber that suspended last uses its stack; for the shared stack, a bound.
    lowest_used: Cell<usize>,
    /// What a fiber on the shared stack wants run, and what came of it.
    request: RefCell<Option<(Job, usize)>>,
    reply: Cell<Option<Stop>>,
}

/// The right to run on a stack.
pub(crate) struct Lease {
    /// None for the shared one.
    private: Option<Stack>,
    stacks: Rc<Stacks>,
}

/// A fiber that has started.
pub(crate) struct Fiber {
    context: Context,
    base: usize,
    used_bytes: usize,
    /// Its frames while it is suspended, if its stack is the shared one.
    saved: Option<Vec<MaybeUninit<u8>>>,
}

/// What to run.
pub(crate) enum Job {
    /// [`Vm::run_coroutine`], on this stack.
    Start(Lease, NonNull<Vm>),
    Continue(Box<Fiber>),
}

/// How a fiber stopped.
pub(crate) enum Stop {
    Suspended(Box<Fiber>, usize),
    Returned(LuaResult<usize>),
}

impl Stacks {
    /// The stacks for a heap with this limit. How much of a private stack has been touched is not
    /// known, so their whole size is bounded: by a quarter of the limit, or by its part above 512 MiB.
    pub fn new(max_heap: usize) -> Stacks {
        let budget = (max_heap / 4).max(max_heap.saturating_sub(512 << 20));
        let count = budget / COROUTINE_STACK_BYTES;
        let max_private = match CAN_SHARE_STACKS {
            true => count.clamp(*PRIVATE_STACKS.start(), *PRIVATE_STACKS.end()),
            false => THREAD_STACKS,
        };
        Stacks {
            shared: OnceCell::new(),
            spare: RefCell::default(),
            private: Cell::new(0),
            max_private: Cell::new(max_private),
            yielder: Cell::new(ptr::null()),
            is_on_shared: Cell::new(false),
            lowest_used: Cell::new(0),
            request: RefCell::new(None),
            reply: Cell::new(None),
        }
    }

    /// A private stack if there is one to be had, or else the shared one.
    #[inline]
    pub fn lease(self: &Rc<Self>) -> Option<Lease> {
        let spare = self.spare.borrow_mut().pop();
        let private = spare.or_else(|| self.new_private());
        if private.is_none() && !CAN_SHARE_STACKS {
            return None;
        }
        if private.is_none() && self.shared.get().is_none() {
            let stack = Stack::new(COROUTINE_STACK_BYTES).ok()?;
            self.shared.get_or_init(|| stack);
        }
        let stacks = self.clone();
        Some(Lease { private, stacks })
    }

    fn new_private(&self) -> Option<Stack> {
        let count = self.private.get();
        if count >= self.max_private.get() {
            return None;
        }
        // Where there is a shared stack to fall back on, private ones take at most half of what is left.
        let taken = usize::from(CAN_SHARE_STACKS) * count * COROUTINE_STACK_BYTES;
        if system_has_room(SYSTEM_RESERVE + taken)
            && let Ok(stack) = Stack::new(COROUTINE_STACK_BYTES)
        {
            self.private.set(count + 1);
            return Some(stack);
        }
        // The shared stack will do for the rest, and saves asking the system each time.
        if CAN_SHARE_STACKS {
            self.max_private.set(count);
        }
        None
    }

    /// Runs `job`, which is given `count`, until it suspends or returns.
    ///
    /// # Safety
    /// The job's machine is alive, and no reference to a part of it is in use.
    #[inline(always)]
    pub unsafe fn run(&self, job: Job, count: usize) -> Stop {
        if self.is_on_shared.get() {
            return self.delegate(job, count);
        }
        let stop = self.step(job, count);
        if self.request.borrow().is_some() {
            return self.serve_requests(stop);
        }
        stop
    }

    /// Has `job` run by whoever runs the present fiber, which is on the shared stack.
    #[cold]
    fn delegate(&self, job: Job, count: usize) -> Stop {
        self.request.replace(Some((job, count)));
        // SAFETY: only fibers use the shared stack, and the caller of `run` has borrowed nothing.
        unsafe { self.suspend(0) };
        self.reply.take().expect("the request was carried out")
    }

    /// Runs fibers until the one that has just stopped with a request stops for another reason.
    #[cold]
    fn serve_requests(&self, mut stop: Stop) -> Stop {
        let mut requesters = Vec::new();
        loop {
            if let Some((job, count)) = self.request.take() {
                let Stop::Suspended(requester, _) = stop else {
                    unreachable!("a request suspends its fiber")
                };
                requesters.push(requester);
                stop = self.step(job, count);
            } else if let Some(requester) = requesters.pop() {
                self.reply.set(Some(stop));
                stop = self.step(Job::Continue(requester), 0);
            } else {
                return stop;
            }
        }
    }

    #[inline(always)]
    fn step(&self, job: Job, count: usize) -> Stop {
        match job {
            Job::Start(lease, vm) => {
                let mut fiber = Fiber::new(lease, vm);
                match self.switch_to(&mut fiber, count) {
                    Switch::Yield(count) => Stop::Suspended(Box::new(fiber), count),
                    Switch::Return(result) => Stop::Returned(result),
                }
            }
            Job::Continue(mut fiber) => match self.switch_to(&mut fiber, count) {
                Switch::Yield(count) => Stop::Suspended(fiber, count),
                Switch::Return(result) => Stop::Returned(result),
            },
        }
    }

    /// Switches to a fiber, from a stack that is not the shared one.
    #[inline(always)]
    fn switch_to(&self, fiber: &mut Fiber, count: usize) -> Switch<LuaResult<usize>> {
        if let Some(saved) = &fiber.saved {
            let frames = (fiber.base - saved.len()) as *mut MaybeUninit<u8>;
            // SAFETY: the bytes go back to where they were, on a stack that nothing is using.
            unsafe { frames.copy_from_nonoverlapping(saved.as_ptr(), saved.len()) };
        }
        let outer = self.yielder.get();
        self.is_on_shared.set(fiber.saved.is_some());
        let result = fiber.context.resume(count);
        self.is_on_shared.set(false);
        self.yielder.set(outer);
        if let Switch::Return(_) = result {
            return result;
        }
        fiber.used_bytes = fiber.base - self.lowest_used.get();
        if let Some(saved) = &mut fiber.saved {
            let frames = self.lowest_used.get() as *const MaybeUninit<u8>;
            saved.clear();
            // SAFETY: the range is in the stack, on which calls from Rust leave a reserve.
            saved
                .extend_from_slice(unsafe { std::slice::from_raw_parts(frames, fiber.used_bytes) });
        }
        result
    }

    /// Suspends the running fiber, and returns the count with which it is run again.
    ///
    /// # Safety
    /// The caller is on a fiber of these stacks, and no reference to a part of the machine is in use.
    #[inline(always)]
    pub unsafe fn suspend(&self, count: usize) -> usize {
        // Each return after a switch is mispredicted, so only the shared stack pays for a frame.
        // SAFETY: the caller makes the same promise.
        unsafe {
            match self.is_on_shared.get() {
                true => self.switch_out_of_small_frame(count),
                false => self.switch_out(count),
            }
        }
    }

    /// # Safety
    /// As for [`Stacks::suspend`].
    #[inline(never)]
    unsafe fn switch_out_of_small_frame(&self, count: usize) -> usize {
        // This stack will be copied from another.
        platform::commit_stack::<{ 2 * SWITCH_BYTES }>();
        // SAFETY: the caller makes the same promise.
        unsafe { self.switch_out(count) }
    }

    /// # Safety
    /// As for [`Stacks::suspend`].
    #[inline(always)]
    unsafe fn switch_out(&self, count: usize) -> usize {
        let yielder = self.yielder.get();
        let here = (&raw const yielder).addr();
        self.lowest_used.set(here - SWITCH_BYTES);
        // SAFETY: the running fiber set the pointer, to something on its own stack.
        let count = unsafe { &*yielder }.suspend(count);
        self.yielder.set(yielder);
        count
    }
}

impl Fiber {
    #[inline(always)]
    fn new(lease: Lease, vm: NonNull<Vm>) -> Fiber {
        let (base, saved) = (lease.stack().base(), lease.is_shared().then(Vec::new));
        let stacks = Rc::as_ptr(&lease.stacks);
        let body = move |yielder: &Yielder, count| {
            // SAFETY: the lease keeps the stacks alive. The machine is alive by the contract of
            // `run`, and references to it may alias, since it is not `Unpin`.
            let (stacks, vm) = unsafe { (&*stacks, &mut *vm.as_ptr()) };
            stacks.yielder.set(yielder);
            vm.run_coroutine(count)
        };
        // SAFETY: the machine is tied to no thread, by the contract of `Vm::new`. Nothing on a
        // suspended stack needs dropping; see the top of this file.
        let context = unsafe { Context::new(lease, body) };
        Fiber {
            context,
            base,
            used_bytes: 0,
            saved,
        }
    }

    /// The memory that it holds while it is suspended.
    pub fn footprint(&self) -> usize {
        match &self.saved {
            Some(saved) => saved.capacity(),
            None => self.used_bytes.max(LEAST_FOOTPRINT),
        }
    }
}

impl Lease {
    pub fn is_shared(&self) -> bool {
        self.private.is_none()
    }

    /// The lowest usable address.
    pub fn floor(&self) -> usize {
        self.stack().base() - COROUTINE_STACK_BYTES
    }
}

// SAFETY: it keeps its stack alive. `Stacks::switch_to` makes the shared one look to each of its
// fibers as if no other had used it, and `Stacks::lease` shares it only where that can be done.
unsafe impl Tenancy for Lease {
    #[inline]
    fn stack(&self) -> &Stack {
        let stack = self.private.as_ref().or_else(|| self.stacks.shared.get());
        stack.expect("the shared stack is made before it is leased")
    }

    fn private_stack(&mut self) -> Option<&mut Stack> {
        self.private.as_mut()
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        let Some(stack) = self.private.take() else {
            return;
        };
        let mut spare = self.stacks.spare.borrow_mut();
        if spare.len() < SPARE_STACKS {
            spare.push(stack);
        } else {
            self.stacks.private.update(|count| count - 1);
        }
    }
}
