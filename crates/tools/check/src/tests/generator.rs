//! The generated programs.

use crate::{Argument, Checker, Ending, Header, Interpreter, generate, interpret::Violation};
use scuttle_ir::Member;

#[test]
fn programs_are_valid_and_keep_every_precondition() {
    let interpreter = Interpreter {
        step_limit: 20_000,
        ..Interpreter::default()
    };
    let (mut runs, mut returns) = (0, 0);
    for seed in 0..1500 {
        let case = generate(seed);
        for function in case.program.functions() {
            let verdict = scuttle_ir::verify(function);
            assert!(verdict.is_ok(), "seed {seed}: {verdict:?}\n{case}");
        }
        for input in &case.inputs {
            runs += 1;
            match interpreter.run(&case.program, input) {
                Ok(outcome) => returns += u32::from(outcome.ending == Ending::Returned),
                Err(trap) => assert_eq!(
                    trap.violation,
                    Violation::TooManySteps,
                    "seed {seed}\n{case}"
                ),
            }
        }
    }
    assert!(
        returns * 2 > runs,
        "only {returns} of {runs} runs got to the end"
    );
}

#[test]
fn a_case_reads_back_from_its_file_test() {
    for seed in 0..200 {
        let case = generate(seed);
        let text = case.to_string();
        assert_eq!(text, generate(seed).to_string());
        let header = Header::parse(&text).unwrap();
        assert_eq!(header.recipe, case.recipe);
        for (words, input) in header.runs.iter().zip(&case.inputs) {
            let parsed = Argument::parse_all(&case.program, words);
            assert_eq!(parsed.as_ref(), Ok(input), "seed {seed}");
        }
        let functions = scuttle_ir::parse(&text).unwrap();
        assert_eq!(
            case.program.with_functions(functions).to_string(),
            case.program.to_string()
        );
    }
}

/// The optimizer is told that each shape has the fields of all, while objects keep their sizes.
#[test]
fn generated_programs_expose_an_optimizer_that_assumes_every_field() {
    let (mut checker, mut exposed) = (Checker::interpreting(), 0);
    for seed in 0..1000 {
        let mut case = generate(seed);
        for function in &mut case.program.functions {
            let declared = function.shapes.clone();
            let members: Vec<Member> = declared.iter().flat_map(|(_, all)| all).collect();
            for (shape, _) in declared.iter() {
                function.shapes.declare(shape, members.iter().copied());
            }
        }
        if let Err(failure) = checker.check(&case) {
            exposed += u32::from(failure.to_string().contains("has no field"));
        }
    }
    assert!(exposed >= 5, "only {exposed} programs expose it");
}
