//! Looking at the call stack, compiled frames included.
//!
//! A level counts visible frames from the innermost, 0. A coroutine of `None` is the running one.

use std::ops::ControlFlow;

use scuttle_lua_heap::{Metamethod, Table, Tracer, Value};
use scuttle_lua_syntax::Op;

use crate::operators::{arith_event, comparison_event, unary_event};
use crate::thread::FrameKind;
use crate::{CompiledFrame, Coroutine, Prototype, Vm};

/// How many levels a long traceback shows at its start and at its end.
const TRACEBACK_ENDS: (usize, usize) = (10, 11);

/// One level of a call stack.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct FrameInfo {
    /// The function; nil for a Lua function whose closure compiled code has not kept.
    pub function: Value,
    /// For a Lua function, its prototype and the op that it is in.
    pub position: Option<(Prototype, usize)>,
    /// Whether a tail call made it.
    pub is_tail_call: bool,
    is_finalizer: bool,
}

impl FrameInfo {
    /// The line that a Lua function is at.
    pub fn line(&self) -> Option<u32> {
        self.position
            .map(|(prototype, pc)| prototype.function().lines[pc])
    }

    pub(crate) fn trace(&mut self, tracer: &mut Tracer) {
        tracer.value(&mut self.function);
        tracer.fixed(self.position.map(|(prototype, _)| prototype.value()));
    }

    fn native(function: Value) -> FrameInfo {
        FrameInfo {
            function,
            position: None,
            is_tail_call: false,
            is_finalizer: false,
        }
    }

    /// What `caller` calls this frame's function.
    fn name(&self, caller: Option<&FrameInfo>) -> Option<(&'static str, Vec<u8>)> {
        if self.is_finalizer {
            return Some(("metamethod", b"__gc".into()));
        }
        let (prototype, pc) = caller.filter(|_| !self.is_tail_call)?.position?;
        callee_name(prototype, pc)
    }
}

/// The kind of name, and the name, that an op has for the function it calls.
pub(crate) fn callee_name(prototype: Prototype, pc: usize) -> Option<(&'static str, Vec<u8>)> {
    let event = match prototype.function().code[pc] {
        Op::Call { .. } | Op::TailCall { .. } => {
            let name = prototype.function().operand_name(pc, 0)?;
            return Some((name.kind.as_str(), name.name.to_vec()));
        }
        Op::ForInCall { .. } => return Some(("for iterator", b"for iterator".into())),
        Op::GetField { .. }
        | Op::GetCaptureField { .. }
        | Op::GetMethod { .. }
        | Op::GetIndex { .. }
        | Op::GetElement { .. } => Metamethod::Index,
        Op::SetField { .. }
        | Op::SetCaptureField { .. }
        | Op::SetIndex { .. }
        | Op::SetElement { .. } => Metamethod::NewIndex,
        Op::Arith { op, .. } | Op::ArithConst { op, .. } | Op::ConstArith { op, .. } => {
            arith_event(op)
        }
        Op::Unary { op, .. } => unary_event(op)?,
        Op::Concat { .. } => Metamethod::Concat,
        Op::Compare { condition, .. }
        | Op::CompareConst { condition, .. }
        | Op::ConstCompare { condition, .. } => comparison_event(condition.comparison()),
        Op::Close { .. } | Op::Return { .. } => Metamethod::Close,
        _ => return None,
    };
    Some(("metamethod", event.name().as_bytes()[2..].into()))
}

impl Vm {
    /// The frame at a level.
    pub fn frame_info(&self, coroutine: Option<Coroutine>, level: usize) -> Option<FrameInfo> {
        self.levels(coroutine, level, 1).pop()
    }

    /// What the caller of the function at a level calls it: the kind of name ("global", "method" and
    /// so on) and the name.
    pub fn function_name(
        &self,
        coroutine: Option<Coroutine>,
        level: usize,
    ) -> Option<(&'static str, Vec<u8>)> {
        let frames = self.levels(coroutine, level, 2);
        frames.first()?.name(frames.get(1))
    }

    /// "chunk:line: " for a Lua function at that level of the running coroutine; else nothing.
    pub fn location(&self, level: usize) -> Vec<u8> {
        match self
            .frame_info(None, level)
            .and_then(|frame| frame.position)
        {
            Some((prototype, pc)) => {
                let line = prototype.function().lines[pc];
                [prototype.source().short(), format!(":{line}: ").as_bytes()].concat()
            }
            None => Vec::new(),
        }
    }

    /// "stack traceback:" and a line for each level from `level` on.
    pub fn traceback(&self, coroutine: Option<Coroutine>, level: usize) -> Vec<u8> {
        let frames = self.levels(coroutine, level, usize::MAX);
        let (head, tail) = TRACEBACK_ENDS;
        let skipped = if frames.len() > head + tail + 1 {
            head..frames.len() - tail
        } else {
            0..0
        };
        let mut text = b"stack traceback:".to_vec();
        for (index, frame) in frames.iter().enumerate() {
            if !skipped.contains(&index) {
                self.describe_frame(frame, frames.get(index + 1), &mut text);
            } else if index == skipped.start {
                // The reference implementation's count is one short, too.
                text.extend(format!("\n\t...\t(skipping {} levels)", skipped.len() - 1).bytes());
            }
        }
        text
    }

