//! The native stacks of coroutines, and switching between them.
//!
//! A *fiber* is a loop on one of them that runs coroutines. It is *idle* between two, and then starts
//! the next at the cost of a switch.
//!
//! A bounded number of fibers get a *private* stack. All others take turns on one *shared* stack:
//! when such a fiber is suspended, the part that it uses is copied out, and it is copied back to the
//! same addresses before the fiber goes on. So any number can be suspended, at the cost of their
//! frames alone. Two invariants make that sound:
//!
//! 1. Nothing reads a fiber's frames while it is suspended. The collector reads compiled frames, so
//!    a fiber on the shared stack must stay in the interpreter.
//! 2. Only the running fiber is on the shared stack. One that resumes another suspends itself with a
//!    request, which [`Stacks::run_sharing`] carries out from a stack that is not shared.
//!
//! Only the interpreter, compiled code and callers of [`Vm::call_yieldable`] can be on the stack of a
//! suspended coroutine, and none of them owns anything. So a fiber is dropped by forgetting its
//! frames.
//!
//! On a host whose [stacks are threads](crate::platform), none can be shared, so there is a limit on
//! the number of fibers.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use scuttle_lua_heap::system_has_room;

use crate::Vm;
use crate::limits::COROUTINE_STACK_BYTES;
use crate::platform::{self, CAN_SHARE_STACKS, Stack, Switch, Tenancy, Yielder};

/// Up to this many stacks are *few*: they stay in the caches, and are never given back.
const FEW_STACKS: usize = 128;
/// How many private stacks there may be. Each takes two memory mappings, of which a process has some
/// tens of thousands.
const PRIVATE_STACKS: std::ops::RangeInclusive<usize> = 4..=4096;
/// The same where stacks are threads, which take four mappings each.
const THREAD_STACKS: usize = 8192;
/// The least that one of many private stacks counts for in the heap: about the pages that any run touches.
const LEAST_FOOTPRINT: usize = 16 << 10;
/// What a new private stack must leave of the system's memory.
const SYSTEM_RESERVE: usize = 32 << 20;
/// A bound on the stack that [`Stacks::switch_out_of_small_frame`] uses below its variable: its frame, the
/// registers that the switch saves, and the red zone.
const SWITCH_BYTES: usize = 1024;

/// The values passed either way are on top of the coroutine's value stack; only their number goes
/// through the switch.
type Context = platform::Context<Lease, Infallible>;

/// The fibers of one machine that no coroutine has, and its budget for stacks.
pub(crate) struct Fibers {
    stacks: Rc<Stacks>,
    /// They are all on private stacks.
    #[expect(clippy::vec_box, reason = "coroutines take the boxes")]
    idle: Vec<Box<Fiber>>,
    shared: Option<Rc<Stack>>,
    max_private: usize,
    few: usize,
    /// The most private stacks that have been in use at once since the last trim.
    most_used: usize,
    mapped: u64,
}

/// What fibers use while they run, and when they are dropped. It is outside the machine, so a
/// reference to it can be held across a switch.
pub(crate) struct Stacks {
    /// The private stacks that have no fiber.
    spare: RefCell<Vec<Stack>>,
    /// How many have one.
    leased: Cell<usize>,
    /// That of the running fiber.
    yielder: Cell<*const Yielder>,
    is_on_shared: Cell<bool>,
    /// Why the fiber that stopped last did so. Only its count goes through the switch.
    reason: Cell<Reason>,
    /// About how far down the fiber that suspended last uses its stack; for the shared stack, a bound.
    lowest_used: Cell<usize>,
    /// What a fiber on the shared stack wants run.
    request: Cell<Option<NonNull<Fiber>>>,
}

/// The right to run on a stack.
enum Lease {
    /// It has its stack until it is dropped.
    Private(Option<Stack>, Rc<Stacks>),
    Shared(Rc<Stack>),
}

