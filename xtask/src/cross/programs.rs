//! Lua programs under an emulator, which cannot start `scuttle` from the command's own tests.

use super::emulator::Emulator;
use crate::{
    files,
    lua::{self, Stats},
    process, workspace,
};
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;

const EVERY_STRESS: [&str; 2] = ["--stress", "compile,deopt,gc"];

pub fn check(emulator: &Emulator, scuttle: &Path) -> Result<()> {
    let tests = workspace::root().join("tests/lua");
    let run = |script: &Path, options: &[&str]| {
        let stats = run(emulator, scuttle, script, options);
        stats.with_context(|| format!("{} with {options:?}", script.display()))
    };
    // A short program may end before the compiler's thread has finished anything.
    for (folder, options) in [
        ("deopt-cases", &EVERY_STRESS[..]),
        ("reflection", &["--foreground"]),
    ] {
        let scripts = files::list(&tests.join(folder), "lua")?;
        let mut deopts = 0.0;
        for script in &scripts {
            let stats = run(script, options)?;
            let compiled = stats.get("compilations") > 0.0;
            ensure!(compiled, "{} compiled nothing", script.display());
            deopts += stats.get("deopts");
        }
        ensure!(deopts > 0.0, "no program in {folder} took an exit");
        eprintln!("{folder}: {} programs, {deopts} deopts", scripts.len());
    }
    run(&tests.join("library/elementary.lua"), &[])?;
    // A small heap leaves few private stacks, so most of its coroutines take turns on the shared one.
    let coroutines = tests.join("library/many_suspended.lua");
    run(&coroutines, &["--max-heap", "64M", "--stress", "compile"])?;
    Ok(())
}

/// Runs `script`, which must print its `.out` file.
fn run(emulator: &Emulator, scuttle: &Path, script: &Path, options: &[&str]) -> Result<Stats> {
    let stats = scuttle.with_file_name("stats.json");
    let mut command = emulator.command(scuttle);
    command.args(["lua", "--stats"]).arg(&stats);
    command.args(options).args(script.file_name());
    let mut finished = process::measure(lua::isolate(&mut command, &script.with_file_name(".")))?;
    finished.stdout = finished.stdout.replace(emulator.line_end, "\n");
    let expected = files::read(&script.with_extension("out"))?;
    if let Some(fault) = finished.fault(Some(&expected)) {
        bail!(fault);
    }
    let stats = Stats::take(&stats)?;
    let faulty = stats.get("faulty_compilations");
    ensure!(faulty == 0.0, "{faulty} compilations were faulty");
    Ok(stats)
}
