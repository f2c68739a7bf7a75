//! Stacks that the processor is switched between, by `corosensei`.

use std::io;

use corosensei::CoroutineResult;
use corosensei::stack::{self, DefaultStack, Stack as _, StackPointer};

use super::{Switch, Tenancy};

/// Whether a suspended context's frames can be copied away, and its stack used by another.
pub(crate) const CAN_SHARE_STACKS: bool = true;

/// Stacks start up to this many cache lines below their mapping's end. Their busy parts would
/// otherwise all be at one offset in a page, and so in the same few sets of each cache.
const STAGGER_LINES: usize = 47;
const LINE_BYTES: usize = 64;

/// A native stack besides the thread's own.
pub struct Stack(DefaultStack);

impl Stack {
    /// A stack with `bytes` to use. Only the pages that are touched take memory.
    ///
    /// # Errors
    /// If the system has no room for it.
    pub fn new(bytes: usize) -> io::Result<Stack> {
        DefaultStack::new(bytes + STAGGER_LINES * LINE_BYTES).map(Stack)
    }

    /// The address from which it grows down.
    #[inline]
    pub(crate) fn base(&self) -> usize {
        let end = self.0.base().get();
        end - (end >> 12) % STAGGER_LINES * LINE_BYTES
    }

    /// Calls `work` on this stack. A panic goes on in the caller.
    ///
    /// # Safety
    /// On some hosts the stack is another thread's, which runs while this one waits. So nothing that
    /// `work` uses or returns is tied to one thread, as thread-local data and a lock's guard are.
    pub unsafe fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        corosensei::on_stack(&mut self.0, work)
    }
}

/// A function that runs on a stack of its own, and can be suspended.
pub(crate) struct Context<T: Tenancy, R: 'static>(
    corosensei::Coroutine<usize, usize, R, Tenant<T>>,
);

pub(crate) type Yielder = corosensei::Yielder<usize, usize>;

impl<T: Tenancy, R> Context<T, R> {
    /// # Safety
    /// `body` is as [`Stack::run`] asks. Whenever it is suspended, its frames own nothing that needs
    /// dropping.
    #[inline(always)]
    pub unsafe fn new(tenancy: T, body: impl FnOnce(&Yielder, usize) -> R + 'static) -> Self {
        let base = StackPointer::new(tenancy.stack().base()).expect("a stack is not at zero");
        let tenant = Tenant(tenancy, base);
        Context(corosensei::Coroutine::with_stack(tenant, body))
    }

    #[inline(always)]
    pub fn resume(&mut self, count: usize) -> Switch<R> {
        match self.0.resume(count) {
            CoroutineResult::Yield(count) => Switch::Yield(count),
            CoroutineResult::Return(result) => Switch::Return(result),
        }
    }
}

impl<T: Tenancy, R> Drop for Context<T, R> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: nothing on a suspended stack needs dropping, as the caller of `new` promised.
        unsafe { self.0.force_reset() };
    }
}

/// Makes the `BYTES` below the caller's frame readable from another stack. Windows adds a page to a
/// stack only when the code that is on it touches that page.
#[inline(always)]
pub(crate) fn commit_stack<const BYTES: usize>() {
    #[inline(never)]
    fn touch<const BYTES: usize>() {
        std::hint::black_box(&mut [0u8; BYTES]);
    }

    if cfg!(windows) {
        touch::<BYTES>();
    }
}

/// A tenancy, and the base of its stack.
struct Tenant<T>(T, StackPointer);

// SAFETY: it stands for a `DefaultStack`, which the tenancy keeps alive and as its context left it.
unsafe impl<T: Tenancy> stack::Stack for Tenant<T> {
    #[inline]
    fn base(&self) -> StackPointer {
        self.1
    }

    fn limit(&self) -> StackPointer {
        self.0.stack().0.limit()
    }

    #[cfg(windows)]
    fn teb_fields(&self) -> stack::StackTebFields {
        self.0.stack().0.teb_fields()
    }

    /// A shared stack keeps its first limit, which only makes Windows probe pages that it has.
    #[cfg(windows)]
    fn update_teb_fields(&mut self, limit: usize, guaranteed_bytes: usize) {
        if let Some(stack) = self.0.private_stack() {
            stack.0.update_teb_fields(limit, guaranteed_bytes);
        }
    }
}
