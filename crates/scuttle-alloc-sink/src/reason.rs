//! Why an allocation had its fate.

use core::fmt;

/// Why an object has to exist, or that it need not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// Only exits could see it, and they describe it.
    NeverEscapes,
    /// An instruction needs the object itself.
    Escapes,
    /// It is stored in an object that exists.
    Stored,
    /// An element is accessed at an index that is not a constant within the array.
    VariableIndex,
    /// Its length is not a constant up to [`Options::max_fields`](crate::Options::max_fields).
    VariableLength,
    /// More than [`Options::max_fields`](crate::Options::max_fields) of its fields are written.
    TooManyFields,
    /// Two fields that share memory are accessed.
    Overlap,
    /// It meets an existing object, or some other value, at a merge.
    MergesWithOther,
    /// It meets an object of another shape or length at a merge.
    MergesWithOtherShape,
    /// It has escaped on another path to a merge, and is used after that.
    EscapedOnOtherPath,
    /// Two references are one object on some paths to a merge, and two on others.
    MergesWithAlias,
    /// Nothing may be allocated at the place where it would be needed.
    Barred,
    /// Exits would have to describe too many objects.
    TooManyDescriptions,
    /// The analysis reached a limit on its work.
    OverBudget,
    /// The rewrite was refused fuel.
    OutOfFuel,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NeverEscapes => "never escapes",
            Self::Escapes => "escapes",
            Self::Stored => "is stored in an existing object",
            Self::VariableIndex => "is accessed at a variable index",
            Self::VariableLength => "has no small constant length",
            Self::TooManyFields => "has too many fields",
            Self::Overlap => "is accessed through overlapping fields",
            Self::MergesWithOther => "merges with a value that is not a removed object",
            Self::MergesWithOtherShape => "merges with an object of another shape",
            Self::EscapedOnOtherPath => "has escaped on another path to a merge",
            Self::MergesWithAlias => "has a second reference on only some paths to a merge",
            Self::Barred => "is needed where nothing may be allocated",
            Self::TooManyDescriptions => "would make exits too large",
            Self::OverBudget => "is beyond the budget of the analysis",
            Self::OutOfFuel => "was refused fuel",
        })
    }
}
