//! The Rust functions that compiled code calls.

use super::{
    Extent, Frame, Interpreter, Jit, Outcome,
    engine::{Engine, Fault, Links, PARAMS, RESULTS, Resumption, Stubs, status},
    layout::Decoded,
};
use crate::{RebuiltFrames, Units, bytecode::Flow};
use scuttle_cranelift::{Abi, Width};
use scuttle_deopt::{Heap, ObjectHeader, Output, Place, Unboxed};
use scuttle_ir::{Resume, Shape};
use smallvec::SmallVec;
use std::{
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    ptr,
};

/// A status and a value, in registers.
#[repr(C)]
pub(super) struct Answer(i64, u64);

/// `None` if the system gives no executable memory.
pub(super) fn stubs<V: Interpreter>(machine: &V, engine: &Engine<V>) -> Option<Stubs> {
    let offset = |field: *const ()| {
        let offset = field.addr().checked_sub(ptr::from_ref(machine).addr());
        let offset = offset
            .filter(|&it| it < size_of::<V>())
            .and_then(|it| i32::try_from(it).ok());
        offset.expect("the `Jit` must be a field of its machine, and not behind a pointer")
    };
    let jit = machine.jit();
    let abi = Abi::new(
        Width::OneWord,
        offset(ptr::from_ref(&jit.state).cast()),
        rebuild::<V>,
    )
    .with_stack_limit(offset(ptr::from_ref(&jit.stack_limit).cast()));
    let stubs = engine.tiers.make_stubs(|backend, space| {
        let [call, resume, unwind] =
            [call::<V> as *const (), resume::<V> as _, unwind::<V> as _].map(|it| it as usize);
        Ok(Stubs {
            abi,
            enter: backend.entry(space, abi, PARAMS, RESULTS)?,
            interpret: backend.callback(space, abi, call, PARAMS, RESULTS)?,
            resume: backend.callback(space, abi, resume, &[], RESULTS)?,
            unwind: backend.callback(space, abi, unwind, &[], RESULTS)?,
        })
    });
    let warn = |error: &scuttle_cranelift::Error| tracing::warn!(%error, "nothing is compiled");
    stubs.inspect_err(warn).ok()
}

impl Answer {
    fn returned(value: impl Into<u64>) -> Self {
        Self(status::RETURNED, value.into())
    }
}

/// Does `work` for compiled code, which learns of an error or a panic from the status.
fn answer<V: Interpreter>(
    engine: &Engine<V>,
    work: impl FnOnce() -> Result<Answer, V::Error>,
) -> Answer {
    let fault = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(answer)) => return answer,
        Ok(Err(error)) => Fault::Error(error),
        Err(payload) => Fault::Panic(payload),
    };
    engine.error.set(Some(fault));
    Answer(status::FAILED, engine.layout.default)
}

pub(super) fn finish<V: Interpreter>(
    machine: &mut V,
    frame: Frame<V>,
) -> Result<V::Value, V::Error> {
    match machine.interpret(frame, Extent::Function)? {
        Outcome::Returned(value) => Ok(value),
        Outcome::Paused(frame) => {
            panic!("the interpreter has paused {frame:?}, which it was to finish")
        }
    }
}

pub(super) extern "C" fn allocate<V: Interpreter>(machine: &mut V, bytes: usize) -> *mut u8 {
    allocate_with(machine, bytes, &mut [])
}

fn allocate_with<V: Interpreter>(machine: &mut V, bytes: usize, roots: &mut [u64]) -> *mut u8 {
    let engine = machine.jit().engine();
    engine.allocating.set(Some(roots));
    let memory = machine.allocate(bytes);
    engine.allocating.set(None);
    memory
}

/// Passes the engine's error on, in place of a compiled frame that has no handler for it.
extern "C" fn unwind<V: Interpreter>(machine: &mut V) -> Answer {
    Answer(status::FAILED, machine.jit().engine().layout.default)
}

/// Calls a function that has no code, or whose code has found too little stack.
extern "C" fn call<V: Interpreter>(machine: &mut V, units: &Units<Links<V>>) -> Answer {
    let (engine, function, flow) = (machine.jit().engine(), units.function(), units.flow());
    let frame = engine.frame_from_buffer((function, flow), 0, |slot| flow.is_live(0, slot));
    answer(&engine, || Jit::call(machine, frame).map(Answer::returned))
}

