//! Arithmetic, comparisons and conversions.

use crate::{Type, keywords::keywords};

keywords! {
    /// An operation on two values of one type, giving that type. Integers wrap; vectors work by
    /// lane. The payload of a NaN that arithmetic produces is unspecified.
    BinaryOp {
        /// Addition.
        Add = "add",
        /// Subtraction.
        Sub = "sub",
        /// Multiplication.
        Mul = "mul",
        /// The upper half of the signed product of two `i64`.
        MulHigh = "mul_high",
        /// The upper half of the unsigned product of two `i64`.
        UMulHigh = "umul_high",
        /// Float division, or signed division towards zero.
        Div = "div",
        /// The remainder of signed division towards zero.
        Rem = "rem",
        /// Unsigned division.
        UDiv = "udiv",
        /// Unsigned remainder.
        URem = "urem",
        /// Signed division towards minus infinity.
        FloorDiv = "floor_div",
        /// The remainder that has the divisor's sign.
        FloorMod = "floor_mod",
        /// Bitwise or logical and.
        And = "and",
        /// Bitwise or logical or.
        Or = "or",
        /// Bitwise or logical exclusive or.
        Xor = "xor",
        /// Left shift. Like every shift, it takes the amount modulo the width.
        Shl = "shl",
        /// Right shift that copies the sign.
        Shr = "shr",
        /// Right shift that brings in zeros.
        UShr = "ushr",
    }
}

impl BinaryOp {
    /// Whether the operation is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Add | Self::Sub | Self::Mul => {
                ty.is_int() || ty.is_float() || ty.lanes().is_some()
            }
            Self::Div => ty.is_int() || ty.is_float(),
            Self::And | Self::Or | Self::Xor => {
                ty.is_int() || matches!(ty, Type::Bool | Type::I32x4)
            }
            Self::MulHigh | Self::UMulHigh => matches!(ty, Type::I64),
            _ => ty.is_int(),
        }
    }

    /// Whether, on integers, the right operand must not be zero. Dividing the smallest integer
    /// by -1 is allowed, and wraps.
    pub const fn divides(self) -> bool {
        matches!(
            self,
            Self::Div | Self::Rem | Self::UDiv | Self::URem | Self::FloorDiv | Self::FloorMod
        )
    }

    /// Whether the operands can change places.
    pub const fn commutes(self) -> bool {
        matches!(
            self,
            Self::Add
                | Self::Mul
                | Self::MulHigh
                | Self::UMulHigh
                | Self::And
                | Self::Or
                | Self::Xor
        )
    }
}

keywords! {
    /// An operation on one value, giving its type.
    UnaryOp {
        /// Negation.
        Neg = "neg",
        /// Bitwise or logical complement.
        Not = "not",
        /// Absolute value. The smallest integer is its own.
        Abs = "abs",
        /// Square root.
        Sqrt = "sqrt",
        /// Rounding towards minus infinity.
        Floor = "floor",
        /// Rounding towards infinity.
        Ceil = "ceil",
    }
}

impl UnaryOp {
    /// Whether the operation is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        match self {
            Self::Neg | Self::Abs => ty.is_int() || ty.is_float(),
            Self::Not => ty.is_int() || matches!(ty, Type::Bool),
            Self::Sqrt | Self::Floor | Self::Ceil => ty.is_float(),
        }
    }
}

keywords! {
    /// A comparison. With a NaN, only `Ne` holds.
    Cond {
        /// Equal.
        Eq = "eq",
        /// Not equal.
        Ne = "ne",
        /// Less, signed.
        Lt = "lt",
        /// Less or equal, signed.
        Le = "le",
        /// Less, unsigned.
        ULt = "ult",
        /// Less or equal, unsigned.
        ULe = "ule",
    }
}

impl Cond {
    /// The comparison that, with its operands swapped, holds for integers exactly when this one
    /// does not.
    pub const fn opposite(self) -> Self {
        match self {
            Self::Eq => Self::Ne,
            Self::Ne => Self::Eq,
            Self::Lt => Self::Le,
            Self::Le => Self::Lt,
            Self::ULt => Self::ULe,
            Self::ULe => Self::ULt,
        }
    }

    /// Whether the comparison is defined on `ty`.
    pub const fn accepts(self, ty: Type) -> bool {
        ty.is_int()
            || match self {
                Self::Eq | Self::Ne => matches!(ty, Type::F64 | Type::Ptr | Type::Bool),
                Self::Lt | Self::Le => matches!(ty, Type::F64),
                Self::ULt | Self::ULe => matches!(ty, Type::Ptr),
            }
    }
}

keywords! {
    /// A change of type.
    Conversion {
        /// To a wider integer, copying the sign.
        SignExtend = "sext",
        /// From a bool or an integer to a wider integer, bringing in zeros.
        ZeroExtend = "zext",
        /// To a narrower integer.
        Truncate = "trunc",
        /// From a signed integer to the nearest double.
        IntToFloat = "int_to_float",
        /// From a double to `i32` or `i64`, towards zero. It saturates, and NaN gives zero.
        FloatToInt = "float_to_int",
        /// The same bits: between `i64` and `f64` or `ptr`, or between vectors.
        Bitcast = "bitcast",
    }
}

impl Conversion {
    /// Whether the conversion is defined between these types.
    pub fn accepts(self, from: Type, to: Type) -> bool {
        let widths = from.int_bits().zip(to.int_bits());
        let widens = widths.is_some_and(|(from, to)| from < to);
        match self {
            Self::SignExtend => widens,
            Self::ZeroExtend => widens || (from == Type::Bool && to.is_int()),
            Self::Truncate => widths.is_some_and(|(from, to)| from > to),
            Self::IntToFloat => from.is_int() && to == Type::F64,
            Self::FloatToInt => from == Type::F64 && matches!(to, Type::I32 | Type::I64),
            Self::Bitcast => match (from, to) {
                (Type::I64, Type::F64 | Type::Ptr) | (Type::F64 | Type::Ptr, Type::I64) => true,
                _ => from.lanes().is_some() && to.lanes().is_some(),
            },
        }
    }
}