    fn describe_frame(&self, frame: &FrameInfo, caller: Option<&FrameInfo>, text: &mut Vec<u8>) {
        let prototype = frame.position.map(|(prototype, _)| prototype);
        let source = prototype.map_or(&b"[C]"[..], |prototype| prototype.source().short());
        let line = frame
            .line()
            .map_or(String::new(), |line| format!(":{line}"));
        text.extend([b"\n\t", source, line.as_bytes(), b": in "].concat());
        let global = self
            .global_name(frame.function)
            .map(|name| ("function", name));
        match (
            global.or_else(|| frame.name(caller)),
            prototype.map(|it| it.function().first_line),
        ) {
            (Some((kind, name)), _) => text.extend([kind.as_bytes(), b" '", &name, b"'"].concat()),
            (None, Some(0)) => text.extend(b"main chunk"),
            (None, Some(line)) => {
                text.extend([b"function <", source, format!(":{line}>").as_bytes()].concat())
            }
            (None, None) => text.push(b'?'),
        }
        if frame.is_tail_call {
            text.extend(b"\n\t(...tail calls...)");
        }
    }

    /// The name under which a loaded module offers `function`.
    pub(crate) fn global_name(&self, function: Value) -> Option<Vec<u8>> {
        self.named_entries(self.loaded())
            .find_map(|(module, value)| {
                if value == function {
                    return Some(module.to_vec());
                }
                let (name, _) = self
                    .named_entries(value.as_table()?)
                    .find(|entry| entry.1 == function)?;
                Some(if module == b"_G" {
                    name.to_vec()
                } else {
                    [module, b".", name].concat()
                })
            })
    }

    fn named_entries(&self, table: Table) -> impl Iterator<Item = (&[u8], Value)> {
        self.heap
            .entries(table)
            .filter_map(|(key, value)| Some((key.as_string()?.as_bytes(), value)))
    }

    /// Up to `count` frames from `level` on.
    pub(crate) fn levels(
        &self,
        coroutine: Option<Coroutine>,
        level: usize,
        count: usize,
    ) -> Vec<FrameInfo> {
        let mut frames = Vec::new();
        let mut to_skip = level;
        let _ = self.walk(coroutine, |frame| {
            match to_skip.checked_sub(1) {
                Some(left) => to_skip = left,
                None => frames.push(frame),
            }
            if frames.len() == count {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        });
        frames
    }

    fn walk(
        &self,
        coroutine: Option<Coroutine>,
        mut visit: impl FnMut(FrameInfo) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let thread = self.thread_of(coroutine);
        if !thread.last_frames.is_empty() {
            return thread.last_frames.iter().copied().try_for_each(visit);
        }
        let stack = coroutine
            .filter(|&it| it != self.running)
            .map(|_| &thread.native_stack);
        let mut activation = 0;
        // The frames of the last entry that had any. They wait, because an activation whose frames
        // have all been rebuilt above it still knows how the first of them was called.
        let mut waiting: Vec<FrameInfo> = Vec::new();
        let mut compiled = Vec::new();
        for frame in thread.frames.iter().rev() {
            let native = FrameInfo::native(thread.function_of(frame));
            let own = match frame.kind {
                FrameKind::Native | FrameKind::Pcall | FrameKind::Xpcall => Some(native),
                FrameKind::Lua => Some(FrameInfo {
                    position: Some(thread.position_of(frame)),
                    ..native
                }),
                FrameKind::Compiled => {
                    let compiler = self.compiler().expect("only a compiler makes markers");
                    compiler.frames(self, stack, activation, &mut compiled);
                    activation += 1;
                    None
                }
                FrameKind::Catch | FrameKind::Finalizer | FrameKind::InCompiledLoop => None,
            };
            if own.is_some() || !compiled.is_empty() {
                waiting.drain(..).try_for_each(&mut visit)?;
                waiting.extend(
                    own.into_iter()
                        .chain(compiled.drain(..).map(|it| self.compiled_info(it))),
                );
            }
            if let Some(outermost) = waiting.last_mut() {
                outermost.is_tail_call |= frame.is_tail_call;
                outermost.is_finalizer |= frame.kind == FrameKind::Finalizer;
            }
        }
        waiting.into_iter().try_for_each(visit)
    }

    fn compiled_info(&self, frame: CompiledFrame) -> FrameInfo {
        match frame {
            CompiledFrame::Pcall => FrameInfo::native(self.pcall),
            CompiledFrame::Lua {
                prototype,
                pc,
                closure,
                is_tail_call,
            } => FrameInfo {
                position: Some((prototype, pc)),
                is_tail_call,
                ..FrameInfo::native(closure)
            },
        }
    }
}
