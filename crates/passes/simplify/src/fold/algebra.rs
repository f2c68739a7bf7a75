//! Identities of arithmetic, comparisons, conversions and selections.

use super::{Folded, Folder, inst, value};
use scuttle_ir::{BinaryOp, Cond, Const, Conversion, Op, Type, UnaryOp, Value};

const NOT: Op = Op::Unary(UnaryOp::Not);
const NEG: Op = Op::Unary(UnaryOp::Neg);
const ADD: Op = Op::Binary(BinaryOp::Add);
const SUB: Op = Op::Binary(BinaryOp::Sub);

impl Folder<'_, '_> {
    fn is_const(&self, value: Value) -> bool {
        self.scope.function.as_const(value).is_some()
    }

    fn int(&mut self, ty: Type, value: i64) -> Value {
        self.scope.function.constant(Const::int(ty, value))
    }

    pub(super) fn unary(&mut self, op: UnaryOp, a: Value) -> Option<Folded> {
        use UnaryOp::{Abs, Ceil, Floor, Neg, Not};
        let (inner, [x]) = self.definition(a)?;
        match (op, inner) {
            (Neg, Op::Unary(Neg)) | (Not, Op::Unary(Not)) => value(x),
            (Abs, Op::Unary(Abs))
            | (Floor | Ceil, Op::Unary(Floor | Ceil) | Op::Convert(Conversion::IntToFloat, _)) => {
                value(a)
            }
            (Abs, Op::Unary(Neg)) => inst(Op::Unary(Abs), &[x]),
            _ => None,
        }
    }

    pub(super) fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Folded> {
        if op.commutes() && self.is_const(a) && !self.is_const(b) {
            return inst(Op::Binary(op), &[b, a]);
        }
        match self.scope.function.as_const(b) {
            Some(Const::Int(ty, right)) => self.with_integer(op, a, ty, right),
            Some(Const::Bool(right)) => match (op, right) {
                (BinaryOp::And, false) | (BinaryOp::Or, true) => value(b),
                (BinaryOp::Xor, true) => inst(NOT, &[a]),
                (BinaryOp::And, true) | (BinaryOp::Or | BinaryOp::Xor, false) => value(a),
                _ => None,
            },
            // Adding +0.0 is no identity: it turns -0.0 into +0.0.
            Some(right) => match op {
                BinaryOp::Mul | BinaryOp::Div if right == Const::f64(1.0) => value(a),
                BinaryOp::Add if right == Const::f64(-0.0) => value(a),
                BinaryOp::Sub if right == Const::f64(0.0) => value(a),
                _ => None,
            },
            None if self.scope.function.ty(a).is_float() => None,
            None if a == b => match op {
                BinaryOp::And | BinaryOp::Or => value(a),
                BinaryOp::Sub | BinaryOp::Xor => {
                    self.constant(self.scope.function.default_of(self.scope.function.ty(a)))
                }
                _ => None,
            },
            None => self.cancel(op, a, b),
        }
    }

    fn with_integer(&mut self, op: BinaryOp, a: Value, ty: Type, right: i64) -> Option<Folded> {
        use BinaryOp::*;
        let amount = right & i64::from(ty.int_bits()? - 1);
        if (op, ty) == (And, Type::I32)
            && let Some(bits) = self.scope.masked(a, right as u32)
        {
            return value(self.int(ty, bits.into()));
        }
        match (op, right) {
            (Add | Sub | Or | Xor, 0) | (Mul | Div | UDiv | FloorDiv, 1) | (And, -1) => value(a),
            (Shl | Shr | UShr, _) if amount == 0 => value(a),
            (Mul | And | MulHigh | UMulHigh, 0)
            | (Rem | URem | FloorMod, 1)
            | (Rem | FloorMod, -1) => value(self.int(ty, 0)),
            (Or, -1) => value(self.int(ty, -1)),
            (Xor, -1) => inst(NOT, &[a]),
            (Mul | Div | FloorDiv, -1) => inst(NEG, &[a]),
            (Sub, _) => inst(ADD, &[a, self.int(ty, right.wrapping_neg())]),
            (Add | Mul | And | Or | Xor, _) => {
                let [x, inner] = self.operands(Op::Binary(op), a)?;
                let both = Op::Binary(op)
                    .evaluate(&[self.scope.function.as_const(inner)?, Const::Int(ty, right)])?;
                inst(Op::Binary(op), &[x, self.scope.function.constant(both)])
            }
            _ => None,
        }
    }

