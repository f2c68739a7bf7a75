//! Why there is no code.

use scuttle_ir::Inst;
use scuttle_runtime::MemoryError;

/// A failure to compile or install a function.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The host has no back end, or its processor lacks something that compiled code needs.
    #[error("this host is not supported: {0}")]
    Host(String),
    /// The instruction is valid IR, but has no machine code.
    #[error("{inst} cannot be lowered: {why}")]
    #[non_exhaustive]
    Unsupported {
        /// The instruction.
        inst: Inst,
        /// What is wrong with it.
        why: &'static str,
    },
    /// The function has exits, and the options do not say where they resume.
    #[error("the function has exits but no resume address")]
    NoResume,
    /// The exits or the positions cannot be encoded.
    #[error(transparent)]
    Tables(#[from] scuttle_deopt::EncodeError),
    /// More values meet in one place than machine code can pass.
    #[error("{count} {what} are more than the limit of {limit}")]
    #[non_exhaustive]
    TooMany {
        /// What they are: the parameters or the results of a function or a call.
        what: &'static str,
        /// How many there are. A two-word value counts twice.
        count: usize,
        /// How many there may be.
        limit: usize,
    },
    /// The function is beyond one of Cranelift's limits.
    #[error("Cranelift refused the function: {0}")]
    Limit(String),
    /// The system gave no memory, or would not make it executable.
    #[error("no executable memory for code: {0}")]
    Memory(std::io::Error),
}

/// Not derived: the message has the cause, and a report of sources would say it twice.
impl From<MemoryError> for Error {
    fn from(MemoryError(error): MemoryError) -> Self {
        Self::Memory(error)
    }
}

/// Why the operation being emitted has no machine code.
pub(crate) enum Refusal {
    Unsupported(&'static str),
    Limit(Error),
}

impl Refusal {
    /// The error, if the operation is `inst`.
    pub fn at(self, inst: Inst) -> Error {
        match self {
            Self::Unsupported(why) => Error::Unsupported { inst, why },
            Self::Limit(error) => error,
        }
    }
}
