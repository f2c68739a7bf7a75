//! Runs the pass on functions in text. Each allocation's position is the number that names it.

use expect_test::{Expect, expect};
use scuttle_ir::{Fuel, Function, Inst, Op, Space, verify};
use scuttle_pretenure::Options;
use scuttle_traits::contracts;
use std::fmt::Write;

fn run(body: &str, fuel: &mut Fuel) -> (Function, String) {
    run_with(body, &Options::default(), fuel)
}

fn run_with(body: &str, options: &Options, fuel: &mut Fuel) -> (Function, String) {
    let text = format!("function f {{\nentry(c: bool, other: tagged):\n{body}\n}}");
    let mut function: Function = text.parse().unwrap();
    verify(&function).unwrap();
    let plan = scuttle_pretenure::plan(&function, options, fuel);
    contracts::check_pretenuring_edits(&mut function, |ir| plan.apply(ir)).unwrap();
    verify(&function).unwrap();
    let mut report = String::new();
    for remark in plan.remarks() {
        let data = &function[Inst::from(remark.subject)];
        let is_old = matches!(data.op, Op::Alloc(made) if made.space == Space::Old);
        assert_eq!(is_old, plan.tenured().contains(&remark.subject));
        let (position, fate) = (data.origin.position.0, remark.fate);
        writeln!(report, "{position} {fate}: {:?}", remark.reason).unwrap();
    }
    (function, report)
}

fn check(body: &str, expected: Expect) {
    expected.assert_eq(&run(body, &mut Fuel::unlimited()).1);
}

const NEST: &str = "
    leaf = alloc[1] at 1
    inner = alloc[1] at 2
    store[tagged 0] inner, leaf
    store[tagged 0] leaf, inner
    root = alloc[1 old]
    store[tagged 0] root, inner
    owner = alloc[1] at 3
    store[tagged 0] owner, root
    return";

#[test]
fn nested_constructors_and_cycles_follow_the_root_but_its_owner_does_not() {
    check(
        NEST,
        expect![[r#"
        1 tenured: StoredInOld
        2 tenured: StoredInOld
    "#]],
    );
}

#[test]
fn what_the_fuel_refuses_spreads_no_further() {
    expect![[r#"
        2 kept: OutOfFuel
    "#]]
    .assert_eq(&run(NEST, &mut Fuel::new(0)).1);
}

#[test]
fn every_input_of_a_stored_merge_or_select_is_tenured() {
    check(
        "a = alloc[1] at 1
         b = alloc[1] at 2
         d = alloc[1] at 3
         chosen = select c, a, b
         branch c, join(chosen), join(d)
         join(m: tagged):
         root = alloc[1 old]
         store[tagged 0] root, m
         return",
        expect![[r#"
            1 tenured: MergedIntoStore
            2 tenured: MergedIntoStore
            3 tenured: MergedIntoStore
        "#]],
    );
}

#[test]
fn a_back_edge_input_that_is_itself_a_merge_is_followed() {
    check(
        "root = alloc[1 old]
         jump head(imm(0))
         head(last: tagged):
         store[tagged 0] root, last
         a = alloc[1] at 1
         b = alloc[1] at 2
         branch c, latch(a), latch(b)
         latch(next: tagged):
         branch c, head(next), done
         done:
         return",
        expect![[r#"
            1 tenured: MergedIntoStore
            2 tenured: MergedIntoStore
        "#]],
    );
}

fn store_into_loop_merge(second: &str) -> String {
    format!(
        "root = alloc[1 old]
         child = alloc[1] at 1
         store[tagged 0] root, child
         jump head(root)
         head(m: tagged):
         item = alloc[2] at 2
         store[tagged 1] m, item
         branch c, latch(m), latch({second})
         latch(n: tagged):
         branch c, head(n), done
         done:
         return"
    )
}

#[test]
fn a_store_into_a_cycle_of_merges_of_old_objects_tenures() {
    for second in ["child", "root", "imm(0)"] {
        check(
            &store_into_loop_merge(second),
            expect![[r#"
            1 tenured: StoredInOld
            2 tenured: StoredInOldMerge
        "#]],
        );
    }
}

#[test]
fn a_store_into_a_merge_with_an_unknown_input_does_not() {
    for second in ["other", "#1"] {
        check(
            &store_into_loop_merge(second),
            expect![[r#"
            1 tenured: StoredInOld
            2 kept: StoredInMixedMerge
        "#]],
        );
    }
}

#[test]
fn nodes_appended_to_an_old_list_are_tenured() {
    check(
        &store_into_loop_merge("item"),
        expect![[r#"
        1 tenured: StoredInOld
        2 tenured: StoredInOldMerge
    "#]],
    );
    let young = store_into_loop_merge("item").replace(" old", "");
    check(&format!("apart = alloc[1 old]\n{young}"), expect![[""]]);
}

#[test]
fn the_array_part_of_an_old_table_is_old_but_what_it_refers_to_is_not() {
    check(
        "table = alloc[1 old]
         array = load[tagged 0] table
         element = alloc[2] at 1
         store[tagged 0 region 1] array, 0, element
         field = alloc[2] at 2
         store[tagged 1] array, field
         far = load[tagged 2] array
         far_element = alloc[2] at 3
         store[tagged 0 region 1] far, 0, far_element
         return",
        expect![[r#"
            1 tenured: StoredInOldArray
        "#]],
    );
}

#[test]
fn an_option_leaves_loaded_arrays_out() {
    let body = "
        table = alloc[1 old]
        array = load[tagged 0] table
        element = alloc[2] at 1
        store[tagged 0 region 1] array, 0, element
        return";
    for (follow, expected) in [(true, "1 tenured: StoredInOldArray\n"), (false, "")] {
        let options = Options::default().with_loaded_arrays(follow);
        assert_eq!(run_with(body, &options, &mut Fuel::unlimited()).1, expected);
    }
}

#[test]
fn a_store_in_an_unreachable_block_counts_for_nothing() {
    check(
        "root = alloc[1 old]
         a = alloc[1] at 1
         return
         dead:
         store[tagged 0] root, a
         return",
        expect![[""]],
    );
}

#[test]
fn allocations_that_share_room_keep_their_space() {
    check(
        "root = alloc[1 old]
         a = alloc[1] at 1
         b = alloc[1 folded] at 2
         d = alloc[1] at 3
         store[tagged 0] root, a
         store[tagged 1] root, b
         store[tagged 2] root, d
         return",
        expect![[r#"
            1 kept: Fixed
            2 kept: Fixed
            3 tenured: StoredInOld
        "#]],
    );
}

#[test]
fn stores_into_a_tenured_object_get_their_barriers_back() {
    let body = "
        root = alloc[1 old]
        a = alloc[1]
        store[tagged 0 no_barrier] a, other
        store[tagged 1 no_barrier] a, imm(0)
        jump join(a)
        join(m: tagged):
        store[tagged 2 no_barrier] m, other
        store[tagged 0] root, a
        young = alloc[1]
        store[tagged 0 no_barrier] young, other
        return";
    expect![[r#"
        function f @0 {
        b0(v0: bool, v1: tagged):
          v2 = alloc[1 old]
          v3 = alloc[1 old]
          store[tagged 0] v3, v1
          store[tagged 1 no_barrier] v3, imm(0)
          jump b1(v3)
        b1(v4: tagged):
          store[tagged 2] v4, v1
          store[tagged 0] v2, v3
          v5 = alloc[1]
          store[tagged 0 no_barrier] v5, v1
          return
        }
    "#]]
    .assert_eq(&run(body, &mut Fuel::unlimited()).0.to_string());
}
