use scuttle::{
    Error, Optimizer, Options, Pass, Verify,
    inline::{CallSite, Callees, Candidate, Feedback, Miss, Target, Test},
    ir::{
        Builder, Call, CallConv, Effects, Fate, Function, FunctionId, HeapRef, InstData, Op,
        Reason, Shape, Value, parse,
    },
};
use std::sync::mpsc;

/// Object `#n` and shape `n` lead to function `n`, and every site has called functions 1 and 2.
struct Program(Vec<Function>);

impl Callees for Program {
    fn expand(&mut self, builder: &mut Builder<'_>, invoke: &InstData) -> Vec<Value> {
        let args = [&[builder.address(16)], &invoke.args[..]].concat();
        let types: Vec<_> = invoke
            .results
            .iter()
            .map(|&it| builder.function.ty(it))
            .collect();
        let call = Op::Call(Call::new(CallConv::Compiled, Effects::ALL));
        let inst = builder.push(call, &args, &types, None);
        builder.function[inst].results.to_vec()
    }

    fn target_of(&mut self, test: Test) -> Option<Target> {
        let (Test::Constant(HeapRef(n)) | Test::Shape(Shape(n))) = test else {
            return None;
        };
        Some(FunctionId(n).into())
    }

    fn feedback(&mut self, _: CallSite<'_>) -> Feedback {
        let candidate = |n| Candidate::new(FunctionId(n).into(), Test::Shape(Shape(n)), 1);
        Feedback::new([candidate(1), candidate(2)], Miss::Exit(Reason(0)))
    }

    fn size(&mut self, target: Target) -> Option<usize> {
        Some(self.0[target.function.0 as usize].inst_count())
    }

    fn body(&mut self, target: Target, _: CallSite<'_>, _: Option<HeapRef>) -> Option<Function> {
        Some(self.0[target.function.0 as usize].clone())
    }
}

const CALLEES: &str = "
    function constant -> i64 {
    b(me: tagged):
      return 7
    }
    function call_captured -> i64 {
    b(me: tagged):
      captured = load[tagged 0] me
      frame s = @2:0 after_call []
      r: i64 = invoke captured exit s
      more = add r, 1
      return more
    }";

/// A closure that holds a closure that holds a closure.
const NESTED: &str = "
    function root -> i64 {
    b():
      inner = alloc[1]
      middle = alloc[2]
      store[tagged 0] middle, inner
      outer = alloc[2]
      store[tagged 0] outer, middle
      frame s = @0:0 after_call []
      r: i64 = invoke outer exit s
      return r
    }";

fn optimized(optimizer: &mut Optimizer, root: &str) -> Function {
    let mut program = Program(parse(&[root, CALLEES].concat()).unwrap());
    let prepared = optimizer.prepare(program.0[0].clone(), Some(&mut program));
    optimizer.optimize(prepared.unwrap())
}

fn counting() -> Optimizer {
    Optimizer::new(
        Options::default()
            .with_rewrite_counts(true)
            .with_remarks(true),
    )
}

fn count(optimizer: &Optimizer, rewrite: &str) -> u64 {
    let found = optimizer.rewrite_counts().find(|it| it.0 == rewrite);
    found.map_or(0, |it| it.1)
}

#[test]
fn each_round_proves_the_next_callee_before_feedback_is_used() {
    let mut optimizer = counting();
    let text = optimized(&mut optimizer, NESTED).to_string();
    assert!(text.contains("b0:\n  return 9"), "{text}");
    assert_eq!(count(&optimizer, "inline.proven"), 3);
    assert_eq!(count(&optimizer, "inline.polymorphic"), 0);
}

#[test]
fn feedback_decides_what_no_pass_can_prove() {
    let root = "function root -> i64 {
        b(holder: tagged):
          f = load[tagged 0] holder
          frame s = @0:0 after_call []
          r: i64 = invoke f exit s
          return r
        }";
    let mut optimizer = counting();
    let text = optimized(&mut optimizer, root).to_string();
    assert!(count(&optimizer, "inline.polymorphic") >= 2);
    assert!(
        text.contains("call") && !text.contains("= invoke"),
        "{text}"
    );
}

#[test]
fn any_pass_can_be_off_and_calls_are_still_expanded() {
    for &pass in Pass::ALL {
        let mut optimizer = Optimizer::new(
            Options::default()
                .with_disabled([pass])
                .with_verify(Verify::EachPass),
        );
        let text = optimized(&mut optimizer, NESTED).to_string();
        assert!(!text.contains("= invoke"), "{pass}");
        assert!(optimizer.time_in(pass).is_zero(), "{pass}");
    }
}

#[test]
fn every_amount_of_fuel_leaves_valid_code() {
    let mut unlimited = counting();
    let best = optimized(&mut unlimited, NESTED).to_string();
    for fuel in 0..=unlimited.fuel_used() {
        let mut optimizer = Optimizer::new(
            Options::default()
                .with_fuel(fuel)
                .with_verify(Verify::EachPass),
        );
        let text = optimized(&mut optimizer, NESTED).to_string();
        assert_eq!(optimizer.fuel_used(), fuel);
        assert!(fuel < unlimited.fuel_used() || text == best);
    }
}

