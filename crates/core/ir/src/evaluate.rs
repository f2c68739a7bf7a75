//! What the arithmetic operations give for known operands.

use crate::{BinaryOp, Cond, Const, Conversion, Op, Type, UnaryOp};

impl Op {
    /// Whether the result depends only on the operands and no exit is needed, so that an exit can
    /// [`evaluate`](Self::evaluate) it.
    pub const fn is_arithmetic(self) -> bool {
        matches!(
            self,
            Self::Unary(_)
                | Self::Binary(_)
                | Self::Compare(_)
                | Self::Convert(..)
                | Self::Select
                | Self::Splat(_)
                | Self::ExtractLane(_)
                | Self::InsertLane(_)
        )
    }

    /// The result for the operands `args`, which have fitting types.
    ///
    /// There is none if the operation is not arithmetic, a comparison, a conversion, a selection
    /// or a lane operation, or if it divides by zero or would exit.
    ///
    /// ```
    /// use scuttle_ir::{BinaryOp, Const, Op, Type};
    ///
    /// let int = |value| Const::int(Type::I64, value);
    /// let modulo = Op::Binary(BinaryOp::FloorMod);
    /// assert_eq!(modulo.evaluate(&[int(-7), int(3)]), Some(int(2)));
    /// assert_eq!(modulo.evaluate(&[int(-7), int(0)]), None);
    /// ```
    pub fn evaluate(self, args: &[Const]) -> Option<Const> {
        match (self, args) {
            (Self::Unary(op), &[a]) => unary(op, a),
            (Self::Binary(op), &[a, b]) => binary(op, a, b),
            (Self::Checked(op, _), &[a, b]) => checked(op, a, b),
            (Self::Compare(cond), &[a, b]) => compare(cond, a, b).map(Const::Bool),
            (Self::Convert(conversion, to), &[a]) => convert(conversion, to, a),
            (Self::Select, &[Const::Bool(first), a, b]) => Some(if first { a } else { b }),
            (Self::Splat(ty), &[a]) => vector(ty, |_| Some(a)),
            (Self::ExtractLane(at), &[a]) => lane(a, at),
            (Self::InsertLane(at), &[a, b]) => with_lane(a, at, b),
            _ => None,
        }
    }
}

/// The bits of `value`, of type `ty`, without the copies of its sign.
fn unsigned(ty: Type, value: i64) -> u64 {
    value as u64 & u64::MAX >> (64 - ty.int_bits().unwrap_or(64))
}

fn lane(vector: Const, at: u8) -> Option<Const> {
    let Const::Vector(ty, bytes) = vector else {
        return None;
    };
    let width = 128 / u32::from(ty.lanes()?.0);
    let bits = u128::from_le_bytes(bytes).checked_shr(width * u32::from(at))? as u64;
    Some(match ty {
        Type::F32x4 => Const::f64(f32::from_bits(bits as u32).into()),
        Type::F64x2 => Const::F64(bits),
        _ => Const::int(Type::I32, bits as i64),
    })
}

fn with_lane(vector: Const, at: u8, scalar: Const) -> Option<Const> {
    let Const::Vector(ty, mut bytes) = vector else {
        return None;
    };
    let bits = match (ty, scalar) {
        (Type::F32x4, Const::F64(bits)) => (f64::from_bits(bits) as f32).to_bits().into(),
        (_, Const::F64(bits)) => bits,
        (_, Const::Int(_, int)) => int as u64,
        _ => return None,
    };
    let width = 16 / usize::from(ty.lanes()?.0);
    let place = bytes.chunks_mut(width).nth(at.into())?;
    place.copy_from_slice(&bits.to_le_bytes()[..width]);
    Some(Const::Vector(ty, bytes))
}

/// Lanes of `f32x4` are worked as doubles, which have so many more bits that rounding twice gives
/// the same result as rounding once.
fn vector(ty: Type, lane: impl Fn(u8) -> Option<Const>) -> Option<Const> {
    (0..ty.lanes()?.0).try_fold(Const::Vector(ty, [0; 16]), |vector, at| {
        with_lane(vector, at, lane(at)?)
    })
}

fn unary(op: UnaryOp, a: Const) -> Option<Const> {
    match (op, a) {
        (UnaryOp::Not, Const::Bool(a)) => Some(Const::Bool(!a)),
        (UnaryOp::Not, Const::Int(ty, a)) => Some(Const::int(ty, !a)),
        (UnaryOp::Neg, Const::Int(ty, a)) => Some(Const::int(ty, a.wrapping_neg())),
        (UnaryOp::Abs, Const::Int(ty, a)) => Some(Const::int(ty, a.wrapping_abs())),
        (_, Const::F64(bits)) => {
            let a = f64::from_bits(bits);
            Some(Const::f64(match op {
                UnaryOp::Neg => -a,
                UnaryOp::Abs => a.abs(),
                UnaryOp::Sqrt => a.sqrt(),
                UnaryOp::Floor => a.floor(),
                UnaryOp::Ceil => a.ceil(),
                UnaryOp::Not => return None,
            }))
        }
        (_, Const::Vector(ty, _)) => vector(ty, |at| unary(op, lane(a, at)?)),
        _ => None,
    }
}