pub(crate) struct Fiber {
    /// Making it writes to the stack, so on the shared one it is none until the fiber runs.
    context: Option<Context>,
    base: usize,
    /// How far down the stack counts as used by the fiber's coroutine.
    deepest: usize,
    sharing: Option<Box<Sharing>>,
}

/// What a fiber on the shared stack has besides.
struct Sharing {
    stack: Rc<Stack>,
    vm: NonNull<Vm>,
    /// Its frames while it is suspended.
    saved: Vec<MaybeUninit<u8>>,
}

/// How a coroutine stopped, and with how many values.
#[derive(Clone, Copy)]
pub(crate) struct Stop {
    pub reason: Reason,
    pub count: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reason {
    /// It has yielded and keeps its fiber. After any other, that is idle.
    Suspended,
    Yielded,
    Returned,
    Failed,
}

impl Fibers {
    /// The fibers for a heap with this limit. How much of a private stack has been touched is not
    /// known, so their whole size is bounded: by a quarter of the limit, or by its part above 512 MiB.
    pub fn new(max_heap: usize) -> Fibers {
        let budget = (max_heap / 4).max(max_heap.saturating_sub(512 << 20));
        let count = budget / COROUTINE_STACK_BYTES;
        let max_private = match CAN_SHARE_STACKS {
            true => count.clamp(*PRIVATE_STACKS.start(), *PRIVATE_STACKS.end()),
            false => THREAD_STACKS,
        };
        let stacks = Stacks {
            spare: RefCell::default(),
            leased: Cell::new(0),
            yielder: Cell::new(ptr::null()),
            is_on_shared: Cell::new(false),
            reason: Cell::new(Reason::Failed),
            lowest_used: Cell::new(0),
            request: Cell::new(None),
        };
        Fibers {
            stacks: Rc::new(stacks),
            idle: Vec::new(),
            shared: None,
            max_private,
            few: FEW_STACKS.min(max_private / 2),
            most_used: 0,
            mapped: 0,
        }
    }

    #[inline(always)]
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }

    pub fn mapped_stacks(&self) -> u64 {
        self.mapped
    }

    #[inline(always)]
    fn used(&self) -> usize {
        self.stacks.leased.get() - self.idle.len()
    }

    /// Whether more than a few stacks are in use.
    #[inline(always)]
    pub fn are_many(&self) -> bool {
        self.used() > self.few
    }

    /// Whether every private stack that there may be is in use.
    #[inline(always)]
    pub fn are_exhausted(&self) -> bool {
        self.used() >= self.max_private
    }

    #[inline(always)]
    pub fn take_idle(&mut self) -> Option<Box<Fiber>> {
        let mut fiber = self.idle.pop()?;
        self.note_taken(&mut fiber);
        Some(fiber)
    }

    #[inline(always)]
    fn note_taken(&mut self, fiber: &mut Fiber) {
        fiber.deepest = fiber.base;
        if self.are_many() {
            self.most_used = self.most_used.max(self.used());
        }
    }

    /// Takes back an idle fiber.
    #[inline(always)]
    pub fn give_back(&mut self, fiber: Box<Fiber>) {
        if !fiber.is_shared() {
            self.idle.push(fiber);
        }
    }

    /// Tells whether the footprint of `fiber`, which has just been suspended, has grown.
    #[inline(always)]
    pub fn note_depth(&self, fiber: &mut Fiber) -> bool {
        let lowest = self.stacks.lowest_used.get();
        if lowest >= fiber.deepest {
            return false;
        }
        fiber.deepest = lowest;
        if self.are_many() && !fiber.is_shared() {
            fiber.deepest = lowest.min(fiber.base - LEAST_FOOTPRINT);
        }
        true
    }

    /// Unmaps half of the stacks that have not been needed since the last call.
    pub fn trim(&mut self) {
        let needed = self.most_used.max(self.few);
        self.most_used = self.used();
        for _ in 0..self.private().saturating_sub(needed).div_ceil(2) {
            if self.stacks.spare.borrow().is_empty() {
                self.idle.pop();
            }
            self.stacks.spare.borrow_mut().pop();
        }
    }

