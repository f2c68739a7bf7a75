//! The `lox` command.

#![forbid(unsafe_code)]

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Parser;
use scuttle_lox::{RunError, Vm};

/// An interpreter for the Lox language
#[derive(Parser)]
#[command(name = "lox", version)]
struct CommandLine {
    /// The program to run
    script: PathBuf,
}

/// The exit statuses, which are those of `sysexits.h`.
enum Failure {
    Usage = 64,
    Compile = 65,
    Runtime = 70,
    InputOutput = 74,
}

fn main() -> ExitCode {
    let outcome = match CommandLine::try_parse() {
        Ok(command_line) => run(&command_line.script),
        Err(error) => {
            error.print().ok();
            if error.use_stderr() {
                Err(Failure::Usage)
            } else {
                Ok(())
            }
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => ExitCode::from(failure as u8),
    }
}

fn run(script: &Path) -> Result<(), Failure> {
    let program = scuttle_lox::compile(&read(script)?).map_err(|errors| {
        errors.iter().for_each(report);
        Failure::Compile
    })?;
    let stdout = io::stdout().lock();
    let output: Box<dyn Write> = if stdout.is_terminal() {
        Box::new(stdout)
    } else {
        Box::new(BufWriter::new(stdout))
    };
    Vm::new(program, output)
        .run()
        .map_err(|error| match &error {
            RunError::Program { .. } => {
                report(&error);
                Failure::Runtime
            }
            RunError::Output(cause) => {
                // Whoever closed the pipe, as `head` does, wants no more output of any kind.
                if cause.kind() != io::ErrorKind::BrokenPipe {
                    report(&error);
                }
                Failure::InputOutput
            }
        })
}

fn read(script: &Path) -> Result<String, Failure> {
    let name = script.display();
    let bytes = std::fs::read(script).map_err(|error| {
        report(format!("Could not open file \"{name}\": {error}."));
        Failure::InputOutput
    })?;
    String::from_utf8(bytes).map_err(|error| {
        let (valid, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
        let cause = if let ([], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) = (valid, rest) {
            "it starts with the byte order mark of UTF-16".to_owned()
        } else {
            let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
            format!("line {line} has the invalid byte {:#04x}", rest[0])
        };
        report(format!("File \"{name}\" is not UTF-8: {cause}."));
        Failure::Compile
    })
}

/// Prints an error message. Unlike `eprintln!`, it does not panic if standard error is closed.
fn report(message: impl Display) {
    let line = format!("{message}\n");
    io::stderr().write_all(line.as_bytes()).ok();
}
