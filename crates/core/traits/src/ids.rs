//! Dense ids. They are ours, not a trait, because the orphan rule would stop you from
//! implementing an id trait on another crate's types.

use core::fmt;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        ///
        /// Passes keep tables that are as long as the largest id, so ids should be small.
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The id with this index.
            ///
            /// # Panics
            /// If `index` does not fit in 32 bits.
            #[inline]
            pub const fn new(index: usize) -> Self {
                assert!(index <= u32::MAX as usize, "an id has 32 bits");
                Self(index as u32)
            }

            /// The id with this index.
            #[inline]
            pub const fn from_raw(index: u32) -> Self {
                Self(index)
            }

            /// The index, for looking up a table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }

            /// The index, as it is stored.
            #[inline]
            pub const fn raw(self) -> u32 {
                self.0
            }
        }

        impl From<usize> for $name {
            #[inline]
            fn from(index: usize) -> Self {
                Self::new(index)
            }
        }

        impl index_vec::Idx for $name {
            #[inline]
            fn from_usize(index: usize) -> Self {
                Self::new(index)
            }

            #[inline]
            fn index(self) -> usize {
                self.index()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

id! {
    /// A basic block.
    BlockId, "b"
}
id! {
    /// An instruction.
    InstId, "i"
}
id! {
    /// An SSA value.
    ValueId, "v"
}
id! {
    /// A frame state.
    StateId, "s"
}

/// The name of a removed object. Each exit that reaches it has its own description of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub u32);
