//! What a tagged value can be.

use crate::{Const, Function, Op, Type, Value};
use std::ops::{BitAnd, BitOr, Not};

/// The kinds that a tagged value may have: object, immediate, or a box of some type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Kinds(u8);

const BOXABLE: [Type; 6] = [
    Type::Bool,
    Type::I64,
    Type::F64,
    Type::F32x4,
    Type::F64x2,
    Type::I32x4,
];

impl Kinds {
    /// No value: the code is never reached.
    pub const NONE: Self = Self(0);
    /// Any value.
    pub const ANY: Self = Self(u8::MAX);
    /// A box of any type.
    pub const BOX: Self = Self(0x3f);
    /// An object or an array.
    pub const OBJECT: Self = Self(0x40);
    /// An immediate.
    pub const IMMEDIATE: Self = Self(0x80);

    /// A box of `ty`; no value if the type cannot be boxed.
    #[inline]
    pub fn box_of(ty: Type) -> Self {
        Self(
            BOXABLE
                .iter()
                .position(|&boxable| boxable == ty)
                .map_or(0, |bit| 1 << bit),
        )
    }

    /// What [`Op::IsBox`] or [`Op::IsObject`] holds for. `None` for any other operation.
    #[inline]
    pub fn tested_by(op: Op) -> Option<Self> {
        match op {
            Op::IsBox(ty) => Some(Self::box_of(ty)),
            Op::IsObject => Some(Self::OBJECT),
            _ => None,
        }
    }

    /// What the definition of `value` says.
    #[inline]
    pub fn of(function: &Function, value: Value) -> Self {
        match (function.as_const(value), function.producer(value)) {
            (Some(Const::Heap(_)), _) => Self::OBJECT,
            (Some(Const::Immediate(_)), _) => Self::IMMEDIATE,
            (_, Some(data)) => match data.op {
                Op::Box => Self::box_of(function.ty(data.args[0])),
                Op::Alloc(_) => Self::OBJECT,
                _ => Self::ANY,
            },
            _ => Self::ANY,
        }
    }

    /// The type in the box, if this is exactly one kind of box.
    pub fn boxed_type(self) -> Option<Type> {
        let only = self.0.is_power_of_two().then(|| self.0.trailing_zeros())?;
        BOXABLE.get(only as usize).copied()
    }

    /// Whether each of these kinds is among `others`.
    #[inline]
    pub fn is_within(self, others: Self) -> bool {
        self & !others == Self::NONE
    }

    /// The answer to a test that holds for the kinds `tested`, if these kinds decide it.
    #[inline]
    pub fn decide(self, tested: Self) -> Option<bool> {
        if self.is_within(!tested) {
            Some(false)
        } else {
            self.is_within(tested).then_some(true)
        }
    }

    /// Whether [`Op::Same`] can hold for a value of these kinds and one of `others`.
    #[inline]
    pub fn may_be_same(self, others: Self) -> bool {
        self & others & (Self::OBJECT | Self::IMMEDIATE | Self::box_of(Type::Bool)) != Self::NONE
    }
}

impl BitAnd for Kinds {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Kinds {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Kinds {
    type Output = Self;

    #[inline]
    fn not(self) -> Self {
        Self(!self.0)
    }
}
