//! How the platform's C convention passes the IR's values.
//!
//! Each argument is one C parameter, and a two-word tagged value is a struct of two `u64`. Several
//! results are the fields of one `#[repr(C)]` struct. Cranelift places only scalars and vectors, so
//! this module takes the structs apart:
//!
//! | Convention | A two-word argument | A struct of results |
//! |---|---|---|
//! | System V x86-64 | Two registers, or else all on the stack. A later argument takes the register that is left | Up to 16 bytes: a register for each eight, of their own class |
//! | Windows x64 | The address of a copy, as for a vector | 1, 2, 4 or 8 bytes: one integer register |
//! | AAPCS64 and Apple's | Two registers, or else all on the stack. The register that is left stays empty | Up to four doubles: a register each. Others up to 16 bytes: integer registers |
//!
//! Larger results are written to memory that the caller provides. AAPCS64 returns two to four
//! vectors in registers too, but rustc 1.95 returns them through memory, so they are refused there.
//!
//! A callee may rely on a narrow argument being extended as its C type says. A bool is extended
//! with zeros. An `i8` or `i16` has no sign in the IR, so it is refused. No convention lets the
//! caller rely on the upper bits of a result, so results of any width are right.

use crate::Width;
use crate::machine::{machine_type, machine_types};
use cranelift_codegen::ir::{self, types};
use cranelift_codegen::isa::CallConv;
use scuttle_ir::Type;
use smallvec::{SmallVec, smallvec};

const NARROW_ARGUMENT: &str =
    "C needs the sign of an 8-bit or 16-bit argument, so extend it to i32 first";
const SEVERAL_VECTORS: &str = "Rust and C return a struct of vectors differently on AArch64";

/// A platform's C calling convention.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Convention {
    SystemV,
    Windows,
    Aapcs64,
    /// AAPCS64, but with arguments on the stack packed at their own size.
    Apple,
}

/// What is passed as one of Cranelift's parameters. An index counts the words of the arguments,
/// with a vector as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passed {
    /// The word as it is.
    Word(usize),
    /// A bool, extended to 32 bits.
    Extended(usize),
    /// The address of a copy of `count` words, at `offset` in the call's scratch memory.
    Copy {
        first: usize,
        count: usize,
        offset: u32,
    },
    /// The address of the scratch memory, whose start receives the results.
    ResultAddress,
    /// Nothing: it uses up a register.
    Padding,
}

/// Where one word of the results comes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returned {
    /// In one of Cranelift's results, from bit `shift` up.
    Register { index: usize, shift: u32 },
    /// In the scratch memory.
    Memory { offset: u32 },
}

/// A C function's signature in Cranelift's terms, and how the IR's values map to it.
#[derive(Debug)]
pub(crate) struct CSignature {
    pub machine: ir::Signature,
    /// For each parameter of `machine`.
    pub passed: SmallVec<[Passed; 8]>,
    /// For each word of the results.
    pub returned: SmallVec<[(ir::Type, Returned); 2]>,
    /// How much memory, aligned to 16 bytes, the call needs in the caller's frame.
    pub scratch_bytes: u32,
}

/// A field of the struct of results.
#[derive(Clone, Copy)]
struct Field {
    ty: ir::Type,
    offset: u32,
}

impl Convention {
    pub const HOST: Self = match (cfg!(target_arch = "aarch64"), cfg!(windows)) {
        (true, _) if cfg!(target_vendor = "apple") => Self::Apple,
        (true, _) => Self::Aapcs64,
        (false, true) => Self::Windows,
        (false, false) => Self::SystemV,
    };

    pub const fn call_conv(self) -> CallConv {
        match self {
            // On AArch64 this is Cranelift's name for AAPCS64.
            Self::SystemV | Self::Aapcs64 => CallConv::SystemV,
            Self::Windows => CallConv::WindowsFastcall,
            Self::Apple => CallConv::AppleAarch64,
        }
    }

