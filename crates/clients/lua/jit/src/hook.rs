//! The machine's requests: running compiled code, and walking its frames.

use crate::{
    Jit,
    compilation::{fact, site_fact},
    frames, objects,
    unit::{Entrance, Units},
    weak,
};
use scuttle::backend;
use scuttle_lua_heap::{Closure, Event, Heap, Liveness, Tracer, Value};
use scuttle_lua_vm::{
    CallWord, CompiledFrame, Compiler, NativeStack, Outcome, Prototype, REGISTER_ARGS, Resume, Vm,
};
use std::{ops::ControlFlow, ptr};

/// The largest number of guards between two forced exits is two to this power.
const FORCED_EXIT_SPREAD: u32 = 14;

fn native_stack(stack: NativeStack) -> backend::NativeStack {
    backend::NativeStack::from_words(stack.0)
}

impl Jit {
    fn stack_of(&self, stack: Option<&NativeStack>) -> backend::NativeStack {
        // SAFETY: the state is in the machine that is asking.
        let running = || unsafe { self.state.get().as_ref() }.map(backend::StackState::current);
        stack.map_or_else(
            || running().unwrap_or_default(),
            |&stack| native_stack(stack),
        )
    }

    /// Sets the machine up for its first compiled code.
    pub(crate) fn adopt(&self, vm: &Vm) {
        if self.state.replace(Jit::state(vm)).is_null() {
            self.schedule_forced_exit(vm);
        }
    }

    /// Short and long gaps are about equally frequent, so that deep guards are reached too.
    pub(crate) fn schedule_forced_exit(&self, vm: &Vm) {
        if let Some(random) = &self.forced_exits {
            let mut random = random.borrow_mut();
            let longest = 1 << random.u32(1..=FORCED_EXIT_SPREAD);
            Jit::state(vm).force_exit_at(random.u64(1..=longest));
        }
    }

    /// Compiles `prototype` for calls, and tells whether it could.
    fn compile_function(&self, vm: &mut Vm, prototype: Prototype) -> bool {
        let address = self.compile(vm, prototype, Entrance::Call);
        match address {
            // SAFETY: the code is this function's, and is unlinked when it is retired.
            Some(address) => unsafe { prototype.set_compiled_entry(address) },
            None => prototype.set_call_budget(self.cooling_off(u32::MAX)),
        }
        address.is_some()
    }

    /// Compiles the loop at `pc`, or else says how many iterations to interpret.
    fn compile_loop(&self, vm: &mut Vm, prototype: Prototype, pc: usize) -> Result<usize, u32> {
        let entrance = Entrance::Loop(pc);
        if let Some(more) = self.remaining_warmth(prototype, entrance) {
            return Err(more);
        }
        let compile = |vm: &mut Vm| {
            if self.prefers_whole_function(prototype) && self.compile_function(vm, prototype) {
                return Err(self.threshold(entrance));
            }
            self.compile(vm, prototype, entrance)
                .ok_or_else(|| self.cooling_off(u32::MAX))
        };
        // SAFETY: compiling runs no Lua code.
        unsafe { vm.with_large_stack(compile) }
    }
}

// SAFETY: the code keeps the compiled convention, its exits describe the frames that the bytecode
// would have, and its helpers own nothing while they run Lua code.
unsafe impl Compiler for Jit {
    fn default_entry(&self) -> usize {
        self.stubs.interpret.address()
    }

    fn call_threshold(&self) -> u32 {
        self.threshold(Entrance::Call)
    }

    fn loop_threshold(&self) -> u32 {
        self.threshold(Entrance::Loop(0))
    }

    unsafe fn function_is_hot(&self, vm: &mut Vm, closure: Closure) {
        let prototype = Prototype::of(closure);
        match self.remaining_warmth(prototype, Entrance::Call) {
            Some(more) => prototype.set_call_budget(more),
            None => _ = self.compile_function(vm, prototype),
        }
    }

    unsafe fn loop_is_hot(&self, vm: &mut Vm, prototype: Prototype, pc: usize) -> Option<Resume> {
        let current = Units::of(&prototype).address(Entrance::Loop(pc));
        let address = current.map_or_else(|| self.compile_loop(vm, prototype, pc), Ok);
        prototype.set_loop_budget(pc, address.err().unwrap_or(0));
        let address = address.ok()?;
        let closure = vm.hot_frame().0.value();
        let (heap, varargs) = vm.heap_and_hot_varargs();
        let varargs = objects::pack(heap, varargs);
        // SAFETY: loop code ends only by an exit, whose handler leaves the loop.
        let base = unsafe { vm.enter_loop() };
        let args = [
            vm.slots_from(base).as_ptr() as u64,
            closure.bits(),
            varargs.bits(),
        ];
        // SAFETY: the code is for this frame and this loop, and is freed only when no frame runs it.
        unsafe {
            self.stubs
                .enter_loop
                .call(ptr::from_mut(vm).cast(), address, &args, &mut [])
        };
        Some(self.take_pending(vm).resume)
    }

