//! What a client can get wrong, and the message that it then gets instead of a wrong result.

use crate::heap::{NIL, PAIR, SINGLE, TRUE, int};
use crate::jit::{describe, op_of, specialize};
use crate::machine::{Function, Op, Op::*, Translate, Vm};
use scuttle_frontend::{Bytecode, Cases, HeapLayout, Options, Scheduling, Step, Translator, Value};
use scuttle_ir::{BinaryOp, Const, Type};
use std::cell::Cell;

/// Stores its argument in a pair that exists, and then goes on with operation 3.
const PROGRAM: [&[Op]; 2] = [
    &[
        Global(1),
        Get(0),
        SetPart(0),
        Global(1),
        Part(0),
        Call(1),
        Return,
    ],
    &[Get(0), Return],
];

fn options() -> Options {
    let options = Options::default().with_scheduling(Scheduling::Foreground);
    options.with_thresholds(0, 0).with_panics_on_bugs(false)
}

fn machine() -> Vm {
    let mut vm = Vm::of(&PROGRAM, options());
    vm.globals[1] = vm.make_room(crate::heap::PAIR_BYTES);
    vm
}

/// The program must still give the right result, in the interpreter.
fn message(mut vm: Vm) -> String {
    assert_eq!(vm.call(0, int(5)), Ok(int(5)));
    let statistics = vm.jit.statistics();
    assert_eq!(
        statistics.counts.failures.get("misuse"),
        Some(&statistics.bug_count)
    );
    statistics.bugs[0].to_string()
}

/// Translates `SetPart` by `$body`, which must be refused for `$problem`.
macro_rules! refused {
    ($($name:ident: |$t:ident, $pair:pat, $value:pat_param| $body:expr => $problem:literal;)*) => {$(
        #[test]
        fn $name() {
            let translate: Translate = |vm, $t| {
                if !matches!(op_of(vm, $t), SetPart(_)) {
                    return specialize(vm, $t);
                }
                let $value = $t.pop();
                let $pair = $t.require_object($t.pop(), PAIR)?;
                $body;
                Ok(())
            };
            let expected = concat!("operation 2 of `0` is refused: ", $problem);
            assert_eq!(message(Vm { translate, ..machine() }), expected);
        }
    )*};
}

refused! {
    a_guard_after_a_store: |t, pair, value| { t.set_field(pair, 0, value); t.require_int(value)? }
        => "it guards after its own store or call, which the interpreter would repeat";
    one_that_happens_to_hold: |t, pair, value| { t.set_field(pair, 0, value); t.require(true.into())? }
        => "it guards after its own store or call, which the interpreter would repeat";
    a_requirement_after_a_store: |t, pair, value| {
        let first = || { t.set_field(pair, 0, value); t.require_int(value) };
        t.choose(Cases::new().case(first).case(|| t.require_float(value).map(|_| 0.into())))?
    } => "it requires something after its own store or call, which the next case would repeat";
    handing_back_after_a_store: |t, pair, value| { t.set_field(pair, 0, value); t.interpret::<()>()? }
        => "it is handed back after its own store or call, which the interpreter would repeat";
    a_field_that_the_shape_lacks: |t, pair, value| t.set_field(pair, 2, value)
        => "shape 1 has no field 2 of tagged";
    a_field_that_the_shape_of_one_case_lacks: |t, _, value| {
        let cases = Cases::new().each([PAIR, SINGLE], |shape| t.require_object(value, shape));
        t.field(t.choose(cases)?, 1)
    } => "shape 2 has no field 1 of tagged";
    a_test_from_another_case: |t, _, value| {
        let tested = Cell::new(None);
        let test = || t.require_object(value, PAIR).map(|pair| tested.set(Some(pair)));
        t.choose(Cases::new().case(test).case(|| Ok(())))?;
        t.field(tested.get().unwrap(), 0)
    } => "it uses an object that it has not tested on this path";
    a_box_as_an_immediate: |t, _, _| t.is_object(Value::immediate(TRUE))
        => "it takes 0x7ffc000000000003 for an immediate, which is a box or an object";
    a_tagged_scalar: |t, _, _| t.scalar(Const::Immediate(NIL))
        => "it takes a tagged constant for a scalar";
    a_shape_that_is_not_declared: |t, _, value| t.new_object(7, &[value])?
        => "it uses shape 7, which the layout does not declare";
    a_box_that_is_not_declared: |t, pair, _| t.set_field(pair, 0, t.scalar(Const::int(Type::I32, 1)))
        => "it uses i32 as a value, which the language has no box for";
    mixed_arithmetic: |t, _, value| t.add(t.require_int(value)?, 0.5)
        => "it computes with i64 and f64, which do not fit";
    a_division_that_may_be_by_zero: |t, _, value| t.binary(BinaryOp::Div, 1, t.require_int(value)?)
        => "it divides integers without `divide`, which excludes zero";
    a_read_that_is_not_described: |t, _, _| t.get(2)
        => "it reads slot 2, which its description does not say";
    a_write_that_is_not_described: |t, _, value| t.set(1, value)
        => "it writes slot 1, which its description does not say";
    a_pop_too_many: |t, _, _| t.pop() => "it pops more than its description says";
    a_push_too_many: |t, _, value| t.push(value) => "it leaves 4 slots, and its description says 3";
    a_jump_that_is_not_described: |t, _, _| t.go_to::<()>(6)?
        => "it goes on at 6, which its description does not say";
    a_return_that_is_not_described: |t, _, value| t.ret::<()>(value)?
        => "it returns, which its description does not say";
    cases_that_give_different_types: |t, _, value| {
        t.choose(Cases::new().case(|| t.require_int(value)).case(|| t.require_float(value)))?
    } => "paths that meet differ in the number or the types of the values that they give";
}

