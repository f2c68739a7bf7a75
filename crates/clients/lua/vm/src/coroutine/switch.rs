//! Resuming and yielding.
//!
//! Each return that follows a switch of native stacks is mispredicted, so the common paths are inlined
//! into the native functions.

use std::ptr::NonNull;

use scuttle_lua_heap::{Collection, Value};

use super::{Coroutine, CoroutineStatus};
use crate::activity::Activity;
use crate::call::{Finish, Step};
use crate::fiber::{Fiber, Reason, Stop};
use crate::platform::CAN_SHARE_STACKS;
use crate::{Args, Intrinsic, LuaResult, NativeStack, Raised, Vm, limits};

impl Vm {
    /// Runs `coroutine` with the `count` values on top of the stack, which it pops. Pushes what
    /// the coroutine yields or returns, and says how many values that is. It runs Lua code.
    #[inline(always)]
    pub fn resume(&mut self, coroutine: Coroutine, count: usize) -> Result<usize, Value> {
        let first = self.thread.first_of_last(count);
        let mut fiber = match self.fiber_for(coroutine, count) {
            Ok(fiber) => fiber,
            Err(message) => return Err(self.refuse(first, message)),
        };
        self.thread.top = first;
        let thread = coroutine.state_mut(&mut self.heap).thread_mut();
        thread.push_all(&self.thread.slots[first..first + count]);
        self.switch_into(coroutine);
        // SAFETY: the fiber is this machine's, of which no part is borrowed.
        let stop = unsafe { self.pool.fibers.stacks().run(&mut fiber, count) };
        let state = coroutine.state_mut(&mut self.heap);
        self.pool.settle(state, &mut self.thread);
        let Stop { count, reason } = stop;
        if reason == Reason::Suspended {
            self.thread.needs_counting |= self.pool.fibers.note_depth(&mut fiber);
            coroutine.state_mut(&mut self.heap).fiber = Some(fiber);
        } else {
            self.pool.fibers.give_back(fiber);
        }
        let status = match reason {
            Reason::Suspended | Reason::Yielded => CoroutineStatus::Suspended,
            Reason::Returned => CoroutineStatus::Dead,
            Reason::Failed => return Err(self.kill(coroutine)),
        };
        self.switch_back(coroutine, status);
        let has_room = self.has_room(count + 1);
        let thread = coroutine.state_mut(&mut self.heap).thread_mut();
        thread.top -= count;
        if has_room {
            self.thread.push_all(&thread.slots[thread.top..][..count]);
        }
        // A hook can still be asked for.
        if status == CoroutineStatus::Dead && thread.hook.is_none() {
            self.release_thread(coroutine);
        }
        if !has_room {
            return Err(self.refuse(first, "too many results to resume"));
        }
        Ok(count)
    }

    /// Suspends the running coroutine with the `count` values on top of the stack. The values that
    /// resume it become the results of the running native function.
    ///
    /// # Safety
    /// That function returns what this returns, and does nothing in between. It owns nothing that
    /// needs dropping, since the stack of a suspended coroutine can be discarded without unwinding.
    #[inline(always)]
    pub unsafe fn yield_values(&mut self, count: usize) -> LuaResult<usize> {
        self.thread.first_of_last(count);
        if self.running == self.main {
            return Err(self.runtime_error("attempt to yield from outside a coroutine"));
        }
        if self.thread.yield_barriers > 0 {
            return Err(self.runtime_error("attempt to yield across a C-call boundary"));
        }
        if self.thread.activations == 0 && self.thread.native_depth == self.resumer_depth() + 1 {
            self.thread.yielding = Some(count);
            return Err(Raised(()));
        }
        // SAFETY: a coroutine that may yield is on its own fiber, and no part of the machine is
        // borrowed.
        Ok(unsafe { self.pool.fibers.stacks().suspend(count) })
    }

    /// A function to use as `coroutine.yield`.
    pub fn new_yield_function(&mut self) -> Value {
        self.new_intrinsic(Intrinsic::Yield, Vm::yield_arguments, &[])
    }

    #[inline(always)]
    pub(crate) fn yield_arguments(&mut self, args: Args) -> LuaResult<usize> {
        // SAFETY: the function does nothing else.
        unsafe { self.yield_values(args.len()) }
    }

    #[cold]
    fn refuse(&mut self, top: usize, message: &str) -> Value {
        self.thread.top = top;
        self.heap.string(message).value()
    }

    /// Ends the running coroutine with the pending error. It keeps its frames, for a traceback.
    #[cold]
    fn kill(&mut self, coroutine: Coroutine) -> Value {
        self.switch_back(coroutine, CoroutineStatus::Dead);
        let error = self.take_error();
        *coroutine.state_mut(&mut self.heap).failure.insert(error)
    }

    #[inline(always)]
    fn resumer_depth(&self) -> usize {
        let resumer = self.running.state(&self.heap).resumer;
        let thread = resumer.and_then(|resumer| resumer.state(&self.heap).thread.as_deref());
        thread.map_or(0, |thread| thread.native_depth)
    }

