//! The values and addresses of the code being emitted.

use crate::TaggedBits;
use cranelift_codegen::ir;

/// An untagged value in the code being emitted: an integer, an address, a bool, a double or a
/// vector. An `i64` converts to a constant that takes the type of whatever it is combined with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub(crate) Source);

/// Values are ordered by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    Value(ir::Value),
    Constant(i64),
}

impl Word {
    /// The constant with these bits.
    pub const fn bits(bits: u64) -> Self {
        Self(Source::Constant(bits as i64))
    }

    /// The value, if it is a constant `i64`.
    pub const fn as_constant(self) -> Option<i64> {
        match self.0 {
            Source::Constant(constant) => Some(constant),
            Source::Value(_) => None,
        }
    }

    pub(crate) const fn of(value: ir::Value) -> Self {
        Self(Source::Value(value))
    }
}

impl From<i64> for Word {
    fn from(constant: i64) -> Self {
        Self(Source::Constant(constant))
    }
}

/// A tagged value in the code being emitted, as `i64` words in the order of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tagged(pub(crate) [Word; 2]);

impl Tagged {
    /// A value of a one-word model.
    pub fn one(word: impl Into<Word>) -> Self {
        Self::two(word, 0)
    }

    /// A value of a two-word model.
    pub fn two(first: impl Into<Word>, second: impl Into<Word>) -> Self {
        Self([first.into(), second.into()])
    }

    /// The first or only word.
    pub const fn first(self) -> Word {
        self.0[0]
    }

    /// The second word.
    pub const fn second(self) -> Word {
        self.0[1]
    }

    pub(crate) fn constant(bits: TaggedBits) -> Self {
        Self(bits.map(Word::bits))
    }
}

/// A place in memory. It costs nothing until [`Emitter::address`](crate::Emitter::address) computes it.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub(crate) base: Word,
    /// An index, and the bytes for each unit of it.
    pub(crate) index: Option<(Word, u32)>,
    pub(crate) offset: i32,
}
