use crate::machine::{Machine, Model};
use scuttle::ir::{HeapFacts, Kinds, Type};
use scuttle::{Assumption, Compiler, InstallError, Options, backend::NativeStack};
use std::{rc::Rc, thread};

/// Exits on 1 as a failure, and on 2 as expected.
const GUARDED: &str = "function guarded -> i64 {
    b(x: i64):
      frame s = @0:0 retry [x, $o, #5]
      one = eq x, 1
      guard_not one exit s { $o = [3] {} }
      two = eq x, 2
      guard_not[reason 1] two exit s { $o = [3] {} }
      return x
    }";

/// Calls back, and takes no notice of the error unless it has been invalidated.
const CALLING: &str = "function calling -> i64 {
    b(x: i64):
      context = context
      address = load_raw[ptr 72] context
      frame s = @0:0 after_call [x]
      status: i64 = call[native invalidates] address, context exit s
      return x
    }";

#[test]
fn a_site_that_keeps_failing_is_recompiled_ever_later_and_then_no_more() {
    let machine = Machine::new(2, 4);
    let unit = machine.runtime.unit();
    let mut lifetimes = Vec::new();
    while unit.attempts_left() > 0 {
        let code = machine.install(&unit, GUARDED, &[]);
        let calls = (0..100).take_while(|_| code.is_current() && machine.call(&unit, 1) == -1);
        lifetimes.push(calls.count());
    }
    assert_eq!(lifetimes, [2, 4, 8, 100]);
    assert!(unit.attempt().is_none() && unit.current().is_some());
    assert_eq!(machine.retired.take(), [GUARDED; 3]);
    let statistics = machine.runtime.statistics();
    assert_eq!((statistics.compilations, statistics.exits), (4, 8));
    assert_eq!(
        (statistics.deopts, statistics.rematerialized_objects),
        (114, 114)
    );
}

#[test]
fn expected_and_forced_exits_retire_nothing() {
    let machine = Machine::new(1, 4);
    let unit = machine.runtime.unit();
    let code = machine.install(&unit, GUARDED, &[]);
    assert_eq!([2, 2, 3].map(|x| machine.call(&unit, x)), [-2, -2, 3]);
    machine.state.force_exit_at(1);
    assert_eq!(machine.call(&unit, 3), -3);
    assert!(code.is_current());
    assert_eq!(
        code.exit_counts().iter().map(|it| it.1).collect::<Vec<_>>(),
        [2]
    );
}

#[test]
fn exits_with_one_number_in_different_code_are_not_confused() {
    let machine = Machine::new(100, 4);
    let units = [machine.runtime.unit(), machine.runtime.unit()];
    machine.install(&units[0], GUARDED, &[]);
    machine.install(
        &units[1],
        GUARDED.replace("retry [x,", "retry [40,").leak(),
        &[],
    );
    assert_eq!(
        [0, 0, 1, 1, 0].map(|unit| machine.call(&units[unit], 1)),
        [-1, -1, -40, -40, -1]
    );
}

#[test]
fn a_broken_assumption_invalidates_just_the_code_that_made_it() {
    let machine = Machine::new(1, 4);
    let units = [(); 3].map(|()| machine.runtime.unit());
    machine.install(&units[0], GUARDED, &[1, 2, 2]);
    machine.install(&units[1], CALLING, &[2]);
    machine.install(&units[2], GUARDED, &[3]);
    let invalidated = machine.runtime.invalidate(Assumption(2));
    assert_eq!(
        invalidated
            .iter()
            .map(|it| *it.payload())
            .collect::<Vec<_>>(),
        [GUARDED, CALLING]
    );
    assert_eq!(
        units.each_ref().map(|unit| unit.current().is_some()),
        [false, false, true]
    );
    assert!(machine.runtime.invalidate(Assumption(1)).is_empty());
    assert_eq!(machine.runtime.statistics().invalidations, 2);
}

#[test]
fn a_callee_that_invalidates_its_caller_and_fails_returns_to_no_invalid_code() {
    let machine = Machine::new(1, 4);
    let unit = machine.runtime.unit();
    machine.install(&unit, CALLING, &[1]);
    assert_eq!(machine.call(&unit, 5), 5);
    machine.callback.set(Some(Box::new(|machine| {
        assert_eq!(machine.runtime.invalidate(Assumption(1)).len(), 1);
        assert_eq!(machine.free(), 0);
    })));
    assert_eq!(machine.call(&unit, 5), -5);
    assert_eq!(machine.free(), 1);
}

#[test]
fn retired_code_that_is_still_running_keeps_its_assumptions() {
    let machine = Machine::new(1, 4);
    let unit = Rc::new(machine.runtime.unit());
    machine.install(&unit, CALLING, &[1]);
    let same = Rc::clone(&unit);
    machine.callback.set(Some(Box::new(move |machine| {
        machine.install(&same, GUARDED, &[]);
        assert!(machine.runtime.invalidate(Assumption(1)).is_empty());
    })));
    assert_eq!(machine.call(&unit, 5), -5);
    assert_eq!(machine.call(&unit, 5), 5);
}

#[test]
fn code_on_a_suspended_stack_is_not_freed() {
    let machine = Machine::new(1, 4);
    let unit = Rc::new(machine.runtime.unit());
    machine.install(&unit, CALLING, &[]);
    let same = Rc::clone(&unit);
    machine.callback.set(Some(Box::new(move |machine| {
        same.retire();
        let stacks = machine.runtime.stacks();
        let suspended = stacks.switch(&machine.state, NativeStack::default());
        assert_eq!(machine.free(), 0);
        stacks.switch(&machine.state, suspended);
    })));
    assert_eq!(machine.call(&unit, 5), 5);
    assert_eq!(machine.free(), 1);
}

