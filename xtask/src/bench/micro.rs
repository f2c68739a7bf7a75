//! Running the benchmarks of the `benches` package, and collecting what they leave.

use super::{
    Args, Part,
    results::{Micro, Results},
};
use crate::{files, process, workspace};
use anyhow::{Context, Result};
use serde_json::Value;
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

const PACKAGE: &str = "scuttle-benches";

pub fn criterion(args: &Args, dir: &Path, results: &mut Results) -> Result<()> {
    let home = dir.join("criterion");
    files::empty_dir(&home)?;

    let (warm_up, seconds) = if args.quick {
        ("0.03", "0.1")
    } else {
        ("0.3", "1")
    };
    let mut cargo = cargo_bench();
    cargo.args(["--", "--noplot", "--output-format", "bencher"]);
    cargo.args(["--nresamples", "2000", "--sample-size", "10"]);
    cargo.args(["--warm-up-time", warm_up, "--measurement-time", seconds]);
    // Criterion takes one regular expression.
    let filter = (!args.filter.is_empty()).then(|| args.filter.join("|"));
    cargo.args(filter).env("CRITERION_HOME", &home);
    process::run(cargo.stdout(io::stderr()))?;

    collect(&home, &mut results.micro)?;
    results
        .micro
        .sort_by_key(|micro| natural_order(&micro.name));
    Ok(())
}

/// Makes the measurements that are tables of their own.
pub fn tables(args: &Args, results: &mut Results) -> Result<()> {
    let has_llvm = process::output(Command::new("opt").arg("--version")).is_ok();
    let scaling = args.wants(Part::Scaling) && (!args.quick || !args.filter.is_empty());
    for (group, name, wanted) in [
        ("code-sink", "llvm", args.wants(Part::Micro)),
        ("code-sink", "registers", args.wants(Part::Micro)),
        ("passes", "scaling", scaling),
    ] {
        if !wanted || !args.selects(group, name) {
            continue;
        }
        if name == "llvm" && !has_llvm {
            results
                .skipped
                .push("LLVM's code sinking: apt install llvm".into());
            continue;
        }
        eprintln!("measuring {group}/{name}");
        let mut command = Command::new(table_maker()?);
        command
            .args(["--json", name])
            .args(args.quick.then_some("--quick"));
        let json = process::output(&mut command)?;
        results.tables.push(serde_json::from_str(&json)?);
    }
    Ok(())
}

/// The package's binary, built along with its benchmarks: built alone, its dependencies would have
/// other features, and Cranelift would be compiled once more.
fn table_maker() -> Result<PathBuf> {
    process::run(cargo_bench().args(["--no-run", "--quiet"]))?;
    workspace::release_binary(PACKAGE)
}

fn cargo_bench() -> Command {
    let mut cargo = workspace::cargo();
    cargo.args(["bench", "--package", PACKAGE, "--bench", "*"]);
    cargo
}

/// A key that puts `a/20` before `a/100`.
fn natural_order(name: &str) -> Vec<(Option<u64>, String)> {
    name.split('/')
        .map(|part| (part.parse().ok(), part.to_owned()))
        .collect()
}

/// Criterion keeps each benchmark's latest figures in a folder named `new`.
fn collect(dir: &Path, found: &mut Vec<Micro>) -> Result<()> {
    let latest = dir.join("new");
    if latest.join("benchmark.json").is_file() {
        let read = |file| anyhow::Ok(serde_json::from_str(&files::read(&latest.join(file))?)?);
        let micro = parse_micro(&read("benchmark.json")?, &read("estimates.json")?);
        found.push(micro.with_context(|| format!("cannot understand {}", latest.display()))?);
        return Ok(());
    }
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, found)?;
        }
    }
    Ok(())
}

fn parse_micro(benchmark: &Value, estimates: &Value) -> Option<Micro> {
    let median = &estimates["median"];
    let bound = |which| median["confidence_interval"][which].as_f64();
    Some(Micro {
        name: benchmark["full_id"].as_str()?.into(),
        nanoseconds: median["point_estimate"].as_f64()?,
        interval: [bound("lower_bound")?, bound("upper_bound")?],
        elements: benchmark["throughput"]["Elements"].as_u64(),
    })
}
