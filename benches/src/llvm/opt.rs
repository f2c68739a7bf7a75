//! Runs LLVM's `opt` and reads what it prints.

use anyhow::{Context, Result, ensure};
use rustc_hash::FxHashMap;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The sink pass and the analyses that it asks for. Our time includes ours too.
const TIMED: [&str; 3] = ["SinkingPass", "DominatorTreeAnalysis", "LoopAnalysis"];

/// The result of `opt -passes=sink`.
pub struct Sunk {
    /// For each function, the number of the block that each value is in.
    pub blocks: Vec<FxHashMap<u32, u32>>,
    pub time: Duration,
}

/// The line in which `program` gives its version, if it can be run.
pub fn version(program: &str) -> Option<String> {
    let output = Command::new(program).arg("--version").output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let line = text.lines().find(|line| line.contains("LLVM version"))?;
    Some(line.trim().to_owned())
}

pub fn sink(program: &str, module: &str) -> Result<Sunk> {
    let mut child = Command::new(program)
        .args(["-passes=sink", "-S", "-time-passes", "-disable-verify"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot run `{program}`"))?;
    // It reads all of its input before it writes, so the pipes cannot block each other.
    let mut input = child.stdin.take().context("no pipe to `opt`")?;
    input.write_all(module.as_bytes())?;
    drop(input);
    let output = child.wait_with_output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` failed: {report}");
    let module = String::from_utf8_lossy(&output.stdout);
    Ok(Sunk {
        blocks: module.split("define ").skip(1).map(homes).collect(),
        time: read_time(&report).with_context(|| format!("no time in: {report}"))?,
    })
}

/// The number of the block that each value of `function` is in.
fn homes(function: &str) -> FxHashMap<u32, u32> {
    let number = |line: &str, before: &str, after: &str| -> Option<u32> {
        let rest = line.trim_start().strip_prefix(before)?;
        rest.split_once(after)?.0.parse().ok()
    };
    let (mut homes, mut block) = (FxHashMap::default(), 0);
    for line in function.lines() {
        block = number(line, "b", ":").unwrap_or(block);
        homes.extend(number(line, "%v", " =").map(|value| (value, block)));
    }
    homes
}

/// A row has pairs of seconds and percentages: user, system (if any), their sum, and wall time.
fn read_time(report: &str) -> Option<Duration> {
    let cpu_seconds = |name: &&str| {
        let row = report.lines().find(|line| line.ends_with(name))?;
        let cells = row.rsplit(')').nth(2)?;
        cells.split('(').next()?.trim().parse::<f64>().ok()
    };
    let seconds: Option<f64> = TIMED.iter().map(cpu_seconds).sum();
    seconds.map(Duration::from_secs_f64)
}
