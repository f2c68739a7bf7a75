//! Unboxed values and the plain definition of each operation on them.

use crate::model::width;
use scuttle_ir::{BinaryOp, Cond, Conversion, Type, UnaryOp};
use std::fmt;

// The IR leaves the payload of a computed NaN open. The interpreter gives such a NaN these bits,
// so that a comparison can accept any NaN in its place and still insist on a constant's payload.
const ANY_NAN_64: u64 = 0x7ff8_5c07_71e0_a11e;
const ANY_NAN_32: u32 = 0x7fc5_c077;

/// A bool, a number or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scalar {
    ty: Type,
    bytes: [u8; 16],
}

impl Scalar {
    /// The value of type `ty` in the low end of `bits`.
    pub fn from_bits(ty: Type, bits: u128) -> Self {
        let unused = 128 - 8 * width(ty);
        let bytes = (bits << unused >> unused).to_le_bytes();
        Self { ty, bytes }
    }

    /// `value` wrapped to the integer type `ty`.
    pub fn int(ty: Type, value: i64) -> Self {
        Self::from_bits(ty, value as u128)
    }

    /// A double, with its exact bits.
    pub fn f64(value: f64) -> Self {
        Self::from_bits(Type::F64, value.to_bits().into())
    }

    /// A bool.
    pub fn bool(value: bool) -> Self {
        Self::from_bits(Type::Bool, value.into())
    }

    /// Its type.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Its bits, extended with zeros.
    pub fn bits(self) -> u128 {
        u128::from_le_bytes(self.bytes)
    }

    pub fn signed(self) -> i64 {
        let unused = 64 - self.ty.int_bits().unwrap_or(64);
        (self.bits() as i64) << unused >> unused
    }

    pub fn is_true(self) -> bool {
        self.bits() != 0
    }

    /// Whether part of it is a NaN whose payload is open.
    pub fn has_open_nan(self) -> bool {
        (0..self.lane_count()).any(|lane| self.is_open_nan(lane))
    }

    /// Whether a correct compiler may give `actual` where the interpreter gave `self`.
    pub fn admits(self, actual: Self) -> bool {
        let lane_fits = |lane| {
            self.lane(lane) == actual.lane(lane)
                || (self.is_open_nan(lane) && actual.float(lane).is_nan())
        };
        self.ty == actual.ty && (0..self.lane_count()).all(lane_fits)
    }

    fn lane_count(self) -> usize {
        self.ty.lanes().map_or(1, |(count, _)| count.into())
    }

    fn lane_bits(self) -> usize {
        8 * width(self.ty) / self.lane_count()
    }

    fn lane(self, lane: usize) -> u64 {
        let bits = self.lane_bits();
        (self.bits() >> (lane * bits)) as u64 & (u64::MAX >> (64 - bits))
    }

    fn with_lane(self, lane: usize, content: u64) -> Self {
        let bits = self.lane_bits();
        let mask = u128::from(u64::MAX >> (64 - bits)) << (lane * bits);
        let content = u128::from(content) << (lane * bits);
        Self::from_bits(self.ty, self.bits() & !mask | content & mask)
    }

    fn is_open_nan(self, lane: usize) -> bool {
        match self.ty {
            Type::F64 | Type::F64x2 => self.lane(lane) == ANY_NAN_64,
            Type::F32x4 => self.lane(lane) == u64::from(ANY_NAN_32),
            _ => false,
        }
    }

    fn float(self, lane: usize) -> f64 {
        match self.ty {
            Type::F32x4 => f32::from_bits(self.lane(lane) as u32).into(),
            _ => f64::from_bits(self.lane(lane)),
        }
    }

    // A double has enough spare precision that computing in it and then rounding gives the
    // correctly rounded single for each operation here.
    fn with_float(self, lane: usize, value: f64) -> Self {
        let bits = match self.ty {
            Type::F32x4 if value.is_nan() => ANY_NAN_32.into(),
            Type::F32x4 => (value as f32).to_bits().into(),
            _ if value.is_nan() => ANY_NAN_64,
            _ => value.to_bits(),
        };
        self.with_lane(lane, bits)
    }

    fn map_floats(self, compute: impl Fn(usize) -> f64) -> Self {
        (0..self.lane_count()).fold(self, |result, lane| result.with_float(lane, compute(lane)))
    }

    pub fn unary(self, op: UnaryOp) -> Self {
        if self.ty.is_float() {
            return self.map_floats(|lane| match (op, self.float(lane)) {
                (UnaryOp::Neg, a) => -a,
                (UnaryOp::Abs, a) => a.abs(),
                (UnaryOp::Sqrt, a) => a.sqrt(),
                (UnaryOp::Floor, a) => a.floor(),
                (UnaryOp::Ceil, a) => a.ceil(),
                (UnaryOp::Not, _) => unreachable!("the verifier refuses `{op}` of a float"),
            });
        }
        match op {
            UnaryOp::Not if self.ty == Type::Bool => Self::bool(!self.is_true()),
            UnaryOp::Not => Self::int(self.ty, !self.signed()),
            UnaryOp::Neg => Self::int(self.ty, self.signed().wrapping_neg()),
            UnaryOp::Abs => Self::int(self.ty, self.signed().wrapping_abs()),
            UnaryOp::Sqrt | UnaryOp::Floor | UnaryOp::Ceil => {
                unreachable!("the verifier refuses `{op}` of an integer")
            }
        }
    }

