//! What a translation computes with.
//!
//! The types keep apart what has been checked from what has not: arithmetic takes a [`Scalar`], which
//! only a guard makes of a [`Value`], and a field is reached only through an [`Object`].

use crate::proofs::Proof;
use scuttle_ir as ir;
use smallvec::SmallVec;

/// An IR value, or a constant that has not been named in the function yet.
#[derive(Clone, Copy, Debug)]
pub enum Term {
    Ir(ir::Value),
    Int(i64),
    Float(f64),
    Bool(bool),
    Immediate(u64),
}

/// A value of the client's language, as a slot holds it. A number or a bool converts into one for
/// free, and is boxed only where that turns out to be needed.
#[derive(Clone, Copy, Debug)]
pub struct Value(pub(crate) Term);

/// A machine number, bool, pointer or vector. An `i64`, an `f64` or a `bool` converts into one.
#[derive(Clone, Copy, Debug)]
pub struct Scalar(pub(crate) Term);

/// A value that is known to be an object whose fields can be reached, in the operation and on the path
/// that have tested or made it. One that several cases give has the fields that all their shapes have.
#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub(crate) value: ir::Value,
    pub(crate) proof: Proof,
}

/// A place in an array that is known to be within its length.
#[derive(Clone, Copy, Debug)]
pub struct Element {
    pub(crate) array: Object,
    pub(crate) index: Scalar,
}

impl Value {
    /// The value with these bits, which is neither a box nor an object: nil, for example.
    pub const fn immediate(bits: u64) -> Self {
        Self(Term::Immediate(bits))
    }

    pub(crate) const fn of(value: ir::Value) -> Self {
        Self(Term::Ir(value))
    }
}

impl Scalar {
    /// This as a value of the language. It must be an `i64`, an `f64`, a `bool` or a vector.
    pub const fn boxed(self) -> Value {
        Value(self.0)
    }

    pub(crate) const fn of(value: ir::Value) -> Self {
        Self(Term::Ir(value))
    }
}

impl Object {
    /// This as a value of the language.
    pub const fn value(self) -> Value {
        Value::of(self.value)
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        scalar.boxed()
    }
}

impl From<Object> for Value {
    fn from(object: Object) -> Self {
        object.value()
    }
}

/// One of several things that are passed together.
#[derive(Clone, Copy, Debug)]
pub struct Word {
    pub term: Term,
    /// It is a [`Value`], so it is boxed wherever its type is not known.
    pub is_value: bool,
    pub proof: Proof,
}

pub type Words = SmallVec<[Word; 4]>;

/// What can be passed to a call or returned: values, objects, scalars and constants, and tuples,
/// arrays and vectors of those.
pub trait Operands {
    #[doc(hidden)]
    fn put(self, words: &mut Words);
}

/// What a case or a call can give: values, objects and scalars, and tuples and arrays of those. A vector takes
/// all that is left, so it comes last.
pub trait Carried: Operands {
    #[doc(hidden)]
    fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self>
    where
        Self: Sized;
}

macro_rules! constants {
    ($($ty:ty => $term:ident),*) => {$(
        impl From<$ty> for Scalar {
            fn from(constant: $ty) -> Self {
                Self(Term::$term(constant))
            }
        }

        impl From<$ty> for Value {
            fn from(constant: $ty) -> Self {
                Self(Term::$term(constant))
            }
        }

        impl Operands for $ty {
            fn put(self, words: &mut Words) {
                Scalar::from(self).put(words);
            }
        }
    )*};
}

constants!(i64 => Int, f64 => Float, bool => Bool);

macro_rules! singles {
    ($($ty:ident: $is_value:literal),*) => {$(
        impl Operands for $ty {
            fn put(self, words: &mut Words) {
                words.push(Word { term: self.0, is_value: $is_value, proof: Proof::Missing });
            }
        }

        impl Carried for $ty {
            fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self> {
                values.next().map(|it| Self::of(it.value))
            }
        }
    )*};
}

singles!(Value: true, Scalar: false);

impl Operands for Object {
    fn put(self, words: &mut Words) {
        words.push(Word {
            term: Term::Ir(self.value),
            is_value: true,
            proof: self.proof,
        });
    }
}

impl Carried for Object {
    fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self> {
        values.next()
    }
}

impl<T: Operands + Copy> Operands for &[T] {
    fn put(self, words: &mut Words) {
        self.iter().for_each(|item| item.put(words));
    }
}

impl<T: Operands, const N: usize> Operands for [T; N] {
    fn put(self, words: &mut Words) {
        self.into_iter().for_each(|item| item.put(words));
    }
}

impl<T: Carried, const N: usize> Carried for [T; N] {
    fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self> {
        let items = [(); N].map(|()| T::take(values));
        let is_whole = items.iter().all(Option::is_some);
        is_whole.then(|| items.map(|item| item.expect("none is missing")))
    }
}

impl<T: Operands> Operands for Vec<T> {
    fn put(self, words: &mut Words) {
        self.into_iter().for_each(|item| item.put(words));
    }
}

impl Carried for Vec<Value> {
    fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self> {
        Some(values.map(Object::value).collect())
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple has no items")]
        impl<$($item: Operands),*> Operands for ($($item,)*) {
            fn put(self, words: &mut Words) {
                $(self.$index.put(words);)*
            }
        }

        #[allow(unused_variables, reason = "the empty tuple has no items")]
        impl<$($item: Carried),*> Carried for ($($item,)*) {
            fn take(values: &mut dyn Iterator<Item = Object>) -> Option<Self> {
                Some(($($item::take(values)?,)*))
            }
        }
    )*};
}

tuples!(() (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4));

/// Control does not get past this point: the path has jumped, returned or left compiled code.
#[derive(Debug)]
pub struct Dead(pub(crate) ());

/// The result of something after which the path may have ended. Pass that on with `?`.
pub type Step<T> = Result<T, Dead>;