    unsafe fn enter(
        &self,
        vm: &mut Vm,
        entry: usize,
        callee: Value,
        call: CallWord,
        args: [Value; REGISTER_ARGS],
    ) -> Outcome {
        let ([a0, a1, a2, a3], mut results) = (args.map(Value::bits), [0; 2]);
        // SAFETY: the machine passes a prototype's entry and live values, and the result is one too.
        unsafe {
            self.stubs.call.call(
                ptr::from_mut(vm).cast(),
                entry,
                &[callee.bits(), call.0, a0, a1, a2, a3],
                &mut results,
            );
            Outcome {
                status: results[0] as i64,
                value: Value::from_bits(results[1]),
            }
        }
    }

    unsafe fn frames(
        &self,
        stack: Option<&NativeStack>,
        activation: usize,
        visit: &mut dyn FnMut(CompiledFrame) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        // SAFETY: the machine only walks stacks whose compiled code is in a call that may collect.
        let mut activations = unsafe { self.runtime.space().activations(self.stack_of(stack)) };
        let mut frames = activations
            .nth(activation)
            .into_iter()
            .flat_map(|it| it.frames());
        frames.try_for_each(|frame| frames::visit(&self.runtime, frame, visit))
    }

    unsafe fn leave_frames(&self, stack: Option<&NativeStack>) {
        // SAFETY: as for `frames`.
        for frame in unsafe { self.runtime.stacks().frames(self.stack_of(stack)) } {
            // Only a stub cannot exit, and it holds no Lua frame.
            frame.request_exit();
        }
    }

    unsafe fn trace_stack(&self, stack: Option<&NativeStack>, tracer: &mut Tracer<'_>) {
        // SAFETY: compiled code is only ever under a collection in a call that may collect.
        let frames = unsafe { self.runtime.stacks().frames(self.stack_of(stack)) };
        if !tracer.is_marking() {
            // Frames that were just opened hold young objects, which their coroutines do not know.
            for frame in frames.chain(self.hiding_frames.take()) {
                frame.visit_roots(|words| {
                    // SAFETY: a root is one value, which is one word.
                    tracer.value(unsafe { &mut *words.as_mut_ptr().cast::<Value>() })
                });
            }
            return;
        }
        let mut traced = None;
        for frame in frames {
            if traced.replace(frame.code().id()) != Some(frame.code().id())
                && let Some(code) = self.runtime.installed(frame.code())
            {
                code.payload().constants.trace_descriptions(tracer);
            }
            if weak::hides_weak_table(&frame, tracer) {
                self.hiding_frames.borrow_mut().push(frame.clone());
            }
            self.marking.borrow_mut().mark(frame, |words| {
                // SAFETY: the frame holds the value.
                tracer.fixed(unsafe { Value::from_bits(words[0]) });
            });
        }
    }

    unsafe fn clear_dead(&self, liveness: &Liveness<'_>) {
        let marking = self.marking.take();
        if liveness.has_late_weakness() {
            // Code may know the fields of a table that has not escaped, even across a call.
            return marking.exit_all();
        }
        marking.finish(|words| {
            // SAFETY: the value was alive until this collection, which has freed nothing yet.
            liveness.value(unsafe { Value::from_bits(words[0]) })
        });
    }

    unsafe fn build_weak_tables(&self, heap: &mut Heap) -> bool {
        let mut hiding = self.hiding_frames.borrow_mut();
        hiding.retain(|frame| frames::open(&self.runtime, frame.clone(), heap));
        !hiding.is_empty()
    }

    unsafe fn switch_stack(&self, vm: &mut Vm, next: NativeStack) -> NativeStack {
        let stacks = self.runtime.stacks();
        NativeStack(stacks.switch(Jit::state(vm), native_stack(next)).words())
    }

    unsafe fn discard_stack(&self, stack: NativeStack) {
        // SAFETY: the stack is suspended in calls that may collect, and its memory is still there.
        unsafe { self.runtime.stacks().abandon(native_stack(stack)) };
    }

    unsafe fn heap_event(&self, _: &mut Vm, event: Event) {
        let broken = match event {
            Event::Broken(assumption) => fact(assumption),
            Event::SiteChanged(site) => site_fact(site),
        };
        for code in self.runtime.invalidate(broken) {
            tracing::debug!(?event, serial = code.payload().serial, "invalidated");
            code.payload().unlink();
        }
    }
}
