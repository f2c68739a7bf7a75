//! Variables, frame states and guards.

use super::Generator;
use scuttle_ir::{Exit, FrameState, FrameStateData, Op, Reason, Resume, Slot, Type, Value};

/// What a variable is expected to hold. Only `Raw` and `Closure` are certain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Raw(Type),
    Boxed(Type),
    Record,
    Array {
        raw: bool,
    },
    /// A closure of the function being made, as its first parameter is.
    Closure,
    Any,
}

impl Kind {
    pub const INT: Self = Self::Raw(Type::I64);
    pub const ARRAY: Self = Self::Array { raw: false };

    pub const fn ty(self) -> Type {
        match self {
            Self::Raw(ty) => ty,
            _ => Type::Tagged,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Variable {
    pub kind: Kind,
    pub value: Value,
    /// An enclosing loop has no parameter for it, so it cannot be assigned.
    pub frozen: bool,
}

/// What is known at one point of the code.
#[derive(Clone, Debug, Default)]
pub(super) struct Scope {
    pub variables: Vec<Variable>,
    /// Values that are certain to be of a kind.
    pub proven: Vec<(Value, Kind)>,
    /// Conditions that have been tested on the way here, and how they came out.
    pub conditions: Vec<(Value, bool)>,
    /// A state that the next exit may share.
    pub state: Option<FrameState>,
    /// The frame that waits for the inlined one, and the first variable of the inlined one.
    pub parent: Option<(FrameState, usize)>,
}

impl Generator<'_> {
    /// Adds a variable.
    pub(super) fn declare(&mut self, kind: Kind, value: Value) -> usize {
        let frozen = false;
        self.scope.variables.push(Variable {
            kind,
            value,
            frozen,
        });
        self.after_effect();
        self.scope.variables.len() - 1
    }

    /// Puts `value` in a new variable or in one that has its kind.
    pub(super) fn assign(&mut self, kind: Kind, value: Value) {
        let fits = |other| other == kind || (other == Kind::Any && kind.ty() == Type::Tagged);
        let overwrite = self.chance(if self.nesting > 0 { 70 } else { 25 });
        match self.find(|variable| !variable.frozen && fits(variable.kind)) {
            Some(at) if overwrite => self.set(at, value),
            _ => _ = self.declare(kind, value),
        }
    }

    pub(super) fn set(&mut self, at: usize, value: Value) {
        self.scope.variables[at].value = value;
        self.after_effect();
    }

    /// Usually ends the sharing of the current state. When it does not, two exits with one state
    /// see different heaps.
    pub(super) fn after_effect(&mut self) {
        if self.chance(70) {
            self.scope.state = None;
        }
    }

    /// Some variable that is `wanted`, more likely a recent one.
    pub(super) fn find(&mut self, wanted: impl Fn(&Variable) -> bool) -> Option<usize> {
        let variables = self.scope.variables.iter().enumerate();
        let mut matches = variables.filter(|(_, variable)| wanted(variable));
        let count = matches.clone().count().max(1);
        let nth = self.rng.usize(..count).max(self.rng.usize(..count));
        matches.nth(nth).map(|(at, _)| at)
    }

    pub(super) fn existing(&mut self, kind: Kind) -> Option<Value> {
        let at = self.find(|variable| variable.kind == kind)?;
        Some(self.scope.variables[at].value)
    }

    pub(super) fn swap(&mut self) {
        let Some(first) = self.find(|variable| !variable.frozen) else {
            return;
        };
        // Passing the first value through each of the others rotates them all.
        for other in 0..self.scope.variables.len() {
            let (a, b) = (self.scope.variables[first], self.scope.variables[other]);
            if !b.frozen && a.kind == b.kind && self.chance(75) {
                self.set(first, b.value);
                self.set(other, a.value);
            }
        }
    }

    /// A new state that holds some of the variables of the current frame.
    pub(super) fn new_state(&mut self, resume: Resume) -> FrameState {
        let first = self.scope.parent.map_or(0, |(_, first)| first);
        let mut slots = Vec::new();
        for at in first..self.scope.variables.len() {
            let Variable { kind, value, .. } = self.scope.variables[at];
            let fits = kind.ty() == Type::Tagged || kind.ty().is_boxable();
            if fits && self.chance(self.plan.liveness) {
                slots.push(Slot::Value(value));
            } else if self.chance(30) {
                slots.push(Slot::Dead);
            }
        }
        self.b.function.add_state(
            FrameStateData::new(
                self.b.function[self.b.origin.inline].function,
                self.b.origin.position,
                resume,
                slots,
            )
            .with_parent(self.scope.parent.map(|(parent, _)| parent)),
        )
    }

    pub(super) fn state(&mut self) -> FrameState {
        let state = self.scope.state.unwrap_or_else(|| {
            let resume = match self.odd() {
                true => self.pick(&[Resume::Unwind, Resume::Client(0), Resume::Client(u16::MAX)]),
                false => Resume::Retry,
            };
            self.new_state(resume)
        });
        *self.scope.state.insert(state)
    }

    pub(super) fn reason(&mut self) -> Reason {
        Reason(self.rng.u32(..4))
    }

    pub(super) fn guard(&mut self, condition: Value, expect: bool) {
        let (reason, exit) = (self.reason(), Exit::new(self.state()));
        self.b
            .push(Op::Guard { expect, reason }, &[condition], &[], Some(exit));
        self.scope.conditions.push((condition, expect));
    }

    pub(super) fn poll(&mut self) {
        let (optional, reason) = (self.chance(70), self.reason());
        let exit = Exit::new(self.state());
        self.b
            .push(Op::Poll { optional, reason }, &[], &[], Some(exit));
    }

    /// Notes that `value` is certainly of `kind`.
    pub(super) fn known(&mut self, value: Value, kind: Kind) -> Value {
        self.scope.proven.push((value, kind));
        value
    }

    /// Guards, unless that is known and it does not care to, that `value` can be used as `kind`.
    pub(super) fn prove(&mut self, value: Value, kind: Kind) -> Value {
        if self.scope.proven.contains(&(value, kind)) && self.chance(85) {
            return value;
        }
        match kind {
            Kind::Raw(_) | Kind::Any | Kind::Closure => {}
            Kind::Boxed(ty) => {
                let is_box = self.b.value(Op::IsBox(ty), &[value]);
                self.guard(is_box, true);
            }
            Kind::Record | Kind::Array { .. } => {
                let is_object = self.b.value(Op::IsObject, &[value]);
                self.guard(is_object, true);
                if kind != Kind::Record || self.chance(15) {
                    let has_kind = self.has_kind(value, kind);
                    self.guard(has_kind, true);
                }
            }
        }
        self.known(value, kind)
    }

    /// A value that is expected to be of `kind`.
    pub(super) fn value(&mut self, kind: Kind) -> Value {
        match kind {
            Kind::Raw(ty) => return self.scalar(ty, 1),
            Kind::Any => return self.any(),
            _ => {}
        }
        let existing = self.existing(kind).filter(|_| self.chance(75));
        existing.unwrap_or_else(|| match kind {
            Kind::Boxed(ty) => {
                let content = self.scalar(ty, 1);
                let boxed = self.b.boxed(content);
                self.known(boxed, kind)
            }
            Kind::Array { raw } => self.array(raw),
            _ if self.chance(20) => self.constant_record(),
            _ => self.record(),
        })
    }

    /// A value that is certain to be of `kind`.
    pub(super) fn proven(&mut self, kind: Kind) -> Value {
        let value = self.existing(kind).unwrap_or_else(|| {
            let value = self.value(kind);
            self.declare(kind, value);
            value
        });
        self.prove(value, kind)
    }

    /// Any tagged value.
    pub(super) fn any(&mut self) -> Value {
        let tagged = self.find(|variable| variable.kind.ty() == Type::Tagged);
        match (self.rng.u8(..10), tagged) {
            (0..5, Some(at)) => self.scope.variables[at].value,
            (0 | 5, _) if self.chance(70) => self.nil(),
            (0 | 5, _) => {
                let bits = self.pick(&[0, 1, 2, 4095]);
                self.b.constant(scuttle_ir::Const::Immediate(bits))
            }
            (1 | 2 | 6 | 7, _) => self.value(Kind::Record),
            _ => {
                let ty = self.boxable_type();
                self.value(Kind::Boxed(ty))
            }
        }
    }

    pub(super) fn some_kind(&mut self) -> Kind {
        match self.rng.u8(..10) {
            0..4 => Kind::Record,
            4 => Kind::Array {
                raw: self.chance(30),
            },
            5 => Kind::Any,
            6..8 => Kind::Boxed(self.boxable_type()),
            _ => Kind::Raw(self.pick(&self.plan.types)),
        }
    }

    pub(super) fn define_tagged(&mut self) {
        let kind = self.some_kind();
        let mut value = self.value(kind);
        if self.chance(20) {
            let (condition, other) = (self.condition(), self.value(kind));
            value = self.b.select(condition, value, other);
        }
        self.assign(kind, value);
    }
}
