//! The measurements that criterion cannot make. Build them with `--release`.

use anyhow::Result;
use clap::{Parser, Subcommand};
use peak_alloc::PeakAlloc;
use scuttle_benches::{llvm, registers, scaling};
use std::io::{Write, stdout};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

#[derive(Parser)]
#[command(about)]
struct Arguments {
    /// Repeat each measurement less often.
    #[arg(long, global = true)]
    quick: bool,
    /// Print the table as JSON.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    measurement: Measurement,
}

#[derive(Subcommand)]
enum Measurement {
    /// Time and memory for ten times the input, for every pass on every shape.
    Scaling {
        /// Only the rows whose name, `pass/shape`, contains this.
        #[arg(default_value = "")]
        filter: String,
    },
    /// Code sinking beside LLVM's.
    Llvm {
        /// LLVM's `opt` program.
        #[arg(long, default_value = "opt")]
        opt: String,
    },
    /// Live values across a loop and native run time, with code sinking off and on.
    Registers,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let rounds = if arguments.quick { 2 } else { 7 };
    let table = match &arguments.measurement {
        Measurement::Scaling { filter } => scaling::run(filter, rounds, &ALLOCATOR),
        Measurement::Llvm { opt } => llvm::run(opt, rounds)?,
        Measurement::Registers => registers::run(rounds)?,
    };
    if arguments.json {
        writeln!(stdout(), "{}", serde_json::to_string(&table)?)?;
    } else {
        write!(stdout(), "{table}")?;
    }
    Ok(())
}
