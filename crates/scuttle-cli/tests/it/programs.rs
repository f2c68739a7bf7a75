//! Every Lua program with an `.out` file beside it prints that, in each mode. The files are the
//! output of `lua5.4`, run in the same directory.

use std::path::Path;

use crate::{Run, lua};

const MODES: &[&[&str]] = &[&[], &["--no-jit"], &["--stress", "gc"]];

fn check_directory(name: &str) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../tests/lua")
        .join(name);
    let mut outputs: Vec<_> = directory
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    outputs.retain(|path| path.extension().is_some_and(|extension| extension == "out"));
    outputs.sort();
    assert!(!outputs.is_empty());
    for output in outputs {
        let (script, expected) = (
            output.with_extension("lua"),
            std::fs::read_to_string(&output).unwrap(),
        );
        for mode in MODES {
            println!("{} {mode:?}", script.display());
            Run::of(
                lua(mode)
                    .arg(script.file_name().unwrap())
                    .current_dir(&directory),
                b"",
            )
            .prints(&expected);
        }
    }
}

#[test]
fn the_library_behaves_as_the_reference_does() {
    check_directory("library");
}

#[test]
fn deoptimization_is_invisible() {
    check_directory("deopt-cases");
}
