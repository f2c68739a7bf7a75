//! What the pass says about an allocation.

use core::fmt;

/// Why an allocation was tenured or kept young.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It is stored in an old allocation.
    StoredInOld,
    /// It is stored in a merge that only gives old objects.
    StoredInOldMerge,
    /// It is stored in an array that was loaded from an old object.
    StoredInOldArray,
    /// It is an input of a merge that is stored in an old object.
    MergedIntoStore,
    /// It is stored in a merge of old objects with others.
    StoredInMixedMerge,
    /// The IR says that its space cannot change.
    Fixed,
    /// The fuel ran out.
    OutOfFuel,
}

impl Reason {
    /// A short name for counting, of the form `pretenure.*`, if the reason is one for tenuring.
    pub const fn rewrite(self) -> Option<&'static str> {
        match self {
            Self::StoredInOld => Some(REWRITES[0]),
            Self::StoredInOldMerge => Some(REWRITES[1]),
            Self::StoredInOldArray => Some(REWRITES[2]),
            Self::MergedIntoStore => Some(REWRITES[3]),
            Self::StoredInMixedMerge | Self::Fixed | Self::OutOfFuel => None,
        }
    }
}

/// Every name that [`Reason::rewrite`] gives.
pub const REWRITES: &[&str] = &[
    "pretenure.stored",
    "pretenure.stored-in-merge",
    "pretenure.stored-in-array",
    "pretenure.merged",
];

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StoredInOld => "it is stored in an old object",
            Self::StoredInOldMerge => "it is stored in one of several objects that are all old",
            Self::StoredInOldArray => "it is stored in an array of an old object",
            Self::MergedIntoStore => "it reaches a merge that is stored in an old object",
            Self::StoredInMixedMerge => "it is stored in an object that is old on some paths only",
            Self::Fixed => "its space is fixed",
            Self::OutOfFuel => "the fuel ran out",
        })
    }
}
