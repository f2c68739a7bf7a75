//! Coroutines, which run on native stacks of their own.
//!
//! One that yields straight from the interpreter has all its state in its frames, so it gives its
//! native stack back and takes another when it is resumed. Any other keeps it while it is suspended.

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use scuttle_lua_heap::{Collection, Heap, Host, HostKind, Trace, Tracer, Value};

use crate::call::{Finish, Step};
use crate::fiber::{Fiber, Job, Lease, Stacks, Stop};
use crate::platform::CAN_SHARE_STACKS;
use crate::thread::{Frame, Thread};
use crate::{Compiler, LuaResult, Raised, Vm, limits};

/// Room for this many more slots or frames is not worth giving back.
const SLACK: usize = 256;

/// What the coroutines of one machine share. They need it when they are dropped.
struct Shared {
    compiler: Option<Rc<dyn Compiler>>,
    stacks: Rc<Stacks>,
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
    fiber: Option<Box<Fiber>>,
    /// How much of its memory the heap knows of.
    counted_bytes: Cell<usize>,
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
        // SAFETY: the coroutine is alive by the rooting rule, and the machine holds no mutable
        // reference to its state while other code runs.
        unsafe { (*self.0.as_ptr()).status }
    }

    pub(crate) fn main(heap: &mut Heap, compiler: Option<Rc<dyn Compiler>>) -> Coroutine {
        let shared = Shared {
            compiler,
            stacks: Rc::new(Stacks::new(heap.max_bytes())),
        };
        Coroutine::new(
            heap,
            Thread::default(),
            CoroutineStatus::Running,
            Rc::new(shared),
        )
    }

    fn new(
        heap: &mut Heap,
        thread: Thread,
        status: CoroutineStatus,
        shared: Rc<Shared>,
    ) -> Coroutine {
        let state = CoroutineState {
            thread,
            status,
            fiber: None,
            counted_bytes: Cell::new(0),
            resumer: None,
            failure: None,
            shared,
        };
        Coroutine(heap.new_host(HostKind::Thread, state))
    }

    fn state(self, heap: &Heap) -> &CoroutineState {
        heap.payload(self.0)
    }

    fn state_mut(self, heap: &mut Heap) -> &mut CoroutineState {
        heap.payload_mut(self.0)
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
    /// Tells the compiler that the native stack is gone.
    fn forget_native_stack(&mut self) {
        if let Some(compiler) = &self.shared.compiler {
            let stack = std::mem::take(&mut self.thread.native_stack);
            // SAFETY: the stack is this coroutine's, is still mapped, and never runs again.
            unsafe { compiler.discard_stack(stack) };
        }
    }

    fn discard_fiber(&mut self) {
        if self.fiber.is_some() {
            self.forget_native_stack();
            self.fiber = None;
        }
    }

    /// Frees what an earlier, deeper call has left of the value stack.
    fn shrink(&mut self) {
        let Thread { slots, frames, .. } = &mut self.thread;
        if slots.capacity() > 2 * slots.len() + SLACK {
            slots.shrink_to_fit();
            frames.shrink_to(slots.len() + 2);
        }
    }

    fn footprint(&self) -> usize {
        let Thread { slots, frames, .. } = &self.thread;
        // There is room for a frame for each slot, but a call takes at least two slots.
        let used_frames = frames.capacity().min(slots.len() / 2 + SLACK);
        self.fiber.as_deref().map_or(0, Fiber::footprint)
            + size_of::<Value>() * slots.capacity()
            + size_of::<Frame>() * used_frames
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
        if tracer.is_marking() {
            self.shrink();
        }
        if let Some(compiler) = &self.shared.compiler
            && (self.status == CoroutineStatus::Normal || self.fiber.is_some())
        {
            // SAFETY: the machine is collecting, and the coroutine waits on this stack.
            unsafe { compiler.trace_stack(Some(&self.thread.native_stack), tracer) };
        }
    }

    fn owned_bytes(&self) -> usize {
        self.counted_bytes.set(self.footprint());
        self.counted_bytes.get()
    }
}

