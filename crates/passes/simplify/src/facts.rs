//! What holds at the current instruction.

use crate::numbering::Numbering;
use scuttle_ir::{BinaryOp, Cond, Const, Function, Kinds, Op, Type, Value, pass::ScopedFacts};

/// The bits under `mask` are those of `bits`.
#[derive(Clone, Copy, Default)]
struct KnownBits {
    mask: u32,
    bits: u32,
}

pub(crate) struct Facts {
    pub numbering: Numbering,
    pub kinds: ScopedFacts<Kinds>,
    /// The constant, or the box, that a value has been shown to equal.
    equal: ScopedFacts<Option<Value>>,
    /// Some bits of an `i32`; for an object, of one shape that it has had.
    bits: ScopedFacts<KnownBits>,
    /// When each tagged value was met. Of two that are both in scope, the earlier is defined first.
    births: Vec<u32>,
    clock: u32,
    booleans: [Value; 2],
}

impl Facts {
    pub fn new(function: &mut Function, insts: usize) -> Self {
        let booleans = [false, true].map(|truth| function.constant(Const::Bool(truth)));
        Self {
            numbering: Numbering::new(insts),
            kinds: ScopedFacts::new(function, Kinds::ANY),
            equal: ScopedFacts::new(function, None),
            bits: ScopedFacts::new(function, KnownBits::default()),
            births: vec![0; function.value_count()],
            clock: 0,
            booleans,
        }
    }

    /// Starts a block that has `depth` ancestors.
    pub fn enter(&mut self, depth: usize) {
        self.numbering.enter(depth);
        self.kinds.enter(depth);
        self.equal.enter(depth);
        self.bits.enter(depth);
    }

    pub fn boolean(&self, truth: bool) -> Value {
        self.booleans[usize::from(truth)]
    }

    /// Something simpler that `value` is equal to here.
    pub fn equal(&self, value: Value) -> Option<Value> {
        self.equal.get(value)
    }

    /// The bool, immediate or boxed bool that `value` is along an edge with this `condition`.
    pub fn equal_along(
        &self,
        function: &Function,
        condition: Option<(Value, bool)>,
        value: Value,
    ) -> Option<Value> {
        let by_condition = || match condition? {
            (test, truth) if test == value => Some(self.boolean(truth)),
            (test, true) => function
                .producer(test)
                .filter(|data| matches!(data.op, Op::Same) && data.args[0] == value)
                .map(|data| data.args[1]),
            _ => None,
        };
        let is_truth_value = |&simpler: &Value| {
            matches!(
                function.as_const(function.boxed(simpler).unwrap_or(simpler)),
                Some(Const::Bool(_) | Const::Immediate(_))
            )
        };
        self.equal(value)
            .or_else(by_condition)
            .filter(|simpler| is_truth_value(simpler) && !is_truth_value(&value))
    }

    pub fn define(&mut self, value: Value) {
        self.clock += 1;
        if let Some(birth) = self.births.get_mut(value.index()) {
            *birth = self.clock;
        }
    }

    /// Whether `a` is a constant or was defined before `b`.
    pub fn is_older(&self, a: Value, b: Value) -> bool {
        let birth = |value: Value| self.births.get(value.index()).copied().unwrap_or(0);
        birth(a) < birth(b)
    }

    /// Notes that `condition` is `truth` from here on.
    pub fn learn(&mut self, function: &Function, condition: Value, truth: bool) {
        for (test, truth) in function.implied_by(condition, truth) {
            self.equate(function, test, self.boolean(truth));
            self.kinds.learn_test(function, test, truth);
            let Some(data) = function.producer(test) else {
                continue;
            };
            match (data.op, &data.args[..]) {
                (Op::Compare(cond), &[a, b]) => {
                    self.learn_comparison(function, cond, [a, b], truth)
                }
                (Op::Same, &[a, b]) if truth => {
                    let is_simple = |value| {
                        function.as_const(value).is_some() || function.boxed(value).is_some()
                    };
                    match (is_simple(a), is_simple(b)) {
                        (false, true) => self.equate(function, a, b),
                        (true, false) => self.equate(function, b, a),
                        _ => {}
                    }
                }
                _ => {}
            }
        }
    }

    fn learn_comparison(
        &mut self,
        function: &Function,
        cond: Cond,
        [a, b]: [Value; 2],
        truth: bool,
    ) {
        // A NaN makes an order and its opposite both false, and equal floats can differ in sign.
        let exact = !function.ty(a).is_float();
        if exact || truth || matches!(cond, Cond::Eq | Cond::Ne) {
            self.numbering
                .insert(Op::Compare(cond.opposite()), &[b, a], self.boolean(!truth));
        }
        let are_equal = cond == if truth { Cond::Eq } else { Cond::Ne };
        if exact && are_equal && function.as_const(b).is_some() {
            self.equate(function, a, b);
        }
    }

    /// Notes that `value` is `simpler` from here on.
    pub fn equate(&mut self, function: &Function, value: Value, simpler: Value) {
        if function.as_const(value).is_some() {
            return;
        }
        self.equal.set(value, Some(simpler));
        let Some(data) = function.producer(value) else {
            return;
        };
        match (data.op, &data.args[..]) {
            (Op::ShapeOf { stable: false }, &[object]) => self.learn_shape(object, simpler),
            (Op::Binary(BinaryOp::And), &[whole, mask]) if function.ty(whole) == Type::I32 => {
                if let Some((mask, bits)) = function.as_int(mask).zip(function.as_int(simpler)) {
                    self.learn_bits(
                        function,
                        whole,
                        KnownBits {
                            mask: mask as u32,
                            bits: bits as u32,
                        },
                    );
                }
            }
            _ => {}
        }
    }

    fn learn_bits(&mut self, function: &Function, value: Value, known: KnownBits) {
        let shape = function
            .producer(value)
            .filter(|data| matches!(data.op, Op::ShapeOf { .. }));
        for holder in shape.map(|data| data.args[0]).into_iter().chain([value]) {
            if known.mask & !self.bits.get(holder).mask != 0 {
                self.bits.set(holder, known);
            }
        }
    }

    /// The bits of the `i32` `value` under `mask`, if all of them are known.
    pub fn masked(&self, function: &Function, value: Value, mask: u32) -> Option<u32> {
        let shape = function
            .producer(value)
            .filter(|data| matches!(data.op, Op::ShapeOf { stable: true }));
        let mut known = shape
            .map(|data| data.args[0])
            .into_iter()
            .chain([value])
            .map(|holder| self.bits.get(holder));
        known
            .find(|known| mask & !known.mask == 0)
            .map(|known| known.bits & mask)
    }

    /// Notes that `object` has had the shape `shape`.
    pub fn learn_shape(&mut self, object: Value, shape: Value) {
        self.numbering
            .insert(Op::ShapeOf { stable: true }, &[object], shape);
    }
}
