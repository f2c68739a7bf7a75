//! What can be computed early, and what that saves.

use scuttle_ir::{BinaryOp, Conversion, Function, InstData, Op, Type, UnaryOp};

/// Roughly the cycles that `data` takes, if it is harmless wherever its operands are defined.
pub(crate) fn speculative_cost(function: &Function, data: &InstData, may_box: bool) -> Option<u32> {
    let ty = function.ty(*data.args.first()?);
    let is_constant = |at: usize| function.as_const(data.args[at]).is_some();
    Some(match data.op {
        _ if data.deferred => return None,
        Op::Binary(op) if op.divides() && ty.is_int() => function
            .as_int(data.args[1])
            .filter(|&divisor| divisor != 0)
            .map(|_| 20)?,
        Op::Binary(BinaryOp::Div) | Op::Unary(UnaryOp::Sqrt) => 15,
        Op::Binary(BinaryOp::Mul | BinaryOp::MulHigh | BinaryOp::UMulHigh) => 3,
        Op::Convert(Conversion::IntToFloat | Conversion::FloatToInt, _) => 4,
        Op::Binary(_) | Op::Unary(_) if ty.is_float() => 3,
        Op::Box if may_box && !is_constant(0) => {
            if ty == Type::I64 && !data.small {
                4
            } else {
                2
            }
        }
        Op::Splat(_) | Op::ExtractLane(_) | Op::InsertLane(_) => 2,
        Op::Binary(_)
        | Op::Unary(_)
        | Op::Convert(..)
        | Op::Compare(_)
        | Op::Select
        | Op::Offset => 1,
        _ => return None,
    })
}
