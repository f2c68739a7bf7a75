//! Running the benchmarks of the `benches` package, and collecting what they leave.

use super::{
    Args,
    results::{Comparison, Micro, Results},
};
use crate::{process, workspace};
use anyhow::{Context, Result};
use serde_json::Value;
use std::{fs, io, path::Path, process::Command};

pub fn run(args: &Args, dir: &Path, results: &mut Results) -> Result<()> {
    let (home, tables) = (dir.join("criterion"), dir.join("tables"));
    for stale in [&home, &tables] {
        if stale.exists() {
            fs::remove_dir_all(stale)?;
        }
        fs::create_dir_all(stale)?;
    }
    if process::output(Command::new("opt").arg("--version")).is_err() {
        results
            .skipped
            .push("LLVM's sinking: apt install llvm".into());
    }

    let (warm_up, seconds) = if args.quick {
        ("0.03", "0.1")
    } else {
        ("0.3", "1")
    };
    let mut cargo = workspace::cargo();
    cargo.args([
        "bench",
        "--package",
        "scuttle-benches",
        "--bench",
        "*",
        "--",
    ]);
    cargo.args([
        "--noplot",
        "--output-format",
        "bencher",
        "--nresamples",
        "2000",
        "--sample-size",
        "10",
    ]);
    cargo.args(["--warm-up-time", warm_up, "--measurement-time", seconds]);
    cargo.args(&args.filter).stdout(io::stderr());
    cargo
        .env("CRITERION_HOME", &home)
        .env("SCUTTLE_BENCH_TABLES", &tables);
    if args.quick {
        cargo.env("SCUTTLE_BENCH_QUICK", "1");
    }
    process::run(&mut cargo)?;

    collect(&home, &mut results.micro)?;
    results
        .micro
        .sort_by_key(|micro| natural_order(&micro.name));
    for path in workspace::files(&tables, "tsv")? {
        results.tables.push(parse_table(&workspace::read(&path)?));
    }
    Ok(())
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
        let read = |file| anyhow::Ok(serde_json::from_str(&workspace::read(&latest.join(file))?)?);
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

/// Lines that start with `#` are the title and a note; the others are a header and rows.
fn parse_table(text: &str) -> Comparison {
    let mut comments = text
        .lines()
        .filter_map(|line| line.strip_prefix('#'))
        .map(str::trim);
    let lines = text
        .lines()
        .filter(|line| !line.starts_with('#') && !line.is_empty());
    let mut rows = lines.map(|line| line.split('\t').map(String::from).collect());
    Comparison {
        title: comments.next().unwrap_or_default().into(),
        note: comments.collect::<Vec<_>>().join(" "),
        header: rows.next().unwrap_or_default(),
        rows: rows.collect(),
    }
}