    fn private(&self) -> usize {
        self.stacks.leased.get() + self.stacks.spare.borrow().len()
    }

    /// A new fiber for `vm`: on a private stack if there is one to be had, or else on the shared one.
    pub fn make(&mut self, vm: NonNull<Vm>) -> Option<Box<Fiber>> {
        let spare = self.stacks.spare.borrow_mut().pop();
        let Some(stack) = spare.or_else(|| self.new_private()) else {
            return self.make_shared(vm);
        };
        self.stacks.leased.update(|count| count + 1);
        let base = stack.base();
        let lease = Lease::Private(Some(stack), self.stacks.clone());
        let mut fiber = Box::new(Fiber {
            context: Some(self.stacks.new_context(lease, vm)),
            base,
            deepest: base,
            sharing: None,
        });
        self.note_taken(&mut fiber);
        Some(fiber)
    }

    fn make_shared(&mut self, vm: NonNull<Vm>) -> Option<Box<Fiber>> {
        if CAN_SHARE_STACKS && self.shared.is_none() {
            self.shared = Some(Rc::new(Stack::new(COROUTINE_STACK_BYTES).ok()?));
            self.mapped += 1;
        }
        let stack = self.shared.clone()?;
        let base = stack.base();
        let saved = Vec::new();
        Some(Box::new(Fiber {
            context: None,
            base,
            deepest: base,
            sharing: Some(Box::new(Sharing { stack, vm, saved })),
        }))
    }

    fn new_private(&mut self) -> Option<Stack> {
        let count = self.private();
        if count >= self.max_private {
            return None;
        }
        // Where there is a shared stack to fall back on, private ones take at most half of what is left.
        let taken = usize::from(CAN_SHARE_STACKS) * count * COROUTINE_STACK_BYTES;
        // Asking costs as much as a stack does, and the reserve has room for the ones in between.
        let must_ask = count < FEW_STACKS || count.is_multiple_of(8);
        if (!must_ask || system_has_room(SYSTEM_RESERVE + taken))
            && let Ok(stack) = Stack::new(COROUTINE_STACK_BYTES)
        {
            self.mapped += 1;
            return Some(stack);
        }
        // The shared stack will do for the rest, and saves asking the system each time.
        if CAN_SHARE_STACKS {
            self.max_private = count;
            self.few = self.few.min(count / 2);
        }
        None
    }
}

impl Stacks {
    fn new_context(&self, lease: Lease, vm: NonNull<Vm>) -> Context {
        let stacks = ptr::from_ref(self);
        let body = move |yielder: &Yielder, mut count| {
            // SAFETY: the machine keeps the stacks, and is alive by the contract of `run`. References
            // to it may alias, since it is not `Unpin`.
            let (stacks, vm) = unsafe { (&*stacks, &mut *vm.as_ptr()) };
            loop {
                stacks.yielder.set(yielder);
                let stop = vm.run_coroutine(count);
                stacks.reason.set(stop.reason);
                count = yielder.suspend(stop.count);
            }
        };
        // SAFETY: the machine is tied to no thread, by the contract of `Vm::new`. Nothing on a
        // suspended stack needs dropping; see the top of this file.
        unsafe { Context::new(lease, body) }
    }

    /// Runs the machine's running coroutine on `fiber`, with `count` values, until it stops.
    ///
    /// # Safety
    /// The fiber is of these stacks. Its machine is alive, and no reference to a part of it is in use.
    #[inline(always)]
    pub unsafe fn run(&self, fiber: &mut Fiber, count: usize) -> Stop {
        let count = match self.is_on_shared.get() || fiber.is_shared() {
            true => self.run_sharing(fiber.into(), count),
            false => self.switch_to(fiber, count),
        };
        let reason = self.reason.get();
        Stop { reason, count }
    }

