//! Why compiled code is left.

use scuttle_ir::FunctionId;

/// Why compiled code is left, which decides what the exit means for the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// Something happened that the operation's feedback had not seen, and now will. Code that keeps
    /// exiting so is compiled again, and in the end without speculating on the operation.
    Unseen,
    /// Something failed that feedback does not record, so the next code does not speculate on it.
    Presumed,
    /// A call gave a status that the code does not accept.
    Refused,
    /// A [fallback path](crate::Assembler::count_fallback) has run often. If the operation's feedback
    /// has changed since, the code is compiled again.
    Fallback,
    /// The code covers no more, and new code would not either. If that is frequent, it is rested.
    Finished,
    /// The client has asked for attention. Code that keeps exiting so is compiled again, once, so that the
    /// operation [can tell](crate::Builder::has_failed_before) and attend by a call.
    Interrupt,
    /// As `Finished`, with words of the client's for a trace.
    Other(&'static str),
}

impl Cause {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::Unseen => "a type, shape or branch that had not been seen",
            Self::Presumed => "a rare case that the code leaves out",
            Self::Refused => "another number of results",
            Self::Fallback => "a fallback path that has run often",
            Self::Finished => "a case that only the interpreter has",
            Self::Interrupt => "an interrupt",
            Self::Other(words) => words,
        }
    }
}

/// What the reason of an exit stands for. Its frames may be at an earlier operation, even one of a
/// caller, so they do not tell which operation failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Blame {
    pub cause: Cause,
    pub function: FunctionId,
    pub position: usize,
}
