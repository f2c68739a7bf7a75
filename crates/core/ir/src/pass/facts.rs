//! What passes learn while they walk down the dominator tree.

use crate::{BinaryOp, Function, Kinds, Op, UnaryOp, Value};

/// One fact for each value, where a change holds only below the block that made it.
#[derive(Clone, Debug)]
pub struct ScopedFacts<Fact> {
    facts: Vec<Fact>,
    unknown: Fact,
    undo: Vec<(Value, Fact)>,
    scopes: Vec<usize>,
}

impl<Fact: Copy> ScopedFacts<Fact> {
    /// A table that answers `unknown` for every value, including those made later.
    pub fn new(function: &Function, unknown: Fact) -> Self {
        Self {
            facts: vec![unknown; function.value_count()],
            unknown,
            undo: Vec::new(),
            scopes: Vec::new(),
        }
    }

    /// Starts a block that has `depth` dominators, and forgets what other blocks have set.
    /// Blocks must come in a preorder of the tree.
    pub fn enter(&mut self, depth: usize) {
        if let Some(&kept) = self.scopes.get(depth) {
            for (value, fact) in self.undo.drain(kept..).rev() {
                self.facts[value.index()] = fact;
            }
            self.scopes.truncate(depth);
        }
        self.scopes.push(self.undo.len());
    }

    /// What is known of `value`.
    #[inline]
    pub fn get(&self, value: Value) -> Fact {
        self.facts
            .get(value.index())
            .map_or(self.unknown, |&fact| fact)
    }

    /// Sets what is known of `value` in the current block and those that it dominates.
    #[inline]
    pub fn set(&mut self, value: Value, fact: Fact) {
        self.undo.push((value, self.get(value)));
        self.define(value, fact);
    }

    /// Sets what is known of `value` for good.
    #[inline]
    pub fn define(&mut self, value: Value, fact: Fact) {
        if value.index() >= self.facts.len() {
            self.facts.resize(value.index() + 1, self.unknown);
        }
        self.facts[value.index()] = fact;
    }
}

impl ScopedFacts<Kinds> {
    /// The kinds that `value` can have here, by its definition and by what has been learned.
    #[inline]
    pub fn kinds(&self, function: &Function, value: Value) -> Kinds {
        self.get(value) & Kinds::of(function, value)
    }

    /// Notes that `value` has one of `kinds`.
    #[inline]
    pub fn narrow(&mut self, value: Value, kinds: Kinds) {
        let before = self.get(value);
        if !before.is_within(kinds) {
            self.set(value, before & kinds);
        }
    }

    /// Notes what follows for its operands from the result of one test being `truth`.
    pub fn learn_test(&mut self, function: &Function, test: Value, truth: bool) {
        let Some(data) = function.producer(test) else {
            return;
        };
        let arg = |at: usize| function.resolve(data.args[at]);
        if let Some(tested) = Kinds::tested_by(data.op) {
            self.narrow(arg(0), if truth { tested } else { !tested });
        } else if matches!(data.op, Op::Same) && truth {
            let both = self.kinds(function, arg(0)) & self.kinds(function, arg(1));
            self.narrow(arg(0), both);
            self.narrow(arg(1), both);
        }
    }

    /// Notes all that follows from `condition` being `truth`.
    pub fn learn(&mut self, function: &Function, condition: Value, truth: bool) {
        for (test, truth) in function.implied_by(condition, truth) {
            self.learn_test(function, test, truth);
        }
    }
}

impl Function {
    /// `condition` with its `truth`, then the conditions that this decides through `not`, `and`
    /// and `or`. The list is cut short after a fixed number, which keeps its users linear.
    #[inline]
    pub fn implied_by(
        &self,
        condition: Value,
        truth: bool,
    ) -> impl Iterator<Item = (Value, bool)> + use<> {
        const LIMIT: usize = 16;
        let first = (self.resolve(condition), truth);
        // Nearly every condition is a plain test, and needs no list.
        let mut found = Vec::new();
        self.push_decided(first, &mut found);
        let mut next = 0;
        while let Some(&known) = found.get(next).filter(|_| 1 + found.len() < LIMIT) {
            next += 1;
            self.push_decided(known, &mut found);
        }
        std::iter::once(first).chain(found)
    }

    /// Appends the operands of `condition`, if its `truth` decides them.
    #[inline]
    fn push_decided(&self, (condition, truth): (Value, bool), found: &mut Vec<(Value, bool)>) {
        let Some(data) = self.producer(condition) else {
            return;
        };
        let operands = match (data.op, truth) {
            (Op::Unary(UnaryOp::Not), _) => !truth,
            (Op::Binary(BinaryOp::And), true) | (Op::Binary(BinaryOp::Or), false) => truth,
            _ => return,
        };
        found.extend(data.args.iter().map(|&arg| (self.resolve(arg), operands)));
    }
}
