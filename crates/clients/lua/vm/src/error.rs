//! Raising and catching errors.
//!
//! An error is a status. Its value waits in the [`Vm`], and the frames that it has left stay on
//! the stack until something catches it.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::ControlFlow;

use scuttle_lua_heap::{Metamethod, OutOfMemory, Value};

use crate::introspect::location_of;
use crate::thread::{Frame, FrameKind};
use crate::{Args, Prototype, Vm};

/// Proof that an error has been raised. Pass it on, or catch it with [`Vm::protect`].
#[derive(Debug)]
#[must_use]
pub struct Raised(pub(crate) ());

/// The result of anything that can raise an error.
pub type LuaResult<T> = Result<T, Raised>;

/// The most bytes of one name, option or path that a message quotes.
const MAX_QUOTED_BYTES: usize = 64 << 10;

/// A program's string as a message quotes it. Messages are put together outside the heap, where its
/// limit does not count them, so a huge string is cut short.
pub fn excerpt(text: &[u8]) -> Cow<'_, [u8]> {
    if text.len() <= MAX_QUOTED_BYTES {
        return text.into();
    }
    [&text[..MAX_QUOTED_BYTES], b"..."].concat().into()
}

impl Vm {
    /// Raises `value` as it is. The message handler, if there is one, runs here.
    #[cold]
    pub fn raise(&mut self, value: Value) -> Raised {
        self.error = value;
        if let Some(handler) = self.active_handler() {
            self.thread.running_handlers += 1;
            self.thread.yield_barriers += 1;
            // If the handler fails, its own error has already replaced this one.
            if let Ok(result) = self.call_value(handler, &[value]) {
                self.error = result;
            }
            self.thread.yield_barriers -= 1;
            self.thread.running_handlers -= 1;
        } else {
            self.save_frames_if_fatal();
        }
        Raised(())
    }

    /// Raises a message from a native function, after the position of its caller.
    #[cold]
    pub fn error(&mut self, message: impl AsRef<[u8]>) -> Raised {
        self.error_at_level(1, message.as_ref())
    }

    /// Raises a message from an operation, after the position of the running function.
    #[cold]
    pub fn runtime_error(&mut self, message: impl AsRef<[u8]>) -> Raised {
        self.error_at_level(0, message.as_ref())
    }

    fn error_at_level(&mut self, level: usize, message: &[u8]) -> Raised {
        self.error_at(self.position_at(level), &[message])
    }

    /// Raises the message that is made of `parts`, after `position`.
    pub(crate) fn error_at(
        &mut self,
        position: Option<(Prototype, usize)>,
        parts: &[&[u8]],
    ) -> Raised {
        let mut text = location_of(position);
        parts.iter().for_each(|part| text.extend_from_slice(part));
        match self.heap.try_string(&text) {
            Ok(text) => self.raise(text.value()),
            Err(OutOfMemory) => self.out_of_memory(),
        }
    }

    /// Raises "not enough memory", without running a message handler.
    #[cold]
    pub fn out_of_memory(&mut self) -> Raised {
        self.error = self.out_of_memory_message;
        self.save_frames_if_fatal();
        Raised(())
    }

    /// Turns a refused allocation into an error.
    #[inline]
    pub fn allocated<T>(&mut self, result: Result<T, OutOfMemory>) -> LuaResult<T> {
        result.map_err(|OutOfMemory| self.out_of_memory())
    }

    /// Raises an overflow, which is fatal to the message handler if one is running.
    #[cold]
    pub(crate) fn overflow(&mut self, message: &str) -> Raised {
        if self.thread.running_handlers == 0 {
            return self.runtime_error(message);
        }
        self.error = self.heap.string("error in error handling").value();
        Raised(())
    }

    /// Raises "bad argument" for the running native function's argument at `index`, counted from 0.
    #[cold]
    pub fn arg_error(&mut self, index: usize, message: impl Display) -> Raised {
        let (kind, name) = self.running_name().unwrap_or_else(|| {
            let function = self.running_function();
            (
                "",
                function
                    .and_then(|function| self.global_name(function))
                    .unwrap_or(b"?".into()),
            )
        });
        let name = String::from_utf8_lossy(&name);
        match index + usize::from(kind != "method") {
            0 => self.error(format!("calling '{name}' on bad self ({message})")),
            number => self.error(format!("bad argument #{number} to '{name}' ({message})")),
        }
    }

    /// Raises "bad argument" because the argument at `index` is not of the `expected` type.
    #[cold]
    pub fn type_error(&mut self, args: Args, index: usize, expected: &str) -> Raised {
        let got = if index < args.len() {
            self.type_name(self.arg(args, index))
        } else {
            "no value".into()
        };
        self.arg_error(index, format_args!("{expected} expected, got {got}"))
    }

    /// The type of a value for messages: the `__name` in its own metatable, if that is a string.
    pub fn type_name(&self, value: Value) -> String {
        let name = value
            .own_metatable()
            .map(|table| self.heap.metamethod(table, Metamethod::Name));
        name.and_then(Value::as_string).map_or_else(
            || value.type_name().into(),
            |name| String::from_utf8_lossy(&excerpt(&name)).into_owned(),
        )
    }

