//! The size of a client's values.

use scuttle_ir::Type;

/// The words of a tagged value. With one-word values the second is zero.
pub type TaggedBits = [u64; 2];

/// The size of a tagged value. There will be no others, as [`TaggedBits`] has two words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// 64 bits.
    OneWord,
    /// 128 bits.
    TwoWords,
}

impl Width {
    /// 1 or 2.
    pub const fn words(self) -> usize {
        match self {
            Self::OneWord => 1,
            Self::TwoWords => 2,
        }
    }

    /// How many bytes a value of `ty` takes in memory.
    pub const fn size_of(self, ty: Type) -> u32 {
        match ty {
            Type::Tagged => 8 * self.words() as u32,
            _ => ty.largest_size(),
        }
    }

    /// How many 64-bit words hold a value of `ty` at an entry or an exit.
    pub const fn words_of(self, ty: Type) -> usize {
        self.size_of(ty).div_ceil(8) as usize
    }

    /// How many machine registers hold a value of `ty`.
    pub const fn registers(self, ty: Type) -> usize {
        match ty {
            Type::Tagged => self.words(),
            _ => 1,
        }
    }
}
