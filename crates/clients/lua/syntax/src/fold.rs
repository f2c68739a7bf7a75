//! Operators on literals. Whatever could fail, give NaN or depend on a library is left to run time.

use crate::{ArithOp, Constant, UnaryOp};

pub(crate) fn is_true(value: &Constant) -> bool {
    !matches!(value, Constant::Nil | Constant::Bool(false))
}

pub(crate) fn unary(op: UnaryOp, operand: &Constant) -> Option<Constant> {
    match (op, operand) {
        (UnaryOp::Neg, Constant::Int(value)) => Some(Constant::Int(value.wrapping_neg())),
        (UnaryOp::Neg, Constant::Float(value)) => Some(Constant::Float(-value)),
        (UnaryOp::BitNot, Constant::Int(value)) => Some(Constant::Int(!value)),
        (UnaryOp::Not, _) => Some(Constant::Bool(!is_true(operand))),
        _ => None,
    }
}

pub(crate) fn arith(op: ArithOp, lhs: &Constant, rhs: &Constant) -> Option<Constant> {
    if let (&Constant::Int(a), &Constant::Int(b)) = (lhs, rhs)
        && op != ArithOp::Div
    {
        return integers(op, a, b).map(Constant::Int);
    }
    let (a, b) = (as_float(lhs)?, as_float(rhs)?);
    let result = match op {
        ArithOp::Add => a + b,
        ArithOp::Sub => a - b,
        ArithOp::Mul => a * b,
        ArithOp::Div => a / b,
        _ => return None,
    };
    (!result.is_nan()).then_some(Constant::Float(result))
}

fn integers(op: ArithOp, a: i64, b: i64) -> Option<i64> {
    Some(match op {
        ArithOp::Add => a.wrapping_add(b),
        ArithOp::Sub => a.wrapping_sub(b),
        ArithOp::Mul => a.wrapping_mul(b),
        ArithOp::Mod if b > 0 => a.rem_euclid(b),
        ArithOp::FloorDiv if b > 0 => a.div_euclid(b),
        ArithOp::BitAnd => a & b,
        ArithOp::BitOr => a | b,
        ArithOp::BitXor => a ^ b,
        ArithOp::Shl if (0..64).contains(&b) => a << b,
        ArithOp::Shr if (0..64).contains(&b) => (a as u64 >> b) as i64,
        _ => return None,
    })
}

fn as_float(value: &Constant) -> Option<f64> {
    match *value {
        Constant::Int(value) => Some(value as f64),
        Constant::Float(value) => Some(value),
        _ => None,
    }
}
