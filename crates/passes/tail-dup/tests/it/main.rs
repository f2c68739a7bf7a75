//! Budgets, fuel and large inputs. The rewrites themselves have file tests in `tests/sir/tail-dup`.

use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{
    Fuel, Function, Op, PassContext,
    pass::{ForcedEdge, Hints},
    verify,
};

/// A new object meets an old one, and `tail` reads what comes of it, `p{id}`.
fn merge(id: usize, tail: &str) -> String {
    format!(
        "branch c, make{id}, join{id}(old)
        make{id}:
          new{id} = alloc[1]
          jump join{id}(new{id})
        join{id}(p{id}: tagged):
          {tail}r{id} = load[i64 0] p{id}
          store[i64 0] old, r{id}\n"
    )
}

fn padding(count: usize) -> String {
    "store[i64 1] old, 0\n".repeat(count)
}

/// How many merges of `body` are split with `fuel`, and how many instructions that adds.
fn split(body: &str, fuel: Fuel) -> (u64, usize) {
    let text = format!("function f @0 {{\nentry(c: bool, old: tagged):\n{body}return\n}}");
    let mut function: Function = text.parse().unwrap();
    let forced: Vec<ForcedEdge> = (function.blocks())
        .filter_map(|block| {
            let first = &function[function[block].insts[0]];
            let Op::Alloc(made) = first.op else {
                return None;
            };
            Some(ForcedEdge::new(block, 0, vec![first.result()]).with_class(made.shape.0))
        })
        .collect();
    let (mut context, size) = (
        PassContext::default().with_fuel(fuel),
        function.inst_count(),
    );
    let hints = Hints::default().with_forced(forced);
    scuttle_tail_dup::run(&mut function, &hints, &Default::default(), &mut context);
    verify(&function).unwrap();
    let loops = LoopForest::new(&DominatorTree::new(&function));
    assert!(loops.loops().all(|id| loops.is_reducible(id)));
    (context.fuel.used(), function.inst_count() - size)
}

#[test]
fn a_long_chain_of_merges_is_split_in_one_run() {
    let chain: String = (0..1000).map(|id| merge(id, "")).collect();
    assert_eq!(split(&chain, Fuel::unlimited()), (1000, 3000));
}

#[test]
fn code_after_the_last_use_is_not_copied() {
    let (merges, added) = split(&(merge(0, "") + &padding(2000)), Fuel::unlimited());
    assert_eq!((merges, added), (1, 3));
}

#[test]
fn a_long_tail_is_not_copied() {
    assert_eq!(split(&merge(0, &padding(500)), Fuel::unlimited()).0, 1);
    assert_eq!(split(&merge(0, &padding(700)), Fuel::unlimited()), (0, 0));
}

#[test]
fn a_loop_in_the_tail_is_copied_whole() {
    let tail = "jump head\nhead:\nx = load[i64 0] p0\nbranch c, head, done\ndone:\n";
    assert_eq!(split(&merge(0, tail), Fuel::unlimited()), (1, 6));
}

#[test]
fn growth_is_bounded() {
    let two_shapes = |id| {
        let second = format!(
            "branch c, first{id}, other{id}\nother{id}:\nalso{id} = alloc[2]\njump join{id}(also{id})"
        );
        format!("{second}\nfirst{id}:\n{}", merge(id, &padding(495)))
    };
    let chain: String = (0..20).map(two_shapes).collect();
    let (merges, added) = split(&chain, Fuel::unlimited());
    assert!(
        (1..20).contains(&merges) && added <= 3000 + 20 * 510,
        "{merges} merges add {added}"
    );
}

#[test]
fn each_merge_takes_a_unit_of_fuel() {
    let chain: String = (0..3).map(|id| merge(id, "")).collect();
    assert_eq!(split(&chain, Fuel::new(2)).0, 2);
}

#[test]
fn a_branch_without_weights_inherits_those_of_the_branch_that_is_threaded() {
    let mut function: Function = "function f {
        entry(c: bool, x: i64):
          branch c, join(x), join(0)
        join(y: i64):
          is_zero = eq y, 0
          branch is_zero, rare weight 3, usual weight 97
        rare:
          return
        usual:
          return
        }"
    .parse()
    .unwrap();
    let mut context = PassContext::default();
    scuttle_tail_dup::run(
        &mut function,
        &Hints::default(),
        &Default::default(),
        &mut context,
    );
    let edges = function[function.entry()].edges.iter();
    assert!(edges.map(|edge| edge.weight).eq([97, 3]));
}
