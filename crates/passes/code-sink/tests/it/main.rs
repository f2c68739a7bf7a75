//! Runs the pass on functions in text, and on generated ones against an interpreter.

mod generated;
mod legality;
mod places;
mod pressure;

use expect_test::Expect;
use scuttle_code_sink::{Options, Plan, plan};
use scuttle_ir::{Fuel, Function, verify};
use scuttle_traits::contracts;

fn parse(text: &str) -> Function {
    let function = text.parse().unwrap_or_else(|e| panic!("{e}\n{text}"));
    verify(&function).unwrap_or_else(|e| panic!("{e}\n{text}"));
    function
}

fn sink(function: &mut Function, options: &Options, fuel: &mut Fuel) -> Plan {
    let before = function.to_string();
    let plan = plan(function, options, fuel);
    contracts::check_code_sinking_edits(function, |ir| plan.apply(ir)).unwrap();
    verify(function).unwrap_or_else(|e| panic!("{e}\n{before}\n{function}"));
    assert_eq!(plan.is_empty(), function.to_string() == before, "{before}");
    plan
}

fn reasons(plan: &Plan) -> String {
    let names = plan.remarks().iter().map(|r| format!("{:?}", r.reason));
    names.collect::<Vec<_>>().join(" ")
}

/// Expects the reasons of the remarks, and then the whole function.
fn check(text: &str, expected: Expect) {
    let mut function = parse(text);
    let plan = sink(&mut function, &Options::default(), &mut Fuel::unlimited());
    expected.assert_eq(&format!("{}\n{function}", reasons(&plan)));
}

/// Expects no change, for these reasons.
fn check_kept(text: &str, expected: &str) {
    let plan = sink(
        &mut parse(text),
        &Options::default(),
        &mut Fuel::unlimited(),
    );
    assert_eq!((reasons(&plan).as_str(), plan.is_empty()), (expected, true));
}
