//! Coroutines, each on a native stack of its own.
//!
//! Only the interpreter, compiled code and callers of [`Vm::call_yieldable`] can be on the stack of
//! a suspended coroutine, and none of them owns anything. So one that is closed or collected is
//! ended by forgetting its native stack, without running or unwinding it.

use std::ptr::{self, NonNull};
use std::rc::Rc;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{CoroutineResult, Yielder};
use scuttle_lua_heap::{Host, HostKind, Trace, Tracer, Value};
use scuttle_lua_syntax::Want;

use crate::thread::Thread;
use crate::{Compiler, LuaResult, Vm, limits};

/// How many finished coroutines' stacks are kept for reuse.
const POOLED_STACKS: usize = 64;
/// What a native stack counts for in the heap: about the pages that are touched.
const STACK_FOOTPRINT: usize = 16 << 10;

/// The values passed either way are on top of the coroutine's value stack; only their number goes
/// through the switch.
type Fiber = corosensei::Coroutine<usize, usize, LuaResult<usize>, DefaultStack>;

/// What `coroutine.status` tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CoroutineStatus {
    /// Not started, or stopped in a yield.
    Suspended,
    /// Running.
    Running,
    /// Waiting for one that it resumed.
    Normal,
    /// Finished, failed or closed.
    Dead,
}

pub(crate) struct CoroutineState {
    /// Empty while it runs, when the virtual machine has it.
    thread: Thread,
    status: CoroutineStatus,
    fiber: Option<Fiber>,
    yielder: *const Yielder<usize, usize>,
    resumer: Option<Coroutine>,
    /// The error that killed it, until it is closed.
    failure: Option<Value>,
    compiler: Option<Rc<dyn Compiler>>,
}

/// A coroutine. It never moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coroutine(Host<CoroutineState>);

impl Coroutine {
    /// The coroutine, if `value` is one.
    pub fn from_value(value: Value) -> Option<Coroutine> {
        Host::from_value(value).map(Coroutine)
    }

    /// This as a value.
    pub fn value(self) -> Value {
        self.0.value()
    }

    /// Its status.
    pub fn status(self) -> CoroutineStatus {
        self.state().status
    }

    pub(crate) fn main(
        heap: &mut scuttle_lua_heap::Heap,
        compiler: Option<Rc<dyn Compiler>>,
    ) -> Coroutine {
        Coroutine::new(heap, Thread::default(), CoroutineStatus::Running, compiler)
    }

    fn new(
        heap: &mut scuttle_lua_heap::Heap,
        thread: Thread,
        status: CoroutineStatus,
        compiler: Option<Rc<dyn Compiler>>,
    ) -> Coroutine {
        let state = CoroutineState {
            thread,
            status,
            fiber: None,
            yielder: ptr::null(),
            resumer: None,
            failure: None,
            compiler,
        };
        Coroutine(heap.new_host(HostKind::Thread, state))
    }

    fn state<'a>(self) -> &'a mut CoroutineState {
        // SAFETY: a handle is used only while its object lives, and no caller keeps the reference
        // across a switch or a collection.
        unsafe { &mut *self.0.as_ptr() }
    }

    pub(crate) fn trace(self, tracer: &mut Tracer) {
        tracer.fixed(self);
    }
}

impl From<Coroutine> for Value {
    fn from(coroutine: Coroutine) -> Value {
        coroutine.value()
    }
}

impl CoroutineState {
    fn discard_fiber(&mut self) -> Option<DefaultStack> {
        let mut fiber = self.fiber.take()?;
        if let Some(compiler) = &self.compiler {
            compiler.discard_stack(std::mem::take(&mut self.thread.native_stack));
        }
        // SAFETY: nothing on a suspended stack needs dropping; see the top of this file.
        unsafe { fiber.force_reset() };
        Some(fiber.into_stack())
    }
}

impl Drop for CoroutineState {
    fn drop(&mut self) {
        self.discard_fiber();
    }
}

impl Trace for CoroutineState {
    fn trace(&mut self, tracer: &mut Tracer) {
        if let Some(resumer) = self.resumer {
            resumer.trace(tracer);
        }
        if let Some(failure) = &mut self.failure {
            tracer.value(failure);
        }
        self.thread.trace(tracer);
        if let Some(compiler) = &self.compiler
            && (self.status == CoroutineStatus::Normal || self.fiber.is_some())
        {
            compiler.trace_stack(Some(&self.thread.native_stack), tracer);
        }
    }

