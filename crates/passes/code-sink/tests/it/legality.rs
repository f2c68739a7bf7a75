//! What an instruction may pass.

use crate::{check, check_kept};
use expect_test::expect;

/// `first` defines `x`, one arm of a diamond runs `between`, and the merge uses `x`.
fn around_diamond(first: &str, between: &str) -> String {
    format!(
        "function f {{
         entry(o: tagged, n: i64, raw: ptr, c: bool):
           {first}
           branch c, arm, join
         arm:
           {between}
           jump join
         join:
           client[use pinned] x, o, n
           return
         }}"
    )
}

#[test]
fn a_load_passes_a_diamond_that_writes_other_memory() {
    let load = "x = load[i64 0 region 1] o";
    let other = around_diamond(load, "store[i64 0 region 2] o, 1");
    check(
        &other,
        expect![[r#"
        SunkLoad
        function f @0 {
        b0(v0: tagged, v1: i64, v2: ptr, v3: bool):
          branch v3, b1, b2
        b1:
          store[i64 0 region 2] v0, 1
          jump b2
        b2:
          v4 = load[i64 0 region 1] v0
          client[use pinned] v4, v0, v1
          return
        }
    "#]],
    );
    let same = around_diamond(load, "store[i64 5 region 1] o, 1");
    check_kept(&same, "Overwritten");
    let own_block = around_diamond(&format!("{load}\n client[clobber]"), "");
    check_kept(&own_block, "Overwritten");
}

#[test]
fn a_load_stops_in_front_of_the_write() {
    check(
        "function f -> i64 {
         entry(o: tagged, c: bool):
           x = load[i64 0] o
           branch c, wanted, unwanted
         unwanted:
           return 0
         wanted:
           jump repeat
         repeat:
           store[i64 0] o, 1
           branch c, repeat, after
         after:
           return x
         }",
        expect![[r#"
            SunkLoad
            function f @0 -> i64 {
            b0(v0: tagged, v1: bool):
              branch v1, b1, b4
            b1:
              v2 = load[i64 0] v0
              jump b2
            b2:
              store[i64 0] v0, 1
              branch v1, b2, b3
            b3:
              return v2
            b4:
              return 0
            }
        "#]],
    );
}

#[test]
fn a_value_is_not_recomputed_at_an_exit_from_memory() {
    check_kept(
        "function f {
         entry(o: tagged, c: bool):
           x = load[i64 0] o
           store[i64 0] o, 1
           frame s = @0:0 retry [x, o]
           guard c exit s
           return
         }",
        "",
    );
}

#[test]
fn a_derived_pointer_is_not_carried_over_a_collection() {
    let first = "base = address_of o\n inner = offset base, 8\n x = bitcast[i64] inner";
    check_kept(&around_diamond(first, "made = alloc[1]"), "Collection");
    check(
        &around_diamond(first, ""),
        expect![[r#"
        Sunk Sunk
        function f @0 {
        b0(v0: tagged, v1: i64, v2: ptr, v3: bool):
          v4 = address_of v0
          branch v3, b1, b2
        b1:
          jump b2
        b2:
          v5 = offset v4, 8
          v6 = bitcast[i64] v5
          client[use pinned] v6, v0, v1
          return
        }
    "#]],
    );
}

#[test]
fn a_reference_outside_the_heap_is_read_before_a_collection() {
    let text = around_diamond("x = load_raw[tagged 0] raw", "made = alloc[1]");
    check_kept(&text, "Collection");
}

#[test]
fn a_box_moves_unless_something_relies_on_no_collection() {
    check(
        &around_diamond("x = box n", ""),
        expect![[r#"
        Sunk
        function f @0 {
        b0(v0: tagged, v1: i64, v2: ptr, v3: bool):
          branch v3, b1, b2
        b1:
          jump b2
        b2:
          v4 = box v1
          client[use pinned] v4, v0, v1
          return
        }
    "#]],
    );
    let fresh = "x = box n\n fresh = alloc[1]";
    let unbarriered = around_diamond(fresh, "store[tagged 0 no_barrier] fresh, o");
    check_kept(&unbarriered, "");
    check_kept(&around_diamond("x = box n\n p = address_of o", ""), "");
}

#[test]
fn what_may_exit_or_allocates_does_not_move_to_a_conditional_path() {
    for first in [
        "x: i64 = client[spin exits] n",
        "x: i64 = call[native exits] raw",
        "frame s = @0:0 retry []\n x = checked[add] n, 1 exit s",
        "x = alloc[1]",
    ] {
        let text = format!(
            "function f {{
             entry(n: i64, raw: ptr, c: bool):
               {first}
               branch c, cold, done weight 99
             cold:
               client[use] x
               jump done
             done:
               return
             }}"
        );
        check_kept(&text, "");
    }
}

#[test]
fn a_use_in_an_outer_frame_holds_a_value_back() {
    check_kept(
        "function f {
         entry(o: tagged, c: bool):
           x = load[i64 0] o
           frame outer = @0:0 after_call [x]
           branch c, left, right
         left:
           frame a = @1:0 retry [] in outer
           deopt exit a
         right:
           frame b = @1:1 retry [] in outer
           deopt exit b
         }",
        "",
    );
}
