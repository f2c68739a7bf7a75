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
    /// The code covers no more, and new code would not either.
    Finished,
    /// The client has asked for attention, or the native stack is low.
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
            Self::Finished => "the code ends here, or an error is passing",
            Self::Interrupt => "an interrupt, or a low stack",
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