    const fn is_arm(self) -> bool {
        matches!(self, Self::Aapcs64 | Self::Apple)
    }

    /// The signature of a C function from `params` to `results`, or why it cannot be called.
    pub fn signature(
        self,
        width: Width,
        params: impl Iterator<Item = Type>,
        results: impl Iterator<Item = Type>,
    ) -> Result<CSignature, &'static str> {
        let mut signature = CSignature {
            machine: ir::Signature::new(self.call_conv()),
            passed: SmallVec::new(),
            returned: SmallVec::new(),
            scratch_bytes: 0,
        };
        self.place_results(width, results, &mut signature)?;
        self.place_arguments(width, params, &mut signature)?;
        Ok(signature)
    }

    fn place_results(
        self,
        width: Width,
        results: impl Iterator<Item = Type>,
        signature: &mut CSignature,
    ) -> Result<(), &'static str> {
        let (fields, size) = struct_of(width, results);
        let are_vectors = fields.iter().all(|field| field.ty.is_vector());
        if self.is_arm() && are_vectors && (2..=4).contains(&fields.len()) {
            return Err(SEVERAL_VECTORS);
        }
        let Some((registers, bytes_each)) = self.result_registers(&fields, size) else {
            for Field { ty, offset } in fields {
                signature.returned.push((ty, Returned::Memory { offset }));
            }
            signature.scratch_bytes = size.next_multiple_of(16);
            signature.pass(types::I64, Passed::ResultAddress);
            signature.machine.params[0].purpose = ir::ArgumentPurpose::StructReturn;
            return Ok(());
        };
        signature.machine.returns = registers.into_iter().map(ir::AbiParam::new).collect();
        for Field { ty, offset } in fields {
            let index = (offset / bytes_each) as usize;
            let shift = 8 * (offset % bytes_each);
            signature
                .returned
                .push((ty, Returned::Register { index, shift }));
        }
        Ok(())
    }

    /// The registers that return a struct and how many of its bytes each covers, unless it goes
    /// through memory. A lone field is returned as itself.
    fn result_registers(
        self,
        fields: &[Field],
        size: u32,
    ) -> Option<(SmallVec<[ir::Type; 4]>, u32)> {
        let one_each = |bytes| Some((fields.iter().map(|field| field.ty).collect(), bytes));
        let are_doubles = fields.iter().all(|field| field.ty.is_float());
        match self {
            _ if fields.len() <= 1 => one_each(16),
            _ if self.is_arm() && are_doubles && fields.len() <= 4 => one_each(8),
            Self::Windows if matches!(size, 2 | 4 | 8) => Some((smallvec![types::I64], 8)),
            Self::Windows => None,
            _ if size > 16 => None,
            _ => {
                let mut registers = smallvec![types::I64; size.div_ceil(8) as usize];
                for field in fields {
                    if self == Self::SystemV && field.ty.is_float() {
                        registers[field.offset as usize / 8] = field.ty;
                    }
                }
                Some((registers, 8))
            }
        }
    }

    fn place_arguments(
        self,
        width: Width,
        params: impl Iterator<Item = Type>,
        signature: &mut CSignature,
    ) -> Result<(), &'static str> {
        // On AArch64 the address of the results has a register of its own.
        let mut free_registers = match self {
            Self::SystemV => 6 - signature.passed.len(),
            Self::Windows => 4 - signature.passed.len(),
            Self::Aapcs64 | Self::Apple => 8,
        };
        let mut skipped_register = None;
        let mut first = 0;
        for ty in params {
            let (machine, count) = (machine_type(ty), width.registers(ty));
            if matches!(ty, Type::I8 | Type::I16) {
                return Err(NARROW_ARGUMENT);
            } else if self == Self::Windows && width.size_of(ty) > 8 {
                let offset = signature.scratch_bytes;
                signature.scratch_bytes += 16;
                let copy = Passed::Copy {
                    first,
                    count,
                    offset,
                };
                signature.pass(types::I64, copy);
            } else if count == 2 {
                if free_registers == 1 {
                    skipped_register = (self == Self::SystemV).then_some(signature.passed.len());
                    signature.pass(types::I64, Passed::Padding);
                }
                signature.pass(machine, Passed::Word(first));
                signature.pass(machine, Passed::Word(first + 1));
                free_registers = free_registers.saturating_sub(2);
            } else if machine.is_int() {
                let is_packed = self == Self::Apple && free_registers == 0;
                let (machine, passed) = match ty {
                    Type::Bool if !is_packed => (types::I32, Passed::Extended(first)),
                    _ => (machine, Passed::Word(first)),
                };
                match skipped_register.take() {
                    Some(at) => {
                        signature.machine.params[at] = ir::AbiParam::new(machine);
                        signature.passed[at] = passed;
                    }
                    None => signature.pass(machine, passed),
                }
                free_registers = free_registers.saturating_sub(1);
            } else {
                signature.pass(machine, Passed::Word(first));
            }
            first += count;
        }
        Ok(())
    }
}

