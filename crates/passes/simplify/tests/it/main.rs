//! Building through the reducer. The rewrites have file tests in `tests/sir/simplify`.

use scuttle_ir::{
    Cond, Const, Edge, Exit, FrameStateData, Fuel, Function, FunctionId, HeapRef, Kinds, Op,
    PassContext, Position, Reason, Resume, Shape, Type, Value, emit::Emitter, verify,
};
use scuttle_simplify::Simplifier;

fn emitter(context: &mut PassContext) -> (Emitter<'_, Simplifier>, Value) {
    let function = Function::new("f", FunctionId(0), &[Type::Tagged], &[]);
    let param = function.params()[0];
    (Emitter::new(function, Simplifier::new(), context), param)
}

fn exit(function: &mut Function) -> Exit {
    let slots: [Value; 0] = [];
    let state = FrameStateData::new(FunctionId(0), Position(0), Resume::Retry, slots);
    Exit::new(function.add_state(state))
}

fn check(e: &mut Emitter<'_, Simplifier>, test: Op, args: &[Value]) {
    let condition = e.value(test, args);
    e.guard(condition, true, Reason(1), exit);
}

#[test]
fn a_dropped_guard_makes_no_frame_state() {
    let mut context = PassContext::recording();
    let (mut e, x) = emitter(&mut context);
    check(&mut e, Op::IsObject, &[x]);
    check(&mut e, Op::IsObject, &[x]);
    e.effect(Op::Return, &[]);
    let function = e.finish();
    assert_eq!((function.inst_count(), function.state_count()), (3, 1));
    assert_eq!(context.fired.unwrap()["simplify.guard_holds"], 1);
}

#[test]
fn without_fuel_every_instruction_stays() {
    let mut context = PassContext::default().with_fuel(Fuel::new(0));
    let (mut e, x) = emitter(&mut context);
    check(&mut e, Op::IsObject, &[x]);
    check(&mut e, Op::IsBox(Type::I64), &[x]);
    e.effect(Op::Return, &[]);
    let function = e.finish();
    assert_eq!((function.inst_count(), verify(&function)), (5, Ok(())));
}

#[test]
fn nothing_is_emitted_after_a_guard_that_must_fail() {
    let mut context = PassContext::default();
    let (mut e, x) = emitter(&mut context);
    check(&mut e, Op::IsObject, &[x]);
    check(&mut e, Op::IsBox(Type::F64), &[x]);
    assert!(!e.is_reachable());
    let content = e.value(Op::Unbox(Type::F64), &[x]);
    let next = e.function_mut().add_block();
    assert_eq!(e.jump(next, &[]), None);
    assert!(!e.bind(next));
    let function = e.finish();
    assert_eq!(function.ty(content), Type::F64);
    let last = function.terminator(function.entry());
    assert_eq!(function[last].op, Op::Deopt(Reason(1)));
    assert_eq!((function.inst_count(), verify(&function)), (3, Ok(())));
}

#[test]
fn guards_tell_kinds_shapes_and_constants() {
    let mut context = PassContext::default();
    let (mut e, x) = emitter(&mut context);
    assert_eq!((e.kinds(x), e.stable_shape(x)), (Kinds::ANY, None));
    check(&mut e, Op::IsObject, &[x]);
    let shape = e.value(Op::ShapeOf { stable: false }, &[x]);
    let expected = e.function_mut().constant(Shape(7).into());
    check(&mut e, Op::Compare(Cond::Eq), &[shape, expected]);
    assert_eq!(e.kinds(x), Kinds::OBJECT);
    assert_eq!((e.stable_shape(x), e.constant(x)), (Some(Shape(7)), None));
    let object = Const::Heap(HeapRef(3));
    let known = e.function_mut().constant(object);
    check(&mut e, Op::Same, &[x, known]);
    assert_eq!(e.constant(x), Some(object));
}

#[test]
fn a_decided_branch_leaves_one_edge() {
    let mut context = PassContext::default();
    let (mut e, x) = emitter(&mut context);
    check(&mut e, Op::IsObject, &[x]);
    let [number, other] = [(); 2].map(|()| e.function_mut().add_block());
    let test = e.value(Op::IsBox(Type::I64), &[x]);
    let from = e.branch(test, Edge::new(number, []), Edge::new(other, []));
    assert_eq!(Vec::from_iter(e.incoming(other)), [(from.unwrap(), 0)]);
    assert_eq!((e.bind(number), e.bind(other)), (false, true));
}

/// The block between the two was emitted for another path, and learned the opposite.
#[test]
fn facts_come_back_after_a_block_that_they_do_not_hold_in() {
    let mut context = PassContext::default();
    let (mut e, x) = emitter(&mut context);
    let [object, between, other] = [(); 3].map(|()| e.function_mut().add_block());
    let test = e.value(Op::IsObject, &[x]);
    e.branch(test, Edge::new(object, []), Edge::new(between, []));
    e.bind(object);
    e.jump(other, &[]);
    e.bind(between);
    check(&mut e, Op::IsBox(Type::I64), &[x]);
    e.effect(Op::Return, &[]);
    e.bind(other);
    assert_eq!((e.kinds(x), e.decide(test)), (Kinds::OBJECT, Some(true)));
}
