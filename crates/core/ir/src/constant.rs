//! Constants. They are values without an instruction, so no pass has to place them.

use crate::{HeapRef, Shape, Type};

/// A value known at compile time. Floats are compared by their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Const {
    /// True or false.
    Bool(bool),
    /// An integer or a pointer, sign-extended from its type's width. See [`Const::int`].
    Int(Type, i64),
    /// The bits of a double.
    F64(u64),
    /// The little-endian bytes of a vector.
    Vector(Type, [u8; 16]),
    /// A tagged value that is neither an object nor a box, such as nil.
    Immediate(u64),
    /// A tagged reference to an object.
    Heap(HeapRef),
}

impl Const {
    /// `value` wrapped to the width of `ty`.
    pub const fn int(ty: Type, value: i64) -> Self {
        let unused = match ty.int_bits() {
            Some(bits) => 64 - bits,
            None => 0,
        };
        Self::Int(ty, value << unused >> unused)
    }

    /// The double `value`.
    pub const fn f64(value: f64) -> Self {
        Self::F64(value.to_bits())
    }

    /// Whether the type fits the variant, and an integer its type.
    pub(crate) fn is_well_formed(self) -> bool {
        match self {
            Self::Int(ty, value) => {
                (ty.is_int() || ty == Type::Ptr) && self == Self::int(ty, value)
            }
            Self::Vector(ty, _) => ty.lanes().is_some(),
            _ => true,
        }
    }

    /// The constant's type.
    pub const fn ty(self) -> Type {
        match self {
            Self::Bool(_) => Type::Bool,
            Self::Int(ty, _) | Self::Vector(ty, _) => ty,
            Self::F64(_) => Type::F64,
            Self::Immediate(_) | Self::Heap(_) => Type::Tagged,
        }
    }
}

/// What [`Op::ShapeOf`](crate::Op::ShapeOf) gives for an object of this shape.
impl From<Shape> for Const {
    fn from(shape: Shape) -> Self {
        Self::int(Type::I32, shape.0.into())
    }
}
