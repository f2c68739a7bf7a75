//! From an exit of compiled code back into the interpreter.

use crate::{
    Jit,
    client::Lua,
    closing::{Point, hand_over, loop_entry},
    frames::{
        CALL_SLOT, CLOSURE_SLOT, CallSlot, EXTRAS_COUNT_SLOT, EXTRAS_SLOT, Extras, FIRST_EXTRA_SLOT,
    },
    objects::{self, Materializer},
    report, runtime,
    translate::bound_of_marker,
};
use scuttle::{deopt::Output, frontend::RebuiltFrames, ir};
use scuttle_lua_heap::Value;
use scuttle_lua_syntax::Op;
use scuttle_lua_vm::{Floor, Outcome, Prototype, RebuiltFrame, Resume, Vm};

/// Frames that have been rebuilt and have not run yet.
#[derive(Clone, Copy)]
pub struct Pending {
    pub floor: Floor,
    pub resume: Resume,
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
    let exit = unsafe { jit.tiers.taken_exit() };
    let (heap, constants) = (&mut vm.heap, exit.code().payload().constants());
    let Ok(rebuilt) = jit
        .tiers
        .rebuild(&exit, &mut Materializer { heap, constants });
    let floor = vm.floor();
    // SAFETY: the frames are this exit's, and are left pending, to run when the handler returns.
    let resume = unsafe {
        push_frames(
            vm,
            &rebuilt,
            loop_entry(exit.code().payload().entry()),
            &mut jit.scratch.borrow_mut(),
        )
    };
    jit.pending.set(Some(Pending { floor, resume }));
    if let Some(reports) = jit.reports.as_ref().filter(|it| it.listener.hears_exits()) {
        let described = report::describe_exit(&vm.heap, exit.taken(), rebuilt.reason());
        let described = described.with_fallback_runs(rebuilt.fallback_runs());
        reports.listener.exited(described, exit.code().code());
    }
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
}

/// Puts the frames on the interpreter's stack, and says how the innermost goes on. If they are from
/// loop code, the outermost is there already.
///
/// # Safety
/// They are those of the exit that is being taken, and run when it ends.
unsafe fn push_frames(
    vm: &mut Vm,
    rebuilt: &RebuiltFrames<Lua>,
    loop_entry: Option<usize>,
    scratch: &mut Vec<Value>,
) -> Resume {
    let mut returned = match *rebuilt.results() {
        [Output::Raw(status), Output::Tagged(value)] => {
            let status = status.word() as i64;
            Some(Outcome { status, value })
        }
        _ => None,
    };
    let innermost = rebuilt.iter().len() - 1;
    for (depth, frame) in rebuilt.iter().enumerate() {
        let Some(prototype) = frame.function else {
            // SAFETY: `pcall` is the only function without bytecode that has a frame.
            unsafe { vm.push_rebuilt_pcall() };
            continue;
        };
        // The interpreter concatenates in steps, so after a whole one the frame goes on at the next op.
        let joined = match prototype.function().code[frame.position] {
            Op::Concat { dst, .. } if depth == innermost => returned
                .take_if(|it| it.status >= 0)
                .map(|it| (dst, it.value)),
            _ => None,
        };
        let pc = frame.position + usize::from(joined.is_some());
        let (slots, loop_entry) = (
            without_padding(frame.slots),
            loop_entry.filter(|_| depth == 0),
        );
        // SAFETY: the slots are this frame's state, and the caller promises the rest.
        let base = unsafe {
            if loop_entry.is_some() {
                overwrite_frame(vm, prototype, pc, slots)
            } else {
                scratch.clear();
                scratch.extend(slots.iter().map(|slot| slot.unwrap_or(Value::NIL)));
                push_frame(vm, prototype, pc, scratch)
            }
        };
        let point = Point {
            pc: frame.position,
            is_waiting: frame.resume != ir::Resume::Retry,
            loop_entry,
        };
        hand_over(
            vm,
            (prototype.function(), base),
            point,
            CallSlot(slots[CALL_SLOT]),
        );
        if let Some((dst, value)) = joined {
            vm.set_slot(base + dst.index(), value);
        }
    }
    returned.map_or(Resume::Run, |outcome| push_results(vm, outcome))
}

/// If `slots` end in a list of bounded length, takes off what is not among its values.
fn without_padding(slots: &[Option<Value>]) -> &[Option<Value>] {
    if let [rest @ .., Some(count), Some(marker)] = slots
        && let Some(bound) = bound_of_marker(marker.bits())
    {
        return &rest[..rest.len() - bound + count_in(*count)];
    }
    slots
}

fn count_in(slot: Value) -> usize {
    slot.as_small_integer().expect("it is a count") as usize
}

/// Gives the position of the new frame's first register.
///
/// # Safety
/// `slots` is the state of this frame at an exit, and the frame runs when the exit ends.
unsafe fn push_frame(vm: &mut Vm, prototype: Prototype, pc: usize, slots: &[Value]) -> usize {
    let extras = Extras::of(prototype, || Some(slots[EXTRAS_SLOT]));
    let frame = RebuiltFrame {
        closure: slots[CLOSURE_SLOT]
            .as_closure()
            .expect("a frame has its closure"),
        pc,
        registers: &slots[extras.end()..],
        varargs: match extras {
            // SAFETY: the array is from `pack`, and pushing does not collect.
            Extras::Packed(array) => unsafe { objects::unpack(array) },
            Extras::Listed(_) => &slots[FIRST_EXTRA_SLOT..][..count_in(slots[EXTRAS_COUNT_SLOT])],
            Extras::None | Extras::InInterpreter => &[],
        },
        is_tail_call: CallSlot(Some(slots[CALL_SLOT])).is_tail_call(),
    };
    // SAFETY: a frame state holds every live register.
    unsafe { vm.push_rebuilt_frame(&frame) }
}

/// The same for the frame that entered loop code, which is still there.
///
/// # Safety
/// As for `push_frame`, and the loop's marker is the top frame.
unsafe fn overwrite_frame(
    vm: &mut Vm,
    prototype: Prototype,
    pc: usize,
    slots: &[Option<Value>],
) -> usize {
    let function = prototype.function();
    // SAFETY: the marker is on top, and the registers that the code has changed are set below.
    let base = unsafe { vm.leave_loop(pc) };
    let registers = &slots[Extras::of(prototype, || None).end()..];
    if function.code[pc].takes_open_list() {
        vm.set_top(base + registers.len().max(function.live_registers[pc].into()));
    }
    for (position, value) in (base..).zip(registers) {
        if let Some(value) = *value {
            vm.set_slot(position, value);
        }
    }
    base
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
