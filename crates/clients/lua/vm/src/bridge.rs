//! What the virtual machine offers a compiler: calls in both directions, entry in mid-loop, and
//! rebuilding interpreter frames. The generic operations are in `operators` and `index`.

use scuttle_lua_heap::{Closure, Collection, Heap, Value};

use crate::activity::Activity;
use crate::call::{Finish, Step};
use crate::native::Native;
use crate::thread::{Frame, FrameKind};
use crate::{CallWord, LuaResult, Outcome, Prototype, REGISTER_ARGS, Raised, Vm};

/// A Lua frame to rebuild.
pub struct RebuiltFrame<'a> {
    /// Its closure.
    pub closure: Closure,
    /// The op that it is to run, or that it waits in.
    pub pc: usize,
    /// Its first registers; the others become nil. If the op takes an open list, that ends these.
    pub registers: &'a [Value],
    /// Its extra arguments.
    pub varargs: &'a [Value],
    /// Whether a tail call made it.
    pub is_tail_call: bool,
}

/// How rebuilt frames go on. All but the top one wait for a call that their op made: a `Call`, a
/// `ForInCall`, a `TailCall` (which then returns the results), or a metamethod. A `Concat` waits for
/// the metamethod of its last two operands. A waiting frame's registers are as they were before the
/// op; of its operands, only the object of a `GetMethod` and the others of a `Concat` matter.
#[derive(Clone, Copy, Debug)]
pub enum Resume {
    /// The top frame runs its op.
    Run,
    /// The top frame was waiting, and gets this many results, pushed with [`Vm::push`] after it.
    Return(usize),
    /// The pending error leaves the top frame.
    Unwind,
    /// The top frame waits for a call, whose callee and this many arguments were pushed after it.
    Call(usize),
    /// The same, for a call that has replaced its caller's frame.
    TailCall(usize),
}

/// The heights of the stacks before frames were rebuilt on them.
#[derive(Clone, Copy, Debug)]
pub struct Floor {
    frames: usize,
    top: usize,
}

impl Vm {
    /// The buffer for arguments and results beyond those in registers. Any call may overwrite or move
    /// it, and any collection but [`Vm::collect_in_compiled_code`] empties it.
    pub fn transfer(&mut self) -> &mut [Value] {
        &mut self.transfer
    }

    /// The heap and the transfer buffer at once.
    pub fn heap_and_transfer(&mut self) -> (&mut Heap, &[Value]) {
        (&mut self.heap, &self.transfer)
    }

    /// Makes the transfer buffer hold at least `len` values.
    #[inline]
    pub fn reserve_transfer(&mut self, len: usize) {
        if len > self.transfer.len() {
            self.transfer.resize(len, Value::NIL);
            self.transfer_base = self.transfer.as_mut_ptr();
        }
    }

    /// Collects the nursery if the heap asks for it, for an allocation in compiled code, with the
    /// whole transfer buffer as roots. It runs no Lua code and frees nothing that a program can see.
    ///
    /// A full collection is left to the next poll. So one happens only while every compiled frame is
    /// in a call after which it can exit, and need not keep alive what only its code names.
    pub fn collect_in_compiled_code(&mut self) {
        if self.heap.wants_minor_collection() {
            self.collect_from_roots(Collection::MinorOnly);
        }
        self.reset_stack_limit();
    }

    /// Calls any value for compiled code, in the compiled convention. The
    /// outcome may be a tail call of compiled code.
    ///
    /// # Safety
    /// The caller is the machine's compiler, within an activation.
    #[inline]
    pub unsafe fn call_from_compiled(
        &mut self,
        callee: Value,
        call: CallWord,
        args: [Value; REGISTER_ARGS],
    ) -> Outcome {
        let floor = self.push_call(callee, call, args);
        let func = floor.top;
        let finish = match Native::of(callee) {
            Some(native) if !native.protects() => {
                self.run_native(native.function, func).map(Finish::Returned)
            }
            _ => {
                let step = Step::Call {
                    func: func as u32,
                    is_tail_call: call.is_tail_call(),
                };
                self.drive(floor.frames, Ok(step), true)
            }
        };
        self.outcome(floor, finish)
    }

