//! From an exit of compiled code back into the interpreter.

use crate::{
    Jit,
    frames::{self, CALL_SLOT, CLOSURE_SLOT, EXTRAS_SLOT, Extras},
    objects::{self, Materializer},
    report, runtime,
    translate::Why,
    unit::{Code, Entrance, Units},
};
use scuttle::{
    ExitKind,
    backend::{TakenExit, resume_of},
    deopt::{Frame, Output},
    ir::{self, FunctionId},
};
use scuttle_lua_heap::Value;
use scuttle_lua_syntax::{Op, Reg};
use scuttle_lua_vm::{Floor, Outcome, Prototype, RebuiltFrame, Resume, Vm};

/// Frames that have been rebuilt and have not run yet.
#[derive(Clone, Copy)]
pub struct Pending {
    pub floor: Floor,
    pub resume: Resume,
}

/// What the innermost frame of an exit says about it.
struct Cause {
    why: Why,
    function: FunctionId,
    pc: usize,
}

/// Rebuilds the frames of the exit that is being taken.
///
/// # Safety
/// An exit of compiled code calls it, with the machine.
pub unsafe extern "C" fn handle_exit(context: *mut u8) {
    // SAFETY: the context of all compiled code is the machine, which nothing else uses meanwhile.
    let vm = unsafe { &mut *context.cast::<Vm>() };
    // SAFETY: the code is this compiler's, and the machine outlives the exit.
    let jit = unsafe { Jit::of(vm) };
    // SAFETY: this is the handler, and the exit is not kept.
    let exit = unsafe { jit.runtime.space().taken_exit(Jit::state(vm)) };
    let code = jit
        .runtime
        .installed(exit.code())
        .expect("stubs have no exits");
    let cause = jit.rebuild(vm, &exit, &code);
    let listener = jit.audience.as_ref().map(|it| &it.listener);
    if let Some(listener) = listener.filter(|it| it.hears_exits()) {
        listener.exited(
            report::describe_exit(&vm.heap, &exit, cause.why),
            exit.code(),
        );
    }
    jit.judge(vm, &exit, &code, cause);
}

/// Runs the frames that [`handle_exit`] has rebuilt for a function.
///
/// # Safety
/// Compiled code calls it, straight after that exit.
pub unsafe extern "C" fn resume(vm: &mut Vm) -> Outcome {
    // SAFETY: the code is this compiler's, and the exit has left this floor and these frames.
    let outcome = unsafe {
        let Pending { floor, resume } = Jit::of(vm).take_pending(vm);
        vm.run_rebuilt(floor, resume)
    };
    runtime::pad_tail_call(vm, outcome)
}

impl Jit {
    pub(crate) fn take_pending(&self, vm: &mut Vm) -> Pending {
        vm.renew_allowance();
        self.pending.take().expect("an exit has just been taken")
    }

    fn rebuild(&self, vm: &mut Vm, exit: &TakenExit, code: &Code) -> Cause {
        let constants = &code.payload().constants;
        let mut deoptimizer = self.deoptimizer.borrow_mut();
        let Ok(rebuilt) = deoptimizer.rebuild(
            &self.runtime,
            exit,
            &mut Materializer {
                heap: &mut vm.heap,
                constants,
            },
        );

        let mut is_in_place = code.payload().entrance != Entrance::Call;
        let floor = vm.floor();
        let outcome = match *rebuilt.results() {
            [Output::Raw(status), Output::Tagged(value)] => Some(Outcome {
                status: status.word() as i64,
                value,
            }),
            _ => None,
        };
        let (why, pc) = Why::decode(rebuilt.translation().reason());
        let mut cause = Cause {
            why,
            function: FunctionId(0),
            pc,
        };
        let mut resume = Resume::Run;
        let mut values = self.scratch.borrow_mut();
        let mut frames = rebuilt.frames().peekable();
        while let Some(Frame { header, slots, .. }) = frames.next() {
            cause.function = FunctionId(header.function);
            values.clear();
            values.extend(slots.iter().map(|slot| slot.unwrap_or(Value::NIL)));
            let mut returned = outcome.filter(|_| frames.peek().is_none());
            match resume_of(header.resume) {
                ir::Resume::Invoke => {
                    values.iter().for_each(|&value| _ = vm.push(value));
                    let caller = constants.prototype(cause.function);
                    let op = caller.map(|it| it.function().code[header.position as usize]);
                    resume = match op {
                        Some(Op::TailCall { .. }) => Resume::TailCall(values.len() - 1),
                        _ => Resume::Call(values.len() - 1),
                    };
                }
                // SAFETY: the frames are left pending, to run when the handler returns.
                ir::Resume::Client(_) => unsafe { vm.push_rebuilt_pcall() },
                _ => {
                    let pc = header.position as usize;
                    let prototype = constants
                        .prototype(cause.function)
                        .expect("it is a Lua frame");
                    if returned.is_some() {
                        cause.pc = pc;
                    }
                    let joined = take_concatenation(prototype, pc, &mut returned);
                    let frame = LuaFrame {
                        prototype,
                        pc: pc + usize::from(joined.is_some()),
                    };
                    // SAFETY: the slots are this frame's state, the outermost frame of loop code is the
                    // one that entered it, and the frames are left pending.
                    let base = unsafe {
                        match std::mem::take(&mut is_in_place) {
                            true => frame.overwrite(vm, slots),
                            false => frame.push(vm, &values),
                        }
                    };
                    if let Some((dst, value)) = joined {
                        vm.set_slot(base + dst.index(), value);
                    }
                }
            }
            if let Some(outcome) = returned {
                resume = push_results(vm, outcome);
            }
        }
        if let Some(outcome) = outcome {
            let is_expected = outcome.status < 0 || exit.code().is_invalidated();
            cause.why = if is_expected {
                Why::Finished
            } else {
                Why::Callee
            };
        }
        self.pending.set(Some(Pending { floor, resume }));
        cause
    }

