//! What a client tells the back end about its values and its heap.

use crate::{Address, Condition, Emitter, Label, Tagged, Word};
use scuttle_ir::{Allocation, Const, Field, HeapRef, OpName, Shape, Space, Type};
use smallvec::SmallVec;

/// The words of a tagged value. With one-word values the second is zero.
pub type TaggedBits = [u64; 2];

/// How values are tagged, and how objects are laid out, allocated and written.
///
/// Methods that take an [`Emitter`] append machine code to the function being compiled. None is
/// given the heap, so lowering can run on any thread. Only [`allocate`](Self::allocate), a
/// [`Boxing::Collecting`] box and a client operation that may collect can call
/// [`Emitter::call_collecting`].
pub trait ObjectModel {
    /// The facts that are the same for every function of a client.
    fn abi(&self) -> Abi;

    /// The words of [`Const::Immediate`].
    fn immediate(&self, immediate: u64) -> TaggedBits {
        [immediate, 0]
    }

    /// The words of a box of `constant`, if it needs no memory.
    fn immediate_box(&self, _constant: Const) -> Option<TaggedBits> {
        None
    }

    /// The words of a reference to `object`, if it never moves. They are then written into the
    /// code instead of being read from the constant pool, which keeps it alive either way.
    fn fixed_object(&self, _object: HeapRef) -> Option<TaggedBits> {
        None
    }

    /// Where boxes of `ty` live.
    fn boxing(&self, ty: Type) -> Boxing;

