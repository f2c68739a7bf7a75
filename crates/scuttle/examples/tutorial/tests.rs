use crate::vm::{Op, Op::*, Vm};
use crate::{PROGRAM, WALK, heap::Value, options};
use scuttle::Pass;
use scuttle::frontend::{Jit, Options, Scheduling};

fn vm(program: &[&[Op]], options: Options) -> Vm {
    Vm::new(program, Jit::new(options))
}

fn run(vm: &mut Vm, function: usize, argument: i32) -> i32 {
    let result = vm.call(function, Value::int(argument)).number();
    assert_eq!(vm.jit.statistics().counts.failures, [].into());
    assert!(vm.stack.is_empty());
    result
}

#[test]
fn the_rows_are_those_that_the_tutorial_shows() {
    let shown = [
        "  900   404550         2       0        0            2",
        "  900   404550         2       0        0            2",
        " 2000  1498500         3       1        1            3",
        " 2000  1498500         3       1        1            3",
    ];
    assert_eq!(crate::rows(), shown);
}

#[test]
fn a_running_loop_stops_allocating_only_with_both_inlining_and_sinking() {
    for disabled in [None, Some(Pass::Inline), Some(Pass::AllocSink)] {
        let optimizer = scuttle::Options::default().with_disabled(disabled);
        let mut vm = vm(&PROGRAM, options().with_optimizer(optimizer));
        assert_eq!(run(&mut vm, WALK, 900), 404_550);
        // A collection comes after every 65 pairs, and the first 100 iterations are interpreted.
        assert_eq!(vm.heap.collections <= 2, disabled.is_none(), "{disabled:?}");
    }
}

#[test]
fn an_exit_in_an_inlined_call_rebuilds_the_pair_and_the_next_code_has_the_branch() {
    let mut vm = vm(&PROGRAM, options());
    assert_eq!(run(&mut vm, WALK, 900), 404_550);
    let before = vm.jit.statistics().counts;
    assert_eq!(run(&mut vm, WALK, 2000), 1_498_500);
    let after = vm.jit.statistics().counts;
    assert!(after.rematerialized_objects > before.rematerialized_objects);
    assert!(after.compilations > before.compilations);

    assert_eq!(run(&mut vm, WALK, 2000), 1_498_500);
    let collections = vm.heap.collections;
    assert_eq!(run(&mut vm, WALK, 2000), 1_498_500);
    assert!(vm.heap.collections <= collections + 1);
}

#[rustfmt::skip]
const LISTS: [&[Op]; 3] = [
    // list(n) = if n == 0 { 0 } else { ((n, 1), list(n - 1)) }
    &[
        Get(0), JumpIfZero(11),
        Get(0), Int(1), Pair, Get(0), Int(-1), Add, Call(0), Pair, Return,
        Return,
    ],
    // sum(list) adds up the numbers n. At the list's end it takes parts of a number.
    &[
        Get(0), Part(0), Part(1), JumpIfZero(12),
        Get(0), Part(0), Part(0), Get(0), Part(1), Call(1), Add, Return,
        Return,
    ],
    &[Call(0), Call(1), Return],
];

#[test]
fn pairs_that_only_compiled_frames_hold_survive_being_moved() {
    for threshold in [0, 1, 50, u32::MAX] {
        let mut vm = vm(&LISTS, options().with_thresholds(threshold, threshold));
        for n in [3, 200, 200, 0, 200] {
            assert_eq!(run(&mut vm, 2, n), n * (n + 1) / 2);
        }
        assert!(vm.heap.collections > 10);
    }
}

#[test]
fn an_operation_that_keeps_meeting_a_wrong_type_stops_exiting_and_sums_wrap_in_both_tiers() {
    const PAIR: &[Op] = &[Int(1), Pair, Return];
    let mut vm = vm(
        &[&[Int(i32::MAX), Add, Return], PAIR],
        options().with_thresholds(1, 1),
    );
    assert_eq!([1, 1].map(|n| run(&mut vm, 0, n)), [i32::MIN; 2]);
    let mut exits_in = |calls| {
        let before = vm.jit.statistics().counts.deopts;
        for _ in 0..calls {
            let pair = vm.call(1, Value::int(7));
            assert_eq!(vm.call(0, pair).number(), i32::MAX);
        }
        vm.jit.statistics().counts.deopts - before
    };
    assert_eq!([exits_in(50), exits_in(50)], [1 + 2 + 4, 0]);
    assert_eq!(run(&mut vm, 0, -1), i32::MAX - 1);
}

#[test]
fn machines_with_their_own_heaps_and_compiler_threads_take_turns_on_each_of_two_threads() {
    let take_turns = || {
        let options = || options().with_scheduling(Scheduling::Background);
        let [mut walker, mut lister] = [&PROGRAM[..], &LISTS].map(|it| vm(it, options()));
        [900, 900, 2000].map(|n| (run(&mut walker, WALK, n), run(&mut lister, 2, 100)))
    };
    let other = std::thread::spawn(take_turns);
    let expected = [404_550, 404_550, 1_498_500].map(|total| (total, 5050));
    assert_eq!([take_turns(), other.join().unwrap()], [expected; 2]);
}
