//! Debug hooks.
//!
//! A coroutine that has a hook enters no compiled code, and its compiled frames exit as their calls
//! return. The driver runs it one op at a time and makes all its calls and returns, so neither the
//! interpreter's loop nor compiled code tests for events. A hook that only counts gets a copy of the
//! interpreter's loop, which counts down and stops shortly before the event.

use std::ops::Range;

use scuttle_lua_heap::{Tracer, Value};
use scuttle_lua_syntax::Op;

use crate::call::Step;
use crate::levels::{Level, Place};
use crate::thread::{Frame, FrameKind, Thread};
use crate::{Coroutine, LuaResult, Vm};

/// A function, and the events for which it is called.
#[derive(Clone, Copy, Debug)]
pub struct DebugHook {
    /// It gets the name of the event and, for a line, its number.
    pub function: Value,
    /// A function has been entered.
    pub on_call: bool,
    /// A function is about to return.
    pub on_return: bool,
    /// A function is about to start a line, or to go back.
    pub on_line: bool,
    /// This many ops have run; zero for never.
    pub count: u32,
}

pub(crate) struct HookState {
    hook: DebugHook,
    /// The ops that are left before the next count event.
    countdown: u32,
    /// The last op of each frame that has been stepped, by the frame's index. A new one has none.
    last_ops: Vec<(usize, Option<usize>)>,
    transfer: Option<Transfer>,
}

/// What the frame whose hook is running takes or gives.
struct Transfer {
    frame: usize,
    /// The number, as a local, of the first value.
    first: usize,
    count: usize,
    /// Where they are, unless they are a Lua function's parameters.
    positions: Range<usize>,
}

/// The ops up to a count event that go through [`Vm::hook_op`] even if the hook only counts. The
/// hook may ask for lines, and whether one starts depends on the op before.
const STEPPED_OPS: u32 = 2;

impl HookState {
    pub(crate) fn trace(&mut self, tracer: &mut Tracer) {
        tracer.value(&mut self.hook.function);
    }

    /// Notes that the frames from `index` on are gone.
    pub(crate) fn forget_frames(&mut self, index: usize) {
        while self.last_ops.pop_if(|last| last.0 >= index).is_some() {}
    }
}

impl Thread {
    /// Stops or allows events, and says whether they were stopped.
    pub(crate) fn suspend_hook(&mut self, is_suspended: bool) -> bool {
        self.is_hooked = self.hook.is_some() && !is_suspended;
        std::mem::replace(&mut self.hook_is_suspended, is_suspended)
    }

    /// Whether it has a hook whose only events are counts.
    pub(crate) fn only_counts(&self) -> bool {
        let hook = self.hook.as_ref().map(|state| &state.hook);
        hook.is_some_and(|it| !(it.on_call || it.on_return || it.on_line))
    }

    /// Prepares for running ops without [`Vm::hook_op`], under a hook that only counts.
    pub(crate) fn start_counting(&mut self) {
        let state = self.hook_state();
        if state.countdown > STEPPED_OPS {
            state.last_ops.clear();
        }
    }

    /// Counts an op for a hook that only counts, unless its event is near or the hook is gone.
    #[inline(always)]
    pub(crate) fn count_quiet_op(&mut self) -> bool {
        match &mut self.hook {
            Some(state) if state.countdown > STEPPED_OPS => {
                state.countdown -= 1;
                true
            }
            _ => false,
        }
    }

    fn hook_state(&mut self) -> &mut HookState {
        self.hook.as_mut().expect("the thread is hooked")
    }
}

impl Vm {
    /// The hook of a coroutine.
    pub fn debug_hook(&self, coroutine: Option<Coroutine>) -> Option<DebugHook> {
        Some(self.thread_of(coroutine).hook.as_ref()?.hook)
    }

    /// Replaces the hook of a coroutine.
    pub fn set_debug_hook(&mut self, coroutine: Option<Coroutine>, hook: Option<DebugHook>) {
        let thread = self.thread_to_change(coroutine);
        let old = thread.hook.take();
        let was_hooked = old.is_some();
        thread.hook = hook.map(|hook| {
            let (last_ops, transfer) = old.map(|it| (it.last_ops, it.transfer)).unwrap_or_default();
            Box::new(HookState {
                hook,
                countdown: hook.count,
                last_ops,
                transfer,
            })
        });
        thread.suspend_hook(thread.hook_is_suspended);
        // An earlier hook has done this for every frame that will have events.
        let may_have_code = thread.activations > 0 && !was_hooked;
        if let Some(compiler) = self.compiler().filter(|_| hook.is_some() && may_have_code) {
            // SAFETY: it is the stack of one of the machine's coroutines.
            unsafe { compiler.leave_frames(self.native_stack_of(coroutine)) };
        }
    }