/// Operation 4 stores in a new pair, and 6 overwrites a slot. Slot 0 is live throughout.
#[rustfmt::skip]
const NEW_PAIR: &[Op] = &[
    Get(0), Get(0), Pair, Get(0), SetPart(0),
    Get(0), Set(1), Get(0), Set(2), Get(1), Return,
];

#[test]
fn mistakes_that_would_show_only_after_some_exits() {
    let translations: [Translate; 5] = [
        |vm, t| match op_of(vm, t) {
            SetPart(_) => store(t).and_then(|()| t.interpret()),
            _ => specialize(vm, t),
        },
        |vm, t| match op_of(vm, t) {
            SetPart(_) => store(t).and_then(|()| t.require(true.into())),
            _ => specialize(vm, t),
        },
        |vm, t| match op_of(vm, t) {
            Set(1) => t.require_int(t.pop()).map(drop),
            _ => specialize(vm, t),
        },
        |vm, t| match op_of(vm, t) {
            Set(1) => t.require_int(t.get(1)).map(drop),
            _ => specialize(vm, t),
        },
        |vm, t| match op_of(vm, t) {
            Set(1) => t.require_int(t.get(0)).map(drop),
            _ => specialize(vm, t),
        },
    ];
    let problems = [
        (
            4,
            "it is handed back after its own store or call, which the interpreter would repeat",
        ),
        (
            4,
            "it guards after its own store or call, which the interpreter would repeat",
        ),
        (6, "it does not write slot 1, which its description says"),
        (6, "it reads slot 1, which its description does not say"),
        (6, "it reads slot 0, which its description does not say"),
    ];
    let vm = || Vm::of(&[NEW_PAIR], options());
    assert_eq!(
        translations.map(|translate| message(Vm { translate, ..vm() })),
        problems.map(|(at, problem)| format!("operation {at} of `0` is refused: {problem}"))
    );
}

fn store(t: &Translator<'_, '_, Vm>) -> Step<()> {
    let value = t.pop();
    t.set_field(t.require_object(t.pop(), PAIR)?, 0, value);
    Ok(())
}

#[test]
#[should_panic = "operation 0 of 0 fails to 0 at 1, with 3 slots, which its description does not say"]
fn a_handler_that_is_not_described() {
    let (code, handler) = (vec![Throw, Get(0), Return], Some(1));
    let mut vm = Vm::new(
        &[Function { code, handler }],
        options().with_forced_exits(1),
    );
    vm.describe = |function| {
        let (code, handler) = (function.code.clone(), None);
        describe(&Function { code, handler })
    };
    vm.call(0, NIL).ok();
}

#[test]
#[should_panic = "operation 1 of 0 writes slot 0, which its description does not say"]
fn a_write_by_the_interpreter_to_a_slot_that_is_only_read() {
    let mut vm = Vm::of(&[&[Global(0), Set(0), Get(0), Return]], options());
    vm.translate = |_, t| t.interpret();
    vm.describe = |_| {
        let mut code = Bytecode::new(3);
        code.operation().pushes(1);
        code.operation().pops(1).reads(0);
        code.operation().reads(0).pushes(1);
        code.operation().pops(1).returns().ends();
        code
    };
    vm.call(0, int(5)).ok();
}

#[test]
fn a_description_that_contradicts_itself() {
    let described = |describe| {
        message(Vm {
            describe,
            ..machine()
        })
    };
    let unbalanced = |_: &_| {
        let mut code = Bytecode::new(3);
        code.operation().pushes(1).jumps_to(0);
        code.operation().returns().ends();
        code
    };
    let without_end = |_: &_| {
        let mut code = Bytecode::new(3);
        code.operation();
        code
    };
    let too_deep = |_: &_| {
        let mut code = Bytecode::new(3);
        code.operation().pops(4).ends();
        code
    };
    let problems = [
        "it reaches 0 with 4 slots, and another path with 3",
        "it goes on at 1, past the last operation",
        "it is described as using 4 slots of 3",
    ];
    let expected = problems.map(|it| format!("operation 0 of `0` is refused: {it}"));
    assert_eq!(
        [
            described(unbalanced),
            described(without_end),
            described(too_deep)
        ],
        expected
    );
}

#[test]
#[should_panic = "operation 0 of `0` is refused: it leaves 3 slots, and its description says 4"]
fn a_refusal_panics_if_it_is_to() {
    let options = Options::default()
        .with_thresholds(0, 0)
        .with_panics_on_bugs(true);
    let mut vm = Vm::of(&PROGRAM, options);
    vm.translate = |_, _| Ok(());
    vm.call(0, NIL).ok();
}

#[test]
fn a_layout_in_which_a_word_has_two_meanings() {
    let ambiguities = [
        HeapLayout::new(0).with_objects(1, 0),
        HeapLayout::new(2).with_integers(1, 1).with_objects(2, 0),
        HeapLayout::new(2)
            .with_integers(1, 1)
            .with_floats_unless(2, 2),
        HeapLayout::new(2).with_integers(1, 1).with_bools(4, 5),
        HeapLayout::new(u64::MAX).with_floats_unless(0xfff8 << 48, 0xfff8 << 48),
        crate::heap::layout(),
    ];
    let expected = [
        Some("its default value is a box or an object"),
        Some("a word can have the tags of both integers and objects"),
        Some("a word with the tag of integers or objects can be a double"),
        Some("a bool is also something else"),
        Some("a NaN that arithmetic gives is not a double"),
        None,
    ];
    assert_eq!(ambiguities.map(|it| it.ambiguity()), expected);
}