/// Has the interpreter do one operation on the slots in the buffer.
pub(super) extern "C" fn step<V: Interpreter>(
    machine: &mut V,
    units: &Units<Links<V>>,
    position: usize,
) -> Answer {
    let engine = machine.jit().engine();
    let outer = engine.stepping.replace(Some((units.function(), position)));
    let answer = answer(&engine, || checked_step(machine, &engine, units, position));
    engine.stepping.set(outer);
    answer
}

fn checked_step<V: Interpreter>(
    machine: &mut V,
    engine: &Engine<V>,
    units: &Units<Links<V>>,
    position: usize,
) -> Result<Answer, V::Error> {
    let (function, flow) = (units.function(), units.flow());
    let inputs = flow.inputs(position);
    let frame = engine.frame_from_buffer((function, flow), position, |slot| inputs.contains(slot));
    let wrong = |what: &str| -> ! {
        panic!("operation {position} of {function:?} {what}, which its description does not say")
    };
    let before: SmallVec<[u64; 16]> = frame.slots.iter().map(|&it| it.into()).collect();
    let is_object = |word| matches!(engine.layout.decode(word), Decoded::Object);
    Ok(match machine.interpret(frame, Extent::Operation)? {
        Outcome::Returned(_) if !flow.operation(position).returns => wrong("returns"),
        Outcome::Returned(value) => Answer(status::FRAME_RETURNED, value.into()),
        Outcome::Paused(Frame {
            position: next,
            slots,
            ..
        }) => {
            if !flow.successors(position).any(|it| it == next) || slots.len() != flow.height(next) {
                wrong(&format!("goes on at {next} with {} slots", slots.len()));
            }
            for (slot, (&new, old)) in slots.iter().zip(before).enumerate() {
                // A collection may have moved an object.
                let is_kept = new.into() == old || (is_object(new.into()) && is_object(old));
                if !is_kept && !flow.may_write(position, slot) {
                    wrong(&format!("writes slot {slot}"));
                }
            }
            engine.fill_buffer(&slots);
            Answer(next as i64, engine.layout.default)
        }
    })
}

/// The first half of an exit: moves its frames to the engine.
///
/// # Safety
/// An exit of the machine's compiled code calls it.
unsafe extern "C" fn rebuild<V: Interpreter>(context: *mut u8) {
    // SAFETY: the context is the machine, which nothing else uses meanwhile.
    let machine = unsafe { &mut *context.cast::<V>() };
    let engine = machine.jit().engine();
    // SAFETY: this is the handler, and the exit is not kept.
    let exit = unsafe { engine.tiers.taken_exit() };
    let Ok(rebuilt) = engine.tiers.rebuild(
        &exit,
        &mut Materializer {
            machine,
            engine: &engine,
        },
    );
    let base = engine.frames.borrow().len();
    let result = take_frames(&engine, &rebuilt);
    let is_from_loop = exit.is_from_loop();
    engine.resumption.set(Some(Resumption {
        base,
        is_from_loop,
        result,
    }));
}

/// Gives what the innermost frame waits for, if it does.
fn take_frames<V: Interpreter>(
    engine: &Engine<V>,
    rebuilt: &RebuiltFrames<Links<V>>,
) -> Option<Result<V::Value, Fault<V>>> {
    let mut frames = engine.frames.borrow_mut();
    for frame in rebuilt.iter() {
        let function = frame.function.expect("every function has bytecode");
        let (units, position) = (engine.units(function), frame.position);
        let height = match frame.resume {
            Resume::Retry => units.flow().height(position),
            _ => units.flow().base(position),
        };
        let word = |slot| {
            frame
                .slots
                .get(slot)
                .copied()
                .flatten()
                .unwrap_or(engine.layout.default)
        };
        let slots = (0..height).map(|slot| word(slot).into()).collect();
        frames.push(Frame {
            function,
            position,
            slots,
        });
    }
    let &[Output::Raw(code), Output::Tagged(value)] = rebuilt.results() else {
        return None;
    };
    match code.word() as i64 {
        status::FAILED => Some(Err(engine
            .error
            .take()
            .expect("a failure leaves its error"))),
        status::RETURNED => Some(Ok(value.into())),
        status::FRAME_RETURNED => frames.pop().map(|_| Ok(value.into())),
        next => {
            let frame = frames.last_mut().expect("an exit has a frame");
            let units = engine.units(frame.function);
            let (flow, next) = (units.flow(), next as usize);
            frame
                .slots
                .resize(flow.height(next), engine.layout.default.into());
            for (slot, value) in frame.slots.iter_mut().enumerate() {
                if flow.may_write(frame.position, slot) {
                    *value = engine.buffer[slot].get().into();
                }
            }
            frame.position = next;
            None
        }
    }
}