#[test]
fn an_allocation_that_stays_has_one_remark_however_often_the_pass_runs() {
    let root = NESTED.replace("b():", "b():\nkept = alloc[5] at 77\ncall ptr(0x10), kept");
    let mut optimizer = counting();
    optimized(&mut optimizer, &root);
    optimized(&mut optimizer, &root);
    let remarks = optimizer.take_remarks();
    let kept = remarks
        .iter()
        .filter(|it| it.pass == "alloc-sink" && it.fate == Fate::Kept);
    assert_eq!(
        kept.map(|it| it.subject.position.0).collect::<Vec<_>>(),
        [77, 77]
    );
}

#[test]
fn the_observer_sees_the_named_passes_that_change_something() {
    let mut function: Function = "function f -> i64 {\nb(x: i64):\ny = add x, 0\nreturn y\n}"
        .parse()
        .unwrap();
    let (mut optimizer, (sender, seen)) = (Optimizer::default(), mpsc::channel());
    optimizer.observe(move |pass, _| sender.send(pass).unwrap());
    let passes = [Pass::Inline, Pass::Hoist, Pass::Simplify, Pass::Simplify];
    optimizer.run_passes(&mut function, &passes, None).unwrap();
    assert_eq!(seen.try_iter().collect::<Vec<_>>(), [Pass::Simplify]);
}

#[test]
fn invalid_and_oversized_input_is_refused_by_name() {
    let options = Options::default()
        .with_verify(Verify::Input)
        .with_max_size(3);
    let refusal = |function| {
        Optimizer::new(options.clone())
            .prepare(function, None)
            .unwrap_err()
    };
    let invalid = refusal(Function::new("empty", FunctionId(0), &[], &[]));
    assert_eq!(
        invalid.to_string(),
        "`empty` is invalid: b0: the block must end with its only terminator"
    );
    assert_eq!(
        (invalid.name(), invalid.is_client_bug()),
        ("invalid-ir", true)
    );
    let large = refusal(NESTED.parse().unwrap());
    assert!(
        matches!(
            large,
            Error::TooLarge {
                size: 7,
                limit: 3,
                ..
            }
        ) && !large.is_client_bug()
    );
}

#[test]
fn an_invalid_expansion_is_a_verifier_error() {
    struct Early;
    impl Callees for Early {
        fn expand(&mut self, builder: &mut Builder<'_>, _: &InstData) -> Vec<Value> {
            builder.ret(&[]);
            vec![builder.i64(0)]
        }
    }
    let outcome = Optimizer::default().prepare(NESTED.parse().unwrap(), Some(&mut Early));
    assert!(matches!(outcome, Err(Error::Invalid { .. })));
}

#[test]
fn passes_are_named_like_their_rewrites_and_an_unknown_name_lists_them() {
    let message = "sinking".parse::<Pass>().unwrap_err().to_string();
    assert!(message.starts_with("unknown pass `sinking`; the passes are inline, "));
    for &pass in Pass::ALL {
        assert_eq!(pass.name().parse(), Ok(pass));
        assert!(!pass.rewrites().is_empty(), "{pass}");
        for rewrite in pass.rewrites() {
            assert_eq!(rewrite.split_once('.').unwrap().0, pass.name());
        }
    }
}

#[test]
fn preparing_runs_no_pass_unless_a_call_waits_for_a_proof() {
    let root = "function root -> i64 {
        b(x: i64):
          unused = add x, 0
          frame s = @0:0 after_call []
          r: i64 = invoke #1 exit s
          return r
        }";
    let mut program = Program(parse(&[root, CALLEES].concat()).unwrap());
    let mut optimizer = counting();
    let function = program.0[0].clone();
    optimizer.prepare(function, Some(&mut program)).unwrap();
    assert!(optimizer.rewrite_counts().eq([("inline.proven", 1)]));
}

/// A loop that makes a new buffer whenever `test` holds of the last, and returns one in the end.
fn buffer_in_loop(test: &str) -> String {
    format!(
        "function root -> tagged {{
        b(c: bool, d: bool, log: tagged):
          jump head(imm(0))
        head(buffer: tagged):
          wants_new = {test}
          branch wants_new, make, join(buffer) weight 3
        make:
          new = alloc[1]
          jump join(new)
        join(present: tagged):
          x = load[i64 0] present
          store[i64 1] log, x
          branch d, head(present) weight 19, done
        done:
          return present
        }}"
    )
}

#[test]
fn nothing_is_copied_for_a_carried_object_that_escapes_in_the_end() {
    let copies = |test| {
        let mut optimizer = counting();
        optimized(&mut optimizer, &buffer_in_loop(test));
        count(&optimizer, "tail-dup.separate")
    };
    assert_eq!(copies("same buffer, imm(0)"), 0);
    assert!(copies("load[bool 2] log") > 0);
}
