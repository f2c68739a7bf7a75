//! What the compiler tells its user, in terms of Lua source.

use crate::{
    Jit,
    unit::{Constants, Entrance, Payload},
};
use scuttle::{
    Pass,
    ir::{Fate, Inlined, Origin, SourceRemark},
};
use scuttle_lua_vm::Prototype;
use std::{fmt, time::Duration};

/// Hears what is compiled.
pub trait Listener {
    /// The optimizer has decided these things about the code called `name`.
    fn remarks(&self, _name: &str, _remarks: &[Remark]) {}

    /// The code called `name` is ready to run, at the address of `bytes`.
    fn installed(&self, _name: &str, _bytes: &[u8]) {}
}

/// A line of a chunk.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// The chunk, as messages name it.
    pub chunk: String,
    /// The line.
    pub line: u32,
}

impl SourceLine {
    fn new(prototype: Prototype, line: u32) -> Self {
        Self {
            chunk: String::from_utf8_lossy(prototype.source().short()).into_owned(),
            line,
        }
    }

    fn of_op(prototype: Prototype, pc: usize) -> Self {
        Self::new(prototype, prototype.function().lines[pc])
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.chunk, self.line)
    }
}

/// One decision of a pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// The pass.
    pub pass: &'static str,
    /// What it decided on, and then each call through which that was inlined.
    pub subject: Vec<SourceLine>,
    /// The decision.
    pub fate: Fate,
    /// Why.
    pub reason: String,
    /// What forced it.
    pub cause: Option<SourceLine>,
}

impl Remark {
    pub(crate) fn new(remark: &SourceRemark, inlined: &[Inlined], constants: &Constants) -> Self {
        let lines = |origin: Origin| {
            std::iter::successors(Some(origin), |origin| inlined[origin.inline.index()].caller)
                .filter_map(|origin| {
                    let prototype = constants.prototype(inlined[origin.inline.index()].function)?;
                    Some(SourceLine::of_op(prototype, origin.position.0 as usize))
                })
        };
        Self {
            pass: remark.pass,
            subject: lines(remark.subject).collect(),
            fate: remark.fate,
            reason: remark.reason.clone(),
            cause: remark.cause.and_then(|cause| lines(cause).next()),
        }
    }
}

pub(crate) fn name_of(prototype: Prototype) -> String {
    let function = prototype.function();
    let name = function
        .name
        .as_ref()
        .map(|name| String::from_utf8_lossy(name));
    let unnamed = if function.first_line == 0 {
        "main chunk"
    } else {
        "function"
    };
    format!(
        "{} ({})",
        name.as_deref().unwrap_or(unnamed),
        SourceLine::new(prototype, function.first_line)
    )
}

pub(crate) fn name_of_entrance(prototype: Prototype, entrance: Entrance) -> String {
    match entrance {
        Entrance::Call => name_of(prototype),
        Entrance::Loop(pc) => format!(
            "the loop at line {} of {}",
            prototype.function().lines[pc],
            name_of(prototype)
        ),
    }
}

pub(crate) fn name_of_code(payload: &Payload) -> String {
    name_of_entrance(payload.prototype(), payload.entrance)
}

/// What a [`Jit`] has done so far.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// Counts of compilations, exits and bytes.
    pub counts: scuttle::Statistics,
    /// Time before lowering.
    pub midtier_time: Duration,
    /// Time in lowering and in Cranelift.
    pub backend_time: Duration,
    /// The parts of the first that each pass took.
    pub pass_times: Vec<(Pass, Duration)>,
}

impl Jit {
    /// The totals so far.
    pub fn statistics(&self) -> Statistics {
        let mut compiler = self.compiler.borrow_mut();
        Statistics {
            counts: self.runtime.statistics(),
            midtier_time: compiler.midtier_time(),
            backend_time: compiler.backend_time(),
            pass_times: Pass::ALL
                .iter()
                .map(|&pass| (pass, compiler.optimizer().time_in(pass)))
                .collect(),
        }
    }
}
