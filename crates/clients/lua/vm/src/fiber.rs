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
//! frames, without running or unwinding them.

use std::cell::{Cell, OnceCell, RefCell};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use corosensei::CoroutineResult;
use corosensei::stack::{DefaultStack, Stack, StackPointer};
use scuttle_lua_heap::system_has_room;

use crate::limits::COROUTINE_STACK_BYTES;
use crate::{LuaResult, Vm};

/// How many unused private stacks are kept for reuse.
const SPARE_STACKS: usize = 512;
/// How many private stacks there may be. Each takes two memory mappings, of which a process has some
/// tens of thousands.
const PRIVATE_STACKS: std::ops::RangeInclusive<usize> = 4..=4096;
/// The least that a private stack counts for in the heap: about the pages that any run touches.
const LEAST_FOOTPRINT: usize = 16 << 10;
/// What a new private stack must leave of the system's memory, beyond as much as all of them take.
const SYSTEM_RESERVE: usize = 32 << 20;
/// A bound on the stack that [`Stacks::switch_out_of_small_frame`] uses below its variable: its frame, the
/// registers that the switch saves, and the red zone.
const SWITCH_BYTES: usize = 1024;

/// The values passed either way are on top of the coroutine's value stack; only their number goes
/// through the switch.
type Context = corosensei::Coroutine<usize, usize, LuaResult<usize>, Lease>;
type Yielder = corosensei::Yielder<usize, usize>;

/// The native stacks of one machine.
pub(crate) struct Stacks {
    shared: OnceCell<DefaultStack>,
    spare: RefCell<Vec<DefaultStack>>,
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
    private: Option<DefaultStack>,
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
        Stacks {
            shared: OnceCell::new(),
            spare: RefCell::default(),
            private: Cell::new(0),
            max_private: Cell::new(count.clamp(*PRIVATE_STACKS.start(), *PRIVATE_STACKS.end())),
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
        if private.is_none() && self.shared.get().is_none() {
            let stack = DefaultStack::new(COROUTINE_STACK_BYTES).ok()?;
            self.shared.get_or_init(|| stack);
        }
        let stacks = self.clone();
        Some(Lease { private, stacks })
    }

    fn new_private(&self) -> Option<DefaultStack> {
        let count = self.private.get();
        if count >= self.max_private.get() {
            return None;
        }
        if system_has_room(SYSTEM_RESERVE + count * COROUTINE_STACK_BYTES)
            && let Ok(stack) = DefaultStack::new(COROUTINE_STACK_BYTES)
        {
            self.private.set(count + 1);
            return Some(stack);
        }
        self.max_private.set(count);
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
                    CoroutineResult::Yield(count) => Stop::Suspended(Box::new(fiber), count),
                    CoroutineResult::Return(result) => Stop::Returned(result),
                }
            }
            Job::Continue(mut fiber) => match self.switch_to(&mut fiber, count) {
                CoroutineResult::Yield(count) => Stop::Suspended(fiber, count),
                CoroutineResult::Return(result) => Stop::Returned(result),
            },
        }
    }

    /// Switches to a fiber, from a stack that is not the shared one.
    #[inline(always)]
    fn switch_to(
        &self,
        fiber: &mut Fiber,
        count: usize,
    ) -> CoroutineResult<usize, LuaResult<usize>> {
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
        if fiber.context.done() {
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
        // Windows adds a page to a stack only when the fiber that is on it touches that page, and
        // this one will be copied from another stack.
        #[cfg(windows)]
        touch_stack();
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

#[cfg(windows)]
#[inline(never)]
fn touch_stack() {
    std::hint::black_box(&mut [0u8; 2 * SWITCH_BYTES]);
}

impl Fiber {
    #[inline(always)]
    fn new(lease: Lease, vm: NonNull<Vm>) -> Fiber {
        let (base, saved) = (lease.base().get(), lease.is_shared().then(Vec::new));
        let stacks = Rc::as_ptr(&lease.stacks);
        let context = Context::with_stack(lease, move |yielder, count| {
            // SAFETY: the lease keeps the stacks alive. The machine is alive by the contract of
            // `run`, and references to it may alias, since it is not `Unpin`.
            let (stacks, vm) = unsafe { (&*stacks, &mut *vm.as_ptr()) };
            stacks.yielder.set(yielder);
            vm.run_coroutine(count)
        });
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

impl Drop for Fiber {
    fn drop(&mut self) {
        // SAFETY: nothing on a suspended stack needs dropping; see the top of this file.
        unsafe { self.context.force_reset() };
    }
}

impl Lease {
    pub fn is_shared(&self) -> bool {
        self.private.is_none()
    }

    /// The lowest usable address.
    pub fn floor(&self) -> usize {
        self.base().get() - COROUTINE_STACK_BYTES
    }

    #[inline]
    fn stack(&self) -> &DefaultStack {
        let stack = self.private.as_ref().or_else(|| self.stacks.shared.get());
        stack.expect("the shared stack is made before it is leased")
    }
}

// SAFETY: it stands for a `DefaultStack` that it keeps alive. `Stacks::step` makes the shared one
// look to each of its fibers as if no other had used it.
unsafe impl Stack for Lease {
    #[inline]
    fn base(&self) -> StackPointer {
        self.stack().base()
    }

    fn limit(&self) -> StackPointer {
        self.stack().limit()
    }

    #[cfg(windows)]
    fn teb_fields(&self) -> corosensei::stack::StackTebFields {
        self.stack().teb_fields()
    }

    /// The shared stack keeps its first limit, which only makes Windows probe pages that it has.
    #[cfg(windows)]
    fn update_teb_fields(&mut self, limit: usize, guaranteed_bytes: usize) {
        if let Some(stack) = &mut self.private {
            stack.update_teb_fields(limit, guaranteed_bytes);
        }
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
