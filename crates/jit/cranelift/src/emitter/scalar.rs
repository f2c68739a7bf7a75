//! Arithmetic and conversions, with the IR's meaning.

use super::{Emitter, Word};
use crate::machine::machine_type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, Endianness, InstBuilder, MemFlagsData, types};
use scuttle_ir::{BinaryOp, Const, Conversion, Op, Type, UnaryOp};

macro_rules! shorthands {
    ($($(#[$doc:meta])* $name:ident = $op:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(&mut self, a: impl Into<Word>, b: impl Into<Word>) -> Word {
            self.binary(BinaryOp::$op, a, b)
        }
    )*};
}

impl Emitter<'_> {
    shorthands! {
        /// `a + b`
        add = Add,
        /// `a - b`
        sub = Sub,
        /// `a & b`
        and = And,
        /// `a | b`
        or = Or,
        /// `a << b`
        shl = Shl,
        /// `a >> b`, copying the sign.
        shr = Shr,
        /// `a >> b`, bringing in zeros.
        ushr = UShr,
    }

    /// Any of the IR's operations on two values.
    pub fn binary(&mut self, op: BinaryOp, a: impl Into<Word>, b: impl Into<Word>) -> Word {
        self.binary_words(op, a.into(), b.into())
    }

    fn binary_words(&mut self, op: BinaryOp, a: Word, b: Word) -> Word {
        match (op, a.as_constant(), b.as_constant()) {
            (_, Some(a), Some(b)) => {
                let args = [a, b].map(|int| Const::Int(Type::I64, int));
                if let Some(Const::Int(_, result)) = Op::Binary(op).evaluate(&args) {
                    return result.into();
                }
            }
            (BinaryOp::Add | BinaryOp::Sub, _, Some(0)) => return a,
            _ => {}
        }
        let constant = b.as_constant();
        let (ty, a, b) = match op {
            BinaryOp::Sub | BinaryOp::Shl | BinaryOp::Shr | BinaryOp::UShr => {
                self.pair_with_immediate(a, b)
            }
            _ => self.pair(a, b),
        };
        if !ty.lane_type().is_float() && op.divides() {
            return Word::of(self.divide(op, ty, a, b, constant));
        }
        let (ins, is_float) = (self.cursor.ins(), ty.lane_type().is_float());
        Word::of(match op {
            BinaryOp::Add if is_float => ins.fadd(a, b),
            BinaryOp::Sub if is_float => ins.fsub(a, b),
            BinaryOp::Mul if is_float => ins.fmul(a, b),
            BinaryOp::Add => ins.iadd(a, b),
            BinaryOp::Sub => ins.isub(a, b),
            BinaryOp::Mul => ins.imul(a, b),
            BinaryOp::MulHigh => ins.smulhi(a, b),
            BinaryOp::UMulHigh => ins.umulhi(a, b),
            BinaryOp::And => ins.band(a, b),
            BinaryOp::Or => ins.bor(a, b),
            BinaryOp::Xor => ins.bxor(a, b),
            BinaryOp::Shl => ins.ishl(a, b),
            BinaryOp::Shr => ins.sshr(a, b),
            BinaryOp::UShr => ins.ushr(a, b),
            BinaryOp::Div => ins.fdiv(a, b),
            BinaryOp::Rem
            | BinaryOp::UDiv
            | BinaryOp::URem
            | BinaryOp::FloorDiv
            | BinaryOp::FloorMod => panic!("`{op}` has no machine code for {ty}"),
        })
    }

    fn divide(
        &mut self,
        op: BinaryOp,
        ty: ir::Type,
        a: ir::Value,
        b: ir::Value,
        constant: Option<i64>,
    ) -> ir::Value {
        match op {
            BinaryOp::UDiv => self.cursor.ins().udiv(a, b),
            BinaryOp::URem => self.cursor.ins().urem(a, b),
            BinaryOp::Rem => self.cursor.ins().srem(a, b),
            BinaryOp::FloorMod => {
                let remainder = self.cursor.ins().srem(a, b);
                let wrong_side = self.opposes(ty, remainder, b, constant);
                let correction = self.cursor.ins().band(wrong_side, b);
                self.cursor.ins().iadd(remainder, correction)
            }
            BinaryOp::FloorDiv => {
                let quotient = self.wrapping_quotient(ty, a, b, constant);
                let product = self.cursor.ins().imul(quotient, b);
                let remainder = self.cursor.ins().isub(a, product);
                let wrong_side = self.opposes(ty, remainder, b, constant);
                self.cursor.ins().iadd(quotient, wrong_side)
            }
            _ => self.wrapping_quotient(ty, a, b, constant),
        }
    }

    /// The processor faults on the smallest integer over -1, where the IR wraps.
    fn wrapping_quotient(
        &mut self,
        ty: ir::Type,
        a: ir::Value,
        b: ir::Value,
        constant: Option<i64>,
    ) -> ir::Value {
        if constant.is_some_and(|divisor| divisor > 0 && ty == types::I64) {
            return self.cursor.ins().sdiv(a, b);
        }
        let (minus_one, one) = (self.int(ty, -1), self.int(ty, 1));
        let negates = self.cursor.ins().icmp(IntCC::Equal, b, minus_one);
        let negated = self.cursor.ins().ineg(a);
        let dividend = self.cursor.ins().select(negates, negated, a);
        let divisor = self.cursor.ins().select(negates, one, b);
        self.cursor.ins().sdiv(dividend, divisor)
    }

    /// All ones if `remainder` is not zero and its sign is not the divisor's, else zero.
    fn opposes(
        &mut self,
        ty: ir::Type,
        remainder: ir::Value,
        divisor: ir::Value,
        constant: Option<i64>,
    ) -> ir::Value {
        let sign_bit = self.int(ty, i64::from(ty.bits() - 1));
        if constant.is_some_and(|divisor| divisor > 0 && ty == types::I64) {
            return self.cursor.ins().sshr(remainder, sign_bit);
        }
        let signs = self.cursor.ins().bxor(remainder, divisor);
        let differ = self.cursor.ins().sshr(signs, sign_bit);
        self.cursor.ins().select(remainder, differ, remainder)
    }

    /// Any of the IR's operations on one value. [`UnaryOp::Not`] complements every bit, so it is
    /// not for bools.
    pub fn unary(&mut self, op: UnaryOp, a: Word) -> Word {
        let is_float = self.type_of(a).lane_type().is_float();
        let a = self.value(a);
        let ins = self.cursor.ins();
        Word::of(match op {
            UnaryOp::Neg if is_float => ins.fneg(a),
            UnaryOp::Abs if is_float => ins.fabs(a),
            UnaryOp::Neg => ins.ineg(a),
            UnaryOp::Abs => ins.iabs(a),
            UnaryOp::Not => ins.bnot(a),
            UnaryOp::Sqrt => ins.sqrt(a),
            UnaryOp::Floor => ins.floor(a),
            UnaryOp::Ceil => ins.ceil(a),
        })
    }

    /// Any of the IR's conversions. [`Conversion::Bitcast`] gives the bits of a double.
    pub fn convert(&mut self, conversion: Conversion, to: Type, a: Word) -> Word {
        let (from, to) = (self.type_of(a), machine_type(to));
        if from == to {
            return a;
        }
        let mut a = self.value(a);
        if conversion == Conversion::IntToFloat && from.bits() < 32 {
            a = self.cursor.ins().sextend(types::I32, a);
        }
        let ins = self.cursor.ins();
        Word::of(match conversion {
            Conversion::SignExtend => ins.sextend(to, a),
            Conversion::ZeroExtend => ins.uextend(to, a),
            Conversion::Truncate => ins.ireduce(to, a),
            Conversion::IntToFloat => ins.fcvt_from_sint(to, a),
            Conversion::FloatToInt => ins.fcvt_to_sint_sat(to, a),
            Conversion::Bitcast => {
                let order = MemFlagsData::new().with_endianness(Endianness::Little);
                ins.bitcast(to, order, a)
            }
        })
    }

    /// `word`, with zeros above it if it is a narrow integer.
    pub(crate) fn widened(&mut self, word: Word) -> Word {
        if self.type_of(word).is_int() {
            self.convert(Conversion::ZeroExtend, Type::I64, word)
        } else {
            word
        }
    }
}