    #[inline(always)]
    fn switch_to(&self, fiber: &mut Fiber, count: usize) -> usize {
        let outer = self.yielder.get();
        let context = fiber.context.as_mut().expect("it has been made");
        let Switch::Yield(count) = context.resume(count);
        self.yielder.set(outer);
        count
    }

    /// Runs `fiber` when it or the running one is on the shared stack.
    #[cold]
    fn run_sharing(&self, mut fiber: NonNull<Fiber>, mut count: usize) -> usize {
        if self.is_on_shared.get() {
            self.request.set(Some(fiber));
            // SAFETY: only fibers use the shared stack, and the caller of `run` has borrowed nothing.
            return unsafe { self.suspend(count) };
        }
        let mut requesters = Vec::new();
        loop {
            // SAFETY: it is in a box, which a waiting call of `run` has lent.
            count = self.restore_and_run(unsafe { fiber.as_mut() }, count);
            if let Some(requested) = self.request.take() {
                requesters.push(std::mem::replace(&mut fiber, requested));
            } else if let Some(requester) = requesters.pop() {
                fiber = requester;
            } else {
                return count;
            }
        }
    }

    /// Switches to any fiber, from a stack that is not the shared one.
    fn restore_and_run(&self, fiber: &mut Fiber, count: usize) -> usize {
        let Some(mut sharing) = fiber.sharing.take() else {
            return self.switch_to(fiber, count);
        };
        if fiber.context.is_none() {
            let lease = Lease::Shared(sharing.stack.clone());
            fiber.context = Some(self.new_context(lease, sharing.vm));
        }
        let saved = &mut sharing.saved;
        let frames = (fiber.base - saved.len()) as *mut MaybeUninit<u8>;
        // SAFETY: the bytes go back to where they were, on a stack that nothing is using.
        unsafe { frames.copy_from_nonoverlapping(saved.as_ptr(), saved.len()) };
        saved.clear();
        self.is_on_shared.set(true);
        let count = self.switch_to(fiber, count);
        self.is_on_shared.set(false);
        if self.reason.get() == Reason::Suspended {
            let lowest = self.lowest_used.get();
            let (frames, len) = (lowest as *const MaybeUninit<u8>, fiber.base - lowest);
            saved.reserve_exact(len);
            // SAFETY: the range is in the stack, on which calls from Rust leave a reserve.
            saved.extend_from_slice(unsafe { std::slice::from_raw_parts(frames, len) });
        } else {
            // It is dropped while the stack is still as it left it.
            fiber.context = None;
        }
        fiber.sharing = Some(sharing);
        count
    }

    /// Suspends the running fiber with `count` values, and returns the count with which it is run again.
    ///
    /// # Safety
    /// The caller is on a fiber of these stacks, and no reference to a part of the machine is in use.
    #[inline(always)]
    pub unsafe fn suspend(&self, count: usize) -> usize {
        self.reason.set(Reason::Suspended);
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
    pub fn is_shared(&self) -> bool {
        self.sharing.is_some()
    }

    /// The lowest usable address.
    #[inline(always)]
    pub fn floor(&self) -> usize {
        self.base - COROUTINE_STACK_BYTES
    }

    /// The memory that it holds while it is suspended.
    pub fn footprint(&self) -> usize {
        self.base - self.deepest
    }
}

// SAFETY: it keeps its stack alive. `Stacks::restore_and_run` makes the shared one look to each of its
// fibers as if no other had used it, and `Fibers::make_shared` shares it only where that can be done.
unsafe impl Tenancy for Lease {
    #[inline]
    fn stack(&self) -> &Stack {
        match self {
            Lease::Private(stack, _) => stack.as_ref().expect("it has not been dropped"),
            Lease::Shared(stack) => stack,
        }
    }

    fn private_stack(&mut self) -> Option<&mut Stack> {
        match self {
            Lease::Private(stack, _) => stack.as_mut(),
            Lease::Shared(_) => None,
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Lease::Private(stack, stacks) = self {
            stacks.spare.borrow_mut().extend(stack.take());
            stacks.leased.update(|count| count - 1);
        }
    }
}