impl Vm {
    /// A suspended coroutine that will call `function`.
    pub fn new_coroutine(&mut self, function: Value) -> Coroutine {
        let mut thread = Thread::new();
        thread.push(function);
        let shared = self.main.state(&self.heap).shared.clone();
        Coroutine::new(&mut self.heap, thread, CoroutineStatus::Suspended, shared)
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
            Some(other) if other != self.running => &other.state(&self.heap).thread,
            _ => &self.thread,
        }
    }

    /// The same, for storing values in it or in its compiled frames.
    pub(crate) fn thread_to_change(&mut self, coroutine: Option<Coroutine>) -> &mut Thread {
        match coroutine {
            Some(other) if other != self.running => {
                self.heap.touch(other.0);
                &mut other.state_mut(&mut self.heap).thread
            }
            _ => &mut self.thread,
        }
    }

    /// Runs `coroutine` with the `count` values on top of the stack, which it pops. Pushes what
    /// the coroutine yields or returns, and says how many values that is. It runs Lua code.
    pub fn resume(&mut self, coroutine: Coroutine, count: usize) -> Result<usize, Value> {
        let first = self.thread.first_of_last(count);
        let job = self.job_for(coroutine, count);
        self.thread.top = first;
        let job = job.map_err(|message| self.heap.string(message).value())?;
        coroutine
            .state_mut(&mut self.heap)
            .thread
            .push_all(&self.thread.slots[first..first + count]);
        self.switch_into(coroutine);
        // SAFETY: the job is for this machine, of which no part is borrowed.
        let count = match unsafe { self.stacks().run(job, count) } {
            Stop::Suspended(fiber, count) => {
                coroutine.state_mut(&mut self.heap).fiber = Some(fiber);
                self.switch_back(CoroutineStatus::Suspended);
                count
            }
            Stop::Returned(result) => {
                let yielded = self.thread.yielding.take();
                self.switch_back(if yielded.is_some() {
                    CoroutineStatus::Suspended
                } else {
                    CoroutineStatus::Dead
                });
                coroutine.state_mut(&mut self.heap).forget_native_stack();
                yielded.or(result.ok()).ok_or_else(|| {
                    let error = self.take_error();
                    *coroutine.state_mut(&mut self.heap).failure.insert(error)
                })?
            }
        };
        coroutine.state_mut(&mut self.heap).thread.top -= count;
        if !self.has_room(count + 1) {
            return Err(self.heap.string("too many results to resume").value());
        }
        let thread = &coroutine.state(&self.heap).thread;
        self.thread.push_all(&thread.slots[thread.top..][..count]);
        Ok(count)
    }

    /// Suspends the running coroutine with the `count` values on top of the stack. The values that
    /// resume it become the results of the running native function.
    ///
    /// # Safety
    /// That function returns what this returns, and does nothing in between. It owns nothing that
    /// needs dropping, since the stack of a suspended coroutine can be discarded without unwinding.
    pub unsafe fn yield_values(&mut self, count: usize) -> LuaResult<usize> {
        self.thread.first_of_last(count);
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
        // SAFETY: a coroutine that may yield is on its own fiber, and no part of the machine is
        // borrowed.
        let count = unsafe { self.stacks().suspend(count) };
        self.thread.native_depth = self.resumer_depth() + depth;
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
        coroutine.state_mut(&mut self.heap).discard_fiber();
        let old = std::mem::replace(
            &mut coroutine.state_mut(&mut self.heap).thread,
            Thread::new(),
        );
        let thread = &mut coroutine.state_mut(&mut self.heap).thread;
        thread.orphans = old
            .to_close
            .iter()
            .map(|&position| old.slots[position])
            .collect();
        thread.orphans.extend(old.orphans.iter().rev());
        // Closing methods cannot yield, so they can borrow the caller's native stack.
        thread.native_floor = self.thread.native_floor;
        thread.must_interpret = self.thread.must_interpret;
        self.switch_into(coroutine);
        while let Some(value) = self.thread.orphans.pop().filter(|_| self.halted.is_none()) {
            let error = coroutine.state(&self.heap).failure.into();
            if let Err(error) = self.protect(Value::NIL, |vm| vm.call_close_method(value, error)) {
                coroutine.state_mut(&mut self.heap).failure = Some(error);
                self.heap.touch(coroutine.0);
            }
        }
        self.switch_back(CoroutineStatus::Dead);
        coroutine
            .state_mut(&mut self.heap)
            .failure
            .take()
            .map_or(Ok(()), Err)
    }

    /// Closes the pending variables of the main coroutine, whose frames must never run again. An
    /// error is passed to the next closing method and then dropped, so only a halt makes this fail.
    pub fn close_main_variables(&mut self) -> LuaResult<()> {
        let error = self.push(Value::NIL);
        loop {
            let thread = match self.running == self.main {
                true => &mut self.thread,
                false => &mut self.main.state_mut(&mut self.heap).thread,
            };
            let Some(position) = thread.to_close.pop() else {
                return Ok(());
            };
            let value = thread.slots[position];
            let close = |vm: &mut Vm| vm.call_close_method(value, vm.slot(error));
            if let Err(raised) = self.protect(Value::NIL, close) {
                self.check_halt()?;
                self.thread.set(error, raised);
            }
        }
    }

    /// They are outside the machine, so a reference to them can be held across a switch.
    fn stacks(&self) -> &Rc<Stacks> {
        &self.main.state(&self.heap).shared.stacks
    }

    fn resumer_depth(&self) -> usize {
        self.running
            .state(&self.heap)
            .resumer
            .map_or(0, |resumer| resumer.state(&self.heap).thread.native_depth)
    }

    /// Takes the fiber that `resume` is to run, or a stack to start one on.
    #[inline(always)]
    fn job_for(&mut self, coroutine: Coroutine, count: usize) -> Result<Job, &'static str> {
        match coroutine.status() {
            CoroutineStatus::Suspended => {}
            CoroutineStatus::Dead => return Err("cannot resume dead coroutine"),
            _ => return Err("cannot resume non-suspended coroutine"),
        }
        if self.thread.native_depth >= limits::NATIVE_DEPTH {
            return Err("C stack overflow");
        }
        if coroutine.state(&self.heap).thread.top + count > limits::STACK_SLOTS {
            return Err("too many arguments to resume");
        }
        if let Some(fiber) = coroutine.state_mut(&mut self.heap).fiber.take() {
            return Ok(Job::Continue(fiber));
        }
        let stack = match self.stacks().lease() {
            None if !CAN_SHARE_STACKS => self.lease_after_collecting(coroutine),
            stack => stack,
        };
        let stack = stack.ok_or("not enough memory")?;
        let thread = &mut coroutine.state_mut(&mut self.heap).thread;
        thread.must_interpret = stack.is_shared();
        thread.native_floor = stack.floor();
        Ok(Job::Start(stack, NonNull::from(self)))
    }

    /// Every stack is taken, but some may be by coroutines that nothing can resume.
    #[cold]
    fn lease_after_collecting(&mut self, coroutine: Coroutine) -> Option<Lease> {
        self.push(coroutine.value());
        self.collect_without_finalizing(Collection::Full);
        self.pop();
        self.stacks().lease()
    }

    /// Starts the running coroutine, or goes on from a yield that gave its native stack back, with the
    /// `count` values on top. Returns the number of its results.
    pub(crate) fn run_coroutine(&mut self, count: usize) -> LuaResult<usize> {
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
        let state = coroutine.state_mut(&mut self.heap);
        state.resumer = Some(self.running);
        state.thread.native_depth = self.thread.native_depth;
        self.switch(coroutine, CoroutineStatus::Normal);
    }

    fn switch_back(&mut self, status: CoroutineStatus) {
        let resumer = self
            .running
            .state_mut(&mut self.heap)
            .resumer
            .take()
            .expect("it was resumed");
        self.switch(resumer, status);
    }

    /// Makes `next` the running coroutine, and leaves the other with `status`.
    fn switch(&mut self, next: Coroutine, status: CoroutineStatus) {
        let previous = std::mem::replace(&mut self.running, next);
        // SAFETY: it is used only within this method.
        if let Some(compiler) = unsafe { self.detached_compiler() } {
            let stack = next.state(&self.heap).thread.native_stack;
            // SAFETY: it is the stack of the coroutine that runs next.
            self.thread.native_stack = unsafe { compiler.switch_stack(self, stack) };
        }
        std::mem::swap(
            &mut self.thread,
            &mut previous.state_mut(&mut self.heap).thread,
        );
        std::mem::swap(&mut self.thread, &mut next.state_mut(&mut self.heap).thread);
        previous.state_mut(&mut self.heap).status = status;
        next.state_mut(&mut self.heap).status = CoroutineStatus::Running;
        self.heap.touch(previous.0);
        if previous != self.main {
            self.count_growth(previous);
        }
        self.reset_stack_limit();
    }

    /// Tells the heap how far the stacks of a coroutine have grown while it ran.
    fn count_growth(&mut self, coroutine: Coroutine) {
        let state = coroutine.state(&self.heap);
        let (bytes, counted) = (state.footprint(), state.counted_bytes.get());
        if bytes > counted {
            state.counted_bytes.set(bytes);
            self.heap.note_external_bytes(bytes - counted);
        }
    }
}
