//! Calls and returns in general. The interpreter's loop has shortcuts for the common ones.
//!
//! The driver takes one [`Step`] at a time, so Lua functions, `pcall` and most metamethods call each
//! other without using the native stack.

use scuttle_lua_heap::{Closure, Metamethod, Value};
use scuttle_lua_syntax::Want;

use crate::activity::Activity;
use crate::native::Native;
use crate::thread::{Frame, FrameKind};
use crate::{Args, Intrinsic, LuaResult, Prototype, Raised, Vm, limits};

#[derive(Clone, Copy)]
pub(crate) enum Step {
    /// Interpret the top frame, from its current op.
    Run,
    /// Call the value at `func` with those above it.
    Call { func: u32, is_tail_call: bool },
    /// Give the values from `first` to the top to the top frame, as the results of its call.
    Deliver { first: u32 },
    /// Tell the debug hook that the top frame returns the values from `first` to the top, and leave it.
    Leave { first: u32 },
}

impl Step {
    pub(crate) fn call(func: usize) -> Step {
        Step::Call {
            func: func as u32,
            is_tail_call: false,
        }
    }

    pub(crate) fn deliver(first: usize) -> Step {
        Step::Deliver {
            first: first as u32,
        }
    }
}

/// How a run of the driver ended.
pub(crate) enum Finish {
    /// With results from this position to the top.
    Returned(usize),
    /// With a tail call of compiled code, at this position, left for the compiled caller to make.
    TailCall(usize),
}

impl Vm {
    /// Calls the value at `func` with those above it, and leaves the results in their place.
    /// Returns how many there are. It can run Lua code, which cannot yield if a native function is
    /// the caller.
    pub fn call(&mut self, func: usize, want: Want) -> LuaResult<usize> {
        let barrier = usize::from(matches!(
            self.thread.frame().kind,
            FrameKind::Native | FrameKind::Catch | FrameKind::Finalizer | FrameKind::Hook
        ));
        self.thread.yield_barriers += barrier;
        // SAFETY: the barrier forbids a yield, unless the caller is the interpreter or the compiler,
        // whose frames own nothing that needs dropping.
        let result = unsafe { self.call_yieldable(func, want) };
        self.thread.yield_barriers -= barrier;
        result
    }

    /// [`Vm::call`], but the callee may yield.
    ///
    /// # Safety
    /// The native function that calls it owns nothing that needs dropping, since the stack of a
    /// suspended coroutine can be discarded without unwinding.
    pub unsafe fn call_yieldable(&mut self, func: usize, want: Want) -> LuaResult<usize> {
        self.thread.assert_in_frame(func);
        assert!(func < self.thread.top, "there is nothing to call");
        self.enter_from_rust()?;
        let result = self.call_uncounted(func, want);
        self.thread.native_depth -= 1;
        result
    }

    /// Calls the handler of an operator. The interpreter's own calls of one nest to the limit of the
    /// value stack, so those for compiled code are not counted either: when native stack runs low,
    /// the interpreter takes over.
    pub(crate) fn call_handler(&mut self, handler: Value, args: &[Value]) -> LuaResult<Value> {
        if self.thread.frame().kind != FrameKind::Compiled {
            return self.call_value(handler, args);
        }
        let func = self.push(handler);
        self.thread.push_all(args);
        self.call_uncounted(func, Want::Exactly(1))?;
        Ok(self.thread.pop())
    }

    fn call_uncounted(&mut self, func: usize, want: Want) -> LuaResult<usize> {
        let finish = self.drive(self.thread.frames.len(), Ok(Step::call(func)), false);
        let Finish::Returned(first) = finish? else {
            unreachable!("no tail call was asked for")
        };
        self.thread.shift(first, func);
        if let Want::Exactly(count) = want {
            self.thread.set_top(func + usize::from(count));
        }
        Ok(self.thread.top - func)
    }

    /// Calls `function` and returns its first result, or nil. It can run Lua code.
    pub fn call_value(&mut self, function: Value, args: &[Value]) -> LuaResult<Value> {
        let func = self.push(function);
        self.thread.push_all(args);
        self.call(func, Want::Exactly(1))?;
        Ok(self.thread.pop())
    }

