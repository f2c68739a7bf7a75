//! Where instructions go.

use crate::{check, check_kept, parse, sink};
use expect_test::expect;
use scuttle_code_sink::Options;
use scuttle_ir::Fuel;

#[test]
fn addresses_and_loads_move_from_before_a_loop_to_after_it() {
    check(
        "function shade {
         entry(samplers: ptr, textures: ptr):
           sampler_at = offset samplers, 0
           sampler = load_raw[i32x4 0] sampler_at
           texture_at = offset textures, 0
           texture = load_raw[i32x4 0] texture_at
           jump repeat(i32(0), 1.0)
         repeat(count: i32, level: f64):
           next_count = add count, i32(1)
           next_level = add level, 1.0
           done = ne count, i32(100)
           branch done, after(level), repeat(next_count, next_level)
         after(last: f64):
           bits = bitcast[i64] last
           texel: f32x4 = client[sample pure] bits, texture, sampler
           red = extract_lane[0] texel
           client[export] red
           return
         }",
        expect![[r#"
            Sunk SunkLoad Sunk SunkLoad
            function shade @0 {
            b0(v0: ptr, v1: ptr):
              jump b1(i32(0), 1.0)
            b1(v2: i32, v3: f64):
              v4 = add v2, i32(1)
              v5 = add v3, 1.0
              v6 = ne v2, i32(100)
              branch v6, b2(v3), b1(v4, v5)
            b2(v7: f64):
              v8 = bitcast[i64] v7
              v9 = offset v0, 0
              v10 = load_raw[i32x4 0] v9
              v11 = offset v1, 0
              v12 = load_raw[i32x4 0] v11
              v13: f32x4 = client[sample pure] v8, v12, v10
              v14 = extract_lane[0] v13
              client[export] v14
              return
            }
        "#]],
    );
}

const USED_IN_LOOP: &str = "
    function f {
    entry(x: i64, c: bool):
      y = mul x, 3
      branch c, repeat weight ENTERS, done weight 10
    repeat:
      client[use] y
      branch c, repeat, done
    done:
      return
    }";

#[test]
fn a_value_for_a_rare_loop_goes_on_the_edge_into_it() {
    check(
        &USED_IN_LOOP.replace("ENTERS", "1"),
        expect![[r#"
        SunkOntoEdge
        function f @0 {
        b0(v0: i64, v1: bool):
          branch v1, b1, b3 weight 10
        b1:
          v2 = mul v0, 3
          jump b2
        b2:
          client[use] v2
          branch v1, b2, b3
        b3:
          return
        }
    "#]],
    );
    check_kept(&USED_IN_LOOP.replace("ENTERS", "90"), "");
}

#[test]
fn nothing_enters_an_irreducible_loop() {
    check_kept(
        "function f {
         entry(x: i64, c: bool):
           y = mul x, 3
           branch c, left, right
         left:
           client[use] y
           jump right
         right:
           branch c, left, done
         done:
           return
         }",
        "Loop",
    );
}

#[test]
fn what_only_the_code_after_a_loop_needs_leaves_the_loop() {
    check(
        "function f -> i64 {
         entry(c: bool):
           jump repeat(0)
         repeat(i: i64):
           square = mul i, i
           next = add i, 1
           branch c, repeat(next), done
         done:
           return square
         }",
        expect![[r#"
            Sunk
            function f @0 -> i64 {
            b0(v0: bool):
              jump b1(0)
            b1(v1: i64):
              v2 = add v1, 1
              branch v0, b1(v2), b2
            b2:
              v3 = mul v1, v1
              return v3
            }
        "#]],
    );
}

const ON_EDGE: &str = "
    function f -> i64 {
    entry(x: i64, c: bool):
      y = mul x, 3
      branch c, join(y), join(x) weight 3
    join(z: i64):
      return z
    }";

#[test]
fn an_argument_of_one_critical_edge_splits_it() {
    check(
        ON_EDGE,
        expect![[r#"
        SunkOntoEdge
        function f @0 -> i64 {
        b0(v0: i64, v1: bool):
          branch v1, b1, b2(v0) weight 3
        b1:
          v2 = mul v0, 3
          jump b2(v2)
        b2(v3: i64):
          return v3
        }
    "#]],
    );
    check_kept(&ON_EDGE.replace("join(x)", "join(y)"), "");
}

const TWO_COLD_USES: &str = "
    function f -> i64 {
    entry(x: i64, c: bool, d: bool):
      y = mul x, 3
      z = add y, 1
      branch c, first, middle weight HOT
    first:
      client[use] z
      jump middle
    middle:
      branch d, join(z), join(x) weight HOT
    join(result: i64):
      return result
    }";

#[test]
fn cold_uses_get_their_own_copies_of_a_chain() {
    check(
        &TWO_COLD_USES.replace("HOT", "99"),
        expect![[r#"
        Duplicated Duplicated
        function f @0 -> i64 {
        b0(v0: i64, v1: bool, v2: bool):
          branch v1, b1, b2 weight 99
        b1:
          v3 = mul v0, 3
          v4 = add v3, 1
          client[use] v4
          jump b2
        b2:
          branch v2, b3, b4(v0) weight 99
        b3:
          v5 = mul v0, 3
          v6 = add v5, 1
          jump b4(v6)
        b4(v7: i64):
          return v7
        }
    "#]],
    );
    check_kept(&TWO_COLD_USES.replace("HOT", "2"), "");
}

#[test]
fn work_and_boxes_that_only_exits_need_are_deferred() {
    check(
        "function f {
         entry(x: i64, c: bool):
           y = mul x, 3
           z = add y, 1
           boxed = box z
           half = int_to_float[f64] x
           frame outer = @0:0 after_call [boxed, $o]
           frame inner = @1:0 retry [x] in outer
           guard c exit inner {
             $o = [1] {[f64 0] = half}
           }
           return
         }",
        expect![[r#"
            Deferred Deferred Deferred Deferred
            function f @0 {
            b0(v0: i64, v1: bool):
              v2 = deferred mul v0, 3
              v3 = deferred add v2, 1
              v4 = deferred int_to_float[f64] v0
              frame s0 = @0:0 after_call [v3, $o0]
              frame s1 = @1:0 retry [v0] in s0
              guard v1 exit s1 {
                $o0 = [1] {[f64 0] = v4}
              }
              return
            }
        "#]],
    );
}

#[test]
fn exits_recompute_what_otherwise_only_a_cold_block_needs() {
    check(
        "function f {
         entry(x: i64, c: bool, d: bool):
           y = mul x, 3
           frame s = @0:0 retry [y, x]
           guard c exit s
           branch d, cold, done weight 9
         cold:
           client[use] y
           jump done
         done:
           return
         }",
        expect![[r#"
            Duplicated
            function f @0 {
            b0(v0: i64, v1: bool, v2: bool):
              v3 = deferred mul v0, 3
              frame s0 = @0:0 retry [v3, v0]
              guard v1 exit s0
              branch v2, b1, b2 weight 9
            b1:
              v4 = mul v0, 3
              client[use] v4
              jump b2
            b2:
              return
            }
        "#]],
    );
}

#[test]
fn a_deferred_instruction_follows_its_operand_down() {
    check(
        "function f {
         entry(o: tagged, c: bool):
           x = load[i64 0] o
           y = deferred add x, 1
           branch c, cold, done
         cold:
           frame s = @0:0 retry [y]
           deopt exit s
         done:
           return
         }",
        expect![[r#"
            SunkLoad
            function f @0 {
            b0(v0: tagged, v1: bool):
              branch v1, b1, b2
            b1:
              v2 = load[i64 0] v0
              v3 = deferred add v2, 1
              frame s0 = @0:0 retry [v3]
              deopt exit s0
            b2:
              return
            }
        "#]],
    );
}

#[test]
fn options_turn_each_kind_of_move_off() {
    let only_exit = "
        function f {
        entry(x: i64):
          y = mul x, 3
          frame s = @0:0 retry [y]
          deopt exit s
        }";
    let all = Options::default;
    for (text, options) in [
        (ON_EDGE, all().with_edge_splitting(false)),
        (
            &TWO_COLD_USES.replace("HOT", "99"),
            all().with_duplication(false),
        ),
        (only_exit, all().with_deferral(false)),
    ] {
        assert!(!sink(&mut parse(text), &all(), &mut Fuel::unlimited()).is_empty());
        assert!(sink(&mut parse(text), &options, &mut Fuel::unlimited()).is_empty());
    }
}
