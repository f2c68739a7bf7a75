//! The interpreter's traps, and what the comparisons notice.

use crate::{Interpreter, Outcome, Program, interpret::Violation, model::HeapKind};
use scuttle::ir::Type;

fn program(body: &str) -> Program {
    let text = format!(
        "function main {{\nentry:\n{}\nreturn\n}}",
        body.replace("; ", "\n")
    );
    let functions = scuttle::ir::parse(&text).unwrap();
    scuttle::ir::verify(&functions[0]).unwrap();
    Program::new(functions).unwrap()
}

fn outcome(body: &str) -> Outcome {
    Interpreter::default().run(&program(body), &[]).unwrap()
}

const BOX_AFTER_OBJECT: &str = "a = alloc[1]; b = box 1.5; store[tagged 1 no_barrier] a, b";

#[test]
fn a_violated_precondition_traps() {
    let interpreter = Interpreter {
        step_limit: 1000,
        ..Interpreter::default()
    };
    for (body, violation) in [
        ("x = load[i64 0] imm(0)", Violation::NotAnObject),
        ("b = box 1; x = unbox[f64] b", Violation::NotABox(Type::F64)),
        ("x = length #1", Violation::NotAnArray),
        (
            "a = alloc[2] 2; x = load[tagged 0] a, 2",
            Violation::OutOfBounds,
        ),
        (
            "a = alloc[2] 2; x = load[i64 0] a, 0",
            Violation::WrongElements,
        ),
        ("a = alloc[2] -1", Violation::NegativeLength),
        ("a = alloc[2] 4000000000", Violation::TooMuchMemory),
        ("x = floor_mod 1, 0", Violation::DivisionByZero),
        ("b = box 1; x = same b, b", Violation::BoxesCompared),
        ("set_shape[100] #1", Violation::Reshaped),
        ("tail_invoke #1; other:", Violation::NotAClosure),
        ("c = context; x = load_raw[i64 28] c", Violation::WildAccess),
        ("call ptr(0x1000)", Violation::WrongSignature),
        (
            "jump again; again:; jump again; other:",
            Violation::TooManySteps,
        ),
        (BOX_AFTER_OBJECT, Violation::MissingBarrier),
    ] {
        let trap = interpreter.run(&program(body), &[]).expect_err(body);
        assert_eq!(trap.violation, violation, "{body}");
    }
}

#[test]
fn a_barrier_is_needed_only_if_some_schedule_needs_it() {
    outcome("b = box 1.5; a = alloc[1]; store[tagged 1 no_barrier] a, b");
    outcome("a = alloc[1 old]; store[tagged 1 no_barrier] #1, a");
    let interpreter = Interpreter {
        heap: HeapKind::Quiet,
        ..Interpreter::default()
    };
    interpreter.run(&program(BOX_AFTER_OBJECT), &[]).unwrap();
}

#[test]
fn heaps_are_compared_up_to_isomorphism() {
    let pair = |order, second| {
        outcome(&format!(
            "{order}; store[tagged 1] #1, a; store[tagged 2] #1, {second}"
        ))
    };
    let (forwards, backwards) = (
        "a = alloc[1]; b = alloc[1]",
        "b = alloc[1 old]; a = alloc[1]",
    );
    assert!(pair(forwards, "b").admits(&pair(backwards, "b")));
    assert!(!pair(forwards, "b").admits(&pair(forwards, "a")));
}

#[test]
fn only_a_computed_nan_may_have_any_payload() {
    let computed = outcome("x = div 0.0, 0.0; client[emit] x");
    let [first, second] =
        [1, 2].map(|bits| outcome(&format!("client[emit] f64(0x7ff800000000000{bits})")));
    assert!(computed.admits(&first) && computed.admits(&second));
    assert!(!first.admits(&second) && !computed.admits(&outcome("client[emit] 0.0")));
}

#[cfg(feature = "native")]
#[test]
#[allow(unsafe_code, reason = "it runs machine code")]
fn the_native_heap_notices_a_missing_barrier() {
    use crate::native::{Compiler, Error, Executable, Options};
    let program = program(&format!(
        "first = alloc[1]; {BOX_AFTER_OBJECT}; c = alloc[1]; client[emit] a"
    ));
    let run = |always| {
        let options = Options::default().with_collect_always(always);
        // SAFETY: only the runtime follows the stale reference, and it checks each one first.
        let work = |code: &mut Executable<'_>| unsafe { code.run(&[]) };
        Compiler::new()
            .unwrap()
            .compile(&program, &options, work)
            .unwrap()
    };
    assert!(run(false).is_ok());
    assert!(matches!(run(true), Err(Error::Damage(_))));
}
