use crate::vm::{Op, Op::*, Vm};
use crate::{PROGRAM, WALK, heap::Value, jit::Jit};
use scuttle::{Options, Pass};

fn vm(program: &[&[Op]], threshold: u32, options: Options) -> Vm {
    Vm::new(
        program,
        Jit::new(program.len(), threshold, options).unwrap(),
    )
}

fn run(vm: &Vm, function: usize, argument: i32) -> i32 {
    let result = vm.call(function, Value::int(argument)).number();
    assert_eq!(vm.jit.runtime.statistics().failures, [].into());
    assert!(vm.stack.borrow().is_empty());
    result
}

/// The result of `walk(n)`, and whether it allocated.
fn walk(vm: &Vm, n: i32) -> (i32, bool) {
    let mark = || (vm.heap.collections.get(), vm.heap.top.get());
    let before = mark();
    (run(vm, WALK, n), mark() != before)
}

#[test]
fn the_tutorial_runs() {
    crate::main().unwrap();
}

#[test]
fn the_loop_stops_allocating_only_with_both_inlining_and_sinking() {
    for disabled in [None, Some(Pass::Inline), Some(Pass::AllocSink)] {
        let vm = vm(&PROGRAM, 1, Options::default().with_disabled(disabled));
        assert_eq!(walk(&vm, 900), (404_550, true));
        assert_eq!(walk(&vm, 900), (404_550, disabled.is_some()));
    }
}

#[test]
fn an_exit_in_an_inlined_call_rebuilds_the_pair_and_the_next_code_has_the_branch() {
    let vm = vm(&PROGRAM, 1, Options::default());
    let results = [900, 900, 2000, 2000, 2000].map(|n| walk(&vm, n));
    assert_eq!(results[2..], [true, true, false].map(|it| (1_498_500, it)));
    // The second exit is from the code of `step` itself, whose argument is a real pair.
    let totals = vm.jit.runtime.statistics();
    assert_eq!((totals.deopts, totals.rematerialized_objects), (2, 1));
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
        let vm = vm(&LISTS, threshold, Options::default());
        for n in [3, 200, 200, 0, 200] {
            assert_eq!(run(&vm, 2, n), n * (n + 1) / 2);
        }
        assert!(vm.heap.collections.get() > 10);
    }
}

#[test]
fn a_wrong_type_exits_without_retiring_the_code_and_sums_wrap_in_both_tiers() {
    const PAIR: &[Op] = &[Int(1), Pair, Return];
    let vm = vm(
        &[&[Int(i32::MAX), Add, Return], PAIR],
        1,
        Options::default(),
    );
    assert_eq!([1, 1].map(|n| run(&vm, 0, n)), [i32::MIN; 2]);
    for _ in 0..5 {
        assert_eq!(vm.call(0, vm.call(1, Value::int(7))).number(), i32::MAX);
    }
    assert_eq!(run(&vm, 0, -1), i32::MAX - 1);
    let totals = vm.jit.runtime.statistics();
    assert_eq!((totals.deopts, totals.compilations), (5, 2));
}

#[test]
fn machines_with_their_own_heaps_take_turns_on_each_of_two_threads() {
    let take_turns = || {
        let [walker, lister] = [&PROGRAM[..], &LISTS].map(|it| vm(it, 1, Options::default()));
        [900, 900, 2000].map(|n| (run(&walker, WALK, n), run(&lister, 2, 100)))
    };
    let other = std::thread::spawn(take_turns);
    let expected = [404_550, 404_550, 1_498_500].map(|total| (total, 5050));
    assert_eq!([take_turns(), other.join().unwrap()], [expected; 2]);
}