#[test]
fn constants_are_roots_until_their_code_is_freed() {
    let machine = Machine::new(1, 4);
    machine.install(&machine.runtime.unit(), GUARDED, &[]);
    let constants = || {
        let mut seen = Vec::new();
        machine.runtime.visit_constants(|words| seen.push(words[0]));
        seen
    };
    assert_eq!(constants(), [5]);
    machine.free();
    assert_eq!(constants(), []);
}

#[test]
fn discarded_functions_take_flat_memory() {
    let machine = Machine::new(1, 4);
    let mapped = [(); 3].map(|()| {
        for assumption in 0..300 {
            machine.install(&machine.runtime.unit(), GUARDED, &[assumption]);
        }
        machine.free();
        machine.runtime.space().mapped_bytes()
    });
    assert_eq!((machine.free(), mapped[1]), (900, mapped[2]));
    assert!(machine.runtime.invalidate(Assumption(7)).is_empty());
    assert_eq!(machine.runtime.statistics().invalidations, 0);
}

#[test]
fn code_compiled_on_another_thread_runs_unless_an_assumption_broke_meanwhile() {
    let machine = Machine::new(1, 4);
    let unit = machine.runtime.unit();
    let compile = |broken| {
        let attempt = unit.attempt().unwrap();
        attempt.assume(Assumption(1));
        let mut compiler = Compiler::new(Options::default()).unwrap();
        let prepared = compiler.prepare(GUARDED.parse().unwrap(), None).unwrap();
        let options = machine.options();
        let worker = thread::spawn(move || compiler.compile(prepared, &Model, &options));
        assert!(machine.runtime.invalidate(Assumption(broken)).is_empty());
        attempt.install(worker.join().unwrap().unwrap(), GUARDED, |_| [0; 2])
    };
    assert!(matches!(compile(1), Err(InstallError::AssumptionBroken)));
    compile(2).unwrap();
    assert_eq!([3, 1].map(|x| machine.call(&unit, x)), [3, -1]);
    assert_eq!(
        machine.runtime.statistics().failures,
        [("assumption-broken", 1)].into()
    );
}

#[test]
fn two_runtimes_share_nothing() {
    let machines = [Machine::new(1, 4), Machine::new(1, 4)];
    let units = machines.each_ref().map(|machine| machine.runtime.unit());
    machines[0].install(&units[0], GUARDED, &[1]);
    machines[1].install(&units[1], GUARDED, &[1]);
    assert_eq!(machines[0].runtime.invalidate(Assumption(1)).len(), 1);
    assert_eq!(machines[1].call(&units[1], 3), 3);
}

#[test]
fn a_call_that_was_not_expanded_is_a_named_failure() {
    let machine = Machine::new(1, 4);
    let function = "function f -> i64 {\nb(x: i64):\ntail_invoke #0\n}"
        .parse()
        .unwrap();
    let mut compiler = machine.compiler.borrow_mut();
    let prepared = compiler.prepare(function, None).unwrap();
    let error = compiler
        .compile(prepared, &Model, &machine.options())
        .unwrap_err();
    let unit = machine.runtime.unit();
    unit.attempt().unwrap().fail(error.name());
    unit.give_up();
    assert!(unit.attempt().is_none());
    assert_eq!(machine.runtime.statistics().failed_compilations(), 1);
}

#[test]
fn an_attempt_outlives_its_unit_and_then_installs_nothing() {
    let machine = Machine::new(1, 4);
    let attempt = machine.runtime.unit().attempt().unwrap();
    let outcome = attempt.install(machine.compile(GUARDED), GUARDED, |_| [0; 2]);
    assert!(matches!(outcome, Err(InstallError::UnitDropped)));
    let statistics = machine.runtime.statistics();
    assert_eq!(statistics.compilations, 0);
    assert_eq!(statistics.failures, [("unit-dropped", 1)].into());
}

#[test]
fn a_walk_from_where_an_exit_resumes_meets_neither_the_dead_frame_nor_the_callback() {
    let machine = Machine::new(1, 4);
    let unit = machine.runtime.unit();
    machine.install(&unit, GUARDED, &[]);
    machine.callback.set(Some(Box::new(|machine| {
        // SAFETY: the callback is the only compiled frame, and its call may collect.
        let frames = unsafe { machine.runtime.stacks().all_frames(&machine.state) };
        assert_eq!(frames.count(), 0);
        assert_eq!(machine.free(), 1);
    })));
    assert_eq!(machine.call(&unit, 1), -1);
    assert_eq!(machine.runtime.statistics().freed, 1);
}

#[test]
fn facts_that_the_model_contradicts_are_refused() {
    let compile = |facts| {
        let mut compiler = Compiler::new(Options::default().with_heap(facts)).unwrap();
        let function = "function f {\nb:\nreturn\n}".parse().unwrap();
        let prepared = compiler.prepare(function, None).unwrap();
        let outcome = compiler.compile(prepared, &Model, &Default::default());
        outcome.map(drop).map_err(|error| error.to_string())
    };
    let quiet = |ty| HeapFacts::default().with_quiet_boxes(Kinds::box_of(ty));
    assert_eq!(compile(quiet(Type::I64).with_small_int_bits(8)), Ok(()));
    assert_eq!(
        compile(quiet(Type::F64)).unwrap_err(),
        "the heap facts say that a box of f64 never collects, and the model that it may"
    );
}