/// The second half, once the compiled frame is gone: finishes each frame, innermost first. That of a
/// loop goes back to the interpreter that entered it.
extern "C" fn resume<V: Interpreter>(machine: &mut V) -> Answer {
    let engine = machine.jit().engine();
    let resumption = engine.resumption.take();
    let resumption = resumption.expect("an exit has just been taken");
    let base = resumption.base;
    let answer = answer(&engine, || finish_frames(machine, &engine, resumption));
    if answer.0 == status::FAILED {
        engine.frames.borrow_mut().truncate(base);
    }
    answer
}

fn finish_frames<V: Interpreter>(
    machine: &mut V,
    engine: &Engine<V>,
    Resumption {
        base,
        is_from_loop,
        result,
    }: Resumption<V>,
) -> Result<Answer, V::Error> {
    let mut result = result.map(|it| it.map_err(Fault::into_error));
    while engine.frames.borrow().len() > base {
        let mut frame = engine.frames.borrow_mut().pop().expect("there is one");
        match result.take() {
            None => {}
            Some(Ok(value)) => deliver(engine.units(frame.function).flow(), &mut frame, value),
            Some(Err(error)) => match catch(machine, engine, frame, error) {
                Ok(at_handler) => frame = at_handler,
                Err(error) => {
                    result = Some(Err(error));
                    continue;
                }
            },
        }
        if is_from_loop && engine.frames.borrow().len() == base {
            engine.frames.borrow_mut().push(frame);
            return Ok(Answer(status::PAUSED, engine.layout.default));
        }
        result = Some(finish(machine, frame));
    }
    let result = result.expect("the outermost frame has ended");
    result.map(Answer::returned)
}

/// A handler that was not described could read slots that the code has not kept.
fn catch<V: Interpreter>(
    machine: &mut V,
    engine: &Engine<V>,
    frame: Frame<V>,
    error: V::Error,
) -> Result<Frame<V>, V::Error> {
    let (function, position) = (frame.function, frame.position);
    let frame = machine.catch(frame, error)?;
    let (units, handler) = (engine.units(function), (frame.position, frame.slots.len()));
    assert!(
        units.flow().handlers(position).any(|it| it == handler),
        "operation {position} of {function:?} fails to {frame:?}, which its description does not say"
    );
    Ok(frame)
}

/// Finishes an operation that has made a call.
fn deliver<V: Interpreter>(flow: &Flow, frame: &mut Frame<V>, value: V::Value) {
    match flow.writes(frame.position).next() {
        Some(slot) => frame.slots[slot] = value,
        None if flow.operation(frame.position).pushes == 1 => frame.slots.push(value),
        None => {}
    }
    frame.position += 1;
}

/// The machine's heap, while an exit's frames are rebuilt.
struct Materializer<'a, V: Interpreter> {
    machine: &'a mut V,
    engine: &'a Engine<V>,
}

impl<V: Interpreter> Materializer<'_, V> {
    fn object_tag(&self) -> u64 {
        self.engine
            .layout
            .objects
            .expect("code allocates only what the layout declares")
            .bits
    }
}

impl<V: Interpreter> Heap for Materializer<'_, V> {
    type Value = u64;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> u64 {
        bits as u64
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [u64]) -> Result<u64, Infallible> {
        Ok(self
            .engine
            .layout
            .encode(value)
            .expect("code boxes only what the layout declares"))
    }

    fn allocate_object(
        &mut self,
        header: &ObjectHeader,
        roots: &mut [u64],
    ) -> Result<u64, Infallible> {
        let layout = &self.engine.layout;
        let fields = layout.fields(Shape(header.shape));
        let words =
            layout.word_of(fields.expect("code allocates only what the layout declares")) as usize;
        let memory = allocate_with(self.machine, 8 * words, roots).cast::<u64>();
        for word in 0..words {
            let is_header = layout.has_header && word == 0;
            // SAFETY: the machine has given that many words.
            unsafe {
                memory.add(word).write(if is_header {
                    header.shape.into()
                } else {
                    layout.default
                })
            };
        }
        Ok((memory.expose_provenance() as u64).wrapping_add(self.object_tag()))
    }

    fn store_tagged(&mut self, object: u64, place: Place, value: u64) {
        let address = object.wrapping_sub(self.object_tag()) as usize;
        let word = self.engine.layout.word_of(place.key) as usize;
        // SAFETY: compiled code would have stored there.
        unsafe {
            ptr::with_exposed_provenance_mut::<u64>(address)
                .add(word)
                .write(value)
        };
    }
}
