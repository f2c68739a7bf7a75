//! Names of things: those that a function owns, and those that the client gives meaning to.

use cranelift_entity::entity_impl;
use scuttle_traits::{BlockId, InstId, StateId, ValueId};

macro_rules! entity {
    ($(#[$doc:meta])* $name:ident, $prefix:literal $(, $id:ident)?) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);

        impl $name {
            /// The position in a table that has a row for each entity of this kind.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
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

/// The client's name for a place that allocates. Copies of an instruction share it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Site(pub u32);

/// The client's name for an object that exists at compile time. Unequal names are distinct objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HeapRef(pub u32);

/// The client's code for why an exit is taken.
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
