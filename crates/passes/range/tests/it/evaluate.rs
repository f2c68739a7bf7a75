//! Runs integer IR by exact arithmetic on `i128`.

use scuttle_ir::{BinaryOp, Cond, Const, Conversion, Function, Op, Reason, Type, UnaryOp, Value};

/// How a run ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Returned(Vec<i128>),
    Exited(Reason),
    OutOfBlocks,
}

fn modulus(ty: Type) -> i128 {
    1 << ty.int_bits().unwrap_or(1)
}

pub fn wrap(ty: Type, value: i128) -> i128 {
    let (modulus, bits) = (modulus(ty), value.rem_euclid(modulus(ty)));
    if ty != Type::Bool && bits >= modulus / 2 {
        bits - modulus
    } else {
        bits
    }
}

fn binary(op: BinaryOp, ty: Type, a: i128, b: i128) -> i128 {
    let unsigned = |value: i128| value.rem_euclid(modulus(ty));
    let amount = b.rem_euclid(modulus(ty).ilog2().into());
    let floor = || {
        if b > 0 {
            a.div_euclid(b)
        } else {
            (-a).div_euclid(-b)
        }
    };
    match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::MulHigh => (a * b) >> 64,
        BinaryOp::UMulHigh => ((unsigned(a) as u128 * unsigned(b) as u128) >> 64) as i128,
        BinaryOp::Div => a / b,
        BinaryOp::Rem => a % b,
        BinaryOp::UDiv => unsigned(a) / unsigned(b),
        BinaryOp::URem => unsigned(a) % unsigned(b),
        BinaryOp::FloorDiv => floor(),
        BinaryOp::FloorMod => a - floor() * b,
        BinaryOp::And => a & b,
        BinaryOp::Or => a | b,
        BinaryOp::Xor => a ^ b,
        BinaryOp::Shl => a << amount,
        BinaryOp::Shr => a >> amount,
        BinaryOp::UShr => unsigned(a) >> amount,
    }
}

/// The result of `op` before it is wrapped. `ty` is the type of the first operand.
fn exact(op: Op, ty: Type, args: &[i128]) -> i128 {
    let unsigned = |at: usize| args[at].rem_euclid(modulus(ty));
    match op {
        Op::Binary(op) | Op::Checked(op, _) => binary(op, ty, args[0], args[1]),
        Op::Unary(UnaryOp::Neg) => -args[0],
        Op::Unary(UnaryOp::Not) => !args[0],
        Op::Unary(UnaryOp::Abs) => args[0].abs(),
        Op::Compare(Cond::Eq) => (args[0] == args[1]).into(),
        Op::Compare(Cond::Ne) => (args[0] != args[1]).into(),
        Op::Compare(Cond::Lt) => (args[0] < args[1]).into(),
        Op::Compare(Cond::Le) => (args[0] <= args[1]).into(),
        Op::Compare(Cond::ULt) => (unsigned(0) < unsigned(1)).into(),
        Op::Compare(Cond::ULe) => (unsigned(0) <= unsigned(1)).into(),
        Op::Convert(Conversion::ZeroExtend, _) => unsigned(0),
        Op::Convert(Conversion::SignExtend | Conversion::Truncate, _) => args[0],
        Op::Select => args[if args[0] == 0 { 2 } else { 1 }],
        _ => panic!("`{op}` is not integer arithmetic"),
    }
}

/// The operands of every call, and the ending, after at most `blocks` blocks.
pub fn evaluate(function: &Function, arguments: &[i128], blocks: usize) -> (Vec<i128>, Ending) {
    let mut values = vec![0; function.value_count()];
    let read = |values: &[i128], list: &[Value]| -> Vec<i128> {
        let one = |&value: &Value| match function.as_const(value) {
            Some(Const::Int(_, int)) => int.into(),
            Some(Const::Bool(truth)) => truth.into(),
            _ => values[value.index()],
        };
        list.iter().map(one).collect()
    };
    let (mut block, mut passed, mut observed) = (function.entry(), arguments.to_vec(), Vec::new());
    for _ in 0..blocks {
        for (param, &value) in function[block].params.iter().zip(&passed) {
            values[param.index()] = value;
        }
        for data in function[block].insts.iter().map(|&inst| &function[inst]) {
            let args = read(&values, &data.args);
            match data.op {
                Op::Return => return (observed, Ending::Returned(args)),
                Op::Guard { expect, reason } if args[0] != expect.into() => {
                    return (observed, Ending::Exited(reason));
                }
                Op::Guard { .. } => {}
                Op::Call(_) => observed.extend(args),
                Op::Jump | Op::Branch => {
                    let edge = &function[block].edges[usize::from(args.first() == Some(&0))];
                    (block, passed) = (edge.target, read(&values, &edge.args));
                }
                op => {
                    let exact = exact(op, function.ty(data.args[0]), &args);
                    let wrapped = wrap(function.ty(data.result()), exact);
                    match op {
                        Op::Checked(_, reason) if wrapped != exact => {
                            return (observed, Ending::Exited(reason));
                        }
                        _ => values[data.result().index()] = wrapped,
                    }
                }
            }
        }
    }
    (observed, Ending::OutOfBlocks)
}
