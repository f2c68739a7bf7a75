//! Boxes, objects, and references across collections.

use crate::vm::run;

#[test]
fn boxes_of_every_type_survive_each_other() {
    let text =
        "function f -> tagged, tagged, tagged, tagged, tagged, tagged, tagged, i64, bool, bool {
        b(x: i64):
          int = box x
          y = int_to_float[f64] x
          float = box y
          four = splat[f32x4] y
          floats = box four
          pair = box f64x2(1.5, -0.0)
          less = lt x, 0
          truth = box less
          constant = box 7
          low = and x, 0xff
          tiny = small box low
          back = unbox[i64] int
          is_int = is_box[i64] int
          is_object = is_object float
          return int, float, floats, pair, truth, constant, tiny, back, is_int, is_object
        }";
    assert_eq!(
        run(text, &[2]),
        "2, 2.0, [2.0, 2.0, 2.0, 2.0], [1.5, -0.0], false, 7, 2, 2, true, false"
    );
    assert!(run(text, &[i64::MIN]).ends_with("true, 7, 0, -9223372036854775808, true, false"));
}

#[test]
fn fields_that_are_not_stored_hold_their_defaults() {
    let text = "function f -> tagged, tagged, tagged, tagged, tagged default 9 {
        b(n: i64):
          a = alloc[3]
          early = load[tagged 1] a
          store[tagged 1] a, #0
          b = alloc[2]
          c = alloc[100 folded]
          d = alloc[0 folded] 2
          store[tagged 0] b, a
          store[i32 1] c, i32(5)
          store[i64 2] c, n
          store[tagged 0] d, 1, c
          e = alloc[0] n
          bytes = alloc[101] n
          store[i8 0] bytes, 1, i8(3)
          set_shape[102] bytes
          return early, b, d, e, bytes
        }";
    assert_eq!(
        run(text, &[2]),
        "imm(9), 2{3{imm(9) 0{} imm(9)} imm(9)}, 0{imm(9) 100{0x0 0x5 0x2 0x0}}, 0{imm(9) imm(9)}, 102{0x300}"
    );
}

#[test]
fn an_exit_before_a_store_sees_the_default() {
    let text = "function f {
        b(ok: bool):
          a = alloc[2]
          store[tagged 0] a, a
          frame s = @0:0 retry [a]
          guard ok exit s
          store[tagged 1] a, a
          return
        }";
    assert_eq!(run(text, &[0]), "exit 0 at 0: @0:0 Retry [2{^0 imm(0)}]");
}

#[test]
fn long_objects_are_filled_by_a_loop() {
    let text = "function f -> tagged, tagged, i64 default 4 {
        b(n: i64):
          object = alloc[90]
          array = alloc[0] 70
          last = load[tagged 89] object
          element = load[tagged 0] array, n
          count = length array
          return last, element, count
        }";
    assert_eq!(run(text, &[69]), "imm(4), imm(4), 70");
}

#[test]
fn references_move_in_loops_with_slow_paths_and_calls() {
    let text = "function f -> tagged, tagged, tagged {
        b(n: i64):
          idle = alloc[1]
          read = alloc[1]
          jump top(0, imm(1))
        top(i: i64, list: tagged):
          more = lt i, n
          branch more, body weight 100, done
        body:
          cell = alloc[2]
          number = box i
          store[tagged 0] cell, number
          store[tagged 1] cell, list
          store[tagged 0] read, number
          next = add i, 1
          odd = and i, 1
          is_odd = eq odd, 1
          branch is_odd, calls weight WEIGHT, latch weight 20
        calls:
          context = context
          collect = load_raw[ptr 128] context
          call[native] collect, context
          jump latch
        latch:
          jump top(next, cell)
        done:
          return list, idle, read
        }";
    for weight in ["0", "10", "1000"] {
        let outcome = run(&text.replace("WEIGHT", weight), &[3]);
        assert_eq!(outcome, "2{2 2{1 2{0 imm(1)}}}, 1{imm(0)}, 1{2}");
    }
}

#[test]
fn references_move_in_a_loop_with_two_entries() {
    let text = "function f -> tagged, tagged {
        b(n: i64, start_left: bool):
          kept = alloc[1]
          branch start_left, left(n, kept), right(n, kept)
        left(i: i64, a: tagged):
          ignored: i64 = client[collect collects pinned]
          store[tagged 0] kept, a
          j = sub i, 1
          jump right(j, a)
        right(k: i64, c: tagged):
          d = alloc[1]
          store[tagged 0] d, c
          more = lt 0, k
          branch more, left(k, d), done
        done:
          return kept, d
        }";
    assert_eq!(run(text, &[1, 1]), "1{^0}, 1{^0}");
    assert_eq!(run(text, &[1, 0]), "1{1{^0}}, 1{^1}");
}

#[test]
fn many_references_rotate_through_a_loop() {
    let list = |name: &str, shift: usize| {
        (0..20)
            .map(|at| format!("{name}{}", (at + shift) % 20))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let boxes: String = (0..20)
        .map(|at| format!("x{at} = box f64x2({at}.0, 0.0)\n"))
        .collect();
    let (first, params, rotated) = (
        list("x", 0),
        list("p", 0).replace(',', ": tagged,"),
        list("p", 1),
    );
    let text = format!(
        "function f -> tagged, tagged {{\nb(n: i64):\n{boxes}jump top(n, {first})
         top(i: i64, {params}: tagged):
           garbage = alloc[1]
           j = sub i, 1
           more = lt 0, i
           branch more, top(j, {rotated}), done
         done:
           return p0, p19\n}}"
    );
    assert_eq!(run(&text, &[23]), "[3.0, 0.0], [2.0, 0.0]");
}

#[test]
fn the_barrier_runs_only_for_references() {
    let text = "function f -> tagged {
        b(n: i64):
          context = context
          logging = offset context, 80
          store_raw[i64 8] logging, 1
          array = alloc[0] 4
          store[tagged 0] array, n, array
          store[tagged 0] array, 0, imm(3)
          store[tagged 0 no_barrier] array, 1, array
          store[tagged 0] array, 3, #0
          same = same array, #0
          chosen = select same, imm(1), array
          return chosen
        }";
    assert_eq!(run(text, &[2]), "barrier 2\nbarrier 3\n0{imm(3) ^0 ^0 0{}}");
}
