//! The small assembler that object models are written against.

mod control;
mod native;
mod scalar;

pub(crate) use control::Carried;
pub use control::{Condition, Label};

use crate::{Abi, Error, TaggedBits, Width};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder, MemFlagsData, types};
use rustc_hash::FxHashMap;
use scuttle_ir::{BinaryOp, Const, Inst, Type};
use smallvec::SmallVec;

type Registers = SmallVec<[ir::Value; 8]>;

/// An untagged value in the code being emitted: an integer, an address, a bool, a double or a
/// vector. An `i64` converts to a constant that takes the type of whatever it is combined with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(pub(crate) Source);

/// Values are ordered by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Source {
    Value(ir::Value),
    Constant(i64),
}

impl Word {
    /// The constant with these bits.
    pub const fn bits(bits: u64) -> Self {
        Self(Source::Constant(bits as i64))
    }

    /// The value, if it is a constant `i64`.
    pub const fn as_constant(self) -> Option<i64> {
        match self.0 {
            Source::Constant(constant) => Some(constant),
            Source::Value(_) => None,
        }
    }

    pub(crate) const fn of(value: ir::Value) -> Self {
        Self(Source::Value(value))
    }
}

impl From<i64> for Word {
    fn from(constant: i64) -> Self {
        Self(Source::Constant(constant))
    }
}

/// A tagged value in the code being emitted, as `i64` words in the order of their addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tagged(pub(crate) [Word; 2]);

impl Tagged {
    /// A value of a one-word model.
    pub fn one(word: impl Into<Word>) -> Self {
        Self::two(word, 0)
    }

    /// A value of a two-word model.
    pub fn two(first: impl Into<Word>, second: impl Into<Word>) -> Self {
        Self([first.into(), second.into()])
    }

    /// The first or only word.
    pub const fn first(self) -> Word {
        self.0[0]
    }

    /// The second word.
    pub const fn second(self) -> Word {
        self.0[1]
    }

    pub(crate) fn constant(bits: TaggedBits) -> Self {
        Self(bits.map(Word::bits))
    }
}

/// A place in memory. It costs nothing until [`Emitter::address`] computes it.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub(crate) base: Word,
    /// An index, and the bytes for each unit of it.
    pub(crate) index: Option<(Word, u32)>,
    pub(crate) offset: i32,
}

/// Why the operation being emitted has no machine code.
pub(crate) enum Refusal {
    Unsupported(&'static str),
    Limit(Error),
}

impl Refusal {
    /// The error, if the operation is `inst`.
    pub fn at(self, inst: Inst) -> Error {
        match self {
            Self::Unsupported(why) => Error::Unsupported { inst, why },
            Self::Limit(error) => error,
        }
    }
}

/// Appends machine operations to the function being compiled.
///
/// Misuse, such as mixing types or leaving a label unbound, is a bug in the object model. It
/// panics or fails Cranelift's verifier, which runs in builds with debug assertions.
pub struct Emitter<'f> {
    pub(crate) cursor: FuncCursor<'f>,
    pub(crate) abi: Abi,
    pub(crate) control: control::Control,
    pub(crate) native: native::NativeCalls,
    /// A model's methods cannot fail, so the lowering looks here after each instruction.
    pub(crate) refusal: Option<Refusal>,
    /// Operands that Cranelift folds into the instructions that use them. Making each once, at
    /// the entry, leaves it less to read.
    immediates: FxHashMap<(ir::Type, i64), ir::Value>,
    slot_address: Option<(ir::StackSlot, ir::Value)>,
    /// The jump that ends the block of those.
    entry_end: Option<ir::Inst>,
}

impl std::fmt::Debug for Emitter<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}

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
        _ => panic!("the type has no machine type"),
    }
}

impl<'f> Emitter<'f> {
    pub(crate) fn new(function: &'f mut ir::Function, abi: Abi) -> Self {
        Self {
            cursor: FuncCursor::new(function),
            abi,
            control: control::Control::default(),
            native: native::NativeCalls::default(),
            refusal: None,
            immediates: FxHashMap::default(),
            slot_address: None,
            entry_end: None,
        }
    }

    /// Starts the code, and gives the function's parameters.
    pub(crate) fn start_function(&mut self) -> Registers {
        let (entry, body) = (self.label(), self.label());
        let function = &mut self.cursor.func.stencil;
        let params = function.signature.params.iter();
        let params = params.map(|it| function.dfg.append_block_param(entry.0, it.value_type));
        let params = params.collect();
        self.bind(entry);
        self.entry_end = Some(self.cursor.ins().jump(body.0, &[]));
        self.bind(body);
        params
    }

    fn refuse(&mut self, refusal: Refusal) {
        self.refusal.get_or_insert(refusal);
    }

    /// The client's context pointer.
    pub fn context(&mut self) -> Word {
        Word::of(self.cursor.ins().get_pinned_reg(types::I64))
    }

