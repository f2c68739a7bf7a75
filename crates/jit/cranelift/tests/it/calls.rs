//! Calls, stack walks and invalidation.

use crate::vm::{Context, collect, run};

#[test]
fn a_walk_finds_inlined_positions_and_observed_values_in_each_activation() {
    let text = "function outer @1 -> tagged {
          inlined middle = @2 at 10
        b(x: i64):
          held = alloc[1]
          truth = lt x, 0
          boxed = box truth
          context = context
          reenter = load_raw[ptr 152] context
          result: i64 = call[native observed 4] reenter, context, 1, x, held, imm(3), #0, boxed at middle:20
          number = box result
          store[tagged 0] held, number
          return held
        }
        function recurse @3 -> i64 {
        b(n: i64):
          mine = alloc[1]
          number = box n
          store[tagged 0] mine, number
          context = context
          is_last = eq n, 0
          branch is_last, last, deeper
        last:
          trace = load_raw[ptr 136] context
          call[native] trace, context at 30
          return 0
        deeper:
          own = load_raw[ptr 168] context
          less = sub n, 1
          below: i64 = call[observed 1] own, less, mine at 31
          again = load[tagged 0] mine
          content = unbox[i64] again
          sum = add below, content
          return sum
        }";
    assert_eq!(
        run(text, &[2]),
        "@3:30 < @3:31 1{1} < @3:31 1{2}\n@2:20 @1:10 1{imm(0)} imm(3) 0{} false\n1{3}"
    );
}

#[test]
fn a_refused_status_exits_with_the_results() {
    let text = "function f -> tagged {
        b(x: i64):
          held = alloc[0]
          context = context
          callee = load_raw[ptr 168] context
          frame s = @0:1 after_call [held, x]
          status: i64, made: tagged = call[accept ACCEPT] callee, x, held exit s at 1
          return made
        }
        function wrap -> i64, tagged {
        b(status: i64, inner: tagged):
          made = alloc[1]
          store[tagged 0] made, inner
          return status, made
        }";
    let (signed, exact) = (
        text.replace("ACCEPT", "non_negative"),
        text.replace("ACCEPT", "1"),
    );
    assert_eq!([run(&signed, &[0]), run(&exact, &[1])], ["1{0{}}"; 2]);
    assert_eq!(
        run(&signed, &[-1]),
        "exit 0 at 1: @0:1 AfterCall [0{}, -1] -> -1 -> 1{^0}"
    );
    assert_eq!(
        run(&exact, &[2]),
        "exit 0 at 1: @0:1 AfterCall [0{}, 2] -> 2 -> 1{^0}"
    );
}

#[test]
fn code_that_a_callee_invalidates_runs_no_further() {
    let text = "function f -> i64 {
        b(victim: i64):
          context = context
          invalidate = load_raw[ptr 144] context
          frame s = @0:1 after_call [victim]
          call[native invalidates] invalidate, context, victim exit s
          return 7
        }
        function bystander {
        b:
          return
        }";
    assert_eq!(
        [run(text, &[0]), run(text, &[1])],
        ["exit 0 at 0: @0:1 AfterCall [0]", "7"]
    );
}

#[test]
fn tail_calls_with_stack_arguments_use_no_stack_and_can_be_walked() {
    let text = "function caller @1 -> tagged, tagged {
        b(n: i64):
          held = alloc[0]
          context = context
          few = load_raw[ptr 168] context
          result: tagged = call few, n, held at 5
          return result, held
        }
        function few @2 -> tagged {
        b(n: i64, object: tagged):
          context = context
          many = load_raw[ptr 176] context
          is_last = eq n, 0
          branch is_last, last, again
        last:
          trace = load_raw[ptr 136] context
          call[native] trace, context at 6
          return object
        again:
          tail_call many, 1, 2, 3, 4, 5, 6, 7, 8, n, object
        }
        function many @3 -> tagged {
        b(a: i64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64, h: i64, n: i64, object: tagged):
          context = context
          few = load_raw[ptr 168] context
          less = sub n, a
          tail_call few, less, object
        }";
    assert_eq!(run(text, &[3_000_000]), "@2:6 < @1:5\n0{}, ^0");
}

#[test]
fn an_exit_resumes_with_more_results_than_fit_in_registers() {
    let (types, results) = (["tagged"; 10].join(", "), ["object"; 10].join(", "));
    let text = format!(
        "function f -> {types} {{
         b(ok: bool):
           object = alloc[0]
           frame s = @0:0 retry [object]
           guard ok exit s
           return {results}\n}}"
    );
    assert_eq!(run(&text, &[1]), format!("0{{}}{}", ", ^0".repeat(9)));
    assert_eq!(run(&text, &[0]), "exit 0 at 0: @0:0 Retry [0{}]");
}

#[test]
fn slow_paths_keep_every_register() {
    let count = 0..18;
    let defined: String = count
        .clone()
        .map(|at| format!("n{at} = mul x, {at}\nf{at} = int_to_float[f64] n{at}\n"))
        .collect();
    let summed: String = count
        .map(|at| format!("g{at} = float_to_int[i64] f{at}\nt{at} = add g{at}, n{at}\ns{} = add s{at}, t{at}\n", at + 1))
        .collect();
    let text = format!(
        "function f -> i64 {{\nb(x: i64, s0: i64):\n{defined}garbage = alloc[1]\n{summed}return s18\n}}"
    );
    assert_eq!(run(&text, &[3, 0]), (2 * 3 * 153).to_string());
}

#[test]
fn a_rare_native_call_passes_the_same_as_a_frequent_one() {
    #[repr(C)]
    struct Pair(i64, i32);

    extern "C" fn mix(context: &Context, a: i64, b: i32, c: i64, d: i64, e: i64) -> Pair {
        Pair(collect(context, a + 10 * c + 100 * d + 1000 * e), b - 1)
    }

    for weight in [1, 1000] {
        let text = format!(
            "function f -> i64, i32, f64, tagged {{
             b(x: i64, calls: bool):
               held = alloc[1]
               float = int_to_float[f64] x
               branch calls, call, done(0, i32(0)) weight {weight}
             call:
               context = context
               sum: i64, less: i32 = call[native] ptr({:p}), context, x, i32(-5), 2, 3, 4
               jump done(sum, less)
             done(first: i64, second: i32):
               return first, second, float, held\n}}",
            mix as *const ()
        );
        assert_eq!(run(&text, &[1, 1]), "4321, -6, 1.0, 1{imm(0)}");
    }
}
