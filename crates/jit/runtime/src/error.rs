//! Why code is not installed.

use std::io;

/// The system gave no memory for code, or would not make it executable.
#[derive(Debug, thiserror::Error)]
#[error("no executable memory for code: {0}")]
pub struct MemoryError(pub io::Error);

/// Why an [`Attempt`](crate::Attempt) did not install its code. The client goes on interpreting.
#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    /// There is no executable memory.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// Something that the code assumes stopped being true while it was compiled.
    #[error("an assumption broke during compilation")]
    AssumptionBroken,
    /// The unit was dropped while its code was compiled.
    #[error("the unit was dropped during compilation")]
    UnitDropped,
}

impl InstallError {
    /// A short name for the kind of failure, under which failures can be counted.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Memory(_) => "backend",
            Self::AssumptionBroken => "assumption-broken",
            Self::UnitDropped => "unit-dropped",
        }
    }
}
