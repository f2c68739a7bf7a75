//! What is inlined, and when.

use crate::client::{Client, EXIT, constant};
use scuttle_inline::*;
use scuttle_ir::{Builder, Fuel, Function, FunctionId, InstData, PassContext, Value, verify};

/// A function of about `size` instructions that calls each of `callees`.
fn calling(callees: &[u32], size: usize) -> String {
    let calls: String = callees
        .iter()
        .map(|n| format!("invoke #{n} exit s\n"))
        .collect();
    let work = "poll exit s\n".repeat(size);
    format!(
        "function f {{\nb(me: tagged):\nframe s = @0:0 after_call []\n{calls}{work}return\n}}\n"
    )
}

fn inlined(function: &Function) -> Vec<u32> {
    let ids = function.inline_ids().skip(1);
    ids.map(|id| function[id].function.0).collect()
}

/// What is inlined into the first of `functions`, and the last reason given.
fn outcome(functions: &[String], options: Options) -> (Vec<u32>, String) {
    let (function, mut reasons) = Client::new(&functions.concat(), &[]).inline(options);
    (inlined(&function), reasons.pop().unwrap())
}

#[test]
fn depth_recursion_and_size_are_bounded() {
    let default = Options::default;
    let chain: Vec<_> = (1..30).map(|next| calling(&[next], 150)).collect();
    let too_deep = ((1..=16).collect(), "the call is nested too deeply".into());
    assert_eq!(outcome(&chain, default()), too_deep);
    assert_eq!(
        outcome(&[calling(&[0, 0], 1)], default()),
        (vec![0, 0], "the call is recursive".into())
    );
    assert_eq!(
        outcome(&[calling(&[1], 0), calling(&[], 900)], default()),
        (vec![], "the callee is too large".into())
    );
}

#[test]
fn the_budget_goes_to_the_best_calls_and_small_ones_have_a_reserve() {
    let options = Options::default().with_budget(300);
    let sizes = [250, 100, 190, 20].map(|size| calling(&[], size));
    let functions = [&[calling(&[1, 2, 3, 4], 0)], &sizes[..]].concat();
    assert_eq!(outcome(&functions, options.clone()).0, [4, 2]);
    let functions = [calling(&[1], 0), calling(&[2], 290), calling(&[], 40)];
    assert_eq!(outcome(&functions, options).0, [1, 2]);
}

#[test]
fn a_rare_call_gets_only_a_small_body() {
    let root = "function root {
        b(c: bool):
          branch c, rare, end weight 1000
        rare:
          frame s = @0:0 after_call []
          invoke #1 exit s
          invoke #2 exit s
          jump end
        end:
          return
        }\n";
    assert_eq!(
        outcome(
            &[root.into(), calling(&[], 200), calling(&[], 20)],
            Options::default()
        ),
        (vec![2], "the call is too rare for the callee's size".into())
    );
}

#[test]
fn a_machine_level_tail_call_is_not_copied_under_a_waiting_frame() {
    let callee = "function f {\nb(me: tagged):\ntail_call ptr(0x10)\n}";
    assert_eq!(
        outcome(&[calling(&[1], 0), callee.into()], Options::default()),
        (vec![], "the callee makes a machine-level tail call".into())
    );
}

#[test]
fn a_polymorphic_call_waits_for_a_proof_and_is_dispatched_once() {
    let root = "function root {
        b(holder: tagged):
          f = load[tagged 0] holder
          frame s = @0:0 after_call []
          invoke f exit s
          return
        }\n";
    let text = [root, &calling(&[], 1), &calling(&[], 1)].concat();
    let feedback = Feedback::new([constant(1, 2), constant(2, 1)], Miss::Call(1));
    let mut client = Client::new(&text, &[feedback]);
    let mut function = client.functions[0].clone();
    let (mut inliner, mut context) = (Inliner::new(Options::default()), PassContext::default());
    let rounds = [Scope::Certain, Scope::Waiting, Scope::All].map(|scope| {
        let round = inliner
            .round(&mut function, &mut client, &mut context, scope)
            .unwrap();
        (round.changed, round.waiting)
    });
    assert_eq!(rounds, [(false, true), (true, false), (false, false)]);
    assert_eq!(inlined(&function), [1, 2]);
}

#[test]
fn arguments_that_no_frame_can_hold_fall_back_to_a_call() {
    let text = "function root {
        b(f: tagged, p: ptr):
          tail_invoke f, p
        }
        function callee {
        b(f: tagged, p: ptr):
          return
        }";
    let mut client = Client::new(text, &[Feedback::new([constant(1, 1)], EXIT)]);
    let (function, _) = client.inline(Options::default());
    assert_eq!(inlined(&function), [1]);
    assert!(function.to_string().contains("tail_invoke"));
}

#[test]
fn many_calls_in_one_block_are_inlined_while_there_is_fuel() {
    let mut client = Client::new(&[calling(&[1; 5000], 0), calling(&[], 1)].concat(), &[]);
    let mut function = client.functions[0].clone();
    let mut context = PassContext::default().with_fuel(Fuel::new(4000));
    Inliner::new(Options::default().with_budget(usize::MAX))
        .round(&mut function, &mut client, &mut context, Scope::All)
        .unwrap();
    assert_eq!(verify(&function), Ok(()));
    assert_eq!(inlined(&function).len(), 4000);
}

#[test]
fn a_bad_body_is_an_error() {
    let refusal = |spoil: fn(&mut Function)| {
        let mut client = Client::new(&[calling(&[1], 0), calling(&[], 1)].concat(), &[]);
        spoil(&mut client.functions[1]);
        let mut function = client.functions[0].clone();
        let mut inliner = Inliner::new(Options::default());
        let round = inliner.round(
            &mut function,
            &mut client,
            &mut PassContext::default(),
            Scope::All,
        );
        round.unwrap_err().to_string()
    };
    assert_eq!(
        refusal(|body| *body = Function::new("empty", FunctionId(1), &[], &[])),
        "the body of `empty` is invalid: b0: the block must end with its only terminator"
    );
    assert_eq!(
        refusal(|body| body.default_tagged = 1),
        "the parameters, results or default value of `f` do not fit the call"
    );
}

#[test]
fn an_expansion_with_the_wrong_results_is_an_error() {
    struct Wrong;
    impl Callees for Wrong {
        fn expand(&mut self, builder: &mut Builder<'_>, _: &InstData) -> Vec<Value> {
            vec![builder.i64(0)]
        }
    }
    let outcome = expand(&mut calling(&[1], 0).parse().unwrap(), &mut Wrong);
    assert!(matches!(outcome, Err(Error::ExpansionResults { .. })));
}
