//! Counting the instructions that compiling takes, with Valgrind's Callgrind.
//!
//! With `--foreground`, all of a compilation runs below one function of the virtual machine, from
//! translating the bytecode to installing the code. Callgrind counts only while that is on the stack.

use super::{programs::Program, results::Results};
use crate::{files, lua, process};
use anyhow::{Context, Result};
use std::{path::Path, process::Command};

/// The benchmark of Are We Fast Yet that is counted, and how.
pub const BENCHMARK: &str = "CD";
const ARGS: [&str; 4] = ["harness.lua", BENCHMARK, "1", "100"];

const ENTRY_POINT: &str = "scuttle_lua_vm::*::run_compiler*";

/// Counts for `program`, which is [`BENCHMARK`], or notes why that cannot be done.
pub fn count(
    scuttle: &Path,
    program: &Program,
    scratch: &Path,
    results: &mut Results,
) -> Result<()> {
    const WHAT: &str = "the instructions of compiling";
    if process::output(Command::new("valgrind").arg("--version")).is_err() {
        results
            .skipped
            .push(format!("{WHAT}: apt install valgrind"));
        return Ok(());
    }
    eprintln!("counting {WHAT}");
    let profile = scratch.join("callgrind.out");
    let mut command = Command::new("valgrind");
    command.args(["--tool=callgrind", "--quiet", "--smc-check=all-non-file"]);
    command.arg(format!("--toggle-collect={ENTRY_POINT}"));
    command.arg(format!("--callgrind-out-file={}", profile.display()));
    command
        .arg(scuttle)
        .args(["lua", "--foreground"])
        .args(ARGS);
    process::output(lua::isolate(&mut command, &program.dir))?;

    let text = files::read(&profile)?;
    let total = text.lines().find_map(|line| line.strip_prefix("totals:"));
    match total.context("Callgrind wrote no total")?.trim().parse()? {
        0 => results
            .skipped
            .push(format!("{WHAT}: the binary has no symbol {ENTRY_POINT}")),
        total => results.compile_instructions = Some(total),
    }
    Ok(())
}