impl CSignature {
    fn pass(&mut self, ty: ir::Type, passed: Passed) {
        self.machine.params.push(ir::AbiParam::new(ty));
        self.passed.push(passed);
    }
}

/// The fields and the size of a C struct of `types`. Each word of a tagged value is a field.
fn struct_of(width: Width, types: impl Iterator<Item = Type>) -> (SmallVec<[Field; 2]>, u32) {
    let mut fields = SmallVec::new();
    let mut end = 0u32;
    let mut alignment = 1;
    for ty in types.flat_map(|ty| machine_types(width, ty)) {
        let offset = end.next_multiple_of(ty.bytes());
        fields.push(Field { ty, offset });
        end = offset + ty.bytes();
        alignment = alignment.max(ty.bytes());
    }
    (fields, end.next_multiple_of(alignment))
}

/// The host's convention is tested against real functions. These hold the others to their documents.
#[cfg(test)]
mod tests {
    use super::Convention::*;
    use super::*;
    use Type::*;

    fn machine(convention: Convention, params: &[Type], results: &[Type]) -> String {
        let (params, results) = (params.iter().copied(), results.iter().copied());
        let signature = convention.signature(Width::TwoWords, params, results);
        let text = signature.unwrap().machine.to_string();
        text.rsplit_once(' ').unwrap().0.into()
    }

    #[test]
    fn each_convention_returns_structs_in_its_own_way() {
        const MEMORY: &str = "(i64 sret)";
        let cases: [(&[Type], [&str; 3]); 8] = [
            (&[I32, I32], ["() -> i64"; 3]),
            (&[I8, I8, I8], ["() -> i64", MEMORY, "() -> i64"]),
            (&[Tagged], ["() -> i64, i64", MEMORY, "() -> i64, i64"]),
            (&[F64, I32], ["() -> f64, i64", MEMORY, "() -> i64, i64"]),
            (&[I64, I64, F64], [MEMORY; 3]),
            (&[F64; 3], [MEMORY, MEMORY, "() -> f64, f64, f64"]),
            (&[F64; 5], [MEMORY; 3]),
            (&[F32x4; 5], [MEMORY; 3]),
        ];
        for (results, [system_v, windows, arm]) in cases {
            let found = [SystemV, Windows, Aapcs64, Apple].map(|it| machine(it, &[], results));
            assert_eq!(found, [system_v, windows, arm, arm], "{results:?}");
        }
    }

    #[test]
    fn apple_extends_a_bool_in_a_register_and_packs_one_on_the_stack() {
        let params = [Bool, Tagged, Tagged, Tagged, Tagged, Bool, I32];
        let words = ["i64"; 9].join(", ");
        assert_eq!(
            [Aapcs64, Apple].map(|it| machine(it, &params, &[])),
            ["i32", "i8"].map(|last| format!("(i32, {words}, {last}, i32)"))
        );
    }
}
