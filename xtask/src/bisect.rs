//! `cargo xtask bisect`: finds the rewrite that changes a program's output.

use crate::{files, lua::Stats, process, workspace};
use anyhow::{Result, ensure};
use std::{ffi::OsString, path::PathBuf, process::Command};

/// No run makes this many rewrites.
const MOST_FUEL: u64 = 1 << 32;

#[derive(clap::Args)]
pub struct Args {
    /// Use this binary instead of building one
    #[arg(long, value_name = "FILE")]
    scuttle: Option<PathBuf>,
    /// What follows `scuttle lua`: options, the script and its arguments
    #[arg(
        value_name = "ARG",
        required = true,
        trailing_var_arg = true,
        allow_hyphen_values = true
    )]
    words: Vec<OsString>,
}

struct Program<'a> {
    scuttle: PathBuf,
    words: &'a [OsString],
}

pub fn run(args: &Args) -> Result<()> {
    let program = Program {
        scuttle: workspace::scuttle(args.scuttle.as_deref())?,
        words: &args.words,
    };
    let expected = program.outcome(&["--no-jit"])?;
    let differs = |fuel: u64| Ok(program.outcome(&["--fuel", &fuel.to_string()])? != expected);
    ensure!(
        program.outcome(&["--no-jit"])? == expected,
        "the program's output varies from run to run"
    );
    ensure!(
        differs(MOST_FUEL)?,
        "the program does the same with and without --no-jit"
    );
    ensure!(
        !differs(0)?,
        "the program differs even with --fuel 0: look at the translator, the back end or the exits"
    );
    let culprit = first_bad(differs)?;
    let last_good = culprit - 1;
    println!(
        "rewrite {culprit} changes the output: compare --fuel {last_good} with --fuel {culprit}"
    );
    // A run that crashes writes no statistics.
    if let Some((before, after)) = program.stats(last_good)?.zip(program.stats(culprit)?) {
        let count = |stats: &Stats, kind| stats.get(&format!("rewrites.{kind}"));
        let is_new = |&kind: &_| count(&before, kind) < count(&after, kind);
        for kind in after.keys_of("rewrites").filter(is_new) {
            println!("the second makes more of {kind}");
        }
    }
    Ok(())
}

/// A fuel that is bad while one less is not, given that 0 is good and [`MOST_FUEL`] is bad.
fn first_bad(mut is_bad: impl FnMut(u64) -> Result<bool>) -> Result<u64> {
    let (mut good, mut bad) = (0, 1);
    while bad < MOST_FUEL && !is_bad(bad)? {
        (good, bad) = (bad, bad * 2);
    }
    while bad - good > 1 {
        let middle = good.midpoint(bad);
        if is_bad(middle)? {
            bad = middle;
        } else {
            good = middle;
        }
    }
    Ok(bad)
}

impl Program<'_> {
    /// Whether it succeeds with `options`, and what it prints.
    fn outcome(&self, options: &[&str]) -> Result<(bool, String)> {
        let mut command = Command::new(&self.scuttle);
        let finished = process::measure(command.arg("lua").args(options).args(self.words))?;
        Ok((finished.succeeded(), finished.stdout))
    }

    fn stats(&self, fuel: u64) -> Result<Option<Stats>> {
        let path = workspace::output_dir("bisect")?.join("stats.json");
        files::write(&path, "")?;
        self.outcome(&[
            "--fuel",
            &fuel.to_string(),
            "--stats",
            &path.to_string_lossy(),
        ])?;
        Ok(Stats::take(&path).ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_ends_on_the_first_bad_rewrite() {
        for culprit in (1..70).chain([123_456, MOST_FUEL]) {
            assert_eq!(first_bad(|fuel| Ok(fuel >= culprit)).unwrap(), culprit);
        }
    }
}