    /// `None` for an integer division by zero.
    pub fn binary(self, op: BinaryOp, other: Self) -> Option<Self> {
        if self.ty.is_float() {
            return Some(self.map_floats(|lane| {
                let (a, b) = (self.float(lane), other.float(lane));
                match op {
                    BinaryOp::Add => a + b,
                    BinaryOp::Sub => a - b,
                    BinaryOp::Mul => a * b,
                    BinaryOp::Div => a / b,
                    BinaryOp::MulHigh
                    | BinaryOp::UMulHigh
                    | BinaryOp::Rem
                    | BinaryOp::UDiv
                    | BinaryOp::URem
                    | BinaryOp::FloorDiv
                    | BinaryOp::FloorMod
                    | BinaryOp::And
                    | BinaryOp::Or
                    | BinaryOp::Xor
                    | BinaryOp::Shl
                    | BinaryOp::Shr
                    | BinaryOp::UShr => unreachable!("the verifier refuses `{op}` of floats"),
                }
            }));
        }
        if self.ty == Type::I32x4 {
            return (0..4).try_fold(self, |result, lane| {
                let content = self.extract(lane).binary(op, other.extract(lane))?;
                Some(result.insert(lane, content))
            });
        }
        Some(Self::from_bits(self.ty, self.exact(op, other)? as u128))
    }

    /// `None` on overflow.
    pub fn checked(self, op: BinaryOp, other: Self) -> Option<Self> {
        let exact = self.exact(op, other)?;
        let wrapped = Self::from_bits(self.ty, exact as u128);
        (i128::from(wrapped.signed()) == exact).then_some(wrapped)
    }

    /// The result of an integer operation before it is cut to its type.
    fn exact(self, op: BinaryOp, other: Self) -> Option<i128> {
        let (a, b) = (i128::from(self.signed()), i128::from(other.signed()));
        let (unsigned_a, unsigned_b) = (self.bits(), other.bits());
        let shift = unsigned_b as u32 % self.ty.int_bits().unwrap_or(1);
        let floor_div = || (a * b.signum()).checked_div_euclid(b.abs());
        Some(match op {
            BinaryOp::Add => a + b,
            BinaryOp::Sub => a - b,
            BinaryOp::Mul => a * b,
            BinaryOp::MulHigh => (a * b) >> 64,
            BinaryOp::UMulHigh => ((unsigned_a * unsigned_b) >> 64) as i128,
            BinaryOp::Div => a.checked_div(b)?,
            BinaryOp::Rem => a.checked_rem(b)?,
            BinaryOp::UDiv => unsigned_a.checked_div(unsigned_b)? as i128,
            BinaryOp::URem => unsigned_a.checked_rem(unsigned_b)? as i128,
            BinaryOp::FloorDiv => floor_div()?,
            BinaryOp::FloorMod => a - floor_div()? * b,
            BinaryOp::And => a & b,
            BinaryOp::Or => a | b,
            BinaryOp::Xor => a ^ b,
            BinaryOp::Shl => a << shift,
            BinaryOp::Shr => a >> shift,
            BinaryOp::UShr => (unsigned_a >> shift) as i128,
        })
    }

    pub fn compare(self, cond: Cond, other: Self) -> bool {
        let order = match cond {
            _ if self.ty == Type::F64 => self.float(0).partial_cmp(&other.float(0)),
            Cond::ULt | Cond::ULe => Some(self.bits().cmp(&other.bits())),
            _ => Some(self.signed().cmp(&other.signed())),
        };
        order.map_or(cond == Cond::Ne, |order| match cond {
            Cond::Eq => order.is_eq(),
            Cond::Ne => order.is_ne(),
            Cond::Lt | Cond::ULt => order.is_lt(),
            Cond::Le | Cond::ULe => order.is_le(),
        })
    }

    pub fn convert(self, conversion: Conversion, to: Type) -> Self {
        match conversion {
            Conversion::SignExtend => Self::int(to, self.signed()),
            Conversion::IntToFloat => Self::f64(self.signed() as f64),
            Conversion::FloatToInt if to == Type::I32 => {
                Self::int(to, (self.float(0) as i32).into())
            }
            Conversion::FloatToInt => Self::int(to, self.float(0) as i64),
            Conversion::ZeroExtend | Conversion::Truncate | Conversion::Bitcast => {
                Self::from_bits(to, self.bits())
            }
        }
    }

    pub fn splat(self, ty: Type) -> Self {
        let zero = Self::from_bits(ty, 0);
        (0..zero.lane_count()).fold(zero, |vector, lane| vector.insert(lane, self))
    }

    pub fn extract(self, lane: usize) -> Self {
        match self.ty {
            Type::F32x4 => Self::f64(0.0).with_float(0, self.float(lane)),
            Type::F64x2 => Self::from_bits(Type::F64, self.lane(lane).into()),
            _ => Self::from_bits(Type::I32, self.lane(lane).into()),
        }
    }

    pub fn insert(self, lane: usize, content: Self) -> Self {
        match self.ty {
            Type::F32x4 => self.with_float(lane, content.float(0)),
            _ => self.with_lane(lane, content.lane(0)),
        }
    }

    fn write_lane(self, lane: usize, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::I32x4 => write!(f, "{}", self.extract(lane).signed()),
            _ if self.is_open_nan(lane) => f.write_str("nan"),
            _ if self.float(lane).is_nan() => write!(f, "nan:{:#x}", self.lane(lane)),
            Type::F32x4 => write!(f, "{:?}", self.float(lane) as f32),
            _ => write!(f, "{:?}", self.float(lane)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            Type::Bool => write!(f, "{}", self.is_true()),
            Type::F64 => self.write_lane(0, f),
            ty if ty.lanes().is_some() => {
                write!(f, "{ty}(")?;
                for lane in 0..self.lane_count() {
                    f.write_str(if lane == 0 { "" } else { "," })?;
                    self.write_lane(lane, f)?;
                }
                f.write_str(")")
            }
            _ => write!(f, "{}", self.signed()),
        }
    }
}
