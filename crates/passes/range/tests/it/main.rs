//! The pass against a plain evaluator, on far more integers than file tests can hold.

mod division;
mod evaluate;
mod loops;

use scuttle_ir::{Function, PassContext, verify};

fn optimized(function: &Function, context: &mut PassContext) -> Function {
    let mut function = function.clone();
    scuttle_range::run(&mut function, &Default::default(), context);
    verify(&function).unwrap();
    function
}

#[test]
fn only_a_box_that_must_fit_is_small() {
    let text = |[a, b]: [&str; 2]| {
        format!(
            "function f @0 {{
b0(v0: i64):
  v1 = shr v0, 16
  v2 = {a} v1
  v3 = add v1, 1
  v4 = {b} v3
  return
}}
"
        )
    };
    let function = text(["box", "box"]).parse().unwrap();
    let mut context = PassContext::default();
    assert_eq!(
        optimized(&function, &mut context).to_string(),
        text(["box", "box"])
    );
    context.heap = context.heap.with_small_int_bits(48);
    assert_eq!(
        optimized(&function, &mut context).to_string(),
        text(["small box", "box"])
    );
}
