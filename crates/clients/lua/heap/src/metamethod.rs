//! The fields of a metatable that have a meaning.

use crate::Str;

macro_rules! metamethods {
    ($($variant:ident $name:literal)*) => {
        /// A field of a metatable that the language or the library consults.
        #[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
        #[repr(u8)]
        pub enum Metamethod {
            $(#[doc = concat!("`", $name, "`.")] $variant,)*
        }

        impl Metamethod {
            /// Every field, in the order of `field as usize`.
            pub const ALL: &[Metamethod] = &[$(Metamethod::$variant),*];

            /// The field's key, with its underscores.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Metamethod::$variant => $name,)*
                }
            }
        }
    };
}

metamethods! {
    Index "__index" NewIndex "__newindex" Gc "__gc" Mode "__mode" Len "__len" Eq "__eq"
    Add "__add" Sub "__sub" Mul "__mul" Mod "__mod" Pow "__pow" Div "__div" IDiv "__idiv"
    BAnd "__band" BOr "__bor" BXor "__bxor" Shl "__shl" Shr "__shr" Unm "__unm" BNot "__bnot"
    Lt "__lt" Le "__le" Concat "__concat" Call "__call" Close "__close"
    ToString "__tostring" Name "__name" Metatable "__metatable" Pairs "__pairs"
}

impl Metamethod {
    #[inline(always)]
    pub(crate) const fn bit(self) -> u32 {
        1 << self as u32
    }

    /// The bit that a key list sets when it has `key`, or zero for an ordinary key.
    pub(crate) fn bit_of(key: Str) -> u32 {
        let name = key.as_bytes();
        if !name.starts_with(b"__") {
            return 0;
        }
        let found = Metamethod::ALL
            .iter()
            .find(|field| field.name().as_bytes() == name);
        found.map_or(0, |field| field.bit())
    }
}
