//! Every sequence for dividing by a constant, at the dividends where it could first go wrong.

use crate::{
    evaluate::{evaluate, wrap},
    optimized,
};
use fastrand::Rng;
use scuttle_ir::{
    BinaryOp, Builder, Cond, Const, Function, FunctionId, Op, PassContext, Reason, Resume, Type,
};

/// `x op divisor`, for an `x` that guards hold between `low` and `high`.
fn division(op: BinaryOp, ty: Type, divisor: i128, [low, high]: [i128; 2]) -> Function {
    let mut function = Function::new("f", FunctionId(0), &[ty], &[ty]);
    let [divisor, low, high] =
        [divisor, low, high].map(|value| function.constant(Const::int(ty, value as i64)));
    let x = function.params()[0];
    let mut builder = Builder::at_entry(&mut function);
    let state = builder.state(Resume::Retry, [x]);
    for (a, b) in [(low, x), (x, high)] {
        let holds = builder.compare(Cond::Le, a, b);
        builder.guard(holds, true, Reason(0), state);
    }
    let result = builder.binary(op, x, divisor);
    builder.ret(&[result]);
    function
}

fn check(ty: Type, divisor: i128, range: [i128; 2], dividends: &[i128]) {
    for op in BinaryOp::ALL.iter().copied().filter(|op| op.divides()) {
        let before = division(op, ty, divisor, range);
        let after = optimized(&before, &mut PassContext::default());
        let mut insts = after[after.entry()].insts.iter();
        let divides = insts.any(|&inst| matches!(after[inst].op, Op::Binary(op) if op.divides()));
        assert!(!divides || divisor <= 1, "a division is left in {after}");
        for &x in dividends {
            let run = |function| evaluate(function, &[wrap(ty, x)], 1);
            assert_eq!(run(&before), run(&after), "{x} in {before}{after}");
        }
    }
}

#[test]
fn every_division_of_bytes_is_exact() {
    let all: Vec<_> = (-128..128).collect();
    for &divisor in all.iter().filter(|&&divisor| divisor != 0) {
        check(Type::I8, divisor, [-128, 127], &all);
    }
}

/// A number of any width, often just beside a power of two.
fn number(rng: &mut Rng) -> i128 {
    let magnitude = match rng.u8(..3) {
        0 => (1 << rng.u32(..64)) - rng.i128(0..=2),
        1 => 1 << 63,
        _ => (rng.u64(..) >> rng.u32(1..64)).into(),
    };
    if rng.u8(..3) == 0 {
        -magnitude
    } else {
        magnitude.min(i64::MAX.into())
    }
}

#[test]
fn division_is_exact_at_the_ends_of_any_range() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..1200 {
        let (divisor, a, b) = (number(&mut rng), number(&mut rng), number(&mut rng));
        if divisor == 0 {
            continue;
        }
        // The error of a multiplier grows with the dividend, and shows just below a multiple.
        let period = divisor.rem_euclid(1 << 64);
        let multiples = [a, b].map(|end| end / divisor * divisor);
        let places = [
            a,
            b,
            0,
            divisor,
            multiples[0],
            multiples[1],
            (1 << 64) / period * period,
        ];
        let dividends: Vec<_> = places
            .iter()
            .flat_map(|place| [place - 1, *place, place + 1])
            .collect();
        check(Type::I64, divisor, [a.min(b), a.max(b)], &dividends);
    }
}
