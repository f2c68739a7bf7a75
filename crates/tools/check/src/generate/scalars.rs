//! Expressions over unboxed values.

use super::{Generator, Kind};
use crate::Scalar;
use scuttle_ir::{BinaryOp, Cond, Const, Conversion, Op, Type, UnaryOp, Value};

const ODD_FLOATS: [u64; 10] = [
    0x8000_0000_0000_0000,
    0x7ff0_0000_0000_0000,
    0xfff0_0000_0000_0000,
    0x7ff8_0000_0000_0123,
    0xfffc_0000_dead_beef,
    0x7ff0_0000_0000_0001,
    0x0000_0000_0000_0001,
    0x7fef_ffff_ffff_ffff,
    0x43e0_0000_0000_0000,
    0x4340_0000_0000_0001,
];

impl Generator<'_> {
    pub(super) fn boxable_type(&mut self) -> Type {
        let ty = self.pick(&self.plan.types);
        if ty.is_boxable() { ty } else { Type::Bool }
    }

    pub(super) fn random_scalar(&mut self, ty: Type) -> Scalar {
        let awkward = self.chance(5 + 2 * self.plan.oddity);
        if let Some((count, lane_type)) = ty.lanes() {
            let zero = Scalar::from_bits(ty, 0);
            return (0..count.into()).fold(zero, |vector, lane| {
                let content = self.random_scalar(lane_type);
                let changed = vector.insert(lane, content);
                if changed.has_open_nan() {
                    vector
                } else {
                    changed
                }
            });
        }
        match (ty, ty.int_bits()) {
            (Type::F64, _) if awkward => Scalar::from_bits(ty, self.pick(&ODD_FLOATS).into()),
            (Type::F64, _) => {
                Scalar::f64(self.pick(&[0.0, 1.0, -1.0, 2.0, 0.5, -2.5, 0.1, 3.0, 4.0]))
            }
            (_, Some(bits)) if awkward => {
                let power = 1i64 << self.rng.u32(..bits);
                let (sign, any) = (1i64 << (bits - 1), self.rng.i64(..));
                let near =
                    self.pick(&[sign, sign, power, power.wrapping_neg(), any, 2_147_483_647]);
                Scalar::int(ty, near.wrapping_add(self.pick(&[-1, -1, 0, 0, 0, 1])))
            }
            (_, Some(_)) => Scalar::int(
                ty,
                self.pick(&[0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, -1, -2, -7]),
            ),
            _ => Scalar::bool(self.rng.bool()),
        }
    }

    pub(super) fn literal(&mut self, ty: Type) -> Value {
        let scalar = self.random_scalar(ty);
        self.b.constant(match ty {
            Type::Bool => Const::Bool(scalar.is_true()),
            Type::F64 => Const::F64(scalar.bits() as u64),
            _ if ty.is_int() => Const::int(ty, scalar.signed()),
            _ => Const::Vector(ty, scalar.bits().to_le_bytes()),
        })
    }

    fn int(&mut self, ty: Type, value: i64) -> Value {
        self.b.constant(Const::int(ty, value))
    }

    /// A value of the raw type `ty`, computed by up to `depth` levels of operations.
    pub(super) fn scalar(&mut self, ty: Type, depth: u32) -> Value {
        if depth == 0 || self.chance(30) {
            return self.leaf(ty);
        }
        let depth = depth - 1;
        match self.rng.u8(..12) {
            0 | 1 => self.unary(ty, depth),
            2 | 3 => self.converted(ty, depth),
            4 => {
                let condition = self.scalar(Type::Bool, depth.max(1));
                let (a, b) = (self.scalar(ty, depth), self.scalar(ty, depth));
                self.b.select(condition, a, b)
            }
            5..9 if ty == Type::Bool => self.comparison(depth),
            5 if ty.is_int() => {
                let op = self.pick(&[BinaryOp::Add, BinaryOp::Add, BinaryOp::Sub, BinaryOp::Mul]);
                let (a, b) = (self.scalar(ty, depth), self.operand(ty, depth));
                let (reason, state) = (self.reason(), self.state());
                self.b.checked(op, a, b, reason, state)
            }
            _ => {
                let (a, b) = (self.scalar(ty, depth), self.operand(ty, depth));
                let (a, b) = if self.chance(20) { (b, a) } else { (a, b) };
                self.arithmetic(a, b)
            }
        }
    }

    /// A right-hand operand, which is often a constant.
    fn operand(&mut self, ty: Type, depth: u32) -> Value {
        if self.chance(45) {
            self.literal(ty)
        } else {
            self.scalar(ty, depth)
        }
    }

    fn leaf(&mut self, ty: Type) -> Value {
        if self.chance(25)
            && let Some(boxed) = self.existing(Kind::Boxed(ty))
        {
            return self.unboxed(boxed, ty);
        }
        match self.existing(Kind::Raw(ty)) {
            Some(value) if self.chance(85) => value,
            None if ty != Type::I64 && self.chance(70) => self.made_of_int(ty),
            _ => self.literal(ty),
        }
    }

    pub(super) fn unboxed(&mut self, boxed: Value, ty: Type) -> Value {
        self.prove(boxed, Kind::Boxed(ty));
        self.b.value(Op::Unbox(ty), &[boxed])
    }

    /// A value of `ty` that depends on an `i64`, and so usually on the arguments.
    fn made_of_int(&mut self, ty: Type) -> Value {
        if let Some((_, lane_type)) = ty.lanes() {
            let lane = self.leaf(lane_type);
            return self.b.value(Op::Splat(ty), &[lane]);
        }
        let int = self.leaf(Type::I64);
        match ty {
            Type::F64 => self.b.convert(Conversion::IntToFloat, ty, int),
            Type::Bool => {
                let limit = self.literal(Type::I64);
                self.b.compare(Cond::Lt, int, limit)
            }
            _ => self.b.convert(Conversion::Truncate, ty, int),
        }
    }

    fn among<T: Copy>(&mut self, all: &[T], wanted: impl Fn(T) -> bool) -> Option<T> {
        let mut matches = all.iter().copied().filter(|&choice| wanted(choice));
        matches.nth(self.rng.usize(..matches.clone().count().max(1)))
    }

    fn unary(&mut self, ty: Type, depth: u32) -> Value {
        let mut value = self.scalar(ty, depth);
        if let Some(op) = self.among(UnaryOp::ALL, |op| op.accepts(ty)) {
            for _ in 0..self.pick(&[1, 1, 1, 2]) {
                value = self.b.unary(op, value);
            }
        }
        value
    }

    pub(super) fn arithmetic(&mut self, a: Value, mut b: Value) -> Value {
        let ty = self.b.function.ty(a);
        let common = self.chance(35) && ty != Type::Bool;
        let choices = if common {
            &[BinaryOp::Add, BinaryOp::Sub]
        } else {
            BinaryOp::ALL
        };
        let op = self
            .among(choices, |op| op.accepts(ty))
            .expect("every raw type has an operation");
        if op.divides() && ty.is_int() {
            b = self.divisor(b);
        }
        self.b.binary(op, a, b)
    }

    fn divisor(&mut self, value: Value) -> Value {
        let ty = self.b.function.ty(value);
        match self.b.function.as_int(value) {
            Some(0) => {
                let divisor = self.pick(&[3, 10, 16, 127, -3]);
                self.int(ty, divisor)
            }
            Some(_) => value,
            None if self.chance(30) => {
                let zero = self.int(ty, 0);
                let is_zero = self.b.compare(Cond::Eq, value, zero);
                self.guard(is_zero, false);
                value
            }
            None => {
                let one = self.int(ty, 1);
                self.b.binary(BinaryOp::Or, value, one)
            }
        }
    }

    fn converted(&mut self, ty: Type, depth: u32) -> Value {
        if let Some((count, lane_type)) = ty.lanes()
            && self.chance(70)
        {
            let (vector, lane) = (self.scalar(ty, depth), self.scalar(lane_type, depth));
            return self
                .b
                .value(Op::InsertLane(self.rng.u8(..count)), &[vector, lane]);
        }
        let from = match self.chance(70) {
            true => self.pick(&self.plan.types),
            false => self.pick(&[Type::Bool, Type::I8, Type::I32, Type::I64, Type::F64]),
        };
        if let Some((count, _)) = from.lanes().filter(|&(_, lane_type)| lane_type == ty) {
            let vector = self.scalar(from, depth);
            return self
                .b
                .value(Op::ExtractLane(self.rng.u8(..count)), &[vector]);
        }
        match self.among(Conversion::ALL, |conversion| conversion.accepts(from, ty)) {
            Some(conversion) => {
                let operand = self.scalar(from, depth + 1);
                self.b.convert(conversion, ty, operand)
            }
            None => self.leaf(ty),
        }
    }

    fn comparison(&mut self, depth: u32) -> Value {
        let ty = self.pick(&self.plan.types);
        let ty = if ty.lanes().is_some() { Type::I64 } else { ty };
        let cond = self
            .among(Cond::ALL, |cond| cond.accepts(ty))
            .expect("scalars can be compared");
        let (a, b) = (self.scalar(ty, depth), self.operand(ty, depth));
        let (a, b) = if self.chance(30) { (b, a) } else { (a, b) };
        self.b.compare(cond, a, b)
    }

    /// A comparison like one that has been tested, off by a little, and that one's outcome.
    fn echo(&mut self) -> Option<(Value, bool)> {
        let at = self.rng.usize(..self.scope.conditions.len().max(1));
        let (earlier, outcome) = *self.scope.conditions.get(at)?;
        let data = self.b.function.producer(earlier);
        let Some((Op::Compare(mut cond), &[mut a, mut b])) =
            data.map(|data| (data.op, &data.args[..]))
        else {
            return Some((earlier, outcome));
        };
        let ty = self.b.function.ty(a);
        match self.rng.u8(..5) {
            0 => cond = self.among(Cond::ALL, |cond| cond.accepts(ty))?,
            1 => (a, b) = (b, a),
            2 | 3 if ty.is_int() => {
                let side = if self.rng.bool() { &mut a } else { &mut b };
                let step = self.pick(&[-1, 1]);
                *side = match self.b.function.as_int(*side) {
                    Some(int) => self.int(ty, int.wrapping_add(step)),
                    None => {
                        let step = self.int(ty, step);
                        self.b.binary(BinaryOp::Add, *side, step)
                    }
                };
            }
            _ => {}
        }
        Some((self.b.compare(cond, a, b), outcome))
    }

    /// A condition that goes either way.
    pub(super) fn condition(&mut self) -> Value {
        match self.rng.u8(..10) {
            0 => self.falsity(),
            1 | 2 => match self.echo() {
                Some((condition, _)) => condition,
                None => self.comparison(1),
            },
            3 => self.scalar(Type::Bool, 2),
            4..7 => {
                let (int, bit) = (self.leaf(Type::I64), self.pick(&[1, 1, 2]));
                let (bit, zero) = (self.b.i64(bit), self.b.i64(0));
                let masked = self.b.binary(BinaryOp::And, int, bit);
                self.b.compare(Cond::Eq, masked, zero)
            }
            _ => self.comparison(1),
        }
    }

    /// A condition, and the outcome that it mostly has.
    pub(super) fn lopsided_condition(&mut self) -> (Value, bool) {
        if self.chance(25)
            && let Some(echo) = self.echo()
        {
            return echo;
        }
        let (int, odd) = (self.scalar(Type::I64, 1), self.pick(&[4, 7, 1000]));
        let (high, low) = (self.b.i64(odd), self.b.i64(-odd));
        match self.rng.u8(..5) {
            0 => (self.b.compare(Cond::Le, int, high), true),
            1 => (self.b.compare(Cond::Lt, int, low), false),
            2 => (self.b.compare(Cond::Eq, int, high), false),
            _ => (self.b.compare(Cond::Ne, int, high), true),
        }
    }

    pub(super) fn check(&mut self) {
        if self.chance(15) {
            return self.poll();
        }
        let (condition, outcome) = self.lopsided_condition();
        self.guard(condition, outcome);
    }

    pub(super) fn define_scalar(&mut self) {
        let (ty, depth) = (self.pick(&self.plan.types), self.rng.u32(1..4));
        let value = self.scalar(ty, depth);
        self.assign(Kind::Raw(ty), value);
        if !ty.is_boxable() {
            // Frames cannot hold it, so nothing else may ever show it.
            let extension = self.pick(&[Conversion::SignExtend, Conversion::ZeroExtend]);
            let wide = self.b.convert(extension, Type::I64, value);
            self.assign(Kind::INT, wide);
        }
    }
}