    /// [`Vm::call_from_compiled`] for a `callee` that is [`Intrinsic::Yield`](crate::Intrinsic::Yield).
    /// It switches stacks without a further frame, whose return would be mispredicted.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn yield_from_compiled(
        &mut self,
        callee: Value,
        call: CallWord,
        args: [Value; REGISTER_ARGS],
    ) -> Outcome {
        let floor = self.push_call(callee, call, args);
        let first = self.run_native(Vm::yield_arguments, floor.top);
        self.outcome(floor, first.map(Finish::Returned))
    }

    /// Pushes a call that is in the compiled convention, and gives the floor below it.
    #[inline(always)]
    fn push_call(&mut self, callee: Value, call: CallWord, args: [Value; REGISTER_ARGS]) -> Floor {
        let (floor, count) = (self.floor(), call.count());
        let func = floor.top;
        self.thread.make_room(func + 1 + count.max(REGISTER_ARGS));
        let slots = &mut self.thread.slots[func..];
        slots[0] = callee;
        slots[1..=REGISTER_ARGS].copy_from_slice(&args);
        if count > REGISTER_ARGS {
            slots[1 + REGISTER_ARGS..=count].copy_from_slice(&self.transfer[REGISTER_ARGS..count]);
        }
        self.thread.top = func + 1 + count;
        floor
    }

    /// Runs a generic operation, or anything else that can raise an error, for compiled code. After
    /// an error the stacks are as they were, and the error is pending.
    #[inline]
    pub fn operate_for_compiled(
        &mut self,
        operation: impl FnOnce(&mut Vm) -> LuaResult<Value>,
    ) -> Outcome {
        let floor = self.floor();
        let finish = operation(self).and_then(|value| {
            let first = self.push(value);
            self.poll().map(|()| Finish::Returned(first))
        });
        self.outcome(floor, finish)
    }

    /// The heights of the stacks, to be taken before rebuilding frames.
    #[inline(always)]
    pub fn floor(&self) -> Floor {
        Floor {
            frames: self.thread.frames.len(),
            top: self.thread.top,
        }
    }

    /// Pushes a Lua frame and gives the position of its first register.
    /// It never fails or collects, so it may pass the limit of the stack.
    ///
    /// # Safety
    /// When the frame runs, its registers hold what the bytecode has put there by `pc`: a cell or a
    /// constructor's table wherever it uses one. Only [`Vm::run_rebuilt`], or the [`Resume`] of a hot
    /// loop, takes it off the stack.
    pub unsafe fn push_rebuilt_frame(&mut self, rebuilt: &RebuiltFrame<'_>) -> usize {
        let prototype = Prototype::of(rebuilt.closure);
        let function = prototype.function();
        let mut frame = Frame::new(FrameKind::Lua, self.push(rebuilt.closure));
        if function.is_vararg {
            self.thread.push_all(rebuilt.varargs);
            frame.base = self.push(rebuilt.closure) as u32 + 1;
            frame.varargs = rebuilt.varargs.len() as u32;
        }
        frame.ip = prototype.instr(rebuilt.pc);
        frame.is_tail_call = rebuilt.is_tail_call;
        self.thread.push_all(rebuilt.registers);
        let end = frame.base() + usize::from(function.frame_size);
        self.thread.make_room(end);
        if !function.code[rebuilt.pc].takes_open_list() {
            self.thread.set_top(end);
        }
        if let Some(hook) = &mut self.thread.hook {
            hook.forget_frames(self.thread.frames.len());
        }
        self.thread.frames.push(frame);
        frame.base()
    }

    /// Pushes the frame of a `pcall`.
    ///
    /// # Safety
    /// It leaves the stack as one of [`Vm::push_rebuilt_frame`] does.
    pub unsafe fn push_rebuilt_pcall(&mut self) {
        let func = self.push(self.pcall);
        self.push_protected_frame(FrameKind::Pcall, func);
    }

    /// Runs the frames above `floor` until the first of them returns. The outcome may be a tail call
    /// of compiled code.
    ///
    /// # Safety
    /// `floor` was taken just before those frames were rebuilt, and they are as `resume` says. No Rust
    /// frame that a yield would suspend owns anything that needs dropping.
    pub unsafe fn run_rebuilt(&mut self, floor: Floor, resume: Resume) -> Outcome {
        let step = self.resumption(resume);
        let finish = self.drive(floor.frames, step, true);
        self.outcome(floor, finish)
    }

    /// The closure of the frame that [`Compiler::loop_is_hot`](crate::Compiler::loop_is_hot) was
    /// called for, and its registers that can be live.
    pub fn hot_frame(&self) -> (Closure, &[Value]) {
        let frame = self.thread.frame();
        let closure = self
            .thread
            .function_of(frame)
            .as_closure()
            .expect("a Lua frame is running");
        (closure, self.slots_from(frame.base()))
    }

    /// That frame's extra arguments, together with the heap to store them in.
    pub fn heap_and_hot_varargs(&mut self) -> (&mut Heap, &[Value]) {
        let positions = self.thread.frame().vararg_positions();
        (&mut self.heap, &self.thread.slots[positions])
    }

    /// Pushes the marker of an activation that stands for that frame, which stays in place and is
    /// traced. Returns the stack position of its first register.
    ///
    /// # Safety
    /// The caller is [`Compiler::loop_is_hot`](crate::Compiler::loop_is_hot), and leaves the loop
    /// before it returns.
    pub unsafe fn enter_loop(&mut self) -> usize {
        let (closure, _) = self.hot_frame();
        let frame = *self.thread.frame();
        self.thread
            .set_top(frame.base() + usize::from(Prototype::of(closure).function().frame_size));
        self.thread.frame_mut().kind = FrameKind::InCompiledLoop;
        self.thread.activations += 1;
        let marker = Frame::new(FrameKind::Compiled, self.push(closure));
        self.thread.frames.push(marker);
        frame.base()
    }

    /// Pops the marker of [`Vm::enter_loop`] and moves the frame to `pc`. Returns the stack position
    /// of its first register, for [`Vm::set_slot`]. The top is then at the end of the frame: if the
    /// op takes an open list, first move it to the end of that with [`Vm::set_top`].
    ///
    /// # Safety
    /// The marker is the top frame. When the frame runs, its registers are as
    /// [`Vm::push_rebuilt_frame`] requires for `pc`.
    pub unsafe fn leave_loop(&mut self, pc: usize) -> usize {
        self.pop_marker();
        let (prototype, _) = self.thread.position_of(self.thread.frame());
        let frame = self.thread.frame_mut();
        assert_eq!(frame.kind, FrameKind::InCompiledLoop);
        (frame.kind, frame.ip) = (FrameKind::Lua, prototype.instr(pc));
        frame.base()
    }

    fn pop_marker(&mut self) {
        let marker = self.thread.frames.pop().expect("the marker is on top");
        debug_assert_eq!(marker.kind, FrameKind::Compiled);
        self.thread.activations -= 1;
        self.thread.top = marker.origin();
    }

    fn resumption(&mut self, resume: Resume) -> LuaResult<Step> {
        let top = self.thread.top;
        match resume {
            Resume::Run => self.poll_before_op().map(|()| Step::Run),
            Resume::Return(count) => Ok(Step::deliver(top - count)),
            Resume::Unwind => Err(Raised(())),
            Resume::Call(count) => Ok(Step::call(top - count - 1)),
            Resume::TailCall(count) => Ok(Step::Call {
                func: (top - count - 1) as u32,
                is_tail_call: true,
            }),
        }
    }

    /// Takes the end of a run off the stacks, in the compiled convention.
    #[inline(always)]
    fn outcome(&mut self, floor: Floor, finish: LuaResult<Finish>) -> Outcome {
        let top = self.thread.top;
        let outcome = match finish {
            Ok(Finish::Returned(first)) => {
                match top - first {
                    0 | 1 => {}
                    2 => self.transfer[1] = self.slot(first + 1),
                    _ => self.copy_to_transfer(first),
                }
                let value = if top > first {
                    self.slot(first)
                } else {
                    Value::NIL
                };
                Outcome {
                    status: (top - first) as i64,
                    value,
                }
            }
            Ok(Finish::TailCall(func)) => {
                self.copy_to_transfer(func + 1);
                Outcome {
                    status: Outcome::TAIL_CALL - (top - func - 1) as i64,
                    value: self.slot(func),
                }
            }
            Err(Raised(())) => {
                self.unwind_for_compiled(floor);
                Outcome::FAILED
            }
        };
        self.thread.top = floor.top;
        outcome
    }

    fn copy_to_transfer(&mut self, first: usize) {
        let count = self.thread.top - first;
        self.reserve_transfer(count);
        self.transfer[..count].copy_from_slice(&self.thread.slots[first..first + count]);
    }

    #[cold]
    fn unwind_for_compiled(&mut self, floor: Floor) {
        self.thread.frames.truncate(floor.frames);
        // An error that kills a coroutine closes nothing: that waits for `coroutine.close`.
        if self.thread.has_pending_close(floor.top) && self.error_kills_coroutine() {
            while let Some(position) = self
                .thread
                .to_close
                .pop_if(|position| *position >= floor.top)
            {
                self.thread.orphans.push(self.thread.slots[position]);
            }
        }
        self.unwind_to(floor.frames, floor.top);
        self.drain_events();
    }

    /// Whether a call of `callee` from here would run compiled code.
    #[inline]
    pub(crate) fn runs_compiled(&self, callee: Value) -> bool {
        callee
            .as_closure()
            .is_some_and(|closure| Prototype::of(closure).has_compiled_code())
            && self.has_stack_for_compiled_code()
    }

    /// The call budget of the closure at `func` has run out.
    #[inline]
    pub(crate) fn function_is_hot(&mut self, prototype: Prototype, func: usize) {
        if prototype.has_compiled_code() {
            return;
        }
        prototype.set_call_budget(self.call_threshold());
        // SAFETY: it is used only within this method.
        let compiler = unsafe { self.detached_compiler() };
        if let Some(compiler) = compiler.filter(|_| !self.thread.is_hooked) {
            let closure = self
                .slot(func)
                .as_closure()
                .expect("a closure is being called");
            // SAFETY: the closure is about to be called, and the compiler only compiles it.
            unsafe { self.with_large_stack(|vm| compiler.function_is_hot(vm, closure)) };
        }
    }

    pub(crate) fn call_compiled(
        &mut self,
        prototype: Prototype,
        func: usize,
        is_tail_call: bool,
    ) -> LuaResult<Step> {
        // SAFETY: it is used only within this method.
        let compiler =
            unsafe { self.detached_compiler() }.expect("only a compiler gives a prototype code");
        let count = self.thread.top - func - 1;
        if count > REGISTER_ARGS {
            self.copy_to_transfer(func + 1);
        }
        let passed = self.slots_from(func + 1);
        let args = std::array::from_fn(|index| passed.get(index).copied().unwrap_or(Value::NIL));
        self.thread.top = func + 1;
        self.thread.activations += 1;
        self.thread
            .frames
            .push(Frame::new(FrameKind::Compiled, func));
        let call = CallWord::new(count, is_tail_call);
        let outcome = self.during(Activity::Runtime, |vm| {
            // SAFETY: it is the callee's entry, and the arguments and the marker are in place.
            unsafe { compiler.enter(vm, prototype.entry(), vm.slot(func), call, args) }
        });
        self.leave_compiled(outcome)
    }

    /// Pops an activation's marker and takes over its outcome.
    fn leave_compiled(&mut self, outcome: Outcome) -> LuaResult<Step> {
        self.pop_marker();
        if let Some(count) = outcome.tail_call_args() {
            let func = self.push(outcome.value);
            self.thread.push_all(&self.transfer[..count]);
            return Ok(Step::Call {
                func: func as u32,
                is_tail_call: true,
            });
        }
        let count = usize::try_from(outcome.status).map_err(|_| Raised(()))?;
        let origin = self.thread.top;
        if count > 0 {
            self.push(outcome.value);
            self.thread.push_all(&self.transfer[1..count]);
        }
        Ok(Step::deliver(origin))
    }

    /// The budget of the loop whose header the top frame is at has run out.
    pub(crate) fn loop_is_hot(
        &mut self,
        prototype: Prototype,
        pc: usize,
    ) -> LuaResult<Option<Step>> {
        prototype.set_loop_budget(pc, self.loop_threshold());
        let base = self.thread.frame().base();
        // SAFETY: it is used only within this method.
        let Some(compiler) = (unsafe { self.detached_compiler() }) else {
            return Ok(None);
        };
        if !self.has_stack_for_compiled_code() {
            return Ok(None);
        }
        self.thread.top = base + usize::from(prototype.function().live_registers[pc]);
        self.during(Activity::Runtime, |vm| {
            // SAFETY: the top frame is at this loop's header, and there is native stack.
            unsafe { compiler.loop_is_hot(vm, prototype, pc) }
        })
        .map(|resume| self.resumption(resume))
        .transpose()
    }
}
