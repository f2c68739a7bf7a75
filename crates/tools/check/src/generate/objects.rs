//! Allocation, and access to fields, elements and raw memory.

use super::{Generator, Kind};
use crate::model::{self, ClientOp};
use scuttle_ir::{
    Allocation, BinaryOp, Cond, Const, Conversion, Field, HeapRef, Op, Region, Shape, Site, Space,
    Type, Value,
};

/// The bits of a shape that give its kind, which no new shape changes.
const KIND_MASK: i64 = 15;
pub(super) const RECORD_SHAPES: [Shape; 3] = [Shape(1), Shape(17), Shape(33)];
const CONSTANTS: [HeapRef; 2] = [HeapRef(1), HeapRef(17)];
pub(super) const ELEMENTS: Field = Field::new(0, Type::Tagged, Region::new(4));
/// How many elements an array has at least, so that most indices are in range.
const MIN_LENGTH: i64 = 2;

/// The field that is given a value of `kind` in every record.
pub(super) const fn member(kind: Kind) -> Field {
    let (key, region) = match kind {
        Kind::Record => (1, 1),
        Kind::Boxed(Type::F64) => (2, 1),
        Kind::Boxed(_) => (3, 2),
        _ => (4, 2),
    };
    Field::new(key, Type::Tagged, Region::new(region))
}

/// Fields for any tagged value. The last two differ only in their region.
pub(super) const LOOSE: [Field; 3] = [
    Field::new(5, Type::Tagged, Region::new(1)),
    Field::new(6, Type::Tagged, Region::new(2)),
    Field::new(6, Type::Tagged, Region::new(3)),
];

pub(super) const fn array_shape(raw: bool) -> Shape {
    Shape(kind_bits(Kind::Array { raw }))
}

const fn kind_bits(kind: Kind) -> u32 {
    match kind {
        Kind::Array { raw: false } => 2,
        Kind::Array { raw: true } => 3,
        _ => 1,
    }
}

