//! When code is made and entered, and what may happen meanwhile.

use crate::heap::{self, NIL, int};
use crate::machine::{Op, Op::*, Vm};
use scuttle_frontend::{Options, Scheduling};

fn options(scheduling: Scheduling) -> Options {
    Options::default()
        .with_scheduling(scheduling)
        .with_thresholds(2, 10)
}

/// Counts up to its argument, with the test at the loop's end.
fn count(step: &[Op]) -> Vec<Op> {
    let test = 6 + step.len();
    let start = [Constant(int(0)), Set(1), Jump(test), Get(1)];
    let end = [Add, Set(1), Get(1), Get(0), Less, JumpIf(3), Get(1), Return];
    [&start, step, &end].concat()
}

#[test]
fn a_running_loop_is_entered_even_if_its_back_edge_does_not_lead_to_its_header() {
    let mut vm = Vm::of(
        &[&count(&[Constant(int(1))])],
        options(Scheduling::Foreground),
    );
    assert_eq!(vm.call(0, int(100_000)), Ok(int(100_000)));
    assert!(vm.steps < 200, "{}", vm.steps);
}

#[test]
fn calls_that_are_not_inlined_stay_in_compiled_code_until_the_stack_is_low() {
    #[rustfmt::skip]
    let depth = [
        Get(0), Constant(int(1)), Less, JumpIf(11),
        Get(0), Constant(int(-1)), Add, Call(0), Constant(int(1)), Add, Return,
        Get(0), Return,
    ];
    let deep = move || {
        let mut vm = Vm::of(&[&depth], options(Scheduling::Foreground));
        (0..40).for_each(|_| assert_eq!(vm.call(0, int(20)), Ok(int(20))));
        let steps = vm.steps;
        assert_eq!((vm.call(0, int(500)), vm.steps), (Ok(int(500)), steps));
        assert_eq!(vm.call(0, int(30_000)), Ok(int(30_000)));
        assert!(vm.steps > steps);
    };
    let thread = std::thread::Builder::new().stack_size(256 << 20);
    thread.spawn(deep).unwrap().join().unwrap();
}

/// Calls function 0 until a compilation of it is under way.
fn start_compiling(vm: &mut Vm) {
    while vm.jit.statistics().foreground_time.is_zero() && vm.jit.statistics().work.fuel_used == 0 {
        vm.call(0, NIL).unwrap();
    }
}

/// Calls function 0 until it is not interpreted any more. Each result is checked.
fn finish_compiling(vm: &mut Vm, expected: u64) {
    loop {
        let steps = vm.steps;
        assert_eq!(vm.call(0, NIL), Ok(expected));
        if vm.steps == steps {
            return;
        }
    }
}

/// A machine for each kind of compilation that is still under way after it has been started.
fn machines(code: &[Op], prepare: impl Fn(&mut Vm)) -> Vec<Vm> {
    let kinds = (0..8)
        .map(Scheduling::Delayed)
        .chain([Scheduling::Background; 4]);
    let started = kinds.map(|scheduling| {
        let mut vm = Vm::of(&[code], options(scheduling));
        prepare(&mut vm);
        start_compiling(&mut vm);
        vm
    });
    let machines =
        Vec::from_iter(started.filter(|vm| vm.jit.statistics().counts.compilations == 0));
    assert!(!machines.is_empty());
    machines
}

#[test]
fn code_whose_assumption_breaks_while_it_is_compiled_is_never_installed() {
    for mut vm in machines(&[Global(0), Constant(int(1)), Add, Return], |_| ()) {
        vm.set_global(0, int(41));
        finish_compiling(&mut vm, int(42));
        let statistics = vm.jit.statistics();
        let counts = statistics.counts;
        assert_eq!(
            (
                statistics.discarded,
                counts.compilations,
                counts.failed_compilations()
            ),
            (1, 1, 0)
        );
    }
}

#[test]
fn an_object_that_moves_while_code_that_names_it_is_compiled_is_followed() {
    let make_pair = |vm: &mut Vm| {
        let pair = vm.make_room(heap::PAIR_BYTES);
        *vm.heap.words(pair) = [heap::PAIR.into(), int(7), NIL];
        vm.set_global(1, pair);
    };
    for mut vm in machines(&[Global(1), Part(0), Return], make_pair) {
        for part in [8, 9] {
            vm.collect(heap::PAIR_BYTES);
            vm.heap.words(vm.globals[1])[1] = int(part);
            finish_compiling(&mut vm, int(part));
        }
        assert_eq!(vm.jit.statistics().counts.compilations, 1);
    }
}

#[test]
fn a_machine_may_be_dropped_or_moved_during_a_compilation() {
    let mut machines = machines(&[Global(0), Return], |_| ());
    machines.truncate(machines.len() - 1);
    for vm in machines {
        finish_compiling(&mut Box::new(vm), int(1));
    }
}

#[test]
fn running_code_exits_when_a_callee_breaks_its_assumption() {
    let step = [Get(1), Call(1), Set(2), Global(0)];
    #[rustfmt::skip]
    let change_late = [
        Get(0), Constant(int(500)), Less, JumpIf(6), Constant(int(300)), SetGlobal(0),
        Get(0), Return,
    ];
    let mut vm = Vm::of(
        &[&count(&step), &change_late],
        options(Scheduling::Foreground),
    );
    assert_eq!(vm.call(0, int(1000)), Ok(int(1100)));
    assert!(vm.jit.statistics().counts.invalidations > 0);
}
