//! Which moves are worth their registers.

use crate::{check, check_kept};
use expect_test::expect;

fn around_loop(before: &str, inside: &str, after: &str) -> String {
    format!(
        "function f {{
         entry(a: i64, b: i64, o: tagged, c: bool):
           {before}
           jump repeat
         repeat:
           {inside}
           branch c, repeat, after
         after:
           client[use] {after}
           return
         }}"
    )
}

#[test]
fn two_operands_are_not_kept_alive_to_save_one_result() {
    check_kept(&around_loop("x = add a, b", "", "x"), "Pressure");
    check(
        &around_loop("x = add a, b", "", "x, b"),
        expect![[r#"
        Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v4 = add v0, v1
          client[use] v4, v1
          return
        }
    "#]],
    );
}

#[test]
fn an_operand_that_the_loop_uses_is_free() {
    let text = around_loop("x = add a, b", "client[use] a", "x");
    check(
        &text,
        expect![[r#"
        Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          jump b1
        b1:
          client[use] v0
          branch v3, b1, b2
        b2:
          v4 = add v0, v1
          client[use] v4
          return
        }
    "#]],
    );
}

#[test]
fn an_expression_is_weighed_by_its_leaves() {
    let before = "p = load[i64 0] o\n q = load[i64 1] o\n x = add p, q";
    check(
        &around_loop(before, "", "x"),
        expect![[r#"
        SunkLoad SunkLoad Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v4 = load[i64 0] v2
          v5 = load[i64 1] v2
          v6 = add v4, v5
          client[use] v6
          return
        }
    "#]],
    );
}

#[test]
fn moves_share_the_cost_of_their_operands() {
    let text = around_loop("x = add a, b\n y = sub a, b", "", "x, y");
    check(
        &text,
        expect![[r#"
        Sunk Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v4 = add v0, v1
          v5 = sub v0, v1
          client[use] v4, v5
          return
        }
    "#]],
    );
}

#[test]
fn an_expression_is_cut_where_it_is_narrowest() {
    let text = around_loop("x = add a, b\n y = mul x, 3", "", "y");
    check(
        &text,
        expect![[r#"
        Pressure Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          v4 = add v0, v1
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v5 = mul v4, 3
          client[use] v5
          return
        }
    "#]],
    );
}

#[test]
fn a_reference_is_not_rooted_to_save_a_number() {
    let text = around_loop("x = unbox[f64] o", "made = alloc[1]", "x");
    check_kept(&text, "Pressure");
}

#[test]
fn a_use_on_another_path_does_not_make_an_operand_free() {
    check_kept(
        "function f {
         entry(a: i64, b: i64, c: bool):
           branch c, other, start
         start:
           x = add a, b
           jump repeat
         repeat:
           branch c, repeat, after
         after:
           client[use] x
           return
         other:
           client[use] a, b
           return
         }",
        "Pressure",
    );
}

#[test]
fn an_exit_does_not_keep_two_values_to_save_one() {
    check_kept(
        "function f {
         entry(a: i64, b: i64, c: bool):
           x = add a, b
           frame s = @0:0 retry [x]
           guard c exit s
           return
         }",
        "Pressure",
    );
}

#[test]
fn operands_that_are_shared_unevenly_still_balance() {
    let before = "p: i64 = client[make]\n x = add a, b\n y = add b, p\n z = mul p, 3";
    check(
        &around_loop(before, "", "x, y, z"),
        expect![[r#"
        Sunk Sunk Sunk
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          v4: i64 = client[make]
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v5 = add v0, v1
          v6 = add v1, v4
          v7 = mul v4, 3
          client[use] v5, v6, v7
          return
        }
    "#]],
    );
}

#[test]
fn a_costly_move_does_not_ride_on_the_gains_of_others() {
    let before = "p = load[i64 0] o\n q = load[i64 1] o\n r = load[i64 2] o\n x = add a, b";
    check(
        &around_loop(before, "", "p, q, r, x"),
        expect![[r#"
        SunkLoad SunkLoad SunkLoad Pressure
        function f @0 {
        b0(v0: i64, v1: i64, v2: tagged, v3: bool):
          v4 = add v0, v1
          jump b1
        b1:
          branch v3, b1, b2
        b2:
          v5 = load[i64 0] v2
          v6 = load[i64 1] v2
          v7 = load[i64 2] v2
          client[use] v5, v6, v7, v4
          return
        }
    "#]],
    );
}
