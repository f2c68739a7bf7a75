//! How a broken contract is reported.

use crate::{BlockId, InstId, StateId, ValueId};
use alloc::{
    string::{String, ToString},
    vec::Vec,
};
use core::fmt;

/// A method that breaks its contract. Where two answers disagree, either may be the wrong one.
///
/// It is displayed as a sentence, whose wording may change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    method: &'static str,
    problem: String,
}

impl Violation {
    /// Blames `method`. The `problem` continues a sentence that starts with its name.
    pub fn new(method: &'static str, problem: impl fmt::Display) -> Self {
        let problem = problem.to_string();
        Self { method, problem }
    }

    /// The method, as in `"Layout::edge_args"`.
    pub fn method(&self) -> &'static str {
        self.method
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {}", self.method, self.problem)
    }
}

impl core::error::Error for Violation {}

/// Something that a method is asked about or answers with.
#[derive(Clone, Copy)]
pub(super) enum Entity {
    /// A block.
    Block(BlockId),
    /// An edge, by its block and its index there.
    Edge(BlockId, usize),
    /// An instruction.
    Inst(InstId),
    /// A value.
    Value(ValueId),
    /// A frame state.
    State(StateId),
}

/// The rule that an answer breaks.
#[derive(Clone, Copy)]
pub(super) enum Fault {
    /// `id` is not below `bound`, which the IR gives for ids of its kind.
    OutOfBounds { id: Entity, bound: usize },
    /// Two calls gave different answers.
    Unrepeatable,
    /// This instruction is listed twice, or this value is defined twice.
    Duplicate(Entity),
    /// A block has no instruction, and so no terminator.
    NoTerminator,
    /// An edge has `args` arguments for a block with `params` parameters.
    ArgumentCount { args: usize, params: usize },
    /// Some path reaches a use of this value without passing its definition.
    NotDominated(ValueId),
    /// A frame state is its own ancestor.
    StateCycle,
    /// An instruction with no frame state describes removed objects.
    NotAnExit,
    /// An instruction with a frame state claims that it cannot exit.
    UndeclaredExit,
    /// An instruction that is left to the exits has effects or reads memory.
    DeferredEffect,
    /// A classification names a value that is not an operand of the instruction.
    NotAnOperand(ValueId),
    /// A classification defines a value, but the instruction has no result.
    NoResult,
    /// One field overlaps another that does not overlap it.
    Asymmetric,
    /// This instruction is not classified as an allocation.
    NotAnAllocation(InstId),
}

/// One call of a method, which can be blamed.
#[derive(Clone, Copy)]
pub(super) struct Query {
    method: &'static str,
    argument: Option<Entity>,
}

impl Query {
    pub fn new(method: &'static str) -> Self {
        let argument = None;
        Self { method, argument }
    }

    pub fn of(method: &'static str, argument: impl Into<Entity>) -> Self {
        let argument = Some(argument.into());
        Self { method, argument }
    }

    pub fn require(self, holds: bool, fault: impl fmt::Display) -> Result<(), Violation> {
        holds.then_some(()).ok_or_else(|| match self.argument {
            Some(argument) => Violation::new(self.method, format_args!("of {argument} {fault}")),
            None => Violation::new(self.method, fault),
        })
    }

    pub fn bounded<Id>(self, id: Id, bound: usize) -> Result<(), Violation>
    where
        Id: index_vec::Idx + Into<Entity>,
    {
        let (holds, id) = (id.index() < bound, id.into());
        self.require(holds, Fault::OutOfBounds { id, bound })
    }

    /// Notes `id` in `seen`, which has a place for each id in bounds.
    pub fn unique<Id>(self, id: Id, seen: &mut [bool]) -> Result<(), Violation>
    where
        Id: index_vec::Idx + Into<Entity>,
    {
        self.bounded(id, seen.len())?;
        let is_new = !core::mem::replace(&mut seen[id.index()], true);
        self.require(is_new, Fault::Duplicate(id.into()))
    }

    /// What `ask` gives, if it does so twice.
    pub fn repeatable<I>(self, ask: impl Fn() -> I) -> Result<Vec<I::Item>, Violation>
    where
        I: Iterator<Item: Copy + Eq>,
    {
        let answer: Vec<_> = ask().collect();
        self.require(ask().eq(answer.iter().copied()), Fault::Unrepeatable)?;
        Ok(answer)
    }
}

macro_rules! entities {
    ($($variant:ident($id:ty)),*) => {$(
        impl From<$id> for Entity {
            fn from(id: $id) -> Self {
                Self::$variant(id)
            }
        }
    )*};
}
entities!(Block(BlockId), Inst(InstId), Value(ValueId), State(StateId));

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Block(id) => id.fmt(f),
            Self::Edge(block, edge) => write!(f, "edge {edge} of {block}"),
            Self::Inst(id) => id.fmt(f),
            Self::Value(id) => id.fmt(f),
            Self::State(id) => id.fmt(f),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Fault::OutOfBounds { id, bound } => {
                write!(f, "gives {id}, which is not below its bound of {bound}")
            }
            Fault::Unrepeatable => f.write_str("differs from one call to the next"),
            Fault::Duplicate(id) => write!(f, "gives {id}, which already has a place"),
            Fault::NoTerminator => f.write_str("gives no terminator"),
            Fault::ArgumentCount { args, params } => {
                write!(f, "has length {args}, but `Layout::params` has {params}")
            }
            Fault::NotDominated(value) => {
                write!(
                    f,
                    "gives {value}, whose definition does not dominate the use"
                )
            }
            Fault::StateCycle => f.write_str("closes a cycle of states"),
            Fault::NotAnExit => f.write_str("gives values, but there is no `exit_state`"),
            Fault::UndeclaredExit => f.write_str("lacks `may_exit`, but there is an `exit_state`"),
            Fault::DeferredEffect => f.write_str("holds, but it has effects or reads memory"),
            Fault::NotAnOperand(value) => write!(f, "names {value}, which is not an operand"),
            Fault::NoResult => f.write_str("defines a value, but there is no result"),
            Fault::Asymmetric => f.write_str("depends on the order of its arguments"),
            Fault::NotAnAllocation(inst) => write!(f, "gives {inst}, which is not an allocation"),
        }
    }
}