    /// Gives up code that keeps exiting, so that it is compiled again with what has been learned.
    fn judge(&self, vm: &mut Vm, exit: &TakenExit, code: &Code, cause: Cause) {
        tracing::debug!(why = ?cause.why, function = cause.function.0, pc = cause.pc, forced = exit.is_forced(), "deopt");
        if exit.is_forced() {
            self.schedule_forced_exit(vm);
        }
        let kind = match cause.why {
            Why::Feedback | Why::Presumption | Why::Callee => ExitKind::Failed,
            Why::Finished | Why::Interrupt | Why::Garbage => ExitKind::Expected,
        };
        let Some(retired) = self.runtime.count_exit(exit, kind) else {
            return;
        };
        retired.payload().unlink();
        let payload = code.payload();
        if let Some(prototype) = payload
            .constants
            .prototype(cause.function)
            .filter(|_| cause.why != Why::Callee)
        {
            Units::of(&prototype).strike(
                cause.pc,
                payload.serial,
                self.attempts.get(),
                cause.why == Why::Presumption,
            );
        }
    }
}

/// The register and the result of a whole concatenation that has `returned`. The interpreter does
/// one in steps, so the frame goes on at the next op instead.
fn take_concatenation(
    prototype: Prototype,
    pc: usize,
    returned: &mut Option<Outcome>,
) -> Option<(Reg, Value)> {
    let Op::Concat { dst, .. } = prototype.function().code[pc] else {
        return None;
    };
    Some((dst, returned.take_if(|outcome| outcome.status >= 0)?.value))
}

struct LuaFrame {
    prototype: Prototype,
    pc: usize,
}

impl LuaFrame {
    /// Pushes the frame, and gives the position of its first register.
    ///
    /// # Safety
    /// `slots` is the state of this frame at an exit, and the frame runs when the exit ends.
    unsafe fn push(self, vm: &mut Vm, slots: &[Value]) -> usize {
        let closure = slots[CLOSURE_SLOT]
            .as_closure()
            .expect("a frame has its closure");
        let extras = self.extras(|| Some(slots[EXTRAS_SLOT]));
        let varargs = match extras {
            // SAFETY: the array is from `pack`, and pushing does not collect.
            Extras::Packed(array) => unsafe { objects::unpack(array) },
            Extras::Listed(_) => &slots[EXTRAS_SLOT + 1..extras.end()],
            Extras::None | Extras::InInterpreter => &[],
        };
        let frame = RebuiltFrame {
            closure,
            pc: self.pc,
            registers: &slots[extras.end()..],
            varargs,
            is_tail_call: frames::is_tail_call(Some(slots[CALL_SLOT])),
        };
        // SAFETY: a frame state holds every live register.
        unsafe { vm.push_rebuilt_frame(&frame) }
    }

    fn extras(&self, slot: impl FnOnce() -> Option<Value>) -> Extras {
        match self.prototype.function().is_vararg {
            true => Extras::of(slot()),
            false => Extras::None,
        }
    }

    /// The same for the frame that entered loop code, which is still there.
    ///
    /// # Safety
    /// As for `push`, and the loop's marker is the top frame.
    unsafe fn overwrite(self, vm: &mut Vm, slots: &[Option<Value>]) -> usize {
        let function = self.prototype.function();
        // SAFETY: the marker is on top, and the registers that the code has changed are set below.
        let base = unsafe { vm.leave_loop(self.pc) };
        let registers = &slots[self.extras(|| None).end()..];
        if function.code[self.pc].takes_open_list() {
            vm.set_top(base + registers.len().max(function.live_registers[self.pc].into()));
        }
        for (position, value) in (base..).zip(registers) {
            if let Some(value) = *value {
                vm.set_slot(position, value);
            }
        }
        base
    }
}

fn push_results(vm: &mut Vm, outcome: Outcome) -> Resume {
    let Ok(count) = usize::try_from(outcome.status) else {
        return Resume::Unwind;
    };
    for index in 0..count {
        let value = if index == 0 {
            outcome.value
        } else {
            vm.transfer()[index]
        };
        vm.push(value);
    }
    Resume::Return(count)
}
