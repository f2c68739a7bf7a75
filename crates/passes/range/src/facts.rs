//! What is known of integers at the current instruction.

use crate::interval::Interval;
use scuttle_ir::{BinaryOp, Cond, Const, Function, InstData, Op, Type, Value, pass::ScopedFacts};

/// A value plus a constant, without wrapping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Term {
    pub value: Value,
    pub offset: i32,
}

impl Term {
    fn step(self) -> Interval {
        Interval::only(self.offset.into())
    }

    pub fn plus(self, offset: i64) -> Option<Self> {
        Some(Self {
            offset: self.offset.checked_add(offset.try_into().ok()?)?,
            ..self
        })
    }
}

impl From<Value> for Term {
    fn from(value: Value) -> Self {
        Self { value, offset: 0 }
    }
}

/// How a value lies to a parameter of a loop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Drift {
    pub from: Value,
    pub at_least: bool,
    pub at_most: bool,
}

impl Drift {
    /// The drift after adding an amount in `step`, without wrapping.
    fn after(self, step: Interval) -> Self {
        Self {
            at_least: self.at_least && step.low >= 0,
            at_most: self.at_most && step.high <= 0,
            ..self
        }
    }
}

/// How a value is defined by adding a constant.
#[derive(Clone, Copy)]
struct Sum {
    term: Term,
    /// The type, if the addition may have wrapped. A later condition can rule that out.
    may_wrap: Option<Type>,
}

/// The latest upper limits of a value.
type Limits = [Option<Term>; 2];

/// Whether `value` is an integer with a range. A shape is only a name, and tests of shapes are many.
pub(crate) fn is_quantity(function: &Function, value: Value) -> bool {
    let is_shape = |data: &InstData| matches!(data.op, Op::ShapeOf { .. });
    function.ty(value).is_int() && !function.producer(value).is_some_and(is_shape)
}

pub(crate) struct Facts {
    intervals: ScopedFacts<Interval>,
    /// A limit of an exact sum, or in terms of one, is kept for its operand instead.
    limits: ScopedFacts<Limits>,
    sums: ScopedFacts<Option<Sum>>,
    pub drifts: ScopedFacts<Option<Drift>>,
}

impl Facts {
    pub fn new(function: &Function) -> Self {
        Self {
            intervals: ScopedFacts::new(function, Interval::ALL),
            limits: ScopedFacts::new(function, [None; 2]),
            sums: ScopedFacts::new(function, None),
            drifts: ScopedFacts::new(function, None),
        }
    }

    pub fn enter(&mut self, depth: usize) {
        self.intervals.enter(depth);
        self.limits.enter(depth);
    }

    pub fn define(&mut self, value: Value, interval: Interval) {
        self.intervals.define(value, interval);
    }

    pub fn interval(&self, function: &Function, value: Value) -> Interval {
        match function.as_const(value) {
            Some(Const::Int(_, constant)) => return Interval::only(constant),
            Some(Const::Bool(truth)) => return Interval::only(truth.into()),
            _ => {}
        }
        let own = self.intervals.get(value);
        let own = if own == Interval::ALL {
            Interval::of(function.ty(value))
        } else {
            own
        };
        // What has been learned since the definition of a sum may be about its operand.
        let through_sum = self.exact_sum(value).and_then(|sum| {
            self.intervals
                .get(sum.value)
                .checked(BinaryOp::Add, sum.step(), Type::I64)
                .meet(own)
        });
        through_sum.unwrap_or(own)
    }

    /// The term that `value` is, if it is a sum that is known here not to have wrapped.
    fn exact_sum(&self, value: Value) -> Option<Term> {
        let Sum { term, may_wrap } = self.sums.get(value)?;
        let fits = |ty| {
            self.intervals
                .get(term.value)
                .exact(BinaryOp::Add, term.step(), ty)
                .is_some()
        };
        may_wrap.is_none_or(fits).then_some(term)
    }

    /// `value` as a constant added to something that is no such sum.
    pub fn term(&self, value: Value) -> Term {
        self.exact_sum(value).unwrap_or(value.into())
    }

    pub fn drift(&self, value: Value) -> Option<Drift> {
        let through_sum = || {
            self.exact_sum(value)
                .and_then(|sum| Some(self.drifts.get(sum.value)?.after(sum.step())))
        };
        self.drifts.get(value).or_else(through_sum)
    }

    /// Notes that `result` is `a` plus an amount in `step`, which may have wrapped in the given type.
    pub fn define_sum(&mut self, result: Value, a: Value, step: Interval, may_wrap: Option<Type>) {
        if let Some(term) = step.single().and_then(|step| self.term(a).plus(step)) {
            self.sums.define(result, Some(Sum { term, may_wrap }));
        }
        if let Some(drift) = self.drift(a).filter(|_| may_wrap.is_none()) {
            self.drifts.define(result, Some(drift.after(step)));
        }
    }

    /// The terms that `value` is known not to exceed, the latest first.
    pub fn limits(&self, value: Value) -> impl Iterator<Item = Term> + use<> {
        let term = self.term(value);
        let shift = |limit: Option<Term>| limit?.plus(term.offset.into());
        // It has limits of its own from where it may have wrapped.
        let own = self.limits.get(value)[0].filter(|_| term.value != value);
        self.limits
            .get(term.value)
            .map(shift)
            .into_iter()
            .chain([own])
            .flatten()
    }

