//! Machine code against `Op::evaluate`, and the shapes of conditions and control flow.

use crate::heap::show_raw;
use crate::model::Model;
use crate::vm::{Context, run};
use scuttle_cranelift::Width;
use scuttle_ir::{BinaryOp, Cond, Const, Conversion, Op, Type, UnaryOp};

fn samples(ty: Type) -> Vec<Const> {
    let floats = [0.0, -0.0, 1.5, -2.5, 3e9, -1e300, f64::INFINITY, f64::NAN];
    let lowest = -1 << (ty.int_bits().unwrap_or(64) - 1);
    let ints = [0, 1, -1, 7, -7, 2, 67, lowest, !lowest];
    match ty {
        Type::Bool => [false, true].map(Const::Bool).into(),
        Type::F64 => floats.map(Const::f64).into(),
        Type::Tagged => Vec::new(),
        _ => match ty.lanes() {
            None => ints.map(|int| Const::int(ty, int)).into(),
            Some((_, lane)) => {
                let vector = |pair: &[Const]| {
                    Op::InsertLane(1).evaluate(&[Op::Splat(ty).evaluate(&pair[..1])?, pair[1]])
                };
                samples(lane).windows(2).filter_map(vector).collect()
            }
        },
    }
}

fn words(constant: Const) -> Vec<u64> {
    match constant {
        Const::Bool(truth) => vec![truth.into()],
        Const::Int(_, int) => vec![int as u64],
        Const::F64(bits) => vec![bits],
        Const::Vector(_, bytes) => bytes
            .as_chunks()
            .0
            .iter()
            .map(|&word| u64::from_le_bytes(word))
            .collect(),
        Const::Immediate(_) | Const::Heap(_) => unreachable!(),
    }
}

/// Runs `op`, which is spelled `name`, on every combination of samples of `types`.
fn check(op: Op, name: &str, types: &[Type], result: Type) {
    let params: Vec<_> = types
        .iter()
        .enumerate()
        .map(|(at, ty)| format!("a{at}: {ty}"))
        .collect();
    let args: Vec<_> = (0..types.len()).map(|at| format!("a{at}")).collect();
    let (params, args) = (params.join(", "), args.join(", "));
    let text =
        format!("function f -> {result} {{\nb({params}):\n r = {name} {args}\n return r\n}}");
    let context = Context::new(&text, Model(Width::OneWord), false, &Default::default());
    let combinations = types
        .iter()
        .fold(vec![Vec::new()], |heads: Vec<Vec<Const>>, &ty| {
            let extend = |head: Vec<Const>| {
                samples(ty)
                    .into_iter()
                    .map(move |last| [&head[..], &[last]].concat())
            };
            heads.into_iter().flat_map(extend).collect()
        });
    let mut checked = 0;
    for args in combinations {
        let Some(expected) = op.evaluate(&args) else {
            continue;
        };
        let input: Vec<i64> = args
            .iter()
            .flat_map(|&arg| words(arg))
            .map(u64::cast_signed)
            .collect();
        assert_eq!(
            context.run(&input),
            show_raw(result, &words(expected)),
            "{name} {args:?}"
        );
        checked += 1;
    }
    assert!(checked > 0, "{name} {types:?}");
}

#[test]
fn every_operation_agrees_with_the_evaluator() {
    for &ty in Type::ALL.iter().filter(|&&ty| ty != Type::Tagged) {
        for &op in BinaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
            check(Op::Binary(op), op.name(), &[ty, ty], ty);
        }
        for &op in UnaryOp::ALL.iter().filter(|op| op.accepts(ty)) {
            check(Op::Unary(op), op.name(), &[ty], ty);
        }
        for &cond in Cond::ALL.iter().filter(|cond| cond.accepts(ty)) {
            check(Op::Compare(cond), cond.name(), &[ty, ty], Type::Bool);
        }
        for &to in Type::ALL {
            for &how in Conversion::ALL.iter().filter(|how| how.accepts(ty, to)) {
                check(Op::Convert(how, to), &format!("{how}[{to}]"), &[ty], to);
            }
        }
        check(Op::Select, "select", &[Type::Bool, ty, ty], ty);
        if let Some((count, lane)) = ty.lanes() {
            check(Op::Splat(ty), &format!("splat[{ty}]"), &[lane], ty);
            for at in 0..count {
                check(
                    Op::ExtractLane(at),
                    &format!("extract_lane[{at}]"),
                    &[ty],
                    lane,
                );
                check(
                    Op::InsertLane(at),
                    &format!("insert_lane[{at}]"),
                    &[ty, lane],
                    ty,
                );
            }
        }
    }
}

#[test]
fn constant_divisors_round_as_variable_ones_do() {
    let text = "function f -> i64, i64, i64, i64, i64 {
        b(x: i64):
          a = floor_div x, 3
          b = floor_mod x, 3
          c = floor_div x, -1
          d = floor_mod x, -3
          e = div x, -1
          return a, b, c, d, e
        }";
    assert_eq!(run(text, &[-7]), "-3, 2, 7, -1, 7");
    let lowest = i64::MIN;
    assert_eq!(
        run(text, &[lowest]),
        format!("-3074457345618258603, 1, {lowest}, -2, {lowest}")
    );
}

#[test]
fn a_fused_condition_means_what_its_value_does() {
    let text = "function f -> bool, i64 {
        b(x: f64, y: f64, flag: bool):
          less = lt x, y
          differ = ne x, y
          not_less = not less
          both = and not_less, differ
          either = or both, flag
          neither = not either
          branch neither, yes weight 1, no weight 30
        yes:
          return neither, 1
        no:
          return neither, 0
        }";
    let bits = |x: f64| x.to_bits() as i64;
    for (x, expected) in [
        (0.0, "true, 1"),
        (1.0, "true, 1"),
        (2.0, "false, 0"),
        (f64::NAN, "false, 0"),
    ] {
        assert_eq!(run(text, &[bits(x), bits(1.0), 0]), expected, "{x}");
        assert_eq!(run(text, &[bits(x), bits(1.0), 1]), "false, 0", "{x}");
    }
}

#[test]
fn a_condition_that_doubles_at_each_step_is_not_expanded() {
    let steps: String = (0..200)
        .map(|at| format!("c{} = and c{at}, c{at}\n", at + 1))
        .collect();
    let text = format!(
        "function f -> i64 {{\nb(x: i64):\nc0 = lt x, 5\n{steps}branch c200, y, n\ny:\nreturn 1\nn:\nreturn 0\n}}"
    );
    assert_eq!(
        (run(&text, &[4]), run(&text, &[5])),
        ("1".into(), "0".into())
    );
}

#[test]
fn a_switch_takes_its_last_edge_for_any_other_index() {
    let text = "function f -> i64 {
        b(index: i32):
          switch index, done(10), done(11), other
        other:
          jump done(12)
        done(result: i64):
          return result
        }";
    assert_eq!(
        [0, 1, 2, 3, -1].map(|index| run(text, &[index])),
        ["10", "11", "12", "12", "12"]
    );
}

#[test]
fn client_operations_use_the_emitter() {
    let text = "function f -> f64, i64 {
        b(x: i64):
          y = int_to_float[f64] x
          cube: f64 = client[cube pure] y
          most: i64 = client[max pure] x, 4
          return cube, most
        }";
    assert_eq!(run(text, &[3]), "27.0, 4");
}
