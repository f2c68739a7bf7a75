//! The options that several commands have.

use std::path::PathBuf;

use clap::Args;
use scuttle::Pass;

/// What the optimizer does, and says about it.
#[derive(Args)]
pub struct Optimizing {
    /// Leave out these passes
    #[arg(long, value_name = "PASS,...", value_delimiter = ',')]
    pub disable: Vec<Pass>,

    /// Make only the first N optional rewrites, to find a bad one by bisection
    #[arg(long, value_name = "N")]
    pub fuel: Option<u64>,

    /// Say what became of each allocation and why, and where compiled code is slow, on standard error
    #[arg(long)]
    pub remarks: bool,

    /// Write a web page to FILE, with the IR after each pass beside the source
    #[arg(long, value_name = "FILE")]
    pub explain: Option<PathBuf>,
}

impl Optimizing {
    pub fn wants_remarks(&self) -> bool {
        self.remarks || self.explain.is_some()
    }

    pub fn options(&self) -> scuttle::Options {
        let options = scuttle::Options::default()
            .with_disabled(self.disable.iter().copied())
            .with_remarks(self.wants_remarks());
        match self.fuel {
            Some(rewrites) => options.with_fuel(rewrites).with_rewrite_counts(true),
            None => options,
        }
    }
}

/// What is said about compiled code as it runs.
#[derive(Args, Default)]
pub struct Watching {
    /// Print each exit from compiled code to standard error
    #[arg(long)]
    pub trace_deopt: bool,

    /// Sample the run, and write its stacks to FILE, folded as flame graph tools read them
    #[arg(long, value_name = "FILE")]
    pub profile: Option<PathBuf>,

    /// Name compiled code for `perf`, in /tmp/perf-PID.map
    #[arg(long)]
    pub perf_map: bool,
}
