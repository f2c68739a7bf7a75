//! Handlers for calls and returns. Those between interpreted functions, and calls of native
//! functions, stay in the loop.

use scuttle_lua_heap::Value;

use super::{Core, Exit, Flow};
use crate::call::Step;
use crate::instr::{Code, OPEN};
use crate::native::Native;
use crate::thread::{Frame, FrameKind, Wanted};
use crate::{Intrinsic, Prototype, Vm};

impl Core<'_> {
    #[inline(always)]
    pub(super) fn note_callee(&mut self, callee: Value) {
        let i = self.instr();
        if callee != i.value.get() && callee.shape() != Some(i.cached_shape()) {
            self.vm.record_callee(&i, callee);
        }
    }

    #[inline(always)]
    pub(super) fn call(&mut self, count: usize) -> Flow {
        let i = self.instr();
        self.note_callee(self.get(i.a));
        self.invoke(i.a, count, Wanted(i.c), true)
    }

    /// Calls the value in `func`. Only a `Call` op has the feedback of intrinsics.
    #[inline(always)]
    pub(super) fn invoke(
        &mut self,
        func: u8,
        count: usize,
        wanted: Wanted,
        is_call_op: bool,
    ) -> Flow {
        self.save_ip();
        let (callee, origin) = (self.get(func), self.position(func));
        if let Some(closure) = callee.as_closure() {
            let prototype = Prototype::of(closure);
            if self.fits(prototype, origin) && self.stays_interpreted(prototype) {
                self.push_frame(Frame {
                    wanted,
                    ..Frame::new(FrameKind::Lua, origin)
                });
                self.base = self.base.wrapping_add(usize::from(func) + 1);
                return self.start(prototype, count);
            }
        }
        self.vm.thread.top = origin + 1 + count;
        if let Some(first) = self.call_native(callee, func, count, is_call_op)? {
            let (source, count) = (self.slot_pointer(first), self.vm.thread.top - first);
            return self.take_results(source, count, origin, wanted);
        }
        match callee.as_closure().map(Prototype::of) {
            Some(prototype) if self.stays_interpreted(prototype) => {
                self.vm
                    .push_lua_frame(prototype, origin, false)
                    .map_err(|_| Exit::Raised)?;
                self.frame().wanted = wanted;
                self.load_frame();
                Ok(())
            }
            _ => {
                let first = call_compiled(self.vm, origin)?;
                self.load_base();
                let (source, count) = (self.slot_pointer(first), self.vm.thread.top - first);
                self.take_results(source, count, origin, wanted)
            }
        }
    }

    /// Runs `callee` if it is an ordinary native function, and gives the position of its results.
    #[inline(always)]
    fn call_native(
        &mut self,
        callee: Value,
        func: u8,
        count: usize,
        records: bool,
    ) -> Result<Option<usize>, Exit> {
        let (i, Some(native)) = (self.instr(), Native::of(callee)) else {
            return Ok(None);
        };
        let intrinsic = native
            .intrinsic
            .filter(|&it| records && it != Intrinsic::Yield);
        if let Some(intrinsic) = intrinsic {
            // SAFETY: they are the op's operands, and only the feedback changes.
            let args = unsafe { self.registers(func, 1, count) };
            self.vm.record_intrinsic(&i, intrinsic, args);
        }
        if native.protects() {
            return Ok(None);
        }
        let origin = self.position(func);
        let first = self
            .vm
            .run_native(native.function, origin)
            .map_err(|_| Exit::Raised)?;
        if self.vm.thread.is_hooked {
            self.vm.exit_position = first;
            return Err(Exit::Returned);
        }
        self.load_base();
        if intrinsic.is_some() {
            i.saw_result(
                self.vm
                    .slots_from(first)
                    .first()
                    .copied()
                    .unwrap_or(Value::NIL),
            );
        }
        Ok(Some(first))
    }

    /// Counts a call of `prototype`, and tells whether it need not go to the driver.
    #[inline(always)]
    fn stays_interpreted(&mut self, prototype: Prototype) -> bool {
        !prototype.spend_call() || self.vm.keeps_interpreting(prototype)
    }

    /// Finishes the current op with the results of its call, from `first` to the top, if it is a
    /// plain call.
    #[inline(always)]
    pub(super) fn finish_call(&mut self, first: usize) -> Flow {
        let (i, count) = (self.instr(), self.vm.thread.top - first);
        match i.code {
            Code::Call | Code::CallOpen => {
                let (source, to) = (self.slot_pointer(first), self.position(i.a));
                self.take_results(source, count, to, Wanted(i.c))
            }
            Code::TailCall => self.leave(first, count),
            _ => {
                self.vm.exit_position = first;
                Err(Exit::Returned)
            }
        }
    }

    /// Whether a frame of `prototype` can start at `origin` as the stack is.
    #[inline(always)]
    fn fits(&self, prototype: Prototype, origin: usize) -> bool {
        let data = prototype.data();
        !data.is_vararg && origin + usize::from(data.frame_size) < self.vm.thread.slots.len()
    }

    #[inline(always)]
    fn push_frame(&mut self, frame: Frame) {
        let frames = &mut self.vm.thread.frames;
        debug_assert!(frames.len() < frames.capacity());
        // SAFETY: there is capacity for a frame in each slot.
        unsafe {
            frames.as_mut_ptr().add(frames.len()).write(frame);
            frames.set_len(frames.len() + 1);
        }
    }

    #[inline(always)]
    fn pop_frame(&mut self) {
        let frames = &mut self.vm.thread.frames;
        // SAFETY: the running frame is there, and frames need no dropping.
        unsafe { frames.set_len(frames.len() - 1) };
    }

    /// Begins the top frame, which has `count` arguments.
    #[inline(always)]
    fn start(&mut self, prototype: Prototype, count: usize) -> Flow {
        self.fill_nil(0, count..prototype.data().params.into());
        self.ip = prototype.data().code.as_ptr();
        Ok(())
    }

    #[inline(always)]
    pub(super) fn tail_call(&mut self) -> Flow {
        let i = self.instr();
        let count = if i.b == OPEN {
            self.open_length(i.a) - 1
        } else {
            i.b.into()
        };
        let (callee, origin) = (self.get(i.a), self.frame().origin());
        self.note_callee(callee);
        if let Some(prototype) = callee.as_closure().map(Prototype::of)
            && self.fits(prototype, origin)
            && self.stays_interpreted(prototype)
        {
            let destination = self.slot_pointer(origin);
            copy_down(self.base.wrapping_add(i.a.into()), destination, count + 1);
            self.base = destination.wrapping_add(1);
            let frame = self.frame();
            (frame.base, frame.varargs, frame.is_tail_call) = (frame.origin + 1, 0, true);
            return self.start(prototype, count);
        }
        self.save_ip();
        self.vm.thread.top = self.position(i.a) + 1 + count;
        let first = self
            .call_native(callee, i.a, count, true)?
            .ok_or(Exit::General)?;
        self.leave(first, self.vm.thread.top - first)
    }

    /// Returns one value or none, from a function that has no extra arguments.
    #[inline(always)]
    pub(super) fn return_few(&mut self, value: Value, count: usize) -> Flow {
        if self.frame().wanted > Wanted(1) {
            let first = self.position(self.instr().a);
            return self.leave(first, count);
        }
        // SAFETY: the slot below the registers is the function's, where its result goes.
        unsafe { *self.base.sub(1) = value };
        self.pop_frame();
        self.load_frame();
        self.next()
    }

    #[inline(always)]
    pub(super) fn return_list(&mut self) -> Flow {
        let (i, base) = (self.instr(), self.position(0));
        if i.c != 0 && self.vm.thread.has_pending_close(base) {
            return Err(Exit::General);
        }
        let count = if i.b == OPEN {
            self.open_length(i.a)
        } else {
            i.b.into()
        };
        self.leave(base + usize::from(i.a), count)
    }

    /// Returns the `count` values at the stack position `first`.
    #[inline(always)]
    fn leave(&mut self, first: usize, count: usize) -> Flow {
        let Frame {
            wanted,
            origin,
            gives_op_value,
            ..
        } = *self.frame();
        self.pop_frame();
        if wanted == Wanted::ASK_CALLER {
            if gives_op_value {
                let value = if count == 0 {
                    Value::NIL
                } else {
                    self.vm.slot(first)
                };
                self.load_frame();
                self.instr().saw_result(value);
                return self.put(value);
            }
            self.vm.thread.top = first + count;
            self.vm.exit_position = first;
            return Err(Exit::Returned);
        }
        self.load_frame();
        let source = self.slot_pointer(first);
        self.take_results(source, count, origin as usize, wanted)
    }

    /// Finishes the current op, which wants values at the stack position `to`.
    #[inline(always)]
    fn take_results(
        &mut self,
        source: *const Value,
        count: usize,
        to: usize,
        wanted: Wanted,
    ) -> Flow {
        let destination = self.slot_pointer(to);
        let kept = if wanted == Wanted::ALL {
            self.instr().saw_count(count);
            self.vm.thread.top = to + count;
            count
        } else {
            wanted.0.into()
        };
        for offset in 0..kept {
            // SAFETY: both runs are in the stack, and they overlap only if the source is the higher.
            // Volatile keeps a loop of one or two rounds from being vectorized.
            unsafe {
                destination.add(offset).write_volatile(if offset < count {
                    *source.add(offset)
                } else {
                    Value::NIL
                })
            };
        }
        self.next()
    }

    #[inline(always)]
    pub(super) fn vararg(&mut self) -> Flow {
        let (i, extra) = (self.instr(), self.frame().vararg_positions());
        let to = self.position(i.a);
        if Wanted(i.c) == Wanted::ALL && to + extra.len() > self.vm.thread.slots.len() {
            return Err(Exit::General);
        }
        i.saw_count(extra.len());
        let source = self.slot_pointer(extra.start);
        self.take_results(source, extra.len(), to, Wanted(i.c))
    }
}