    /// Sums and differences of integers in which a term cancels.
    fn cancel(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Folded> {
        match op {
            BinaryOp::Sub if self.scope.function.as_int(a) == Some(0) => inst(NEG, &[b]),
            BinaryOp::Sub => match self.operands(ADD, a)? {
                [x, y] | [y, x] if y == b => value(x),
                _ => None,
            },
            BinaryOp::Add => [(a, b), (b, a)].into_iter().find_map(|(difference, term)| {
                let [x, y] = self.operands(SUB, difference)?;
                value(x).filter(|_| y == term)
            }),
            _ => None,
        }
    }

    pub(super) fn checked(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Folded> {
        let (a, b) = if op.commutes() && self.is_const(a) {
            (b, a)
        } else {
            (a, b)
        };
        match (op, self.scope.function.as_int(b)?) {
            (BinaryOp::Add | BinaryOp::Sub, 0) | (BinaryOp::Mul, 1) => value(a),
            (BinaryOp::Mul, 0) => value(b),
            _ => None,
        }
    }

    pub(super) fn offset(&mut self, pointer: Value, bytes: Value) -> Option<Folded> {
        let bytes = self.scope.function.as_int(bytes)?;
        if bytes == 0 {
            return value(pointer);
        }
        let [base, earlier] = self.operands(Op::Offset, pointer)?;
        let total = self.scope.function.as_int(earlier)?.wrapping_add(bytes);
        inst(Op::Offset, &[base, self.int(Type::I64, total)])
    }

    pub(super) fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Option<Folded> {
        let is_equality = matches!(cond, Cond::Eq | Cond::Ne);
        if is_equality && self.is_const(a) && !self.is_const(b) {
            return inst(Op::Compare(cond), &[b, a]);
        }
        if self.scope.function.ty(a).is_float() {
            return None;
        }
        match (
            cond,
            self.scope.function.as_int(a),
            self.scope.function.as_int(b),
        ) {
            (Cond::Eq | Cond::Le | Cond::ULe, ..) if a == b => self.boolean(true),
            (Cond::Ne | Cond::Lt | Cond::ULt, ..) if a == b => self.boolean(false),
            (Cond::ULt, _, Some(0)) => self.boolean(false),
            (Cond::ULe, Some(0), _) => self.boolean(true),
            _ if is_equality => self.equality(cond, a, self.scope.function.as_const(b)?),
            _ => None,
        }
    }

    fn equality(&mut self, cond: Cond, a: Value, right: Const) -> Option<Folded> {
        let is = |flag: Value, truth: bool| {
            if truth == (cond == Cond::Eq) {
                value(flag)
            } else {
                inst(NOT, &[flag])
            }
        };
        let (ty, right) = match right {
            Const::Bool(truth) => return is(a, truth),
            Const::Int(ty, right) => (ty, right),
            _ => return None,
        };
        if let Some([x, addend]) = self.operands(ADD, a) {
            let rest = right.wrapping_sub(self.scope.function.as_int(addend)?);
            return inst(Op::Compare(cond), &[x, self.int(ty, rest)]);
        }
        let [flag] = self.operands(Op::Convert(Conversion::ZeroExtend, ty), a)?;
        match right {
            _ if self.scope.function.ty(flag) != Type::Bool => None,
            0 | 1 => is(flag, right == 1),
            _ => self.boolean(cond == Cond::Ne),
        }
    }

    pub(super) fn convert(&mut self, outer: Conversion, to: Type, a: Value) -> Option<Folded> {
        use Conversion::*;
        let (Op::Convert(inner, _), [x]) = self.definition(a)? else {
            return None;
        };
        let from = self.scope.function.ty(x);
        match (outer, inner) {
            // A pointer may have been turned into an integer so that it need not stay live.
            (Bitcast, Bitcast) if from == to && from != Type::Ptr => value(x),
            (Truncate, SignExtend | ZeroExtend) | (FloatToInt, IntToFloat)
                if from == to && from != Type::I64 =>
            {
                value(x)
            }
            (Truncate, Truncate)
            | (SignExtend | ZeroExtend, ZeroExtend)
            | (SignExtend, SignExtend) => inst(Op::Convert(inner, to), &[x]),
            _ => None,
        }
    }

    pub(super) fn select(&mut self, condition: Value, yes: Value, no: Value) -> Option<Folded> {
        let truth = |operand| match self.scope.function.as_const(operand) {
            Some(Const::Bool(truth)) => Some(truth),
            _ => None,
        };
        match (truth(condition), truth(yes), truth(no)) {
            _ if yes == no => value(yes),
            (Some(truth), ..) => value(if truth { yes } else { no }),
            (_, Some(true), _) => inst(Op::Binary(BinaryOp::Or), &[condition, no]),
            (_, _, Some(false)) => inst(Op::Binary(BinaryOp::And), &[condition, yes]),
            (_, Some(false), Some(true)) => inst(NOT, &[condition]),
            _ => {
                let [negated] = self.operands(NOT, condition)?;
                inst(Op::Select, &[negated, no, yes])
            }
        }
    }

    pub(super) fn extract_lane(&mut self, lane: u8, vector: Value) -> Option<Folded> {
        let data = self.scope.function.producer(vector)?;
        match data.op {
            Op::InsertLane(other) if other != lane => inst(Op::ExtractLane(lane), &data.args[..1]),
            // The lanes of an `f32x4` round the doubles that are put in them.
            _ if !matches!(self.scope.function.ty(vector), Type::F64x2 | Type::I32x4) => None,
            Op::Splat(_) | Op::InsertLane(_) => value(*data.args.last()?),
            _ => None,
        }
    }
}