    /// Takes the fiber that `coroutine` is suspended on, or else an idle one.
    #[inline(always)]
    fn fiber_for(
        &mut self,
        coroutine: Coroutine,
        count: usize,
    ) -> Result<Box<Fiber>, &'static str> {
        match coroutine.status() {
            CoroutineStatus::Suspended => {}
            CoroutineStatus::Dead => return Err("cannot resume dead coroutine"),
            _ => return Err("cannot resume non-suspended coroutine"),
        }
        if self.thread.native_depth >= limits::NATIVE_DEPTH {
            return Err("C stack overflow");
        }
        if self.own_thread(coroutine).top + count > limits::STACK_SLOTS {
            return Err("too many arguments to resume");
        }
        if let Some(fiber) = coroutine.state_mut(&mut self.heap).fiber.take() {
            return Ok(fiber);
        }
        let fiber = match self.idle_fiber(coroutine) {
            None if !CAN_SHARE_STACKS => self.idle_fiber_after_collecting(coroutine),
            fiber => fiber,
        };
        fiber.ok_or("not enough memory")
    }

    #[inline(always)]
    fn idle_fiber(&mut self, coroutine: Coroutine) -> Option<Box<Fiber>> {
        let vm = NonNull::from(&mut *self);
        self.pool
            .take_fiber(coroutine.state_mut(&mut self.heap), vm)
    }

    /// Every stack is taken, but some may be by coroutines that nothing can resume.
    #[cold]
    fn idle_fiber_after_collecting(&mut self, coroutine: Coroutine) -> Option<Box<Fiber>> {
        self.push(coroutine.value());
        self.collect_without_finalizing(Collection::Full);
        self.pop();
        self.idle_fiber(coroutine)
    }

    /// Starts the running coroutine, or goes on from a yield that gave its fiber back, with the
    /// `count` values on top.
    #[inline(always)]
    pub(crate) fn run_coroutine(&mut self, count: usize) -> Stop {
        let first = self.thread.top - count;
        let has_started = self.thread.frames.len() > 1;
        self.thread.native_depth += 1;
        let step = match has_started {
            true => self.during(Activity::Interpreter, |vm| vm.run_after_native(first)),
            false => Ok(Step::call(first - 1)),
        };
        let finish = match self.thread.yielding {
            Some(_) => Err(Raised(())),
            None => self.drive(1, step, false),
        };
        self.thread.native_depth -= 1;
        let (reason, count) = match (finish, self.thread.yielding.take()) {
            (Ok(Finish::Returned(first)), _) => (Reason::Returned, self.thread.top - first),
            (Ok(Finish::TailCall(_)), _) => unreachable!("no tail call was asked for"),
            (Err(_), Some(count)) => (Reason::Yielded, count),
            (Err(_), None) => (Reason::Failed, 0),
        };
        Stop { reason, count }
    }

    #[inline(always)]
    pub(super) fn switch_into(&mut self, coroutine: Coroutine) {
        let depth = self.thread.native_depth;
        coroutine.state_mut(&mut self.heap).resumer = Some(self.running);
        self.switch(coroutine, CoroutineStatus::Normal);
        self.thread.native_depth += depth;
    }

    /// Leaves the running `coroutine` with `status`. Its depth then counts only its own calls.
    #[inline(always)]
    pub(super) fn switch_back(&mut self, coroutine: Coroutine, status: CoroutineStatus) {
        let resumer = coroutine.state_mut(&mut self.heap).resumer.take();
        self.switch(resumer.expect("it was resumed"), status);
        let thread = coroutine.state_mut(&mut self.heap).thread_mut();
        thread.native_depth -= self.thread.native_depth;
    }

    /// Makes `next` the running coroutine, and leaves the other with `status`.
    #[inline(always)]
    fn switch(&mut self, next: Coroutine, status: CoroutineStatus) {
        let previous = std::mem::replace(&mut self.running, next);
        let state = next.state_mut(&mut self.heap);
        state.status = CoroutineStatus::Running;
        let mut thread = state.thread.take().expect("it has been given a thread");
        let stack = thread.native_stack;
        self.thread.set_switching(true);
        self.thread.swap(&mut thread);
        thread.native_stack = NativeStack::default();
        if self.thread.activations + thread.activations > 0
            // SAFETY: it is used only within this method.
            && let Some(compiler) = unsafe { self.detached_compiler() }
        {
            // SAFETY: it is the stack of the coroutine that runs next.
            thread.native_stack = unsafe { compiler.switch_stack(self, stack) };
        }
        self.thread.set_switching(false);
        let needs_counting = std::mem::take(&mut thread.needs_counting);
        let state = previous.state_mut(&mut self.heap);
        state.status = status;
        // The running coroutine has no thread of its own, so there is nothing to drop.
        std::mem::forget(state.thread.replace(thread));
        self.heap.touch(previous.0);
        if needs_counting && previous != self.main {
            self.count_stacks(previous);
        }
        self.reset_stack_limit();
    }
}