/// Calls the value at `origin` if it has compiled code, and gives the position of its results. The driver
/// gets any other call, and whatever else the code asks for.
#[inline(never)]
fn call_compiled(vm: &mut Vm, origin: usize) -> Result<usize, Exit> {
    let callee = vm.slot(origin);
    let is_ready = !vm.heap.has_events() && vm.runs_compiled(callee);
    let Some(closure) = callee.as_closure().filter(|_| is_ready) else {
        vm.exit_position = origin;
        return Err(Exit::Call);
    };
    let (position, exit) = match vm.call_compiled(Prototype::of(closure), origin, false) {
        Ok(Step::Deliver { first }) if !vm.thread.is_hooked => return Ok(first as usize),
        Ok(Step::Deliver { first }) => (first, Exit::Returned),
        Ok(Step::Call { func, .. }) => (func, Exit::TailCall),
        Ok(Step::Run | Step::Leave { .. }) => unreachable!("compiled code leaves no frame"),
        Err(_) => return Err(Exit::Raised),
    };
    vm.exit_position = position as usize;
    Err(exit)
}

#[inline(always)]
fn copy_down(source: *const Value, destination: *mut Value, count: usize) {
    for offset in 0..count {
        // SAFETY: as in `take_results`.
        unsafe { destination.add(offset).write_volatile(*source.add(offset)) };
    }
}
