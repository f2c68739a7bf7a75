//! Intervals of signed integers, and what operations do to them.

use scuttle_ir::{BinaryOp, Conversion, Type, UnaryOp};

/// The integers from `low` to `high`, both included. A bool is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub low: i64,
    pub high: i64,
}

impl Interval {
    pub const ALL: Self = Self::new(i64::MIN, i64::MAX);

    pub const fn new(low: i64, high: i64) -> Self {
        Self { low, high }
    }

    pub const fn only(value: i64) -> Self {
        Self::new(value, value)
    }

    /// Every value of `ty`.
    pub fn of(ty: Type) -> Self {
        match ty.int_bits() {
            Some(bits) => Self::new(i64::MIN >> (64 - bits), i64::MAX >> (64 - bits)),
            None if ty == Type::Bool => Self::new(0, 1),
            None => Self::ALL,
        }
    }

    /// The interval between exact bounds, unless they overflow `ty`.
    fn fitting(ty: Type, low: i128, high: i128) -> Option<Self> {
        let limits = Self::of(ty);
        (low >= limits.low.into() && high <= limits.high.into())
            .then(|| Self::new(low as i64, high as i64))
    }

    pub fn single(self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn is_natural(self) -> bool {
        self.low >= 0
    }

    pub fn hull(self, other: Self) -> Self {
        Self::new(self.low.min(other.low), self.high.max(other.high))
    }

    /// What is in both, if anything is.
    pub fn meet(self, other: Self) -> Option<Self> {
        Some(Self::new(
            self.low.max(other.low),
            self.high.min(other.high),
        ))
        .filter(|both| both.low <= both.high)
    }

    /// The largest absolute value.
    pub fn magnitude(self) -> u64 {
        self.low.unsigned_abs().max(self.high.unsigned_abs())
    }

    /// The largest value, when those of `ty` are read as unsigned.
    pub fn unsigned_high(self, ty: Type) -> u64 {
        if self.is_natural() {
            self.high as u64
        } else {
            Self::of(ty).high as u64 * 2 + 1
        }
    }

    /// The bounds of a sum, difference or product, as if nothing overflowed.
    fn exact_bounds(self, op: BinaryOp, other: Self) -> Option<(i128, i128)> {
        let [a, b, c, d] = [self.low, self.high, other.low, other.high].map(i128::from);
        match op {
            BinaryOp::Add => Some((a + c, b + d)),
            BinaryOp::Sub => Some((a - d, b - c)),
            BinaryOp::Mul => Some((
                (a * c).min(a * d).min(b * c).min(b * d),
                (a * c).max(a * d).max(b * c).max(b * d),
            )),
            _ => None,
        }
    }

    /// A sum, difference or product, if it cannot overflow `ty`.
    pub fn exact(self, op: BinaryOp, other: Self, ty: Type) -> Option<Self> {
        let (low, high) = self.exact_bounds(op, other)?;
        Self::fitting(ty, low, high)
    }

    /// A sum, difference or product that is known not to have overflowed.
    pub fn checked(self, op: BinaryOp, other: Self, ty: Type) -> Self {
        let limits = Self::of(ty);
        let clamp = |bound: i128| bound.clamp(limits.low.into(), limits.high.into()) as i64;
        self.exact_bounds(op, other)
            .map_or(limits, |(low, high)| Self::new(clamp(low), clamp(high)))
    }

    pub fn unary(self, op: UnaryOp, ty: Type) -> Option<Self> {
        let negated = || Self::only(0).exact(BinaryOp::Sub, self, ty);
        match op {
            UnaryOp::Not if ty == Type::Bool => Some(Self::new(1 - self.high, 1 - self.low)),
            UnaryOp::Not => Some(Self::new(!self.high, !self.low)),
            UnaryOp::Neg => negated(),
            UnaryOp::Abs => negated().map(|negated| {
                Self::new(
                    self.low.max(negated.low).max(0),
                    self.high.max(negated.high),
                )
            }),
            _ => None,
        }
    }

    pub fn binary(self, op: BinaryOp, other: Self, ty: Type) -> Option<Self> {
        use BinaryOp::*;
        match op {
            Add | Sub | Mul => self.exact(op, other, ty),
            And | Or | Xor => self.bitwise(op, other),
            Shl | Shr | UShr => self.shifted(op, other, ty),
            Div | FloorDiv | UDiv => self.quotient(op, other, ty),
            Rem | FloorMod | URem => self.remainder(op, other),
            _ => None,
        }
    }

    fn bitwise(self, op: BinaryOp, other: Self) -> Option<Self> {
        let both = self.hull(other);
        // Every bit that is not a copy of the sign in some operand.
        let bits = u64::MAX
            .checked_shr((both.high.max(0) | !both.low.min(-1)).leading_zeros())
            .unwrap_or(0) as i64;
        Some(
            match (
                op,
                self.is_natural(),
                other.is_natural(),
                self.single().zip(other.single()),
            ) {
                (BinaryOp::And, .., Some((a, b))) => Self::only(a & b),
                (BinaryOp::And, true, true, _) => Self::new(0, self.high.min(other.high)),
                (BinaryOp::And, true, ..) => Self::new(0, self.high),
                (BinaryOp::And, _, true, _) => Self::new(0, other.high),
                (BinaryOp::Or, true, true, _) => Self::new(self.low.max(other.low), bits),
                (_, true, true, _) => Self::new(0, bits),
                _ => Self::new(!bits, bits),
            },
        )
    }

    fn shifted(self, op: BinaryOp, amount: Self, ty: Type) -> Option<Self> {
        let widest = i64::from(ty.int_bits()? - 1);
        let (least, most) = match amount.single() {
            Some(amount) => (amount & widest, amount & widest),
            None if amount.is_natural() && amount.high <= widest => (amount.low, amount.high),
            None => (0, widest),
        };
        let (low, high) = (i128::from(self.low), i128::from(self.high));
        match op {
            BinaryOp::Shl => Self::fitting(
                ty,
                (low << least).min(low << most),
                (high << least).max(high << most),
            ),
            BinaryOp::UShr if !self.is_natural() => {
                Self::fitting(ty, 0, (self.unsigned_high(ty) >> least).into())
            }
            _ => Self::fitting(
                ty,
                (low >> least).min(low >> most),
                (high >> least).max(high >> most),
            ),
        }
    }

    fn quotient(self, op: BinaryOp, divisor: Self, ty: Type) -> Option<Self> {
        if !divisor.is_natural() {
            return None;
        }
        // The divisor is never zero.
        let (least, most) = (divisor.low.max(1), divisor.high.max(1));
        if op == BinaryOp::UDiv && !self.is_natural() {
            return Self::fitting(ty, 0, (self.unsigned_high(ty) / least as u64).into());
        }
        let divide = |a: i64, b: i64| {
            if op == BinaryOp::FloorDiv {
                a.div_euclid(b)
            } else {
                a / b
            }
        };
        Some(Self::new(
            divide(self.low, least).min(divide(self.low, most)),
            divide(self.high, least).max(divide(self.high, most)),
        ))
    }

    fn remainder(self, op: BinaryOp, divisor: Self) -> Option<Self> {
        let largest = divisor.magnitude().saturating_sub(1) as i64;
        match op {
            BinaryOp::Rem => Some(Self::new(
                self.low.clamp(-largest, 0),
                self.high.clamp(0, largest),
            )),
            _ if divisor.is_natural() => Some(Self::new(
                0,
                if self.is_natural() {
                    self.high.min(largest)
                } else {
                    largest
                },
            )),
            BinaryOp::FloorMod => Some(Self::new(
                -largest,
                if divisor.high <= 0 { 0 } else { largest },
            )),
            _ => self.is_natural().then_some(Self::new(0, self.high)),
        }
    }

    pub fn convert(self, conversion: Conversion, from: Type, to: Type) -> Option<Self> {
        match conversion {
            Conversion::ZeroExtend if !self.is_natural() => {
                Self::fitting(to, 0, self.unsigned_high(from).into())
            }
            Conversion::ZeroExtend | Conversion::SignExtend | Conversion::Truncate => {
                Self::fitting(to, self.low.into(), self.high.into())
            }
            _ => None,
        }
    }
}