    fn owned_bytes(&self) -> usize {
        let stack = if self.status == CoroutineStatus::Dead {
            0
        } else {
            STACK_FOOTPRINT
        };
        stack + size_of_val(&self.thread.slots[..]) + size_of_val(&self.thread.frames[..])
    }
}

impl Vm {
    /// A suspended coroutine that will call `function`.
    pub fn new_coroutine(&mut self, function: Value) -> Coroutine {
        let mut thread = Thread::new();
        thread.push(function);
        Coroutine::new(
            &mut self.heap,
            thread,
            CoroutineStatus::Suspended,
            self.compiler.clone(),
        )
    }

    /// The running coroutine.
    pub fn running(&self) -> Coroutine {
        self.running
    }

    /// The coroutine in which the virtual machine starts.
    pub fn main_coroutine(&self) -> Coroutine {
        self.main
    }

    /// Whether `coroutine` could yield from where it is.
    pub fn is_yieldable(&self, coroutine: Coroutine) -> bool {
        coroutine != self.main && self.thread_of(Some(coroutine)).yield_barriers == 0
    }

    pub(crate) fn thread_of(&self, coroutine: Option<Coroutine>) -> &Thread {
        match coroutine {
            Some(other) if other != self.running => &other.state().thread,
            _ => &self.thread,
        }
    }

    /// Runs `coroutine` with the `count` values on top of the stack, which it pops. Pushes what
    /// the coroutine yields or returns, and says how many values that is. It runs Lua code.
    pub fn resume(&mut self, coroutine: Coroutine, count: usize) -> Result<usize, Value> {
        let first = self.thread.top - count;
        let fiber = self.fiber_for(coroutine, count);
        self.thread.top = first;
        let mut fiber = fiber.map_err(|message| self.heap.string(message).value())?;
        coroutine
            .state()
            .thread
            .push_all(&self.thread.slots[first..first + count]);
        self.switch_into(coroutine);
        let outcome = fiber.resume(count);
        coroutine.state().fiber = Some(fiber);
        let count = match outcome {
            CoroutineResult::Yield(count) => {
                self.switch_back(CoroutineStatus::Suspended);
                count
            }
            CoroutineResult::Return(result) => {
                self.switch_back(CoroutineStatus::Dead);
                self.recycle_stack(coroutine);
                result.map_err(|_| *coroutine.state().failure.insert(self.take_error()))?
            }
        };
        let thread = &mut coroutine.state().thread;
        thread.top -= count;
        if !self.has_room(count + 1) {
            return Err(self.heap.string("too many results to resume").value());
        }
        self.ret_all(&thread.slots[thread.top..][..count])
            .map_err(|_| Value::NIL)
    }

    /// Suspends the running coroutine with the `count` values on top of the stack. When it is
    /// resumed, the new values replace those, and this returns their number.
    pub fn yield_values(&mut self, count: usize) -> LuaResult<usize> {
        if self.running == self.main {
            return Err(self.runtime_error("attempt to yield from outside a coroutine"));
        }
        if self.thread.yield_barriers > 0 {
            return Err(self.runtime_error("attempt to yield across a C-call boundary"));
        }
        let depth = self.thread.native_depth - self.resumer_depth();
        // SAFETY: the fiber set the pointer when it started, to something on its own stack.
        let count = unsafe { &*self.running.state().yielder }.suspend(count);
        // The other side has changed the machine behind this reference.
        let vm = std::hint::black_box(self);
        vm.thread.native_depth = vm.resumer_depth() + depth;
        Ok(count)
    }

