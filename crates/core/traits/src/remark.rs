//! What a pass says about its decisions.

use crate::InstId;
use core::fmt;

/// What became of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fate {
    /// It no longer runs in compiled code.
    Removed,
    /// It runs later, on fewer paths or both.
    Moved,
    /// It allocates in the old space.
    Tenured,
    /// It is as it was.
    Kept,
}

impl fmt::Display for Fate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Removed => "removed",
            Self::Moved => "moved",
            Self::Tenured => "tenured",
            Self::Kept => "kept",
        })
    }
}

/// One decision and its reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark<Reason> {
    /// The instruction that was decided on.
    pub subject: InstId,
    /// The decision.
    pub fate: Fate,
    /// Why.
    pub reason: Reason,
    /// The instruction that forced the decision, such as the use through which an object escapes.
    pub cause: Option<InstId>,
}

impl<Reason> Remark<Reason> {
    /// A remark with no instruction to blame.
    pub const fn new(subject: InstId, fate: Fate, reason: Reason) -> Self {
        Self {
            subject,
            fate,
            reason,
            cause: None,
        }
    }

    /// This remark, blaming `cause`.
    #[must_use]
    pub const fn with_cause(mut self, cause: InstId) -> Self {
        self.cause = Some(cause);
        self
    }
}
