//! Guards, polls and what their exits rebuild.

use crate::vm::{run, run_with};
use scuttle_cranelift::Forcing;
use scuttle_ir::Inst;

#[test]
fn an_exit_rebuilds_inlined_frames_boxes_and_cycles() {
    let text = "function f {
          inlined callee = @4 at 9
        b(x: i64, ok: bool):
          real = alloc[1]
          y = int_to_float[f64] x
          pair = splat[f64x2] y
          frame outer = @0:9 after_call [real, _, $a, #0, imm(5), -9223372036854775808]
          frame inner = @4:2 client 7 [x, y, pair, ok, $b, real, i32x4(1, 2, 3, -4)] in outer
          guard[reason 3] ok exit inner {
            $a = [2] {[tagged 0] = $b, [tagged 1] = y}
            $b = [0 length 2] {[tagged 0 index 1] = $a}
          } at callee:2
          return
        }";
    assert_eq!(
        run(text, &[6, 0]),
        "exit 3 at 2: @0:9 AfterCall [1{imm(0)}, _, 2{0{imm(0) ^1} 6.0}, 0{}, imm(5), -9223372036854775808] \
         @4:2 Client(7) [6, 6.0, [6.0, 6.0], false, ^2, ^0, [1, 2, 3, -4]]"
    );
    assert_eq!(run(text, &[6, 1]), "");
}

const LADDER: &str = "function f -> i64 {
    b(x: i64):
      a = alloc[1]
      frame first = @0:1 retry [a, x]
      is0 = eq x, 0
      guard_not[reason 1] is0 exit first at 1
      is1 = eq x, 1
      guard_not[reason 1] is1 exit first at 1
      is2 = eq x, 2
      guard_not[reason 2] is2 exit first at 2
      b = alloc[0]
      is3 = eq x, 3
      guard_not[reason 2] is3 exit first at 2
      y = add x, 10
      frame second = @0:2 retry [a, y, b]
      poll[reason 4] exit second at 3
      z = checked[mul reason 5] y, 0x0800000000000000 exit second at 4
      return z
    }";

#[test]
fn exits_that_share_code_keep_their_own_reasons_and_values() {
    assert_eq!(
        [0, 1, 2, 3, 4, 6].map(|x| run(LADDER, &[x])),
        [
            "exit 1 at 1: @0:1 Retry [1{imm(0)}, 0]",
            "exit 1 at 1: @0:1 Retry [1{imm(0)}, 1]",
            "exit 2 at 2: @0:1 Retry [1{imm(0)}, 2]",
            "exit 2 at 2: @0:1 Retry [1{imm(0)}, 3]",
            "8070450532247928832",
            "exit 5 at 4: @0:2 Retry [1{imm(0)}, 16, 0{}]",
        ]
    );
}

#[test]
fn a_poll_exits_below_the_stack_limit() {
    let outcome = run_with(LADDER, Forcing::Never, |context| {
        context.stack_limit.set(usize::MAX);
        context.run(&[4])
    });
    assert_eq!(outcome, "exit 4 at 3: @0:2 Retry [1{imm(0)}, 14, 0{}]");
}

#[test]
fn the_countdown_forces_one_guard_or_poll() {
    let forced = |count| {
        run_with(LADDER, Forcing::Countdown, |context| {
            context.state.force_exit_at(count);
            context.run(&[4])
        })
    };
    assert_eq!(forced(3), "forced exit 2 at 2: @0:1 Retry [1{imm(0)}, 4]");
    assert_eq!(
        forced(5),
        "forced exit 4 at 3: @0:2 Retry [1{imm(0)}, 14, 0{}]"
    );
    assert_eq!([forced(0), forced(6)], ["8070450532247928832"; 2]);
}

#[test]
fn one_chosen_guard_can_be_forced() {
    let outcome = run_with(LADDER, Forcing::Always(Inst::from_u32(4)), |context| {
        context.run(&[4])
    });
    assert_eq!(outcome, "forced exit 1 at 1: @0:1 Retry [1{imm(0)}, 4]");
}

#[test]
fn deferred_values_are_computed_at_the_exit() {
    let text = "function f {
        b(x: i64):
          y = add x, 1
          twice = deferred mul y, 2
          float = deferred int_to_float[f64] twice
          cube: f64 = deferred client[cube pure] float
          half = deferred div cube, 2.0
          less = deferred lt twice, x
          other = add x, 100
          frame early = @0:0 retry [other]
          guard true exit early
          frame s = @0:0 retry [twice, half, less, $o]
          deopt exit s {
            $o = [100] {[i64 1] = twice}
          }
        }";
    assert_eq!(
        run(text, &[1]),
        "exit 0 at 0: @0:0 Retry [4, 32.0, false, 100{0x0 0x4 0x0 0x0}]"
    );
}

#[test]
fn a_test_and_its_unboxing_are_one_step() {
    let text = "function f -> i64 {
        b(x: i64, kind: i32):
          int = box x
          float = box 0.5
          switch kind, use(int), use(float), use(imm(0))
        use(value: tagged):
          frame s = @0:0 retry [value]
          is_float = is_box[f64] value
          branch is_float, other, check
        check:
          is_int = is_box[i64] value
          guard is_int exit s
          garbage = alloc[1]
          content = unbox[i64] value
          return content
        other:
          return -1
        }";
    assert_eq!(
        [run(text, &[5, 0]), run(text, &[i64::MAX, 0])],
        ["5", "9223372036854775807"]
    );
    assert_eq!(
        [run(text, &[5, 1]), run(text, &[5, 2])],
        ["-1", "exit 0 at 0: @0:0 Retry [imm(0)]"]
    );
}

#[test]
fn a_reference_that_only_exits_need_moves_during_a_loop() {
    let text = "function f {
        b(n: i64):
          outer = alloc[1]
          store[tagged 0] outer, outer
          jump top(0)
        top(i: i64):
          frame s = @0:0 retry [outer, i]
          more = lt i, n
          guard more exit s
          garbage = alloc[50]
          next = add i, 1
          jump top(next)
        }";
    assert_eq!(run(text, &[200]), "exit 0 at 0: @0:0 Retry [1{^0}, 200]");
}
