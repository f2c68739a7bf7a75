//! The IR's types and memory accesses in Cranelift's terms.

use crate::Width;
use cranelift_codegen::ir::{self, MemFlagsData, types};
use scuttle_ir::Type;

/// Accesses never trap, and promise no alignment.
pub(crate) const MEMORY: MemFlagsData = MemFlagsData::new().with_notrap();

/// The machine type of `ty`, or of each word of a tagged value.
pub(crate) const fn machine_type(ty: Type) -> ir::Type {
    match ty {
        Type::Bool | Type::I8 => types::I8,
        Type::I16 => types::I16,
        Type::I32 => types::I32,
        Type::I64 | Type::Ptr | Type::Tagged => types::I64,
        Type::F64 => types::F64,
        Type::F32x4 => types::F32X4,
        Type::F64x2 => types::F64X2,
        Type::I32x4 => types::I32X4,
    }
}

/// The type of each register that a value of `ty` takes.
pub(crate) fn machine_types(width: Width, ty: Type) -> impl Iterator<Item = ir::Type> + Clone {
    std::iter::repeat_n(machine_type(ty), width.registers(ty))
}
