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
#[derive(Clone, Copy, Debug)]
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

/// One call of a method, which can be blamed.
#[derive(Clone, Copy, Debug)]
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

    pub fn blame(self, problem: impl fmt::Display) -> Violation {
        match self.argument {
            Some(argument) => Violation::new(self.method, format_args!("of {argument} {problem}")),
            None => Violation::new(self.method, problem),
        }
    }

    pub fn require(self, holds: bool, problem: impl fmt::Display) -> Result<(), Violation> {
        holds.then_some(()).ok_or_else(|| self.blame(problem))
    }

    pub fn bounded<Id>(self, id: Id, bound: usize) -> Result<(), Violation>
    where
        Id: index_vec::Idx + Into<Entity>,
    {
        let (holds, id) = (id.index() < bound, id.into());
        self.require(
            holds,
            format_args!("gives {id}, which is not below its bound of {bound}"),
        )
    }

    /// Notes `id` in `seen`, which has a place for each id in bounds.
    pub fn unique<Id>(self, id: Id, seen: &mut [bool]) -> Result<(), Violation>
    where
        Id: index_vec::Idx + Into<Entity>,
    {
        self.bounded(id, seen.len())?;
        let is_new = !core::mem::replace(&mut seen[id.index()], true);
        self.first_place(id, is_new)
    }

    pub fn first_place(self, id: impl Into<Entity>, is_first: bool) -> Result<(), Violation> {
        let id = id.into();
        self.require(
            is_first,
            format_args!("gives {id}, which already has a place"),
        )
    }

    /// What `ask` gives, if it does so twice.
    pub fn repeatable<I>(self, ask: impl Fn() -> I) -> Result<Vec<I::Item>, Violation>
    where
        I: Iterator<Item: Copy + Eq>,
    {
        let answer: Vec<_> = ask().collect();
        self.require(
            ask().eq(answer.iter().copied()),
            "differs from one call to the next",
        )?;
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