    /// Starts an error that no program catches, to end the run with `status`.
    pub fn halt(&mut self, status: i32) -> Raised {
        self.halted = Some(status);
        Raised(())
    }

    /// The status given to [`Vm::halt`].
    pub fn halted(&self) -> Option<i32> {
        self.halted
    }

    /// Lets the next call run, after a halt.
    pub fn clear_halt(&mut self) {
        self.halted = None;
        // The halt has left protected frames without counting them off.
        let frames = self.thread.frames.iter();
        self.thread.protected_calls = frames.filter(|frame| frame.protects()).count();
    }

    /// Passes a halt on. Call it when [`Vm::protect`], [`Vm::resume`] or [`Vm::close_coroutine`]
    /// has failed.
    pub fn check_halt(&self) -> LuaResult<()> {
        if self.halted.is_some() {
            Err(Raised(()))
        } else {
            Ok(())
        }
    }

    /// Runs `body` and catches its error, after passing it through `handler` unless that is nil.
    ///
    /// `body` starts above the current top. Afterwards, what it pushed is at that top, or after an
    /// error is gone.
    pub fn protect<T>(
        &mut self,
        handler: Value,
        body: impl FnOnce(&mut Vm) -> LuaResult<T>,
    ) -> Result<T, Value> {
        self.protect_as(FrameKind::Catch, handler, body)
    }

    pub(crate) fn protect_as<T>(
        &mut self,
        kind: FrameKind,
        handler: Value,
        body: impl FnOnce(&mut Vm) -> LuaResult<T>,
    ) -> Result<T, Value> {
        let origin = self.push(handler);
        let depth = self.thread.frames.len();
        self.thread.frames.push(Frame::new(kind, origin));
        let result = body(self).map_err(|Raised(())| {
            self.unwind_to(depth + 1, origin + 1);
            self.take_error()
        });
        self.thread.frames.truncate(depth);
        self.thread.shift(origin + 1, origin);
        result
    }

    /// The value of the pending error, which is then no longer pending.
    pub fn take_error(&mut self) -> Value {
        std::mem::take(&mut self.error)
    }

    /// Drops all but `depth` frames and the slots from `level` on, and closes their variables with
    /// the pending error, which a closing method may replace.
    pub(crate) fn unwind_to(&mut self, depth: usize, level: usize) {
        self.thread.frames.truncate(depth);
        while let Some(value) = self.thread.next_to_close(level) {
            if self.halted.is_some() {
                continue;
            }
            let saved = self.push(self.error);
            if self.call_close_method(value, self.error).is_ok() {
                self.error = self.slot(saved);
            }
            self.thread.frames.truncate(depth);
        }
        self.thread.top = level;
        self.thread.restore_limit();
    }

    /// Keeps a coroutine's compiled frames for the `debug` library, if the new error will kill it.
    fn save_frames_if_fatal(&mut self) {
        if self.thread.activations > 0 && self.error_kills_coroutine() {
            self.save_frames();
        }
    }

    /// Whether nothing would catch an error before it ends the running coroutine.
    fn error_kills_coroutine(&self) -> bool {
        self.running != self.main
            && self.innermost_catcher() == 0
            && !self.has_compiled_pcall_above(0)
    }

    /// The index of the innermost frame that catches errors; the root frame if none does.
    fn innermost_catcher(&self) -> usize {
        let catches = |frame: &Frame| {
            !matches!(
                frame.kind,
                FrameKind::Lua
                    | FrameKind::InCompiledLoop
                    | FrameKind::Native
                    | FrameKind::Compiled
                    | FrameKind::Hook
            )
        };
        self.thread
            .frames
            .iter()
            .rposition(catches)
            .expect("the root frame catches")
    }

    /// Whether compiled code above the frame at `index` is inside a `pcall`.
    fn has_compiled_pcall_above(&self, index: usize) -> bool {
        let Some(compiler) = &self.compiler else {
            return false;
        };
        let markers = self.thread.frames[index..]
            .iter()
            .filter(|frame| frame.kind == FrameKind::Compiled);
        (0..markers.count()).any(|activation| {
            let mut stop_at_pcall = |position| match position {
                Some(_) => ControlFlow::Continue(()),
                None => ControlFlow::Break(()),
            };
            // SAFETY: each marker is an activation of the running coroutine.
            unsafe { compiler.positions(activation, &mut stop_at_pcall) }.is_break()
        })
    }

    fn active_handler(&self) -> Option<Value> {
        let index = self.innermost_catcher();
        let frame = &self.thread.frames[index];
        let handler = match frame.kind {
            FrameKind::Xpcall => self.slot(frame.base()),
            FrameKind::Catch => self.slot(frame.origin()),
            _ => return None,
        };
        (!handler.is_nil() && !self.has_compiled_pcall_above(index)).then_some(handler)
    }
}