    /// Notes that `value` does not exceed `limit`.
    pub fn add_limit(&mut self, function: &Function, value: Value, limit: Term) {
        let (term, root) = (self.term(value), self.term(limit.value));
        let limit = root.plus(i64::from(limit.offset) - i64::from(term.offset));
        let is_variable = |value| function.as_const(value).is_none();
        if limit.is_some()
            && is_variable(term.value)
            && is_variable(root.value)
            && term.value != root.value
        {
            self.limits
                .set(term.value, [limit, self.limits.get(term.value)[0]]);
        }
    }

    /// Whether `a <= b + slack`.
    pub fn is_at_most(&self, function: &Function, a: Value, b: Value, slack: i64) -> bool {
        const STEPS: usize = 2;
        self.chain(function, a, b, slack, STEPS)
    }

    fn chain(&self, function: &Function, a: Value, b: Value, slack: i64, steps: usize) -> bool {
        let (left, right) = (self.term(a), self.term(b));
        if left.value == right.value {
            return i64::from(left.offset) <= i64::from(right.offset) + slack;
        }
        let room = i128::from(self.interval(function, b).low) + i128::from(slack);
        i128::from(self.interval(function, a).high) <= room
            || (steps > 0
                && self.limits(a).any(|limit| {
                    self.chain(
                        function,
                        limit.value,
                        b,
                        slack - i64::from(limit.offset),
                        steps - 1,
                    )
                }))
    }

    /// The result of comparing two integers, if it is known.
    pub fn compare(&self, function: &Function, cond: Cond, a: Value, b: Value) -> Option<bool> {
        let at_most = |a, b, slack| self.is_at_most(function, a, b, slack);
        let slack = -i64::from(matches!(cond, Cond::Lt | Cond::ULt));
        let signed = || {
            if at_most(a, b, slack) {
                Some(true)
            } else {
                at_most(b, a, -1 - slack).then_some(false)
            }
        };
        let is_natural = |value| self.interval(function, value).is_natural();
        match cond {
            Cond::Lt | Cond::Le => signed(),
            Cond::ULt | Cond::ULe if is_natural(a) => {
                signed().filter(|&holds| holds || is_natural(b))
            }
            Cond::ULt | Cond::ULe => {
                (self.interval(function, a).high < 0 && is_natural(b)).then_some(false)
            }
            Cond::Eq | Cond::Ne if at_most(a, b, -1) || at_most(b, a, -1) => Some(cond == Cond::Ne),
            Cond::Eq | Cond::Ne => {
                (at_most(a, b, 0) && at_most(b, a, 0)).then_some(cond == Cond::Eq)
            }
        }
    }

    /// Notes that `condition` is `truth` from here on.
    pub fn learn(&mut self, function: &Function, condition: Value, truth: bool) {
        for (test, truth) in function.implied_by(condition, truth) {
            let Some(data) = function.producer(test) else {
                continue;
            };
            let (Op::Compare(cond), &[a, b]) = (data.op, &data.args[..]) else {
                continue;
            };
            if !is_quantity(function, a) {
                continue;
            }
            match (cond, truth) {
                (Cond::Lt, true) => self.learn_order(function, a, b, 1),
                (Cond::Le, true) => self.learn_order(function, a, b, 0),
                (Cond::Lt, false) => self.learn_order(function, b, a, 0),
                (Cond::Le, false) => self.learn_order(function, b, a, 1),
                (Cond::ULt, true) => self.learn_unsigned_order(function, a, b, 1),
                (Cond::ULe, true) => self.learn_unsigned_order(function, a, b, 0),
                (Cond::ULt, false) => self.learn_unsigned_order(function, b, a, 0),
                (Cond::ULe, false) => self.learn_unsigned_order(function, b, a, 1),
                (Cond::Eq, true) | (Cond::Ne, false) => {
                    self.learn_order(function, a, b, 0);
                    self.learn_order(function, b, a, 0);
                }
                (Cond::Eq, false) | (Cond::Ne, true) => self.learn_unequal(function, a, b),
            }
        }
    }

    /// Notes that `a + gap <= b`.
    fn learn_order(&mut self, function: &Function, a: Value, b: Value, gap: i32) {
        let (left, right) = (self.interval(function, a), self.interval(function, b));
        self.narrow(
            function,
            a,
            Interval::new(i64::MIN, right.high.saturating_sub(gap.into())),
        );
        self.narrow(
            function,
            b,
            Interval::new(left.low.saturating_add(gap.into()), i64::MAX),
        );
        self.add_limit(
            function,
            a,
            Term {
                value: b,
                offset: -gap,
            },
        );
    }

    fn learn_unsigned_order(&mut self, function: &Function, a: Value, b: Value, gap: i32) {
        let right = self.interval(function, b);
        if right.is_natural() {
            self.narrow(function, a, Interval::new(0, right.high - i64::from(gap)));
            self.learn_order(function, a, b, gap);
        }
    }

    fn learn_unequal(&mut self, function: &Function, a: Value, b: Value) {
        if let Some((a, b)) = [(a, b), (b, a)]
            .into_iter()
            .find(|&(a, b)| self.is_at_most(function, a, b, 0))
        {
            self.learn_order(function, a, b, 1);
        }
    }

    /// An empty result means that the code is never reached, where anything is true.
    fn narrow(&mut self, function: &Function, value: Value, within: Interval) {
        let before = self.interval(function, value);
        let Some(after) = before.meet(within).filter(|&after| after != before) else {
            return;
        };
        self.intervals.set(value, after);
        // Wrapping or not, a sum gives its operand back if the way back does not wrap.
        if let Some(Sum { term: sum, .. }) = self.sums.get(value)
            && let Some(operand) = after.exact(BinaryOp::Sub, sum.step(), function.ty(value))
            && let Some(operand) = operand.meet(self.interval(function, sum.value))
        {
            self.intervals.set(sum.value, operand);
        }
    }
}
