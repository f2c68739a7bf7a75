//! Functions with far more live values than there are registers.

use crate::counts::list;
use crate::vm::run;

const MANY: usize = 120;

/// Objects `o0`, `o1` and so on, each of which holds its number.
fn objects() -> String {
    list(
        MANY,
        "o# = alloc[1]\nb# = box #\nstore[tagged 0] o#, b#",
        "\n",
    )
}

/// Adds up the numbers of the objects `name`, each shifted by its place, and returns the sum.
fn checksum(name: &str) -> String {
    let steps = (0..MANY).map(|at| {
        format!(
            "l{at} = load[tagged 0] {name}{at}\nu{at} = unbox[i64] l{at}\n\
             m{at} = mul u{at}, {at}\ns{} = add s{at}, m{at}\n",
            at + 1
        )
    });
    format!("s0 = sub n, n\n{}return s{MANY}", String::from_iter(steps))
}

fn expected_checksum(rotation: usize) -> String {
    let terms = (0..MANY).map(|at| at * ((at + rotation) % MANY));
    terms.sum::<usize>().to_string()
}

#[test]
fn references_that_rotate_through_a_loop_survive_collections() {
    let (first, params) = (list(MANY, "o#", ", "), list(MANY, "p#: tagged", ", "));
    let rotated = Vec::from_iter((0..MANY).map(|at| format!("p{}", (at + 1) % MANY))).join(", ");
    let text = format!(
        "function f -> i64 {{\nb(n: i64):\n{}\njump top(n, {first})
         top(i: i64, {params}):
           garbage = alloc[1]
           j = sub i, 1
           more = lt 0, i
           branch more, top(j, {rotated}), done
         done:\n{}\n}}",
        objects(),
        checksum("p")
    );
    assert_eq!(run(&text, &[7]), expected_checksum(7));
}

/// In the order of the blocks, each arm lies within the lifetimes of the other's references or
/// before them. A home that an arm has not written holds a number or a stale reference.
#[test]
fn a_reference_is_no_root_where_it_has_not_been_defined() {
    let junk = list(MANY, "w# = add n, 0x7ff00#1", "\n");
    let spent = list(MANY, "store_raw[i64 96] context, w#", "\n");
    let text = format!(
        "function f -> i64 {{\nb(n: i64, c: bool):
           context = context\n{junk}\n{spent}
           branch c, make, skip
         make:\n{}
           branch c, use, join
         skip:
           jump join
         join:
           garbage = alloc[1]
           return -1
         use:
           more = alloc[1]\n{}\n}}",
        objects(),
        checksum("o")
    );
    for text in [text.replace("use, join", "use weight 0, join"), text] {
        assert_eq!(run(&text, &[0, 0]), "-1");
        assert_eq!(run(&text, &[0, 1]), expected_checksum(0));
    }
}

#[test]
fn each_of_many_guards_gives_all_of_a_wide_frame() {
    let values = list(MANY, "v# = add n, #", "\n");
    let guards = list(MANY, "k# = ne v#, 0\nguard[reason #] k# exit s at #", "\n");
    let slots = list(MANY, "v#", ", ");
    let text = format!(
        "function f {{\nb(n: i64):\n{values}\nframe s = @0:0 retry [{slots}]\n{guards}\nreturn\n}}"
    );
    for failing in [0, 1, 60, MANY as i64 - 1] {
        let slots =
            Vec::from_iter((0..MANY as i64).map(|at| (at - failing).to_string())).join(", ");
        assert_eq!(
            run(&text, &[-failing]),
            format!("exit {failing} at {failing}: @0:0 Retry [{slots}]")
        );
    }
    assert_eq!(run(&text, &[1]), "");
}

/// The handler's tail call passes on the address of results that go through memory.
#[test]
fn guards_exit_from_a_function_with_many_results() {
    let (types, results) = (list(20, "i64", ", "), list(20, "n", ", "));
    let guards = list(5, "k# = ne n, #\nguard[reason #] k# exit s", "\n");
    let text = format!(
        "function f -> {types} {{\nb(n: i64):\nframe s = @0:0 retry []\n{guards}\nreturn {results}\n}}"
    );
    assert_eq!(run(&text, &[3]), "exit 3 at 0: @0:0 Retry []");
}