    /// An untagged constant of its own type.
    ///
    /// # Panics
    /// If it is tagged.
    pub fn constant(&mut self, constant: Const) -> Word {
        let ty = machine_type(constant.ty());
        Word::of(match constant {
            Const::Int(Type::I64 | Type::Ptr, int) => return int.into(),
            Const::Int(_, int) => self.int(ty, int),
            Const::Bool(truth) => self.int(ty, truth.into()),
            Const::F64(bits) => self.cursor.ins().f64const(f64::from_bits(bits)),
            Const::Vector(_, bytes) => {
                let handle = self.cursor.func.dfg.constants.insert(bytes[..].into());
                self.cursor.ins().vconst(ty, handle)
            }
            _ => panic!("a tagged constant is not a word"),
        })
    }

    /// Reads a `ty` at `base + offset`. [`Type::Tagged`] reads one word.
    pub fn load(&mut self, ty: Type, base: impl Into<Word>, offset: i32) -> Word {
        let base = self.value(base.into());
        let ty = machine_type(ty);
        Word::of(self.cursor.ins().load(ty, MEMORY, base, offset))
    }

    /// Writes `value`, at its own width, to `base + offset`.
    pub fn store(&mut self, base: impl Into<Word>, offset: i32, value: impl Into<Word>) {
        let (base, value) = (self.value(base.into()), self.value(value.into()));
        self.cursor.ins().store(MEMORY, value, base, offset);
    }

    /// Computes `address`.
    pub fn address(&mut self, address: Address) -> Word {
        let base = self.indexed_base(address);
        self.add(base, i64::from(address.offset))
    }

    /// `address` without its offset.
    pub(crate) fn indexed_base(&mut self, address: Address) -> Word {
        match address.index {
            Some((index, stride)) => {
                let bytes = self.scale(index, stride);
                self.add(address.base, bytes)
            }
            None => address.base,
        }
    }

    pub(crate) fn scale(&mut self, index: Word, stride: u32) -> Word {
        match stride {
            1 => index,
            _ if stride.is_power_of_two() => self.shl(index, i64::from(stride.ilog2())),
            _ => self.binary(BinaryOp::Mul, index, i64::from(stride)),
        }
    }

    /// `word` in a register. A constant is an `i64`.
    pub(crate) fn value(&mut self, word: Word) -> ir::Value {
        self.value_as(types::I64, word)
    }

    pub(crate) fn value_as(&mut self, ty: ir::Type, word: Word) -> ir::Value {
        match word.0 {
            Source::Value(value) => value,
            Source::Constant(constant) => self.int(ty, constant),
        }
    }

    /// Two operands of one type.
    fn pair(&mut self, a: Word, b: Word) -> (ir::Type, ir::Value, ir::Value) {
        let ty = self.type_of(if a.as_constant().is_some() { b } else { a });
        (ty, self.value_as(ty, a), self.value_as(ty, b))
    }

    /// As [`pair`](Self::pair), for an instruction that takes a constant `b` as an immediate.
    fn pair_with_immediate(&mut self, a: Word, b: Word) -> (ir::Type, ir::Value, ir::Value) {
        let (Source::Value(a), Source::Constant(constant)) = (a.0, b.0) else {
            return self.pair(a, b);
        };
        let ty = self.cursor.func.dfg.value_type(a);
        // On AArch64 a large one would take a register from the entry on.
        if cfg!(target_arch = "aarch64") && !(0..1 << 12).contains(&constant) {
            return (ty, a, self.int(ty, constant));
        }
        if let Some(&b) = self.immediates.get(&(ty, constant)) {
            return (ty, a, b);
        }
        let b = self.at_entry(|e| e.int(ty, constant));
        self.immediates.insert((ty, constant), b);
        (ty, a, b)
    }

    pub(crate) fn slot_address(&mut self, slot: ir::StackSlot) -> ir::Value {
        let known = self.slot_address.filter(|&(known, _)| known == slot);
        let (_, address) = known.unwrap_or_else(|| {
            (
                slot,
                self.at_entry(|e| e.cursor.ins().stack_addr(types::I64, slot, 0)),
            )
        });
        self.slot_address = Some((slot, address));
        address
    }

    fn at_entry(&mut self, make: impl FnOnce(&mut Self) -> ir::Value) -> ir::Value {
        let here = self.cursor.position();
        self.cursor
            .goto_inst(self.entry_end.expect("the function has been started"));
        let value = make(self);
        self.cursor.set_position(here);
        value
    }

    pub(crate) fn type_of(&self, word: Word) -> ir::Type {
        match word.0 {
            Source::Value(value) => self.cursor.func.dfg.value_type(value),
            Source::Constant(_) => types::I64,
        }
    }

    pub(crate) fn int(&mut self, ty: ir::Type, constant: i64) -> ir::Value {
        // Cranelift wants the bits above a narrow type's width clear.
        let bits = constant as u64 & u64::MAX >> (64 - ty.bits());
        self.cursor.ins().iconst(ty, bits as i64)
    }

    pub(crate) fn current_block(&self) -> ir::Block {
        self.cursor.current_block().expect("a label is bound")
    }
}

/// The type of each register that a value of `ty` takes.
pub(crate) fn machine_types(width: Width, ty: Type) -> impl Iterator<Item = ir::Type> + Clone {
    std::iter::repeat_n(machine_type(ty), width.registers(ty))
}