impl Generator<'_> {
    /// Makes the constants records like any other, and hides their content from the optimizer.
    pub(super) fn set_up_constants(&mut self) {
        let constants = CONSTANTS.map(|name| self.b.constant(Const::Heap(name)));
        for &kind in &self.plan.members {
            let value = match kind {
                Kind::Record => constants[1],
                Kind::Boxed(ty) => {
                    let content = self.literal(ty);
                    self.b.boxed(content)
                }
                _ => self.empty_array(false),
            };
            for constant in constants {
                self.b.store(member(kind), constant, value);
            }
        }
        if self.chance(70) {
            let real = self.client_value(ClientOp::Opaque, &constants[..1]);
            self.declare(Kind::Record, real);
        }
    }

    pub(super) fn constant_record(&mut self) -> Value {
        let name = self.pick(&CONSTANTS);
        let constant = self.b.constant(Const::Heap(name));
        self.known(constant, Kind::Record)
    }

    pub(super) fn allocation(&mut self, shape: Shape) -> Allocation {
        let space = if self.chance(12) {
            Space::Old
        } else {
            Space::Young
        };
        Allocation::new(shape, Site(self.b.function.inst_count() as u32), space)
    }

    pub(super) fn record(&mut self) -> Value {
        let shape = RECORD_SHAPES[self.pick(&[0, 0, 0, 1, 1, 2])];
        self.record_of(shape, &[])
    }

    /// A new record whose members are `given`, or else made up.
    pub(super) fn record_of(&mut self, shape: Shape, given: &[(Kind, Value)]) -> Value {
        let allocation = self.allocation(shape);
        // Computing the members after the allocation puts exits and collections in between.
        let early = self.chance(30).then(|| self.b.alloc(allocation));
        let mut members = Vec::new();
        for &kind in &self.plan.members {
            members.push(match given.iter().find(|(other, _)| *other == kind) {
                Some(&(_, value)) => Some(value),
                None if kind != Kind::Record => Some(self.value(kind)),
                None if self.chance(20) => None,
                None if self.chance(20) => Some(self.record()),
                None if self.chance(20) => Some(self.constant_record()),
                None => self.existing(kind),
            });
        }
        let record = early.unwrap_or_else(|| self.b.alloc(allocation));
        for (&kind, value) in self.plan.members.iter().zip(members) {
            self.b.store(member(kind), record, value.unwrap_or(record));
        }
        self.known(record, Kind::Record)
    }

    pub(super) fn define_record(&mut self) {
        let record = self.record();
        self.assign(Kind::Record, record);
        if self.chance(40) {
            self.store_into(record);
        }
    }

    fn empty_array(&mut self, raw: bool) -> Value {
        let length = if self.chance(15) {
            let (int, mask, least) = (
                self.scalar(Type::I64, 0),
                self.b.i64(3),
                self.b.i64(MIN_LENGTH),
            );
            let extra = self.b.binary(BinaryOp::And, int, mask);
            self.b.binary(BinaryOp::Add, extra, least)
        } else {
            let length = if self.odd() {
                self.pick(&[0, 1, 9, 40])
            } else {
                MIN_LENGTH + self.pick(&[0, 0, 1, 2])
            };
            self.b.i64(length)
        };
        let kind = Kind::Array { raw };
        let allocation = self.allocation(array_shape(raw));
        let array = self.b.alloc_array(allocation, length);
        self.known(array, kind)
    }

    pub(super) fn array(&mut self, raw: bool) -> Value {
        let array = self.empty_array(raw);
        let length = self.b.function.producer(array).map(|data| data.args[0]);
        let length = length.and_then(|length| self.b.function.as_int(length));
        for index in 0..length.unwrap_or(MIN_LENGTH).min(3) {
            if self.chance(50) {
                let (field, index) = (self.element_field(raw), self.b.i64(index));
                // A new record would need a new array in turn.
                let existing = self
                    .existing(Kind::Record)
                    .filter(|_| !raw && self.rng.bool());
                let value = existing.unwrap_or_else(|| match raw {
                    true => self.scalar(field.ty, 0),
                    false => self.value(Kind::Boxed(Type::I64)),
                });
                self.b.store_element(field, array, index, value);
            }
        }
        array
    }

    pub(super) fn define_array(&mut self) {
        let raw = self.chance(30);
        let array = self.array(raw);
        self.assign(Kind::Array { raw }, array);
    }

    /// A raw field. Those of one type have a key of their own or, rarely, share key 7.
    fn raw_field(&mut self, region: u8) -> Field {
        let ty = self.pick(&self.plan.types);
        match ty {
            _ if ty != Type::Bool && self.chance(3 * self.plan.oddity) => {
                Field::new(7, ty, Region::new(region))
            }
            Type::I64 if region == 0 => model::COUNTER,
            _ => Field::new(8 + ty as u32, ty, Region::new(region)),
        }
    }

    pub(super) fn element_field(&mut self, raw: bool) -> Field {
        if raw { self.raw_field(5) } else { ELEMENTS }
    }

    pub(super) fn field(&mut self) -> (Field, Kind) {
        match self.rng.u8(..10) {
            0..5 if !self.plan.members.is_empty() => {
                let kind = self.pick(&self.plan.members);
                (member(kind), kind)
            }
            0 | 1 | 5 | 6 => (LOOSE[self.pick(&[0, 0, 0, 1, 2])], Kind::Any),
            _ => {
                let field = self.raw_field(0);
                (field, Kind::Raw(field.ty))
            }
        }
    }

    /// A record, which may be reached through others.
    pub(super) fn target(&mut self) -> Value {
        let mut record = self.proven(Kind::Record);
        while self.plan.members.contains(&Kind::Record) && self.chance(25) {
            let child = self.b.load(member(Kind::Record), record);
            record = self.prove(child, Kind::Record);
        }
        if self.chance(10) {
            let (shape, actual) = (self.b.shape(RECORD_SHAPES[2]), self.shape_of(record));
            let is_rare = self.b.compare(Cond::Eq, actual, shape);
            self.guard(is_rare, false);
        }
        record
    }

    pub(super) fn load_field(&mut self) {
        let record = self.target();
        self.load_from(record);
    }

    pub(super) fn load_from(&mut self, object: Value) {
        let (field, kind) = self.field();
        let value = self.b.load(field, object);
        self.assign(kind, value);
    }

    pub(super) fn store_field(&mut self) {
        let record = self.target();
        self.store_into(record);
    }

    pub(super) fn store_into(&mut self, object: Value) {
        let (field, kind) = self.field();
        for _ in 0..self.pick(&[1, 1, 1, 1, 2]) {
            let value = match kind {
                _ if self.chance(5) => self.b.load(field, object),
                Kind::Boxed(_) if self.odd() => self.any(),
                _ => self.value(kind),
            };
            self.b.store(field, object, value);
        }
        self.after_effect();
    }

    pub(super) fn some_array(&mut self) -> (Value, bool) {
        if self.plan.members.contains(&Kind::ARRAY) && self.rng.bool() {
            let record = self.target();
            let array = self.b.load(member(Kind::ARRAY), record);
            return (self.prove(array, Kind::ARRAY), false);
        }
        let existing = self.find(|variable| matches!(variable.kind, Kind::Array { .. }));
        let kind = existing.map_or(Kind::ARRAY, |at| self.scope.variables[at].kind);
        (self.proven(kind), kind != Kind::ARRAY)
    }

    pub(super) fn access_element(&mut self) {
        let (array, raw) = self.some_array();
        let index = if self.chance(65) {
            let index = if self.odd() {
                self.pick(&[-1, 2, 3, 1 << 32])
            } else {
                self.rng.i64(0..MIN_LENGTH)
            };
            self.b.i64(index)
        } else {
            let (int, op) = (self.scalar(Type::I64, 0), self.rng.bool());
            let (op, operand) = if op {
                (BinaryOp::And, 1)
            } else {
                (BinaryOp::FloorMod, 2)
            };
            let operand = self.b.i64(operand);
            self.b.binary(op, int, operand)
        };
        self.access_at(array, raw, index);
    }

    pub(super) fn access_at(&mut self, array: Value, raw: bool, index: Value) {
        let length = self.b.value(Op::Length, &[array]);
        let inside = self.b.compare(Cond::ULt, index, length);
        self.guard(inside, true);
        let field = self.element_field(raw);
        let kind = if raw { Kind::Raw(field.ty) } else { Kind::Any };
        if self.rng.bool() {
            let value = self.value(kind);
            self.b.store_element(field, array, index, value);
            self.after_effect();
        } else {
            let value = self.b.load_element(field, array, index);
            self.assign(kind, value);
        }
    }

    pub(super) fn shape_of(&mut self, object: Value) -> Value {
        self.b.value(Op::ShapeOf { stable: false }, &[object])
    }

    pub(super) fn has_kind(&mut self, object: Value, kind: Kind) -> Value {
        let shape = self.b.value(Op::ShapeOf { stable: true }, &[object]);
        let mask = self.b.constant(Const::int(Type::I32, KIND_MASK));
        let (actual, wanted) = (
            self.b.binary(BinaryOp::And, shape, mask),
            self.b.shape(Shape(kind_bits(kind))),
        );
        self.b.compare(Cond::Eq, actual, wanted)
    }

    pub(super) fn reshape(&mut self) {
        let record = self.target();
        if self.chance(70) {
            let shape = RECORD_SHAPES[self.pick(&[0, 0, 1, 1, 1, 2])];
            self.b.effect(Op::SetShape(shape), &[record]);
            self.after_effect();
        }
        if self.rng.bool() {
            self.store_into(record);
        } else {
            let other = self.target();
            let shape = self.shape_of(other);
            let shape = self.b.convert(Conversion::ZeroExtend, Type::I64, shape);
            self.assign(Kind::INT, shape);
        }
    }

    pub(super) fn compare_identity(&mut self) {
        let record = self.target();
        let other = if self.chance(70) {
            self.value(Kind::Record)
        } else {
            self.any()
        };
        let (a, b) = if self.rng.bool() {
            (record, other)
        } else {
            (other, record)
        };
        let same = self.b.same(a, b);
        self.declare(Kind::Raw(Type::Bool), same);
    }

    pub(super) fn access_raw(&mut self) {
        let region = Region::new(6);
        if self.chance(20) {
            let (array, _) = self.some_array();
            let address = self.b.value(Op::AddressOf, &[array]);
            let field = Field::new(model::LENGTH_OFFSET, Type::I64, region);
            let length = self.b.value(Op::LoadRaw(field), &[address]);
            return self.assign(Kind::INT, length);
        }
        let (mut pointer, mut key) = (self.b.value(Op::Context, &[]), self.pick(&[0, 0, 16]));
        if self.chance(25) {
            let bytes = self.b.i64(std::mem::take(&mut key).into());
            pointer = self.b.value(Op::Offset, &[pointer, bytes]);
        }
        let ty = self.pick(&self.plan.types);
        let field = Field::new(key, if ty == Type::Bool { Type::I8 } else { ty }, region);
        if self.rng.bool() {
            let value = self.scalar(field.ty, 1);
            self.b.effect(Op::StoreRaw(field), &[pointer, value]);
            self.after_effect();
        } else {
            let value = self.b.value(Op::LoadRaw(field), &[pointer]);
            self.assign(Kind::Raw(field.ty), value);
        }
    }
}