    /// Counts a call from Rust; the caller takes the count back.
    pub(crate) fn enter_from_rust(&mut self) -> LuaResult<()> {
        if self.thread.native_depth == 0 {
            self.adopt_native_stack();
        }
        let limit = limits::NATIVE_DEPTH + self.thread.spare_depth();
        if self.thread.native_depth >= limit || !self.has_stack_for_rust() {
            return Err(self.overflow("C stack overflow"));
        }
        self.thread.native_depth += 1;
        Ok(())
    }

    /// Takes steps until only `floor` frames are left.
    pub(crate) fn drive(
        &mut self,
        floor: usize,
        step: LuaResult<Step>,
        may_tail_call: bool,
    ) -> LuaResult<Finish> {
        self.during(Activity::Interpreter, |vm| {
            vm.take_steps(floor, step, may_tail_call)
        })
    }

    #[inline(always)]
    fn take_steps(
        &mut self,
        floor: usize,
        mut step: LuaResult<Step>,
        may_tail_call: bool,
    ) -> LuaResult<Finish> {
        loop {
            self.drain_events();
            let at_floor = self.thread.frames.len() == floor;
            step = match step {
                Ok(Step::Run) => self.run(),
                Ok(Step::Call {
                    func,
                    is_tail_call: true,
                }) if at_floor && may_tail_call && self.runs_compiled(self.slot(func as usize)) => {
                    return Ok(Finish::TailCall(func as usize));
                }
                Ok(Step::Call { func, is_tail_call }) => {
                    self.start_call(func as usize, is_tail_call)
                }
                Ok(Step::Deliver { first }) if at_floor => {
                    return Ok(Finish::Returned(first as usize));
                }
                Ok(Step::Deliver { first }) => self.deliver(first as usize),
                Ok(Step::Leave { first }) => self.leave_hooked_frame(first as usize),
                Err(raised) => Ok(self.catch(floor, raised)?),
            };
        }
    }

    fn start_call(&mut self, func: usize, is_tail_call: bool) -> LuaResult<Step> {
        let callee = self.slot(func);
        if let Some(closure) = callee.as_closure() {
            return self.call_closure(closure, func, is_tail_call);
        }
        let Some(native) = Native::of(callee) else {
            self.resolve_callable(func)?;
            return Ok(Step::Call {
                func: func as u32,
                is_tail_call,
            });
        };
        let (function, intrinsic) = (native.function, native.intrinsic);
        self.check_stack(self.thread.top)?;
        let args = self.thread.top - func - 1;
        match intrinsic {
            Some(Intrinsic::Pcall) if args >= 1 => {
                self.enter_protected(FrameKind::Pcall, func)?;
                Ok(Step::call(func + 1))
            }
            Some(Intrinsic::Xpcall) if args >= 2 && self.slot(func + 2).is_function() => {
                self.thread.slots.swap(func + 1, func + 2);
                self.enter_protected(FrameKind::Xpcall, func)?;
                Ok(Step::call(func + 2))
            }
            _ => Ok(Step::deliver(self.run_native(function, func)?)),
        }
    }

    /// Their depth is limited because a runaway recursion that catches and rethrows its error at each
    /// level, with a position or a traceback, takes time in the square of the depth.
    fn enter_protected(&mut self, kind: FrameKind, func: usize) -> LuaResult<()> {
        self.push_protected_frame(kind, func);
        if self.thread.protected_calls > limits::PROTECTED_DEPTH + self.thread.spare_depth() {
            return Err(self.overflow("C stack overflow"));
        }
        if self.thread.is_hooked {
            // An error of the hook is not the callee's, so the frame must not catch it yet.
            self.thread.protected_calls -= 1;
            self.thread.frame_mut().kind = FrameKind::Native;
            self.hook_call()?;
            self.thread.frame_mut().kind = kind;
            self.thread.protected_calls += 1;
        }
        Ok(())
    }

    pub(crate) fn push_protected_frame(&mut self, kind: FrameKind, func: usize) {
        self.thread.frames.push(Frame::new(kind, func));
        self.thread.protected_calls += 1;
    }

