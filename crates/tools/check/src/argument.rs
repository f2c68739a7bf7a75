//! The arguments of a run.

use crate::{Program, Scalar, model::IMMEDIATE_BOUND};
use scuttle_ir::Type;
use std::fmt;

/// A value for a parameter of a program's first function.
///
/// It is written `true`, `-3`, `2.5`, `nan:0x7ff8000000000001` or `f64x2(1.0,2.0)`. For a tagged
/// parameter that is boxed, or is an immediate such as `imm(2)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument(pub(crate) Given);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Given {
    Scalar(Scalar),
    Immediate(u64),
}

impl From<i64> for Argument {
    fn from(value: i64) -> Self {
        Self(Given::Scalar(Scalar::int(Type::I64, value)))
    }
}

/// Arguments that do not fit a program's parameters.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// There are too few or too many.
    #[error("the first function takes {expected} argument(s), not {given}")]
    #[non_exhaustive]
    Count {
        /// The number of parameters.
        expected: usize,
        /// The number of arguments.
        given: usize,
    },
    /// One is not of its parameter's type.
    #[error("the argument `{text}` is not a value of type {ty}")]
    #[non_exhaustive]
    Type {
        /// The argument.
        text: String,
        /// The parameter's type.
        ty: Type,
    },
}

impl Argument {
    /// Reads one word for each parameter of `program`.
    ///
    /// # Errors
    /// If the words do not fit the parameters.
    pub fn parse_all(
        program: &Program,
        words: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Vec<Self>, ArgumentError> {
        let (types, words) = (program.params(), Vec::from_iter(words));
        if types.len() != words.len() {
            let (expected, given) = (types.len(), words.len());
            return Err(ArgumentError::Count { expected, given });
        }
        let parse = |(ty, text): (Type, &str)| {
            Given::parse(ty, text)
                .map(Self)
                .ok_or_else(|| ArgumentError::Type {
                    text: text.to_owned(),
                    ty,
                })
        };
        types
            .into_iter()
            .zip(words.iter().map(AsRef::as_ref))
            .map(parse)
            .collect()
    }
}

impl Given {
    fn parse(ty: Type, text: &str) -> Option<Self> {
        if ty != Type::Tagged {
            return scalar(ty, text).map(Self::Scalar);
        }
        if let Some(digits) = text
            .strip_prefix("imm(")
            .and_then(|rest| rest.strip_suffix(')'))
        {
            let bits = digits.parse().ok().filter(|&bits| bits < IMMEDIATE_BOUND);
            return bits.map(Self::Immediate);
        }
        let mut boxable = Type::ALL.iter().filter(|ty| ty.is_boxable());
        boxable.find_map(|&ty| scalar(ty, text)).map(Self::Scalar)
    }

    /// Whether it can be given for a parameter of type `ty`.
    pub(crate) fn fits(self, ty: Type) -> bool {
        match (self, ty) {
            (_, Type::Ptr) => false,
            (Self::Immediate(bits), _) => ty == Type::Tagged && bits < IMMEDIATE_BOUND,
            (Self::Scalar(scalar), Type::Tagged) => scalar.ty().is_boxable(),
            (Self::Scalar(scalar), _) => scalar.ty() == ty,
        }
    }
}

fn scalar(ty: Type, text: &str) -> Option<Scalar> {
    match ty {
        Type::Bool => text.parse().ok().map(Scalar::bool),
        Type::F64 => match text.strip_prefix("nan:0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().map(f64::from_bits),
            None => text.parse().ok(),
        }
        .map(Scalar::f64),
        _ if ty.is_int() => {
            let value = text.parse().ok()?;
            Some(Scalar::int(ty, value)).filter(|scalar| scalar.signed() == value)
        }
        _ => {
            let (count, lane_type) = ty.lanes()?;
            let lanes = text.strip_prefix(ty.name())?.strip_prefix('(')?;
            let lanes = Vec::from_iter(lanes.strip_suffix(')')?.split(','));
            let zero = (lanes.len() == usize::from(count)).then(|| Scalar::from_bits(ty, 0))?;
            lanes
                .iter()
                .enumerate()
                .try_fold(zero, |vector, (at, lane)| {
                    Some(vector.insert(at, scalar(lane_type, lane.trim())?))
                })
        }
    }
}

impl fmt::Display for Argument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Given::Scalar(scalar) => scalar.fmt(f),
            Given::Immediate(bits) => write!(f, "imm({bits})"),
        }
    }
}
