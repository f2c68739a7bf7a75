//! Budgets, fuel and large inputs. The rewrites themselves have file tests in `tests/sir/peel`.

use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{Fuel, Function, PassContext, pass::Hints, verify};
use scuttle_peel::{Options, run};

/// A loop with an invariant guard and `padding` more instructions, which leaves `sum{id}`.
fn guarded_loop(id: usize, padding: usize) -> String {
    let padding: String = (0..padding)
        .map(|at| format!("p{id}_{at} = add n{id}, {at}\n"))
        .collect();
    format!(
        "jump head{id}(0)
        head{id}(n{id}: i64):
          frame s{id} = @0:0 retry [n{id}]
          guard ok exit s{id}
          {padding}sum{id} = add n{id}, 1
          branch again, head{id}(sum{id}) weight 9, done{id}
        done{id}:\n"
    )
}

/// How many loops of `body` are peeled with `fuel`.
fn peeled(body: &str, fuel: Fuel) -> u64 {
    let text =
        format!("function f @0 {{\nentry(ok: bool, again: bool, log: tagged):\n{body}return\n}}");
    let mut function: Function = text.parse().unwrap();
    let mut context = PassContext::default().with_fuel(fuel);
    let changed = run(
        &mut function,
        &Hints::default(),
        &Options::default(),
        &mut context,
    );
    verify(&function).unwrap();
    let loops = LoopForest::new(&DominatorTree::new(&function));
    assert!(loops.loops().all(|id| loops.is_reducible(id)));
    assert_eq!(changed, context.fuel.used() > 0);
    context.fuel.used()
}

#[test]
fn a_long_chain_of_loops_grows_by_half_though_each_result_lives_to_the_end() {
    let loops: String = (0..1000).map(|id| guarded_loop(id, 0)).collect();
    let uses: String = (0..1000)
        .map(|id| format!("store[i64 0] log, sum{id}\n"))
        .collect();
    assert_eq!(peeled(&(loops + &uses), Fuel::unlimited()), 5000 / 2 / 3);
}

#[test]
fn only_innermost_loops_are_peeled_for_invariants() {
    let nest = format!(
        "jump outer\nouter:\n{}branch again, outer weight 9, end\nend:\n",
        guarded_loop(0, 0)
    );
    assert_eq!(peeled(&nest, Fuel::unlimited()), 1);
}

#[test]
fn one_guard_does_not_pay_for_a_long_loop() {
    assert_eq!(peeled(&guarded_loop(0, 30), Fuel::unlimited()), 1);
    assert_eq!(peeled(&guarded_loop(0, 50), Fuel::unlimited()), 0);
}

#[test]
fn a_loop_that_always_calls_is_not_peeled() {
    let call = "call[reads(all) collects] ptr(0x10)\nsum0 =";
    assert_eq!(
        peeled(
            &guarded_loop(0, 0).replace("sum0 =", call),
            Fuel::unlimited()
        ),
        0
    );
}

#[test]
fn each_loop_takes_a_unit_of_fuel() {
    let loops: String = (0..3).map(|id| guarded_loop(id, 0)).collect();
    assert_eq!(peeled(&loops, Fuel::new(2)), 2);
}