    /// Closes the pending variables of a suspended or dead coroutine, and leaves it dead. Fails with
    /// the error that killed it or that closing raised. It can run Lua code.
    ///
    /// # Panics
    /// If the coroutine is running or normal.
    pub fn close_coroutine(&mut self, coroutine: Coroutine) -> Result<(), Value> {
        assert!(matches!(
            coroutine.status(),
            CoroutineStatus::Suspended | CoroutineStatus::Dead
        ));
        self.recycle_stack(coroutine);
        let old = std::mem::replace(&mut coroutine.state().thread, Thread::new());
        let thread = &mut coroutine.state().thread;
        thread.orphans = old
            .to_close
            .iter()
            .map(|&position| old.slots[position])
            .collect();
        thread.orphans.extend(old.orphans.iter().rev());
        // Closing methods cannot yield, so they can borrow the caller's native stack.
        thread.native_floor = self.thread.native_floor;
        self.switch_into(coroutine);
        while let Some(value) = self.thread.orphans.pop().filter(|_| self.halted.is_none()) {
            let error = coroutine.state().failure.into();
            if let Err(error) = self.protect(Value::NIL, |vm| vm.call_close_method(value, error)) {
                coroutine.state().failure = Some(error);
                self.heap.touch(coroutine.0);
            }
        }
        self.switch_back(CoroutineStatus::Dead);
        coroutine.state().failure.take().map_or(Ok(()), Err)
    }

    fn resumer_depth(&self) -> usize {
        self.running
            .state()
            .resumer
            .map_or(0, |resumer| resumer.state().thread.native_depth)
    }

    /// Takes the fiber that `resume` is to run, making it the first time.
    fn fiber_for(&mut self, coroutine: Coroutine, count: usize) -> Result<Fiber, &'static str> {
        match coroutine.status() {
            CoroutineStatus::Suspended => {}
            CoroutineStatus::Dead => return Err("cannot resume dead coroutine"),
            _ => return Err("cannot resume non-suspended coroutine"),
        }
        if self.thread.native_depth >= limits::NATIVE_DEPTH {
            return Err("C stack overflow");
        }
        if coroutine.state().thread.top + count > limits::STACK_SLOTS {
            return Err("too many arguments to resume");
        }
        if let Some(fiber) = coroutine.state().fiber.take() {
            return Ok(fiber);
        }
        let stack = self.take_stack(coroutine).ok_or("not enough memory")?;
        coroutine.state().thread.native_floor = stack.base().get() - limits::COROUTINE_STACK_BYTES;
        let vm = NonNull::from(&mut *self);
        Ok(Fiber::with_stack(stack, move |yielder, count| {
            // SAFETY: the machine has a fixed address, and its resumer does not use it meanwhile.
            let vm = unsafe { &mut *vm.as_ptr() };
            vm.running.state().yielder = yielder;
            vm.call_yieldable(vm.thread.top - count - 1, Want::All)
        }))
    }

    fn take_stack(&mut self, coroutine: Coroutine) -> Option<DefaultStack> {
        let map = || DefaultStack::new(limits::COROUTINE_STACK_BYTES).ok();
        self.spare_stacks.pop().or_else(map).or_else(|| {
            // Unreachable coroutines may be holding the address space.
            self.push(coroutine);
            self.collect_without_finalizing(scuttle_lua_heap::Collection::Full);
            self.pop();
            map()
        })
    }

    fn recycle_stack(&mut self, coroutine: Coroutine) {
        let stack = coroutine.state().discard_fiber();
        self.spare_stacks
            .extend(stack.filter(|_| self.spare_stacks.len() < POOLED_STACKS));
    }

    fn switch_into(&mut self, coroutine: Coroutine) {
        let state = coroutine.state();
        state.resumer = Some(self.running);
        state.thread.native_depth = self.thread.native_depth;
        self.switch(coroutine, CoroutineStatus::Normal);
    }

    fn switch_back(&mut self, status: CoroutineStatus) {
        let resumer = self.running.state().resumer.take().expect("it was resumed");
        self.switch(resumer, status);
    }

    /// Makes `next` the running coroutine, and leaves the other with `status`.
    fn switch(&mut self, next: Coroutine, status: CoroutineStatus) {
        let previous = std::mem::replace(&mut self.running, next);
        if let Some(compiler) = self.compiler() {
            self.thread.native_stack =
                compiler.switch_stack(self, next.state().thread.native_stack);
        }
        std::mem::swap(&mut self.thread, &mut previous.state().thread);
        std::mem::swap(&mut self.thread, &mut next.state().thread);
        previous.state().status = status;
        next.state().status = CoroutineStatus::Running;
        self.heap.touch(previous.0);
        self.reset_stack_limit();
    }
}
