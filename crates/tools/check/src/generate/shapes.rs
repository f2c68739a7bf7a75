//! Shapes of different sizes, and stores that only some of them can reach.
//!
//! A store to a field of the wide shape stands behind a test of the object. For any other object
//! that path is dead, though the optimizer often cannot tell, and the field must not leak from it.

use super::{
    Generator, Kind,
    objects::{ELEMENTS, LOOSE, RECORD_SHAPES, array_shape},
};
use crate::model;
use scuttle_ir::{
    BinaryOp, Cond, Const, Conversion, Field, Function, Member, Op, Region, Resume, Shape, Slot,
    Type, Value,
};
use std::collections::BTreeSet;

/// It is above the shapes of records and arrays, and is of neither kind.
const WIDE: Shape = Shape(69);
/// No object has it.
const UNUSED: Shape = Shape(99);
/// The fields that only [`WIDE`] has.
const EXTRA: [Field; 3] = [
    Field::new(40, Type::Tagged, Region::new(1)),
    Field::new(41, Type::Tagged, Region::new(2)),
    Field::new(42, Type::I64, Region::new(2)),
];
/// Every object has it, and it holds [`WIDE_TAG`] only in wide ones.
const TAG: Field = Field::new(30, Type::I64, Region::new(2));
const WIDE_TAG: i64 = 5;

/// Gives each shape of the program those fields of `function` that it is meant to have.
pub(super) fn declare(function: &mut Function, function_count: usize) {
    // Client operations and written descriptions use these without a load or a store.
    let mut fields = BTreeSet::from_iter(LOOSE.into_iter().chain([model::COUNTER]));
    let mut elements = BTreeSet::new();
    for &inst in function.blocks().flat_map(|block| &function[block].insts) {
        match (function[inst].op, function[inst].args.len()) {
            (Op::Load(field), 1) | (Op::Store { field, .. }, 2) => fields.insert(field),
            (Op::Load(field) | Op::Store { field, .. }, _) => elements.insert(field),
            _ => continue,
        };
    }
    let shapes = &mut function.shapes;
    shapes.declare(WIDE, fields.iter().copied().map(Member::Field));
    fields.retain(|field| !EXTRA.contains(field));
    let closures = (0..function_count).map(model::closure_shape);
    let arrays = [false, true].map(array_shape);
    for shape in RECORD_SHAPES.into_iter().chain(arrays).chain(closures) {
        shapes.declare(shape, fields.iter().copied().map(Member::Field));
    }
    for field in elements {
        let shape = array_shape(field.ty != Type::Tagged);
        shapes.declare(shape, [Member::Elements(field)]);
    }
}

impl Generator<'_> {
    /// A store that is safe only because of a test, and then a use of the object.
    pub(super) fn store_behind_test(&mut self) {
        let is_array = self.chance(15);
        let at = match self.rng.u8(..10) {
            _ if is_array => {
                let raw = self.chance(80);
                let array = self.array(raw);
                self.declare(Kind::Any, array)
            }
            0..3 => {
                let record = self.target();
                self.declare(Kind::Any, record)
            }
            _ => {
                let object = self.narrow_or_wide();
                self.declare(Kind::Any, object)
            }
        };
        if !is_array && self.chance(25) {
            self.sometimes(|generator| {
                let other = generator.narrow_or_wide();
                generator.set(at, other);
            });
        }
        let object = self.scope.variables[at].value;
        if self.chance(25) {
            let (start, limit) = (self.b.i64(0), self.b.i64(2));
            self.repeat(start, limit, 1, |generator, _| {
                generator.test_and_store(object, is_array);
            });
        } else {
            self.test_and_store(object, is_array);
        }
        match self.rng.u8(..4) {
            _ if !self.reachable => {}
            0 | 1 => {
                let state = self.new_state(Resume::Retry);
                self.b.function[state].slots.push(Slot::Value(object));
                self.scope.state = Some(state);
                self.poll();
            }
            2 => self.sometimes(|generator| generator.show(object)),
            _ => {}
        }
    }

    fn narrow_or_wide(&mut self) -> Value {
        let (object, tag) = if self.chance(30) {
            let allocation = self.allocation(WIDE);
            (self.b.alloc(allocation), WIDE_TAG)
        } else {
            (self.record(), 1)
        };
        let tag = self.b.i64(tag);
        self.b.store(TAG, object, tag);
        object
    }

    fn test_and_store(&mut self, object: Value, is_array: bool) {
        let passes = match self.rng.u8(..3) {
            _ if is_array => self.has_shape(object, array_shape(false)),
            0 => self.has_shape(object, WIDE),
            1 => self.has_high_shape(object),
            _ => {
                let (tag, wanted) = (self.b.load(TAG, object), self.b.i64(WIDE_TAG));
                self.b.compare(Cond::Eq, tag, wanted)
            }
        };
        let outer = self.scope.clone();
        let skipping = if self.chance(60) {
            let [yes, no] = self.branch(passes);
            self.enter(yes);
            no
        } else {
            // The guard fails for a narrow object, so it is put where few runs go.
            let (condition, usual) = self.lopsided_condition();
            let [yes, no] = self.branch(condition);
            let (common, rare) = if usual { (yes, no) } else { (no, yes) };
            self.enter(rare);
            self.guard(passes, true);
            common
        };
        if is_array {
            let (index, length) = (self.b.i64(1), self.b.value(Op::Length, &[object]));
            let inside = self.b.compare(Cond::ULt, index, length);
            self.guard(inside, true);
            let value = self.any();
            self.b.store_element(ELEMENTS, object, index, value);
        } else {
            let field = self.pick(&EXTRA);
            let value = match field.ty {
                Type::Tagged => self.any(),
                ty => self.scalar(ty, 1),
            };
            self.b.store(field, object, value);
        }
        self.after_effect();
        let arms = self.close().into_iter().chain([skipping]).collect();
        self.merge(outer, arms);
    }

    /// Holds only if `object` has `shape`, which the optimizer may not see as a constant.
    fn has_shape(&mut self, object: Value, shape: Shape) -> Value {
        let (actual, mut wanted) = (self.shape_of(object), self.b.shape(shape));
        if self.chance(70) {
            let (condition, other) = (self.condition(), self.b.shape(UNUSED));
            wanted = self.b.select(condition, wanted, other);
        }
        self.b.compare(Cond::Eq, actual, wanted)
    }

    /// Holds if `object`, which is a record or wide, is wide. It takes range analysis to decide.
    fn has_high_shape(&mut self, object: Value) -> Value {
        let int = self.scalar(Type::I64, 0);
        let int = self.b.convert(Conversion::Truncate, Type::I32, int);
        let mask = self.b.constant(Const::int(Type::I32, 3));
        let (slack, wide) = (self.b.binary(BinaryOp::And, int, mask), self.b.shape(WIDE));
        let lowest = self.b.binary(BinaryOp::Sub, wide, slack);
        let actual = self.shape_of(object);
        self.b.compare(Cond::Le, lowest, actual)
    }
}
