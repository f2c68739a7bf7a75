//! What the pass says about an instruction.

use core::fmt;
use scuttle_traits::Fate;

/// Why an instruction was moved, or kept although its block has no use for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It went to a later block.
    Sunk,
    /// It reads memory, and went to a later block past code that cannot write that memory.
    SunkLoad,
    /// It went to a new block on an edge.
    SunkOntoEdge,
    /// Copies of it went to cold places.
    Duplicated,
    /// The exits that need it compute it.
    Deferred,
    /// What it reads may be written on the way.
    Overwritten,
    /// It cannot pass a possible collection.
    Collection,
    /// It would enter a loop.
    Loop,
    /// Its operands would need more registers than its results do.
    Pressure,
    /// The fuel ran out.
    OutOfFuel,
}

/// Every name that [`Reason::rewrite`] gives.
pub const REWRITES: &[&str] = &[
    "code-sink.sink",
    "code-sink.load",
    "code-sink.split-edge",
    "code-sink.duplicate",
    "code-sink.defer",
];

impl Reason {
    /// A short name for counting, of the form `code-sink.*`, if the instruction was not kept.
    pub const fn rewrite(self) -> Option<&'static str> {
        match self {
            Self::Sunk => Some(REWRITES[0]),
            Self::SunkLoad => Some(REWRITES[1]),
            Self::SunkOntoEdge => Some(REWRITES[2]),
            Self::Duplicated => Some(REWRITES[3]),
            Self::Deferred => Some(REWRITES[4]),
            _ => None,
        }
    }

    pub(crate) const fn fate(self) -> Fate {
        match self {
            Self::Deferred => Fate::Removed,
            _ if self.rewrite().is_some() => Fate::Moved,
            _ => Fate::Kept,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Sunk => "only later blocks use it",
            Self::SunkLoad => "only later blocks use it, and nothing on the way writes its memory",
            Self::SunkOntoEdge => "only one edge leads to its uses",
            Self::Duplicated => "only cold blocks use it, so each has its own copy",
            Self::Deferred => "only exits use it, and they compute it",
            Self::Overwritten => "its memory may be written before it is used",
            Self::Collection => "the collector may run before it is used",
            Self::Loop => "it is used in a loop",
            Self::Pressure => "moving it would lengthen more live ranges than it shortens",
            Self::OutOfFuel => "the fuel ran out",
        })
    }
}