    /// Puts `__call` handlers before the value at `func` until it is a function.
    pub(crate) fn resolve_callable(&mut self, func: usize) -> LuaResult<()> {
        for _ in 0..limits::META_CHAIN {
            let callee = self.slot(func);
            if callee.is_function() {
                return Ok(());
            }
            let handler = self.metamethod(callee, Metamethod::Call);
            if handler.is_nil() {
                return Err(self.call_error(callee));
            }
            self.thread.shift(func, func + 1);
            self.thread.set(func, handler);
        }
        Err(self.runtime_error("'__call' chain too long; possible loop"))
    }

    fn call_closure(
        &mut self,
        closure: Closure,
        func: usize,
        is_tail_call: bool,
    ) -> LuaResult<Step> {
        let prototype = Prototype::of(closure);
        if prototype.spend_call() && !self.thread.spend_patience() {
            self.function_is_hot(prototype, func);
            if self.runs_compiled(self.slot(func)) {
                return self.call_compiled(prototype, func, is_tail_call);
            }
            self.check_interrupt()?;
        }
        self.push_lua_frame(prototype, func, is_tail_call)?;
        if self.thread.is_hooked {
            self.hook_call()?;
        }
        Ok(Step::Run)
    }

    pub(crate) fn push_lua_frame(
        &mut self,
        prototype: Prototype,
        func: usize,
        is_tail_call: bool,
    ) -> LuaResult<()> {
        let function = prototype.function();
        let params_end = func + 1 + usize::from(function.params);
        let mut frame = Frame {
            ip: prototype.instr(0),
            is_tail_call,
            ..Frame::new(FrameKind::Lua, func)
        };
        let top = self.thread.top.max(params_end);
        if function.is_vararg {
            frame.varargs = (top - params_end) as u32;
            frame.base = top as u32 + 1;
            prototype.saw_extra_arguments(top - params_end);
        }
        self.check_stack(frame.base() + usize::from(function.frame_size))?;
        self.thread.set_top(top);
        if function.is_vararg {
            self.thread.slots.copy_within(func..params_end, top);
            // The originals would keep their objects alive after the parameters are assigned.
            self.thread.slots[func + 1..params_end].fill(Value::NIL);
        }
        self.thread.frames.push(frame);
        Ok(())
    }

    /// Makes the slots below `end` usable, within the limit.
    #[inline]
    pub(crate) fn check_stack(&mut self, end: usize) -> LuaResult<()> {
        if end > limits::STACK_SLOTS && end > self.thread.slot_limit() {
            return Err(self.overflow("stack overflow"));
        }
        self.thread.make_room(end);
        Ok(())
    }

    /// Pops the top frame, with the values from `first` to the top as its results.
    pub(crate) fn leave_frame(&mut self, first: usize) -> Step {
        if self.thread.is_hooked {
            return Step::Leave {
                first: first as u32,
            };
        }
        self.thread.frames.pop();
        Step::deliver(first)
    }

    fn deliver(&mut self, first: usize) -> LuaResult<Step> {
        if self.thread.frame().kind == FrameKind::Lua {
            return self.finish_op(first);
        }
        // The slot below the results is the protected frame's own, or its finished callee's.
        self.thread.set(first - 1, Value::TRUE);
        self.thread.protected_calls -= 1;
        Ok(self.leave_frame(first - 1))
    }

    /// Makes the innermost `pcall` above `floor` return the pending error.
    fn catch(&mut self, floor: usize, raised: Raised) -> LuaResult<Step> {
        if self.thread.yielding.is_some() {
            return Err(raised);
        }
        let Some(offset) = self.thread.frames[floor..]
            .iter()
            .rposition(Frame::protects)
        else {
            return Err(raised);
        };
        let frame = self.thread.frames[floor + offset];
        self.unwind_to(
            floor + offset + 1,
            frame.base() + usize::from(frame.kind == FrameKind::Xpcall),
        );
        self.check_halt()?;
        self.record_catch(floor + offset - 1);
        self.thread.protected_calls -= 1;
        let first = self.push(false);
        let error = self.take_error();
        self.push(error);
        Ok(self.leave_frame(first))
    }
}

/// What runs when `pcall` has nothing to call.
pub(crate) fn refuse_pcall(vm: &mut Vm, _: Args) -> LuaResult<usize> {
    Err(vm.arg_error(0, "value expected"))
}

/// What runs when `xpcall` has no handler.
pub(crate) fn refuse_xpcall(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    Err(vm.type_error(args, 1, "function"))
}
