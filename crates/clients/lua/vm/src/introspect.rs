//! Describing the call stack: positions, names and tracebacks. `levels` finds its frames.

use std::io::Write;

use scuttle_lua_heap::{Metamethod, Str, Table, Value};
use scuttle_lua_syntax::Op;

use crate::levels::{Caller, Level};
use crate::operators::{arith_event, comparison_event, unary_event};
use crate::{Coroutine, Prototype, Variable, Vm, excerpt};

/// How many levels a long traceback shows at its start and at its end.
const TRACEBACK_ENDS: (usize, usize) = (10, 11);

/// One level of a call stack, counted from the innermost, 0. A coroutine of `None` is the running one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FrameInfo {
    /// For a Lua function, its prototype and the op that it is in.
    pub position: Option<(Prototype, usize)>,
    /// Its function, if that was asked for or is native.
    pub function: Option<Value>,
    /// If it was asked for, what its caller calls the function: the kind of name ("global", "method"
    /// and so on) and the name.
    pub name: Option<(&'static str, Vec<u8>)>,
    /// Whether a tail call made it, if that was asked for.
    pub is_tail_call: bool,
    /// During its hook for a call or a return, the number as a local of the first value that it
    /// takes or gives, and how many those are.
    pub transfer: (usize, usize),
}

/// Which of the parts of a [`FrameInfo`] that take some work are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameQuery {
    /// Its function. A closure that compiled code has left out is then made.
    pub function: bool,
    /// Its name.
    pub name: bool,
    /// Whether a tail call made it.
    pub is_tail_call: bool,
}

impl FrameInfo {
    /// The line that a Lua function is at.
    pub fn line(&self) -> Option<u32> {
        self.position.map(line_of)
    }
}

fn line_of((prototype, pc): (Prototype, usize)) -> u32 {
    prototype.function().lines[pc]
}

/// The kind of name, and the name, that an op has for the function it calls.
pub(crate) fn callee_name(prototype: Prototype, pc: usize) -> Option<(&'static str, Vec<u8>)> {
    let event = match prototype.function().code[pc] {
        Op::Call { .. } | Op::TailCall { .. } => {
            let name = prototype.function().operand_name(pc, 0)?;
            return Some((name.kind.as_str(), excerpt(&name.name).into_owned()));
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
    pub fn frame_info(
        &mut self,
        coroutine: Option<Coroutine>,
        level: usize,
        query: FrameQuery,
    ) -> Option<FrameInfo> {
        let level = self.find_level(coroutine, level, query.name)?;
        let function = if query.function || level.position.is_none() {
            self.variable(&level, Variable::Function)
        } else {
            None
        };
        Some(FrameInfo {
            position: level.position,
            function,
            name: query.name.then(|| self.name_of(&level)).flatten(),
            is_tail_call: query.is_tail_call && self.is_tail_call(&level),
            transfer: self.transfer_of(&level),
        })
    }

    pub(crate) fn running_function(&mut self) -> Option<Value> {
        self.variable(&self.level(None, 0)?, Variable::Function)
    }

    /// The [name](FrameInfo::name) of the running function.
    pub(crate) fn running_name(&self) -> Option<(&'static str, Vec<u8>)> {
        self.name_of(&self.find_level(None, 0, true)?)
    }

    fn name_of(&self, level: &Level) -> Option<(&'static str, Vec<u8>)> {
        match level.caller? {
            Caller::Collector => Some(("metamethod", b"__gc".into())),
            Caller::Hook => Some(("hook", b"?".into())),
            Caller::NextLevel(position) => {
                let (prototype, pc) = position?;
                callee_name(prototype, pc).filter(|_| !self.is_tail_call(level))
            }
        }
    }

    /// "chunk:line: " for a Lua function at that level of the running coroutine; else nothing.
    pub fn location(&self, level: usize) -> Vec<u8> {
        location_of(self.position_at(level))
    }

    /// "stack traceback:" and a line for each level from `level` on.
    pub fn traceback(&self, coroutine: Option<Coroutine>, level: usize) -> Vec<u8> {
        let frames = self.levels(coroutine, level);
        let (head, tail) = TRACEBACK_ENDS;
        let skipped = if frames.len() > head + tail + 1 {
            head..frames.len() - tail
        } else {
            0..0
        };
        let mut text = b"stack traceback:".to_vec();
        for (index, frame) in frames.iter().enumerate() {
            if !skipped.contains(&index) {
                self.describe_frame(frame, &mut text);
            } else if index == skipped.start {
                // The reference implementation's count is one short, too.
                text.extend(format!("\n\t...\t(skipping {} levels)", skipped.len() - 1).bytes());
            }
        }
        text
    }

    fn describe_frame(&self, frame: &Level, text: &mut Vec<u8>) {
        let prototype = frame.position.map(|(prototype, _)| prototype);
        let source = prototype
            .as_ref()
            .map_or(&b"[C]"[..], |prototype| prototype.source().short());
        let line = frame
            .position
            .map_or(String::new(), |position| format!(":{}", line_of(position)));
        text.extend([b"\n\t", source, line.as_bytes(), b": in "].concat());
        let global = self
            .existing_function(frame)
            .and_then(|function| self.global_name(function))
            .map(|name| ("function", name));
        match (
            global.or_else(|| self.name_of(frame)),
            prototype.map(|it| it.function().first_line),
        ) {
            (Some((kind, name)), _) => text.extend([kind.as_bytes(), b" '", &name, b"'"].concat()),
            (None, Some(0)) => text.extend(b"main chunk"),
            (None, Some(line)) => {
                text.extend([b"function <", source, format!(":{line}>").as_bytes()].concat())
            }
            (None, None) => text.push(b'?'),
        }
        if self.is_tail_call(frame) {
            text.extend(b"\n\t(...tail calls...)");
        }
    }

    /// The name under which a loaded module offers `function`.
    pub(crate) fn global_name(&self, function: Value) -> Option<Vec<u8>> {
        self.named_entries(self.loaded())
            .find_map(|(module, value)| {
                if value == function {
                    return Some(excerpt(&module).into_owned());
                }
                let (name, _) = self
                    .named_entries(value.as_table()?)
                    .find(|entry| entry.1 == function)?;
                Some(if module.as_bytes() == b"_G" {
                    excerpt(&name).into_owned()
                } else {
                    [&*excerpt(&module), b".", &excerpt(&name)].concat()
                })
            })
    }

    pub(crate) fn named_entries(&self, table: Table) -> impl Iterator<Item = (Str, Value)> {
        self.heap
            .entries(table)
            .filter_map(|(key, value)| Some((key.as_string()?, value)))
    }
}

/// "chunk:line: " for a position in a Lua function, with room for a message after it.
pub(crate) fn location_of(position: Option<(Prototype, usize)>) -> Vec<u8> {
    const USUAL_MESSAGE_BYTES: usize = 128;
    let mut text = Vec::with_capacity(USUAL_MESSAGE_BYTES);
    if let Some((prototype, pc)) = position {
        text.extend_from_slice(prototype.source().short());
        write!(text, ":{}: ", prototype.function().lines[pc]).expect("a vector takes anything");
    }
    text
}
