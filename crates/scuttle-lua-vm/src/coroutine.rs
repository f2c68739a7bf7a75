//! Coroutines, which run on native stacks of their own.
//!
//! One that yields straight from the interpreter has all its state in its frames, so it gives its
//! native stack back and takes another when it is resumed. Any other keeps it while it is suspended.
//!
//! Only the interpreter, compiled code and callers of [`Vm::call_yieldable`] can be on a suspended
//! native stack, and none of them owns anything. So a coroutine that is closed or collected is ended
//! by forgetting that stack, without running or unwinding it.

use std::cell::{Cell, RefCell};
use std::ptr::{self, NonNull};
use std::rc::Rc;

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{CoroutineResult, Yielder};
use scuttle_lua_heap::{Host, HostKind, Trace, Tracer, Value};

use crate::call::{Finish, Step};
use crate::thread::{Frame, Thread};
use crate::{Compiler, LuaResult, Raised, Vm, limits};

/// How many unused native stacks are kept for reuse.
const SPARE_STACKS: usize = 512;
/// With this many native stacks in use, further coroutines stay in the interpreter. Each stack takes
/// two memory mappings, of which a process has some tens of thousands.
const AMPLE_STACKS: usize = 4096;
/// What a native stack counts for in the heap: about the pages that are touched.
const STACK_FOOTPRINT: usize = 16 << 10;

/// The values passed either way are on top of the coroutine's value stack; only their number goes
/// through the switch.
type Fiber = corosensei::Coroutine<usize, usize, LuaResult<usize>, DefaultStack>;

/// What the coroutines of one machine share. They need it when they are dropped.
struct Shared {
    compiler: Option<Rc<dyn Compiler>>,
    spare_stacks: RefCell<Vec<DefaultStack>>,
    stacks_in_use: Cell<usize>,
}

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
    shared: Rc<Shared>,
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
        let shared = Shared {
            compiler,
            spare_stacks: RefCell::default(),
            stacks_in_use: Cell::new(0),
        };
        Coroutine::new(
            heap,
            Thread::default(),
            CoroutineStatus::Running,
            Rc::new(shared),
        )
    }

    fn new(
        heap: &mut scuttle_lua_heap::Heap,
        thread: Thread,
        status: CoroutineStatus,
        shared: Rc<Shared>,
    ) -> Coroutine {
        let state = CoroutineState {
            thread,
            status,
            fiber: None,
            yielder: ptr::null(),
            resumer: None,
            failure: None,
            shared,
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
    fn discard_fiber(&mut self) {
        let Some(mut fiber) = self.fiber.take() else {
            return;
        };
        if let Some(compiler) = &self.shared.compiler {
            compiler.discard_stack(std::mem::take(&mut self.thread.native_stack));
        }
        // SAFETY: nothing on a suspended stack needs dropping; see the top of this file.
        unsafe { fiber.force_reset() };
        self.shared.stacks_in_use.update(|count| count - 1);
        let mut spare = self.shared.spare_stacks.borrow_mut();
        if spare.len() < SPARE_STACKS {
            spare.push(fiber.into_stack());
        }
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
        if let Some(compiler) = &self.shared.compiler
            && (self.status == CoroutineStatus::Normal || self.fiber.is_some())
        {
            compiler.trace_stack(Some(&self.thread.native_stack), tracer);
        }
    }

    fn owned_bytes(&self) -> usize {
        let stack = if self.fiber.is_some() {
            STACK_FOOTPRINT
        } else {
            0
        };
        stack
            + size_of_val(&self.thread.slots[..])
            + size_of::<Frame>() * self.thread.frames.capacity()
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
            self.main.state().shared.clone(),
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
        let is_new_fiber = coroutine.state().fiber.is_none();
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
                if is_new_fiber {
                    self.heap.note_external_bytes(STACK_FOOTPRINT);
                }
                count
            }
            CoroutineResult::Return(result) => {
                let yielded = self.thread.yielding.take();
                self.switch_back(if yielded.is_some() {
                    CoroutineStatus::Suspended
                } else {
                    CoroutineStatus::Dead
                });
                coroutine.state().discard_fiber();
                yielded
                    .or(result.ok())
                    .ok_or_else(|| *coroutine.state().failure.insert(self.take_error()))?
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

    /// Suspends the running coroutine with the `count` values on top of the stack. A native function
    /// must return what this returns, and do nothing in between: the values that resume the coroutine
    /// are its results.
    pub fn yield_values(&mut self, count: usize) -> LuaResult<usize> {
        if self.running == self.main {
            return Err(self.runtime_error("attempt to yield from outside a coroutine"));
        }
        if self.thread.yield_barriers > 0 {
            return Err(self.runtime_error("attempt to yield across a C-call boundary"));
        }
        let depth = self.thread.native_depth - self.resumer_depth();
        if depth == 1 && self.thread.activations == 0 {
            self.thread.yielding = Some(count);
            return Err(Raised(()));
        }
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
        coroutine.state().discard_fiber();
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

    /// Takes the fiber that `resume` is to run, or makes one.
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
        let shared = &coroutine.state().shared;
        let spare = shared.spare_stacks.borrow_mut().pop();
        let stack = spare
            .or_else(|| DefaultStack::new(limits::COROUTINE_STACK_BYTES).ok())
            .ok_or("not enough memory")?;
        shared.stacks_in_use.update(|count| count + 1);
        coroutine.state().thread.must_interpret = shared.stacks_in_use.get() > AMPLE_STACKS;
        coroutine.state().thread.native_floor = stack.base().get() - limits::COROUTINE_STACK_BYTES;
        let vm = NonNull::from(&mut *self);
        Ok(Fiber::with_stack(stack, move |yielder, count| {
            // SAFETY: the machine has a fixed address, and its resumer does not use it meanwhile.
            let vm = unsafe { &mut *vm.as_ptr() };
            vm.running.state().yielder = yielder;
            vm.run_coroutine(count)
        }))
    }

    /// Starts the running coroutine, or goes on from a yield that gave its native stack back, with the
    /// `count` values on top. Returns the number of its results.
    fn run_coroutine(&mut self, count: usize) -> LuaResult<usize> {
        let first = self.thread.top - count;
        let has_started = self.thread.frames.len() > 1;
        let step = if has_started {
            self.leave_frame(first)
        } else {
            Step::call(first - 1)
        };
        self.thread.native_depth += 1;
        match self.drive(1, Ok(step), false)? {
            Finish::Returned(first) => Ok(self.thread.top - first),
            Finish::TailCall(_) => unreachable!("no tail call was asked for"),
        }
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
