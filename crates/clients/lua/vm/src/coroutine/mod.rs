//! Coroutines: their state, and closing them.
//!
//! A coroutine has a [`Thread`] from its first resumption to its end, and runs on a [`Fiber`]. One that
//! yields straight from the interpreter has all its state in its frames, so it gives the fiber back and
//! takes another when it is resumed. Any other keeps it while it is suspended.

mod pool;
mod switch;

use std::cell::Cell;
use std::rc::Rc;

use scuttle_lua_heap::{Heap, Host, HostKind, Trace, Tracer, Value};

use crate::fiber::Fiber;
use crate::thread::Thread;
use crate::{Compiler, LuaResult, Vm};

pub(crate) use pool::Pool;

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
    status: CoroutineStatus,
    /// None while it runs, when the virtual machine has it; and before it starts and after it has
    /// ended, unless there is something to keep.
    thread: Option<Box<Thread>>,
    fiber: Option<Box<Fiber>>,
    resumer: Option<Coroutine>,
    /// What it is to call, until it has a thread.
    function: Value,
    /// The error that killed it, until it is closed.
    failure: Option<Value>,
    /// What it must interpret to earn a native stack, and its patience in this resumption; see [`pool`].
    debt: u32,
    given_patience: u32,
    /// How much of its memory the heap knows of.
    counted_bytes: Cell<usize>,
    compiler: Option<Rc<dyn Compiler>>,
}

/// A coroutine. It never moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coroutine(Host<CoroutineState>);

impl Coroutine {
    /// The coroutine, if `value` is one.
    #[inline]
    pub fn from_value(value: Value) -> Option<Coroutine> {
        Host::from_value(value).map(Coroutine)
    }

    /// This as a value.
    pub fn value(self) -> Value {
        self.0.value()
    }

    /// Its status.
    #[inline]
    pub fn status(self) -> CoroutineStatus {
        // SAFETY: the coroutine is alive by the rooting rule, and the machine holds no mutable
        // reference to its state while other code runs.
        unsafe { (*self.0.as_ptr()).status }
    }

    pub(crate) fn main(heap: &mut Heap, compiler: Option<Rc<dyn Compiler>>) -> Coroutine {
        Coroutine::new(heap, Value::NIL, CoroutineStatus::Running, compiler)
    }

    fn new(
        heap: &mut Heap,
        function: Value,
        status: CoroutineStatus,
        compiler: Option<Rc<dyn Compiler>>,
    ) -> Coroutine {
        let state = CoroutineState {
            status,
            thread: None,
            fiber: None,
            resumer: None,
            function,
            failure: None,
            debt: pool::OWN_STACK_COST,
            given_patience: 0,
            counted_bytes: Cell::new(0),
            compiler,
        };
        Coroutine(heap.new_host(HostKind::Thread, state))
    }

    #[inline(always)]
    fn state(self, heap: &Heap) -> &CoroutineState {
        heap.payload(self.0)
    }

    #[inline(always)]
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
    #[inline(always)]
    fn thread_mut(&mut self) -> &mut Thread {
        self.thread.as_mut().expect("it has been given a thread")
    }

    fn discard_fiber(&mut self) {
        let Some(fiber) = self.fiber.take() else {
            return;
        };
        let stack = std::mem::take(&mut self.thread_mut().native_stack);
        if let Some(compiler) = &self.compiler {
            // SAFETY: the stack is this coroutine's, is still mapped, and never runs again.
            unsafe { compiler.discard_stack(stack) };
        }
        drop(fiber);
    }

    fn footprint(&self) -> usize {
        self.fiber.as_deref().map_or(0, Fiber::footprint)
            + self.thread.as_deref().map_or(0, Thread::footprint)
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
        tracer.value(&mut self.function);
        let Some(thread) = &mut self.thread else {
            return;
        };
        thread.trace(tracer);
        if tracer.is_marking() {
            thread.shrink();
        }
        if let Some(compiler) = &self.compiler
            && (self.status == CoroutineStatus::Normal || self.fiber.is_some())
        {
            // SAFETY: the machine is collecting, and the coroutine waits on this stack.
            unsafe { compiler.trace_stack(Some(&thread.native_stack), tracer) };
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
        let compiler = self.compiler.clone();
        Coroutine::new(
            &mut self.heap,
            function,
            CoroutineStatus::Suspended,
            compiler,
        )
    }

    /// How many native stacks have been mapped for coroutines.
    pub fn mapped_stacks(&self) -> u64 {
        self.pool.fibers.mapped_stacks()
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
            Some(other) if other != self.running => {
                let thread = other.state(&self.heap).thread.as_deref();
                thread.unwrap_or(&self.pool.empty_thread)
            }
            _ => &self.thread,
        }
    }

