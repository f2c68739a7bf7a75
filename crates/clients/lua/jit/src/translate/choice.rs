//! Checks, and choosing among the cases that feedback has seen.
//!
//! A case starts with [`require`](Translator::require)ments and has no effect before the last of
//! them. One that fails goes on to the next case, and after the last case leaves compiled code.

use super::{Translator, frame::Why};
use scuttle::ir::{Block, Const, Edge, Value};

/// Control does not get past this point, and the current block has been ended.
pub struct Dead;

pub type Step<T> = Result<T, Dead>;

/// Where a failed requirement goes.
#[derive(Clone, Copy)]
pub enum Miss {
    Exit,
    /// To the next case, whose block is made when something first goes there.
    Next {
        block: Option<Block>,
        is_rare: bool,
    },
}

/// What a case can give.
pub trait Carried: Sized {
    fn values(&self) -> &[Value];
    fn from_values(values: Vec<Value>) -> Self;
}

impl Carried for () {
    fn values(&self) -> &[Value] {
        &[]
    }

    fn from_values(_: Vec<Value>) {}
}

impl Carried for Value {
    fn values(&self) -> &[Value] {
        std::slice::from_ref(self)
    }

    fn from_values(values: Vec<Value>) -> Self {
        values[0]
    }
}

impl Carried for Vec<Value> {
    fn values(&self) -> &[Value] {
        self
    }

    fn from_values(values: Vec<Value>) -> Self {
        values
    }
}

type Case<'c, T> = Box<dyn FnOnce(&mut Translator<'_, '_>) -> Step<T> + 'c>;

/// Ways to do one thing, in the order in which they are tried.
pub struct Cases<'c, T>(Vec<(Case<'c, T>, bool)>);

impl<'c, T> Cases<'c, T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn case(self, case: impl FnOnce(&mut Translator<'_, '_>) -> Step<T> + 'c) -> Self {
        self.when(true, case)
    }

    pub fn when(
        mut self,
        wanted: bool,
        case: impl FnOnce(&mut Translator<'_, '_>) -> Step<T> + 'c,
    ) -> Self {
        if wanted {
            self.0.push((Box::new(case), false));
        }
        self
    }

    /// Adds a case that is expected to run much less often than those before it.
    pub fn rarely(
        mut self,
        wanted: bool,
        case: impl FnOnce(&mut Translator<'_, '_>) -> Step<T> + 'c,
    ) -> Self {
        if wanted {
            self.0.push((Box::new(case), true));
        }
        self
    }
}

impl Translator<'_, '_> {
    pub(super) fn truth_of(&self, condition: Value) -> Option<bool> {
        match self.b.function.as_const(condition)? {
            Const::Bool(truth) => Some(truth),
            _ => None,
        }
    }

    pub(super) fn require(&mut self, condition: Value) -> Step<()> {
        self.require_that(condition, true)
    }

    pub(super) fn require_that(&mut self, condition: Value, expect: bool) -> Step<()> {
        if let Some(truth) = self.truth_of(condition) {
            return if truth == expect { Ok(()) } else { self.miss() };
        }
        let Some(missed) = self.miss_edge() else {
            return self.guard(condition, expect, Why::Feedback);
        };
        let passed = Edge::new(self.b.function.add_block(), []).with_weight(16);
        let next = passed.target;
        let (if_true, if_false) = if expect {
            (passed, missed)
        } else {
            (missed, passed)
        };
        self.b.branch(condition, if_true, if_false);
        self.b.block = next;
        Ok(())
    }

    /// Leaves compiled code unless `condition` equals `expect`, which feedback says nothing about.
    pub(super) fn presume(&mut self, condition: Value, expect: bool) -> Step<()> {
        self.guard(condition, expect, Why::Presumption)
    }

    pub(super) fn guard(&mut self, condition: Value, expect: bool, why: Why) -> Step<()> {
        if self.truth_of(condition) == Some(!expect) {
            return self.leave(why);
        }
        let (reason, state) = (why.at(self.pc), self.retry_state());
        self.b.guard(condition, expect, reason, state);
        Ok(())
    }

    pub(super) fn leave<T>(&mut self, why: Why) -> Step<T> {
        let state = self.retry_state();
        self.b.deopt(why.at(self.pc), state);
        Err(Dead)
    }

    /// Gives up on the current case.
    pub(super) fn miss<T>(&mut self) -> Step<T> {
        let Some(edge) = self.miss_edge() else {
            return self.leave(Why::Feedback);
        };
        self.b.jump(edge.target, &[]);
        Err(Dead)
    }

    fn miss_edge(&mut self) -> Option<Edge> {
        let Miss::Next { block, is_rare } = &mut self.miss else {
            return None;
        };
        let target = *block.get_or_insert_with(|| self.b.function.add_block());
        Some(Edge::new(target, []).with_weight(if *is_rare { 1 } else { 8 }))
    }

    /// The result of the first of `cases` whose requirements hold.
    pub(super) fn choose<T: Carried>(&mut self, cases: Cases<'_, T>) -> Step<T> {
        if cases.0.is_empty() {
            return self.miss();
        }
        let mut ends: Vec<(Block, T)> = Vec::new();
        let mut cases = cases.0.into_iter().peekable();
        while let Some((case, _)) = cases.next() {
            let next = cases.peek().map(|&(_, is_rare)| Miss::Next {
                block: None,
                is_rare,
            });
            let outer = next.map(|next| std::mem::replace(&mut self.miss, next));
            if let Ok(result) = case(self) {
                ends.push((self.b.block, result));
            }
            match outer.map(|outer| std::mem::replace(&mut self.miss, outer)) {
                Some(Miss::Next {
                    block: Some(next), ..
                }) => self.b.block = next,
                _ => break,
            }
        }
        self.join(ends)
    }

    pub(super) fn join<T: Carried>(&mut self, mut ends: Vec<(Block, T)>) -> Step<T> {
        if ends.len() <= 1 {
            let (block, result) = ends.pop().ok_or(Dead)?;
            self.b.block = block;
            return Ok(result);
        }
        let function = &mut *self.b.function;
        let joined = function.add_block();
        let params = ends[0]
            .1
            .values()
            .iter()
            .map(|&value| function.add_param(joined, function.ty(value)))
            .collect();
        for (block, result) in ends {
            self.b.block = block;
            self.b.jump(joined, result.values());
        }
        self.b.block = joined;
        Ok(T::from_values(params))
    }
}
