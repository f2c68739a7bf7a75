//! The IR's words for the numbers in a translation.

use scuttle_deopt::{Place, Raw, Repr};
use scuttle_ir::{Const, Field, Origin, Region, Resume, Type};

const FIRST_CLIENT_CODE: u32 = 4;

/// What [`FrameHeader::resume`](scuttle_deopt::FrameHeader::resume) means in this crate's tables.
pub const fn resume_of(code: u32) -> Resume {
    match code {
        0 => Resume::Retry,
        1 => Resume::AfterCall,
        2 => Resume::Unwind,
        3 => Resume::Invoke,
        _ => Resume::Client((code - FIRST_CLIENT_CODE) as u16),
    }
}

/// The inverse of [`resume_of`].
pub const fn resume_code(resume: Resume) -> u32 {
    match resume {
        Resume::Retry => 0,
        Resume::AfterCall => 1,
        Resume::Unwind => 2,
        Resume::Invoke => 3,
        Resume::Client(code) => FIRST_CLIENT_CODE + code as u32,
    }
}

/// The field that `place` stands for in this crate's tables.
pub const fn field_of(place: Place) -> Field {
    Field::new(place.key, type_of(place.repr), Region::new(place.region))
}

/// `origin` as tables have it.
pub fn origin_of(origin: Origin) -> scuttle_deopt::Origin {
    scuttle_deopt::Origin {
        inline: origin.inline.as_u32(),
        position: origin.position.0,
    }
}

macro_rules! same_names {
    ($($name:ident)*) => {
        /// How tables name `ty`.
        pub const fn repr_of(ty: Type) -> Repr {
            match ty {
                $(Type::$name => Repr::$name,)*
            }
        }

        pub(crate) const fn type_of(repr: Repr) -> Type {
            match repr {
                $(Repr::$name => Type::$name,)*
            }
        }
    };
}

same_names!(Tagged Bool I8 I16 I32 I64 F64 Ptr F32x4 F64x2 I32x4);

/// Two words as the bits of one value, the first lowest.
pub const fn join([low, high]: [u64; 2]) -> u128 {
    (high as u128) << 64 | low as u128
}

/// The bits of `constant`, unless it is tagged.
pub const fn bits_of(constant: Const) -> Option<u128> {
    Some(match constant {
        Const::Bool(truth) => truth as u128,
        Const::Int(_, int) => int as u64 as u128,
        Const::F64(bits) => bits as u128,
        Const::Vector(_, bytes) => u128::from_le_bytes(bytes),
        _ => return None,
    })
}

/// `raw` as a constant, unless it is tagged.
pub(crate) const fn constant_of(raw: Raw) -> Option<Const> {
    Some(match type_of(raw.repr()) {
        Type::Bool => Const::Bool(raw.word() != 0),
        Type::F64 => Const::F64(raw.word()),
        Type::Tagged => return None,
        ty if ty.lanes().is_some() => Const::Vector(ty, raw.bits().to_le_bytes()),
        ty => Const::int(ty, raw.word() as i64),
    })
}