    /// The same, for storing values in it or in its compiled frames.
    pub(crate) fn thread_to_change(&mut self, coroutine: Option<Coroutine>) -> &mut Thread {
        match coroutine {
            Some(other) if other != self.running => {
                self.heap.touch(other.0);
                self.own_thread(other)
            }
            _ => &mut self.thread,
        }
    }

    /// The thread of a coroutine that is not running, which gets one if it has none.
    #[inline(always)]
    fn own_thread(&mut self, coroutine: Coroutine) -> &mut Thread {
        if coroutine.state(&self.heap).thread.is_none() {
            self.give_thread(coroutine);
        }
        coroutine.state_mut(&mut self.heap).thread_mut()
    }

    #[inline(never)]
    fn give_thread(&mut self, coroutine: Coroutine) {
        let state = coroutine.state_mut(&mut self.heap);
        let thread = state.thread.insert(self.pool.take_thread());
        thread.push(std::mem::take(&mut state.function));
    }

    /// Takes the thread from a coroutine that has no fiber and will not run again.
    #[inline(never)]
    fn release_thread(&mut self, coroutine: Coroutine) {
        if let Some(thread) = coroutine.state_mut(&mut self.heap).thread.take() {
            self.pool.return_thread(thread);
        }
        self.count_stacks(coroutine);
    }

    /// Tells the heap how much memory the stacks of a coroutine take.
    #[inline(never)]
    fn count_stacks(&mut self, coroutine: Coroutine) {
        let state = coroutine.state(&self.heap);
        let bytes = state.footprint();
        let counted = state.counted_bytes.replace(bytes);
        self.heap.recount_external_bytes(counted, bytes);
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
        let pending = match coroutine.state(&self.heap).thread {
            Some(_) => self.take_variables_to_close(coroutine, 0),
            None => Vec::new(),
        };
        let state = coroutine.state_mut(&mut self.heap);
        state.discard_fiber();
        (state.status, state.function) = (CoroutineStatus::Dead, Value::NIL);
        self.release_thread(coroutine);
        if !pending.is_empty() {
            self.close_values(coroutine, pending);
        }
        let failure = coroutine.state_mut(&mut self.heap).failure.take();
        failure.map_or(Ok(()), Err)
    }

    /// Closes `values`, last first, in a dead coroutine that has no thread.
    fn close_values(&mut self, coroutine: Coroutine, values: Vec<Value>) {
        let state = coroutine.state_mut(&mut self.heap);
        let thread = state.thread.insert(self.pool.take_thread());
        thread.closing = values.into_iter().map(|value| (0, value)).collect();
        // Closing methods cannot yield, so they can borrow the caller's native stack.
        thread.native_floor = self.thread.native_floor;
        thread.must_interpret = self.thread.must_interpret;
        self.switch_into(coroutine);
        while let Some((_, value)) = self.thread.closing.pop().filter(|_| self.halted.is_none()) {
            let error = coroutine.state(&self.heap).failure.into();
            if let Err(error) = self.protect(Value::NIL, |vm| vm.call_close_method(value, error)) {
                coroutine.state_mut(&mut self.heap).failure = Some(error);
                self.heap.touch(coroutine.0);
            }
        }
        self.switch_back(coroutine, CoroutineStatus::Dead);
        self.release_thread(coroutine);
    }

    /// Closes the pending variables of the main coroutine, whose frames must never run again. An
    /// error is passed to the next closing method and then dropped, so only a halt makes this fail.
    pub fn close_main_variables(&mut self) -> LuaResult<()> {
        let error = self.push(Value::NIL);
        let main = Some(self.main);
        // A closing method may halt too, and so come here again.
        let activations = self.thread_of(main).activations;
        let closed = std::mem::replace(&mut self.closed_activations, activations);
        let variables = self.take_variables_to_close(self.main, closed);
        self.thread_to_change(main).closing = variables.into_iter().map(|it| (0, it)).collect();
        while let Some((_, value)) = self.thread_to_change(main).closing.pop() {
            let close = |vm: &mut Vm| vm.call_close_method(value, vm.slot(error));
            if let Err(raised) = self.protect(Value::NIL, close) {
                self.check_halt()?;
                self.thread.set(error, raised);
            }
        }
        Ok(())
    }
}
