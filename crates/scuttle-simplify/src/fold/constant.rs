//! Operations on constants.

use scuttle_ir::{BinaryOp, Cond, Const, Conversion, Type, UnaryOp};

/// The bits of `value`, of type `ty`, without the copies of its sign.
fn unsigned(ty: Type, value: i64) -> u64 {
    value as u64 & u64::MAX >> (64 - ty.int_bits().unwrap_or(64))
}

/// A NaN is left for run time, so that its sign and payload are those of the machine.
fn float(value: f64) -> Option<Const> {
    (!value.is_nan()).then(|| Const::f64(value))
}

pub(super) fn unary(op: UnaryOp, a: Const) -> Option<Const> {
    match (op, a) {
        (UnaryOp::Not, Const::Bool(a)) => Some(Const::Bool(!a)),
        (UnaryOp::Not, Const::Int(ty, a)) => Some(Const::int(ty, !a)),
        (UnaryOp::Neg, Const::Int(ty, a)) => Some(Const::int(ty, a.wrapping_neg())),
        (UnaryOp::Abs, Const::Int(ty, a)) => Some(Const::int(ty, a.wrapping_abs())),
        (_, Const::F64(bits)) => {
            let a = f64::from_bits(bits);
            float(match op {
                UnaryOp::Neg => -a,
                UnaryOp::Abs => a.abs(),
                UnaryOp::Sqrt => a.sqrt(),
                UnaryOp::Floor => a.floor(),
                UnaryOp::Ceil => a.ceil(),
                UnaryOp::Not => return None,
            })
        }
        _ => None,
    }
}

pub(super) fn binary(op: BinaryOp, a: Const, b: Const) -> Option<Const> {
    match (a, b) {
        (Const::Int(ty, a), Const::Int(_, b)) => {
            integer(op, ty, a, b).map(|result| Const::int(ty, result))
        }
        (Const::Bool(a), Const::Bool(b)) => {
            integer(op, Type::I8, a.into(), b.into()).map(|result| Const::Bool(result != 0))
        }
        (Const::F64(a), Const::F64(b)) => {
            let (a, b) = (f64::from_bits(a), f64::from_bits(b));
            float(match op {
                BinaryOp::Add => a + b,
                BinaryOp::Sub => a - b,
                BinaryOp::Mul => a * b,
                BinaryOp::Div => a / b,
                _ => return None,
            })
        }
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
pub(super) fn checked(op: BinaryOp, a: Const, b: Const) -> Option<Const> {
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

pub(super) fn compare(cond: Cond, a: Const, b: Const) -> Option<bool> {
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

pub(super) fn convert(conversion: Conversion, to: Type, a: Const) -> Option<Const> {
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
