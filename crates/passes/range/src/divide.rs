//! Multiplying and dividing by constants without the instructions for it.
//!
//! With `m` = ⌈2^s / d⌉ and the excess `e` = `m·d` − 2^s, the quotient ⌊x·m / 2^s⌋ is ⌊x / d⌋ for
//! every natural `x` with `e·x` < 2^s. So a narrow range allows a small `s` and a short sequence.

use crate::interval::Interval;
use scuttle_ir::{
    BinaryOp::{self, *},
    Cond, Const, Conversion, Function, Inst, Op, Origin, Type, UnaryOp, Value,
};

/// Appends instructions on `i64`.
pub(crate) struct Sequence<'a> {
    pub function: &'a mut Function,
    pub insts: &'a mut Vec<Inst>,
    pub origin: Origin,
}

/// The multiplier for dividing numbers up to `most` by `divisor` with this shift, if it is exact.
fn multiplier(divisor: u64, most: u64, shift: u32) -> Option<u64> {
    let scale = 1_u128.checked_shl(shift)?;
    let multiplier = scale.div_ceil(divisor.into());
    let excess = multiplier * u128::from(divisor) - scale;
    u64::try_from(multiplier)
        .ok()
        .filter(|_| excess * u128::from(most) < scale)
}

impl Sequence<'_> {
    fn push(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = self
            .function
            .result_type(op, args)
            .expect("range: arithmetic has one result");
        let inst = self.function.add_inst(op, args, &[ty], self.origin);
        self.insts.push(inst);
        self.function[inst].result()
    }

    fn constant(&mut self, bits: u64) -> Value {
        self.function.constant(Const::Int(Type::I64, bits as i64))
    }

    fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.push(Op::Binary(op), &[a, b])
    }

    fn with(&mut self, op: BinaryOp, a: Value, bits: impl Into<u64>) -> Value {
        let bits = bits.into();
        if bits == 0 && matches!(op, Shl | Shr | UShr) {
            return a;
        }
        let b = self.constant(bits);
        self.binary(op, a, b)
    }

    fn sign(&mut self, x: Value) -> Value {
        self.with(Shr, x, 63_u32)
    }

    /// Whether a shift and at most one addition can stand in for multiplying by `factor`.
    pub fn has_shortcut(factor: u64) -> bool {
        factor > 1
            && (factor.is_power_of_two()
                || matches!(factor, 3 | 5 | 9)
                || factor.wrapping_add(1).is_power_of_two())
    }

    pub fn multiply(&mut self, x: Value, factor: u64) -> Value {
        if !Self::has_shortcut(factor) {
            self.with(Mul, x, factor)
        } else if factor.is_power_of_two() {
            self.with(Shl, x, factor.ilog2())
        } else if (factor - 1).is_power_of_two() {
            let shifted = self.with(Shl, x, factor.ilog2());
            self.binary(Add, x, shifted)
        } else {
            let shifted = self.with(Shl, x, factor.ilog2() + 1);
            self.binary(Sub, shifted, x)
        }
    }

    /// Whether [`Self::divide`] handles `divisor`.
    pub fn can_divide(op: BinaryOp, divisor: i64) -> bool {
        match op {
            UDiv | URem => !matches!(divisor, 0 | 1),
            Div | Rem => divisor.unsigned_abs() > 1 && divisor != i64::MIN,
            FloorDiv | FloorMod => divisor > 1,
            _ => false,
        }
    }

    /// `op` on `x`, which has type `ty` and lies in `range`, and `divisor`.
    pub fn divide(
        &mut self,
        op: BinaryOp,
        ty: Type,
        x: Value,
        range: Interval,
        divisor: i64,
    ) -> Value {
        let is_unsigned = matches!(op, UDiv | URem);
        let widening = if is_unsigned {
            Conversion::ZeroExtend
        } else {
            Conversion::SignExtend
        };
        let x = if ty == Type::I64 {
            x
        } else {
            self.push(Op::Convert(widening, Type::I64), &[x])
        };
        let d = if is_unsigned {
            divisor as u64 & Interval::of(ty).unsigned_high(ty)
        } else {
            divisor.unsigned_abs()
        };
        let most = range.unsigned_high(ty);
        let mut result = match op {
            Rem | URem | FloorMod if is_unsigned || range.is_natural() => {
                self.unsigned_remainder(x, d, most)
            }
            _ if is_unsigned || range.is_natural() => self.unsigned_quotient(x, d, most),
            FloorDiv => self.floor_quotient(x, d, range),
            FloorMod => self.floor_remainder(x, d, range),
            Div => self.truncated_quotient(x, d, range),
            _ => {
                let quotient = self.truncated_quotient(x, d, range);
                self.rest(x, quotient, d)
            }
        };
        if op == Div && divisor < 0 {
            result = self.push(Op::Unary(UnaryOp::Neg), &[result]);
        }
        if ty == Type::I64 {
            result
        } else {
            self.push(Op::Convert(Conversion::Truncate, ty), &[result])
        }
    }

    fn rest(&mut self, x: Value, quotient: Value, d: u64) -> Value {
        let whole = self.multiply(quotient, d);
        self.binary(Sub, x, whole)
    }

    fn unsigned_quotient(&mut self, x: Value, d: u64, most: u64) -> Value {
        let log = d.ilog2();
        if d.is_power_of_two() {
            return self.with(UShr, x, log);
        }
        if most / 2 < d {
            let d = self.constant(d);
            let fits = self.push(Op::Compare(Cond::ULe), &[d, x]);
            return self.push(Op::Convert(Conversion::ZeroExtend, Type::I64), &[fits]);
        }
        let shift = most.ilog2() + log + 2;
        if let Some(m) =
            multiplier(d, most, shift).filter(|m| shift < 64 && m.checked_mul(most).is_some())
        {
            let product = self.with(Mul, x, m);
            return self.with(UShr, product, shift);
        }
        if let Some((m, shift)) = [0, log]
            .into_iter()
            .find_map(|shift| Some((multiplier(d, most, 64 + shift)?, shift)))
        {
            let high = self.with(UMulHigh, x, m);
            return self.with(UShr, high, shift);
        }
        if d.is_multiple_of(2) {
            // One bit less in the dividend is always enough, so this recurses once.
            let half = self.with(UShr, x, 1_u32);
            return self.unsigned_quotient(half, d / 2, most / 2);
        }
        // The multiplier has 65 bits. Its top bit adds `x`, which is done without overflow.
        let m = (1_u128 << (65 + log)).div_ceil(d.into()) as u64;
        let high = self.with(UMulHigh, x, m);
        let difference = self.binary(Sub, x, high);
        let half = self.with(UShr, difference, 1_u32);
        let sum = self.binary(Add, half, high);
        self.with(UShr, sum, log)
    }

    fn unsigned_remainder(&mut self, x: Value, d: u64, most: u64) -> Value {
        if d.is_power_of_two() {
            return self.with(And, x, d - 1);
        }
        if most / 2 < d {
            return self.subtract_once(x, d);
        }
        // Modulo 2^k − 1, a number is the sum of its two digits in base 2^k.
        if (d + 1).is_power_of_two() && most >> d.trailing_ones() < d {
            let (low, high) = (self.with(And, x, d), self.with(UShr, x, d.trailing_ones()));
            let sum = self.binary(Add, low, high);
            return self.subtract_once(sum, d);
        }
        let quotient = self.unsigned_quotient(x, d, most);
        self.rest(x, quotient, d)
    }

    /// The remainder of a number below `2 * d`.
    fn subtract_once(&mut self, x: Value, d: u64) -> Value {
        let d = self.constant(d);
        let less = self.binary(Sub, x, d);
        let is_below = self.push(Op::Compare(Cond::ULt), &[x, d]);
        self.push(Op::Select, &[is_below, x, less])
    }

    /// For a negative `x`, ⌊x / d⌋ is the complement of ⌊!x / d⌋.
    fn floor_quotient(&mut self, x: Value, d: u64, range: Interval) -> Value {
        if d.is_power_of_two() {
            return self.with(Shr, x, d.ilog2());
        }
        let sign = self.sign(x);
        let natural = self.binary(Xor, x, sign);
        let quotient = self.unsigned_quotient(natural, d, range.high.max(!range.low) as u64);
        self.binary(Xor, quotient, sign)
    }

    fn floor_remainder(&mut self, x: Value, d: u64, range: Interval) -> Value {
        if d.is_power_of_two() {
            return self.with(And, x, d - 1);
        }
        // Adding a multiple of `d` keeps the remainder and takes the sign away.
        let bias = range.low.unsigned_abs().next_multiple_of(d);
        if let Ok(most) = i64::try_from(i128::from(range.high) + i128::from(bias)) {
            let natural = self.with(Add, x, bias);
            return self.unsigned_remainder(natural, d, most as u64);
        }
        let quotient = self.floor_quotient(x, d, range);
        self.rest(x, quotient, d)
    }

    fn truncated_quotient(&mut self, x: Value, d: u64, range: Interval) -> Value {
        let (log, sign) = (d.ilog2(), self.sign(x));
        if d.is_power_of_two() {
            let bias = self.with(UShr, sign, 64 - log);
            let biased = self.binary(Add, x, bias);
            return self.with(Shr, biased, log);
        }
        let found = [0, log - 1, log]
            .into_iter()
            .find_map(|shift| Some((multiplier(d, range.magnitude(), 64 + shift)?, shift)));
        let (m, shift) = found.expect("range: the last shift is exact for every signed dividend");
        let mut high = self.with(MulHigh, x, m);
        if m.cast_signed() < 0 {
            high = self.binary(Add, high, x);
        }
        let rounded_down = self.with(Shr, high, shift);
        self.binary(Sub, rounded_down, sign)
    }
}