    /// The events before the top frame's op.
    pub(crate) fn hook_op(&mut self) -> LuaResult<()> {
        let (prototype, pc) = self.thread.position_of(self.thread.frame());
        let (function, index) = (prototype.function(), self.thread.frames.len() - 1);
        let state = self.thread.hook_state();
        state.forget_frames(index + 1);
        let last = match state.last_ops.pop_if(|last| last.0 == index) {
            Some((_, last)) => last,
            // It was waiting in a call when the hook was set.
            None => pc.checked_sub(1),
        };
        // The reference implementation has no op for a loop's header, and jumps past a jump.
        let is_silent = match function.code[pc] {
            Op::Loop { .. } => true,
            Op::Jump { .. } => last.is_some_and(|last| last + 1 < pc),
            _ => false,
        };
        let last_heard = if is_silent { last } else { Some(pc) };
        state.last_ops.push((index, last_heard));
        let line = function.lines[pc];
        let starts_line =
            !is_silent && last.is_none_or(|last| pc <= last || function.lines[last] != line);

        let is_counted = state.countdown == 1;
        state.countdown = match is_counted {
            true => state.hook.count,
            false => state.countdown.saturating_sub(1),
        };
        if !function.code[pc].takes_open_list() {
            self.thread.top = self.thread.frame().base() + usize::from(function.frame_size);
        }
        if is_counted {
            self.call_hook("count", Value::NIL, None)?;
        }
        if starts_line && self.debug_hook(None).is_some_and(|hook| hook.on_line) {
            self.call_hook("line", Value::length(line as usize), None)?;
        }
        Ok(())
    }

    /// The event of the top frame, which has just been entered.
    #[cold]
    pub(crate) fn hook_call(&mut self) -> LuaResult<()> {
        let (frame, index) = (*self.thread.frame(), self.thread.frames.len() - 1);
        let mut positions = frame.base()..self.thread.top;
        let mut count = positions.len();
        if frame.kind == FrameKind::Lua {
            let (prototype, _) = self.thread.position_of(&frame);
            let function = prototype.function();
            (positions, count) = (0..0, function.params.into());
            self.thread.top = frame.base() + usize::from(function.frame_size);
        }
        let state = self.thread.hook_state();
        state.forget_frames(index);
        state.last_ops.push((index, None));
        if !state.hook.on_call {
            return Ok(());
        }
        let event = match frame.is_tail_call {
            true => "tail call",
            false => "call",
        };
        let transfer = Transfer {
            frame: index,
            first: 1,
            count,
            positions,
        };
        self.call_hook(event, Value::NIL, Some(transfer))
    }

    /// The event of the top frame, which is about to return the `count` values on top of the stack.
    /// They are on top afterwards too.
    #[cold]
    pub(crate) fn hook_return(&mut self, count: usize) -> LuaResult<()> {
        let (frame, index) = (*self.thread.frame(), self.thread.frames.len() - 1);
        self.thread.hook_state().forget_frames(index);
        if !self.thread.hook_state().hook.on_return {
            return Ok(());
        }
        let mut first = self.thread.top - count;
        let (floor, locals) = if frame.kind == FrameKind::Lua {
            let (prototype, pc) = self.thread.position_of(&frame);
            let function = prototype.function();
            let end = frame.base() + usize::from(function.frame_size);
            (end, Some(function.locals_at(pc).count()))
        } else {
            (frame.base(), None)
        };
        // The hook must run above the frame's variables, and they may be the results.
        if first < floor {
            self.thread.shift(first, floor);
            first = floor;
        }
        if frame.protects() {
            // It no longer catches, and a result may have taken its function's slot.
            self.thread.set(
                frame.origin(),
                match frame.kind {
                    FrameKind::Pcall => self.pcall_function(),
                    _ => self.xpcall_function(),
                },
            );
            self.thread.frame_mut().kind = FrameKind::Native;
        }
        let transfer = Transfer {
            frame: index,
            first: 1 + locals.unwrap_or(first - frame.base()),
            count,
            positions: first..first + count,
        };
        self.call_hook("return", Value::NIL, Some(transfer))
    }

    /// Leaves the top frame of a hooked thread, with the results from `first` to the top.
    #[cold]
    pub(crate) fn leave_hooked_frame(&mut self, first: usize) -> LuaResult<Step> {
        let count = self.thread.top - first;
        self.hook_return(count)?;
        self.thread.frames.pop();
        Ok(Step::deliver(self.thread.top - count))
    }

    fn call_hook(&mut self, event: &str, line: Value, transfer: Option<Transfer>) -> LuaResult<()> {
        let state = self.thread.hook_state();
        state.transfer = transfer;
        let function = state.hook.function;
        let event = self.heap.string(event).value();
        let marker = self.push(Value::NIL);
        self.thread.frames.push(Frame::new(FrameKind::Hook, marker));
        self.thread.suspend_hook(true);
        let result = self.call_value(function, &[event, line]);
        self.thread.suspend_hook(false);
        if let Some(state) = &mut self.thread.hook {
            state.transfer = None;
        }
        result?;
        self.thread.frames.pop();
        self.thread.top = marker;
        Ok(())
    }

    fn transfer_at(&self, level: &Level) -> Option<&Transfer> {
        let state = self.thread_of(level.coroutine).hook.as_ref()?;
        let is_for_level =
            |it: &&Transfer| matches!(level.place, Place::Interpreted(index) if index == it.frame);
        state.transfer.as_ref().filter(is_for_level)
    }

    /// See [`FrameInfo::transfer`](crate::FrameInfo::transfer).
    pub(crate) fn transfer_of(&self, level: &Level) -> (usize, usize) {
        self.transfer_at(level)
            .map_or((0, 0), |it| (it.first, it.count))
    }

    /// The stack positions of those values, unless they are variables.
    pub(crate) fn transferred(&self, level: &Level) -> Range<usize> {
        self.transfer_at(level)
            .map_or(0..0, |it| it.positions.clone())
    }
}
