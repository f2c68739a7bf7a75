//! Names of things: those that a function owns, and those that the client gives meaning to.

use cranelift_entity::{EntityRef, packed_option::ReservedValue};
use scuttle_traits::{BlockId, InstId, StateId, ValueId};
use std::fmt;

macro_rules! entity {
    ($(#[$doc:meta])* $name:ident, $prefix:literal $(, $id:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            /// The entity with this number. It means something only in the function that made it.
            #[inline]
            pub const fn from_u32(number: u32) -> Self {
                Self(number)
            }

            /// Its number. A function counts each kind of entity from zero.
            #[inline]
            pub const fn as_u32(self) -> u32 {
                self.0
            }

            /// The position in a table that has a row for each entity of this kind.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl EntityRef for $name {
            #[inline]
            fn new(index: usize) -> Self {
                debug_assert!(index < u32::MAX as usize);
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl ReservedValue for $name {
            #[inline]
            fn reserved_value() -> Self {
                Self(u32::MAX)
            }

            #[inline]
            fn is_reserved_value(&self) -> bool {
                self.0 == u32::MAX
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
        $(
        impl From<$name> for $id {
            #[inline]
            fn from(entity: $name) -> Self {
                Self::from_raw(entity.0)
            }
        }
        impl From<$id> for $name {
            #[inline]
            fn from(id: $id) -> Self {
                Self(id.raw())
            }
        }
        )?
    };
}

entity! {
    /// A basic block.
    Block, "b", BlockId
}
entity! {
    /// An instruction.
    Inst, "i", InstId
}
entity! {
    /// A constant, a block parameter or the result of an instruction.
    Value, "v", ValueId
}
entity! {
    /// The description of one interpreter frame.
    FrameState, "s", StateId
}
entity! {
    /// A removed object. Each exit that reaches it has its own description under this name.
    VirtualId, "o"
}
entity! {
    /// One copy of a source function within the compiled function.
    InlineId, "in"
}

impl InlineId {
    /// The function being compiled.
    pub const ROOT: Self = Self(0);
}

/// The client's name for a source function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub u32);

/// The client's name for a place in a source function, such as a bytecode index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u32);

/// The client's name for an object's layout. [`Op::ShapeOf`](crate::Op::ShapeOf) gives these bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shape(pub u32);

/// The client's name for a place that allocates or calls. Copies of an instruction share it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub u32);

/// The client's name for an object that exists at compile time. Unequal names are distinct objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HeapRef(pub u32);

/// The client's code for why an exit is taken. The exit of a [call](crate::Call) reports zero, so
/// a client that has those gives its guards other codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reason(pub u32);

/// Where an instruction comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The inlined copy that it is part of.
    pub inline: InlineId,
    /// Its place in that copy's source function.
    pub position: Position,
}

impl Origin {
    /// A place in the function being compiled.
    pub const fn root(position: Position) -> Self {
        Self {
            inline: InlineId::ROOT,
            position,
        }
    }
}

impl Default for Origin {
    fn default() -> Self {
        Self::root(Position(0))
    }
}
