//! What can go wrong, and how it is printed.

use std::error::Error;
use std::fmt::{self, Display, Formatter};
use std::io;

/// A reason why a script was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompileError {
    /// Counted from 1.
    pub line: u32,
    /// Where on that line.
    pub place: Place,
    /// What is wrong, as a sentence.
    pub message: String,
}

/// What a [`CompileError`] points at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The token with this text.
    Token(String),
    /// The end of the script.
    End,
    /// Text that is not a token.
    Text,
}

impl Display for CompileError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "[line {}] Error", self.line)?;
        match &self.place {
            Place::Token(text) => write!(f, " at '{text}'")?,
            Place::End => write!(f, " at end")?,
            Place::Text => {}
        }
        write!(f, ": {}", self.message)
    }
}

impl Error for CompileError {}

/// Why a program stopped early.
#[derive(Debug)]
pub enum RunError {
    /// A runtime error of Lox.
    Program {
        /// What is wrong, as a sentence.
        message: String,
        /// The calls in progress, innermost first.
        trace: Vec<TraceLine>,
    },
    /// What it printed could not be written.
    Output(io::Error),
}

/// One call in a stack trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceLine {
    /// The line that it was running.
    pub line: u32,
    /// The function's name, or `None` for the top level.
    pub function: Option<String>,
}

/// How many calls are printed at each end of a stack trace.
const TRACE_END: usize = 32;

impl Display for RunError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output(error) => write!(f, "Could not write the output: {error}."),
            Self::Program { message, trace } => {
                f.write_str(message)?;
                let (inner, rest) = trace.split_at(trace.len().min(TRACE_END));
                let (omitted, outer) = rest.split_at(rest.len().saturating_sub(TRACE_END));
                for call in inner {
                    write!(f, "\n{call}")?;
                }
                if !omitted.is_empty() {
                    write!(f, "\n... {} more ...", omitted.len())?;
                }
                for call in outer {
                    write!(f, "\n{call}")?;
                }
                Ok(())
            }
        }
    }
}

impl Error for RunError {}

impl Display for TraceLine {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.function {
            Some(name) => write!(f, "[line {}] in {name}()", self.line),
            None => write!(f, "[line {}] in script", self.line),
        }
    }
}
