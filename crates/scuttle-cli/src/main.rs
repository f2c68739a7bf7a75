//! The `scuttle` command.

mod flags;
mod lua;
mod output;
mod platform;
mod reporter;
mod sir;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing_subscriber::filter::Targets;

/// A speculative optimizer toolkit, with a Lua 5.4 client
#[derive(Parser)]
#[command(name = "scuttle", version)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a Lua 5.4 program
    Lua(lua::Options),
    /// Print the optimized IR of a .sir file
    Opt(sir::OptOptions),
    /// Compile a .sir file and run its first function on the small object model
    Run(sir::RunOptions),
}

fn main() -> ExitCode {
    platform::survive_closed_pipes();
    let words = lua::keep_equals_signs(std::env::args_os());
    let command = match CommandLine::try_parse_from(words) {
        Ok(command_line) => command_line.command,
        Err(error) => {
            error.print().ok();
            return if error.use_stderr() {
                ExitCode::FAILURE
            } else {
                ExitCode::SUCCESS
            };
        }
    };
    let outcome = start_logging().and_then(|()| match command {
        Command::Lua(options) => lua::run(&options),
        Command::Opt(options) => sir::opt(&options),
        Command::Run(options) => sir::run(&options),
    });
    outcome.unwrap_or_else(|error| {
        // Whoever closed the pipe, as `head` does, wants no more output of any kind.
        let cause = error
            .downcast_ref::<std::io::Error>()
            .map(std::io::Error::kind);
        if cause != Some(std::io::ErrorKind::BrokenPipe) {
            report(format!("{error:#}").as_bytes());
        }
        ExitCode::FAILURE
    })
}

/// The crates that write to the log.
const LOG_TARGETS: &[&str] = &[
    "scuttle_cranelift",
    "scuttle_frontend",
    "scuttle_lua_heap",
    "scuttle_lua_jit",
    "scuttle_pipeline",
    "scuttle_runtime",
];

/// Reads a level, or `target=level` pairs.
fn log_filter(text: &str) -> anyhow::Result<Targets> {
    let targets: Targets = text.parse()?;
    // The parser takes a misspelt level for a target, and a target selects by prefix.
    for (target, _) in &targets {
        let selects = |name: &&str| match target.split_once("::") {
            Some((first, _)) => first == *name,
            None => name.starts_with(target),
        };
        anyhow::ensure!(
            LOG_TARGETS.iter().any(selects),
            "`{target}` is neither a level (off, error, warn, info, debug, trace) nor a target ({})",
            LOG_TARGETS.join(", ")
        );
    }
    Ok(targets)
}

/// Writes the events that `SCUTTLE_LOG` selects to standard error.
fn start_logging() -> anyhow::Result<()> {
    use tracing_subscriber::{fmt, prelude::*};
    let Some(filter) = std::env::var_os("SCUTTLE_LOG") else {
        return Ok(());
    };
    let filter = filter.to_string_lossy();
    let targets =
        log_filter(&filter).map_err(|error| anyhow::anyhow!("SCUTTLE_LOG={filter}: {error}"))?;
    let output = fmt::layer().without_time().with_writer(std::io::stderr);
    Ok(tracing_subscriber::registry()
        .with(output)
        .with(targets)
        .try_init()?)
}

/// Prints an error message. Unlike `eprintln!`, it does not panic if standard error is closed.
fn report(message: &[u8]) {
    std::io::stderr()
        .write_all(&[b"scuttle: ", message, b"\n"].concat())
        .ok();
}
