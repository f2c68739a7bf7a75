//! The interface through which passes see instructions arrive.

use super::{flow::Arrival, scope::Scope};
use crate::{Inst, Op, Type, Value, ValueList};

/// An instruction that is not in the function yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operation {
    /// What it does.
    pub op: Op,
    /// Its operands.
    pub args: ValueList,
    /// The type of its result, if it has exactly one.
    pub result: Option<Type>,
    /// During a [`rewrite`](super::rewrite()), the instruction that it stands for.
    pub original: Option<Inst>,
}

/// What a reducer makes of an [`Operation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// It goes on to the next reducer, and in the end into the function.
    Keep,
    /// Its one result is this value, and it need not run.
    Replace(Value),
    /// It has no result, and need not run.
    Remove,
    /// It is a branch or a switch that always takes the edge with this index.
    Take(usize),
    /// It is a branch whose edge with this index leads straight to an [`Op::Deopt`], and taking
    /// that exit needlessly is harmless. It becomes a guard and a jump.
    GuardAgainst(usize),
}

/// An optimization that decides on one instruction at a time, knowing only those before it.
///
/// A reducer serves one function. Blocks arrive after all their forward predecessors, and
/// unreachable ones never do. Each rewrite must ask [`PassContext::fire`](crate::PassContext::fire).
pub trait Reducer {
    /// [The current block](Scope::block) has just been entered. The first is the function's entry.
    fn enter(&mut self, _scope: &mut Scope<'_>, _arrival: Arrival) {}

    /// Decides on `operation`, and may first change it into another that does the same. A guard
    /// may become an [`Op::Deopt`]; nothing may gain or lose an exit. A terminator's edges are in its block.
    ///
    /// This may be only a question, so nothing must count on the operation being emitted.
    fn reduce(&mut self, scope: &mut Scope<'_>, operation: &mut Operation) -> Reduction;

    /// `inst` has been appended to the current block. Unless it is a guard or a terminator, it is
    /// what [`reduce`](Self::reduce) was last shown, as later reducers have changed it.
    fn record(&mut self, _scope: &mut Scope<'_>, _inst: Inst) {}

    /// The function is complete.
    fn finish(&mut self, _scope: &mut Scope<'_>) {}
}

/// A stack that is chosen at run time. The first reducer sees each instruction first.
pub type Reducers = Vec<Box<dyn Reducer>>;

impl Reducer for Reducers {
    fn enter(&mut self, scope: &mut Scope<'_>, arrival: Arrival) {
        for reducer in self {
            reducer.enter(scope, arrival);
        }
    }

    #[inline]
    fn reduce(&mut self, scope: &mut Scope<'_>, operation: &mut Operation) -> Reduction {
        for reducer in self {
            let reduction = reducer.reduce(scope, operation);
            if reduction != Reduction::Keep {
                return reduction;
            }
        }
        Reduction::Keep
    }

    #[inline]
    fn record(&mut self, scope: &mut Scope<'_>, inst: Inst) {
        for reducer in self {
            reducer.record(scope, inst);
        }
    }

    fn finish(&mut self, scope: &mut Scope<'_>) {
        for reducer in self {
            reducer.finish(scope);
        }
    }
}

/// The empty stack.
impl Reducer for () {
    #[inline]
    fn reduce(&mut self, _: &mut Scope<'_>, _: &mut Operation) -> Reduction {
        Reduction::Keep
    }
}

/// A stack of two that is known at compile time.
impl<First: Reducer, Second: Reducer> Reducer for (First, Second) {
    fn enter(&mut self, scope: &mut Scope<'_>, arrival: Arrival) {
        self.0.enter(scope, arrival);
        self.1.enter(scope, arrival);
    }

    #[inline]
    fn reduce(&mut self, scope: &mut Scope<'_>, operation: &mut Operation) -> Reduction {
        match self.0.reduce(scope, operation) {
            Reduction::Keep => self.1.reduce(scope, operation),
            reduction => reduction,
        }
    }

    #[inline]
    fn record(&mut self, scope: &mut Scope<'_>, inst: Inst) {
        self.0.record(scope, inst);
        self.1.record(scope, inst);
    }

    fn finish(&mut self, scope: &mut Scope<'_>) {
        self.0.finish(scope);
        self.1.finish(scope);
    }
}
