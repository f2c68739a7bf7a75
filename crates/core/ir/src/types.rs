//! The types of values.

use crate::keywords::keywords;

keywords! {
    /// The type of a value.
    Type {
        /// True or false.
        Bool = "bool",
        /// An 8-bit integer.
        I8 = "i8",
        /// A 16-bit integer.
        I16 = "i16",
        /// A 32-bit integer.
        I32 = "i32",
        /// A 64-bit integer.
        I64 = "i64",
        /// A double.
        F64 = "f64",
        /// An address that the collector does not trace.
        Ptr = "ptr",
        /// The client's own value: an object, a box or an immediate, in one or two words.
        Tagged = "tagged",
        /// Four floats.
        F32x4 = "f32x4",
        /// Two doubles.
        F64x2 = "f64x2",
        /// Four 32-bit integers.
        I32x4 = "i32x4",
    }
}

impl Type {
    /// The width of an integer type.
    #[inline]
    pub const fn int_bits(self) -> Option<u32> {
        match self {
            Self::I8 => Some(8),
            Self::I16 => Some(16),
            Self::I32 => Some(32),
            Self::I64 => Some(64),
            _ => None,
        }
    }

    /// Whether this is a scalar integer type.
    #[inline]
    pub const fn is_int(self) -> bool {
        self.int_bits().is_some()
    }

    /// Whether this is `f64` or a vector of floats.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F64 | Self::F32x4 | Self::F64x2)
    }

    /// For a vector, its number of lanes and the scalar type that a lane is read and written as.
    pub const fn lanes(self) -> Option<(u8, Type)> {
        match self {
            Self::F32x4 => Some((4, Self::F64)),
            Self::F64x2 => Some((2, Self::F64)),
            Self::I32x4 => Some((4, Self::I32)),
            _ => None,
        }
    }

    /// The most bytes that a value of this type takes in memory, in any object model.
    pub const fn largest_size(self) -> u32 {
        match self {
            Self::Bool | Self::I8 => 1,
            Self::I16 => 2,
            Self::I32 => 4,
            Self::I64 | Self::F64 | Self::Ptr => 8,
            Self::Tagged | Self::F32x4 | Self::F64x2 | Self::I32x4 => 16,
        }
    }

    /// Whether a value of this type can be boxed, and so stand in a frame state.
    pub const fn is_boxable(self) -> bool {
        matches!(self, Self::Bool | Self::I64 | Self::F64) || self.lanes().is_some()
    }
}
