//! Runs each `.sir` file under `tests/sir` and compares what it gives with the `.out` beside it.
//!
//! A file with `; run:` lines gives the outcome of each run, and must pass the differential
//! check; with a line `; rebuilds objects`, some exit of its native code must do that. Any other
//! gives its optimized IR and the passes' remarks. `UPDATE_EXPECT=1` rewrites the `.out` files.

use libtest_mimic::{Arguments, Failed, Trial};
use scuttle::ir::{Function, SourceRemark};
use scuttle::{Options, Verify};
use scuttle_check::{Argument, Case, Checker, Header, Interpreter, Program, Recipe};
use scuttle_tests::{files_under, repository_path};
use std::{fs, path::Path};

fn main() -> std::io::Result<()> {
    let root = repository_path("tests/sir");
    let mut trials = Vec::new();
    for path in files_under(&root, "sir")? {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        trials.push(Trial::test(name.display().to_string(), move || test(&path)));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit()
}

fn test(path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let (header, functions) = (Header::parse(&text)?, scuttle::ir::parse(&text)?);
    let actual = if header.runs.is_empty() {
        listing(&header.recipe, &functions)?
    } else {
        outcomes(
            header,
            functions,
            text.lines().any(|line| line == "; rebuilds objects"),
        )?
    };
    expect_test::expect_file![path.with_extension("out")].assert_eq(&actual);
    Ok(())
}

/// Each function, optimized, with the remarks after it as comments.
fn listing(recipe: &Recipe, functions: &[Function]) -> Result<String, Failed> {
    let mut optimizer = recipe.optimizer(
        Options::default()
            .with_verify(Verify::EachPass)
            .with_remarks(true),
    );
    let mut parts = Vec::new();
    for index in 0..functions.len() {
        let mut part = recipe
            .optimize_function(&mut optimizer, functions, index)?
            .to_string();
        part.extend(optimizer.take_remarks().iter().map(comment));
        parts.push(part);
    }
    Ok(parts.join("\n"))
}

fn comment(remark: &SourceRemark) -> String {
    let SourceRemark {
        pass,
        subject,
        fate,
        reason,
        cause,
        ..
    } = remark;
    let cause = cause.map_or(String::new(), |cause| format!(" (at {cause})"));
    format!("; {pass} at {subject}: {fate}: {reason}{cause}\n")
}

fn outcomes(
    header: Header,
    functions: Vec<Function>,
    must_rebuild: bool,
) -> Result<String, Failed> {
    functions.iter().try_for_each(scuttle::ir::verify)?;
    let (program, mut inputs) = (Program::new(functions)?, Vec::new());
    let (mut text, interpreter) = (
        String::new(),
        Interpreter::default().with_heap_of(&header.recipe),
    );
    for words in &header.runs {
        let input = Argument::parse_all(&program, words)?;
        let outcome = interpreter.run(&program, &input)?;
        let command = ["run".to_owned()].into_iter().chain(words.iter().cloned());
        text += &format!("; {}\n{outcome}", Vec::from_iter(command).join(" "));
        inputs.push(input);
    }
    let case = Case::new(program, inputs).with_recipe(header.recipe);
    #[cfg(feature = "native")]
    let mut checker = Checker::native()?;
    #[cfg(not(feature = "native"))]
    let mut checker = Checker::interpreting();
    for two_words in [false, true] {
        checker.check(&case.clone().with_two_words(two_words))?;
    }
    if checker.statistics().skipped_runs > 0 {
        return Err("a run is too long to be checked, or shows the payload of a NaN".into());
    }
    if cfg!(feature = "native") && must_rebuild && checker.statistics().rebuilt_objects == 0 {
        return Err("no exit rebuilt a removed object".into());
    }
    Ok(text)
}