    /// Boxes `value`, which has type `ty`.
    fn box_value(&self, e: &mut Emitter<'_>, ty: Type, value: Word) -> Tagged;

    /// Where boxes of [small](scuttle_ir::InstData::small) integers live.
    fn small_int_boxing(&self) -> Boxing {
        self.boxing(Type::I64)
    }

    /// Boxes an `i64` that is known to be small.
    fn box_small_int(&self, e: &mut Emitter<'_>, value: Word) -> Tagged {
        self.box_value(e, Type::I64, value)
    }

    /// The content of `value`, a box of `ty`.
    fn unbox(&self, e: &mut Emitter<'_>, ty: Type, value: Tagged) -> Word;

    /// Tests and unboxes at once, jumping to `otherwise` if `value` is not a box of `ty`. Worth
    /// having where [`unbox`](Self::unbox) would repeat the test. To decline, emit nothing.
    fn checked_unbox(
        &self,
        _e: &mut Emitter<'_>,
        _ty: Type,
        _value: Tagged,
        _otherwise: Label,
    ) -> Option<Word> {
        None
    }

    /// Whether `value` is a box of `ty`. The code may jump to one of `answers` early.
    fn is_box(&self, e: &mut Emitter<'_>, ty: Type, value: Tagged, answers: Answers) -> Condition;

    /// Whether `value` is an object or an array. The code may jump to one of `answers` early.
    fn is_object(&self, e: &mut Emitter<'_>, value: Tagged, answers: Answers) -> Condition;

    /// [`Op::Same`](scuttle_ir::Op::Same). By default, whether all words are equal.
    fn same(&self, e: &mut Emitter<'_>, a: Tagged, b: Tagged, answers: Answers) -> Condition {
        if self.abi().width == Width::TwoWords {
            let equal = e.equal(a.second(), b.second());
            e.jump_if(!equal, answers.no);
        }
        e.equal(a.first(), b.first())
    }

    /// The address of the first byte of `object`. By default, its first word.
    fn address_of(&self, _e: &mut Emitter<'_>, object: Tagged) -> Word {
        object.first()
    }

    /// The reference to a new object at `address`. By default, the address.
    fn reference_to(&self, _e: &mut Emitter<'_>, address: Word, _shape: Shape) -> Tagged {
        Tagged::one(address)
    }

    /// The offset of `field` in an object.
    fn field_offset(&self, field: Field) -> i32;

    /// The offset of element 0 of `field` in an array.
    fn element_offset(&self, field: Field) -> i32;

    /// The distance between elements of `field`. By default, their size.
    fn element_stride(&self, field: Field) -> u32 {
        self.abi().width.size_of(field.ty)
    }

    /// The `i64` length of the array at `array`.
    fn length(&self, e: &mut Emitter<'_>, array: Word) -> Word;

    /// The `i32` shape of the object at `object`.
    fn shape_of(&self, e: &mut Emitter<'_>, object: Word) -> Word;

    /// Changes the shape of the object at `object`.
    fn set_shape(&self, e: &mut Emitter<'_>, object: Word, shape: Shape);

    /// The size and initial content of objects of `shape`. `is_array` says whether the
    /// allocation has a length.
    fn layout(&self, shape: Shape, is_array: bool) -> Layout;

    /// The address of `bytes` of new memory in `space`, which may be for several objects.
    /// See [`Emitter::bump`].
    fn allocate(&self, e: &mut Emitter<'_>, space: Space, bytes: Word) -> Word;

    /// Writes the header of a new object at `object`, with its `length` if it is an array.
    fn initialize(
        &self,
        e: &mut Emitter<'_>,
        object: Word,
        allocation: Allocation,
        length: Option<Word>,
    );

    /// Runs after `value` has been stored to `slot` of the object at `object`. It is left out for
    /// immediates and for boxes that are not [`Boxing::Collecting`].
    fn write_barrier(&self, _e: &mut Emitter<'_>, _object: Word, _slot: Address, _value: Tagged) {}

    /// Implements [`Op::Client`](scuttle_ir::Op::Client), or gives `None` for an unknown name.
    /// `args` and the answer have a word for each word of a tagged value.
    fn client_op(&self, _e: &mut Emitter<'_>, _name: OpName, _args: &[Word]) -> Option<Vec<Word>> {
        None
    }
}

/// The function that an exit calls, with the context. It finds what to rebuild with
/// [`CodeSpace::taken_exit`](crate::CodeSpace::taken_exit). It may collect, and must not unwind.
pub type DeoptHandler = unsafe extern "C" fn(context: *mut u8);

/// The agreement between a client and all of its compiled code.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Abi {
    /// The size of a tagged value.
    pub width: Width,
    /// Where in the context the [`StackState`](crate::StackState) is.
    pub state_offset: i32,
    /// Where in the context the stack limit is. A poll exits if the stack pointer is below it.
    pub stack_limit_offset: i32,
    /// What exits call.
    pub deopt_handler: DeoptHandler,
    /// The power of two that object sizes are rounded up to. It is 8 unless changed.
    pub object_alignment: u32,
}

impl Abi {
    /// An agreement with these parts.
    pub const fn new(
        width: Width,
        state_offset: i32,
        stack_limit_offset: i32,
        deopt_handler: DeoptHandler,
    ) -> Self {
        Self {
            width,
            state_offset,
            stack_limit_offset,
            deopt_handler,
            object_alignment: 8,
        }
    }
}

/// The size of a tagged value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    /// 64 bits.
    OneWord,
    /// 128 bits.
    TwoWords,
}

impl Width {
    /// 1 or 2.
    pub const fn words(self) -> usize {
        match self {
            Self::OneWord => 1,
            Self::TwoWords => 2,
        }
    }

    /// How many bytes a value of `ty` takes in memory.
    pub const fn size_of(self, ty: Type) -> u32 {
        match ty {
            Type::Bool | Type::I8 => 1,
            Type::I16 => 2,
            Type::I32 => 4,
            Type::I64 | Type::F64 | Type::Ptr => 8,
            Type::Tagged => 8 * self.words() as u32,
            Type::F32x4 | Type::F64x2 | Type::I32x4 => 16,
        }
    }

    /// How many 64-bit words hold a value of `ty` at an entry or an exit.
    pub const fn words_of(self, ty: Type) -> usize {
        self.size_of(ty).div_ceil(8) as usize
    }

    pub(crate) const fn registers(self, ty: Type) -> usize {
        match ty {
            Type::Tagged => self.words(),
            _ => 1,
        }
    }
}

/// Where the boxes of a type live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boxing {
    /// In the tagged value itself. The collector need not see them.
    Inline,
    /// Perhaps on the heap, but making one never collects and storing one needs no barrier.
    Tenured,
    /// On the heap, like objects.
    Collecting,
}

/// Where a test may go as soon as it knows its answer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Answers {
    /// It holds.
    pub yes: Label,
    /// It does not.
    pub no: Label,
}

/// What a run of memory in a new object holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fill {
    Zero,
    DefaultTagged,
}

/// The parts of an object, in the order of their addresses.
///
/// The back end fills all but the header with defaults, except for what the function stores
/// before anything could see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) header_words: u32,
    /// Counted in words for zeros, and in values for tagged fields.
    pub(crate) runs: SmallVec<[(Fill, u32); 2]>,
    pub(crate) elements: Elements,
}

/// What follows an object's fixed part, once for each unit of its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Elements {
    Tagged,
    Raw { stride: u32 },
}

impl Layout {
    /// An object that starts with `words` 64-bit words that [`ObjectModel::initialize`] writes.
    pub fn header(words: u32) -> Self {
        Self {
            header_words: words,
            runs: SmallVec::new(),
            elements: Elements::Raw { stride: 0 },
        }
    }

    /// This, and then `words` 64-bit words of zeros.
    #[must_use]
    pub fn raw(mut self, words: u32) -> Self {
        self.runs.push((Fill::Zero, words));
        self
    }

    /// This, and then `count` tagged fields.
    #[must_use]
    pub fn tagged(mut self, count: u32) -> Self {
        self.runs.push((Fill::DefaultTagged, count));
        self
    }

    /// This, ending in tagged elements.
    #[must_use]
    pub fn tagged_elements(mut self) -> Self {
        self.elements = Elements::Tagged;
        self
    }

    /// This, ending in zeroed elements of `stride` bytes.
    #[must_use]
    pub fn raw_elements(mut self, stride: u32) -> Self {
        self.elements = Elements::Raw { stride };
        self
    }
}