fn binary(op: BinaryOp, a: Const, b: Const) -> Option<Const> {
    match (a, b) {
        (Const::Int(ty, a), Const::Int(_, b)) => {
            integer(op, ty, a, b).map(|result| Const::int(ty, result))
        }
        (Const::Bool(a), Const::Bool(b)) => {
            integer(op, Type::I8, a.into(), b.into()).map(|result| Const::Bool(result != 0))
        }
        (Const::F64(a), Const::F64(b)) => {
            let (a, b) = (f64::from_bits(a), f64::from_bits(b));
            Some(Const::f64(match op {
                BinaryOp::Add => a + b,
                BinaryOp::Sub => a - b,
                BinaryOp::Mul => a * b,
                BinaryOp::Div => a / b,
                _ => return None,
            }))
        }
        (Const::Vector(ty, _), _) => vector(ty, |at| binary(op, lane(a, at)?, lane(b, at)?)),
        _ => None,
    }
}

fn integer(op: BinaryOp, ty: Type, a: i64, b: i64) -> Option<i64> {
    if op.divides() && b == 0 {
        return None;
    }
    let (unsigned_a, unsigned_b) = (unsigned(ty, a), unsigned(ty, b));
    let shift = b as u32 & (ty.int_bits()? - 1);
    let rounds_down = || a.wrapping_rem(b) != 0 && (a < 0) != (b < 0);
    Some(match op {
        BinaryOp::Add => a.wrapping_add(b),
        BinaryOp::Sub => a.wrapping_sub(b),
        BinaryOp::Mul => a.wrapping_mul(b),
        BinaryOp::MulHigh => ((i128::from(a) * i128::from(b)) >> 64) as i64,
        BinaryOp::UMulHigh => ((u128::from(unsigned_a) * u128::from(unsigned_b)) >> 64) as i64,
        BinaryOp::Div => a.wrapping_div(b),
        BinaryOp::Rem => a.wrapping_rem(b),
        BinaryOp::UDiv => (unsigned_a / unsigned_b) as i64,
        BinaryOp::URem => (unsigned_a % unsigned_b) as i64,
        BinaryOp::FloorDiv => a.wrapping_div(b) - i64::from(rounds_down()),
        BinaryOp::FloorMod => a.wrapping_rem(b) + if rounds_down() { b } else { 0 },
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << shift,
        BinaryOp::Shr => a >> shift,
        BinaryOp::UShr => (unsigned_a >> shift) as i64,
    })
}

/// The result, unless it overflows.
fn checked(op: BinaryOp, a: Const, b: Const) -> Option<Const> {
    let (Const::Int(ty, a), Const::Int(_, b)) = (a, b) else {
        return None;
    };
    let exact = match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        _ => None,
    }?;
    Some(Const::int(ty, exact)).filter(|&wrapped| wrapped == Const::Int(ty, exact))
}

fn compare(cond: Cond, a: Const, b: Const) -> Option<bool> {
    fn holds<T: PartialOrd>(cond: Cond, a: T, b: T) -> bool {
        match cond {
            Cond::Eq => a == b,
            Cond::Ne => a != b,
            Cond::Lt | Cond::ULt => a < b,
            Cond::Le | Cond::ULe => a <= b,
        }
    }
    Some(match (a, b) {
        (Const::Int(ty, a), Const::Int(_, b)) if matches!(cond, Cond::ULt | Cond::ULe) => {
            holds(cond, unsigned(ty, a), unsigned(ty, b))
        }
        (Const::Int(_, a), Const::Int(_, b)) => holds(cond, a, b),
        (Const::Bool(a), Const::Bool(b)) => holds(cond, a, b),
        (Const::F64(a), Const::F64(b)) => holds(cond, f64::from_bits(a), f64::from_bits(b)),
        _ => return None,
    })
}

fn convert(conversion: Conversion, to: Type, a: Const) -> Option<Const> {
    Some(match (conversion, a) {
        (Conversion::ZeroExtend, Const::Bool(a)) => Const::int(to, a.into()),
        (Conversion::ZeroExtend, Const::Int(from, a)) => Const::int(to, unsigned(from, a) as i64),
        (Conversion::IntToFloat, Const::Int(_, a)) => Const::f64(a as f64),
        (Conversion::FloatToInt, Const::F64(bits)) if to == Type::I32 => {
            Const::int(to, (f64::from_bits(bits) as i32).into())
        }
        (Conversion::FloatToInt, Const::F64(bits)) => Const::int(to, f64::from_bits(bits) as i64),
        (Conversion::Bitcast, Const::Int(_, a)) if to == Type::F64 => Const::F64(a as u64),
        (Conversion::Bitcast, Const::F64(bits)) => Const::int(to, bits as i64),
        (Conversion::Bitcast, Const::Vector(_, bytes)) => Const::Vector(to, bytes),
        (Conversion::SignExtend | Conversion::Truncate | Conversion::Bitcast, Const::Int(_, a)) => {
            Const::int(to, a)
        }
        _ => return None,
    })
}
