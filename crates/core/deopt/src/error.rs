//! Why a table cannot be made, read or acted on.

use thiserror::Error;

/// The most frames, slots, objects, fields and results that one exit may have in all.
///
/// Runs and sharing let a few bytes stand for many slots, so decoding needs a bound of its own.
pub const MAX_EXIT_SIZE: usize = 1 << 20;

/// A table cannot be made from what was described.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The table would take 4 GiB or more.
    #[error("the table is too large")]
    TableTooLarge,
    /// An exit is larger than [`MAX_EXIT_SIZE`].
    #[error("an exit has more than {MAX_EXIT_SIZE} slots and fields")]
    ExitTooLarge,
    /// A source has a representation that its place can neither hold nor box.
    #[error("a value does not fit the slot, field or operand that it is for")]
    Mismatch,
    /// An element's index is not below the length of its array.
    #[error("an element lies outside its array")]
    ElementOutOfRange,
    /// One exit has two descriptions of this object.
    #[error("object {0} is described twice")]
    DescribedTwice(u32),
    /// An origin names this row, which is not an earlier row of the caller-id table.
    #[error("inlining id {0} is not defined")]
    UnknownInlineId(u32),
    /// An interval starts at this offset, before the previous one or past the code's end.
    #[error("the interval at offset {0} is out of order")]
    IntervalOutOfOrder(u32),
}

/// A table is damaged, or was asked about an exit that it does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// The bytes end too early.
    #[error("the table is truncated")]
    Truncated,
    /// The bytes are not this kind of table, or are another version of it.
    #[error("the bytes are not a table of this kind and version")]
    WrongFormat,
    /// The bytes are not those that were written.
    #[error("the table's checksum is wrong")]
    Checksum,
    /// A number is too large for what it stands for.
    #[error("a number in the table is out of range")]
    OutOfRange,
    /// A record refers to one that cannot exist.
    #[error("a record refers to a record that does not precede it")]
    BadReference,
    /// The table has no exit with this number.
    #[error("there is no exit {0}")]
    NoSuchExit(u32),
    /// A slot or a field holds this object, which the exit does not describe.
    #[error("object {0} has no description")]
    UndescribedObject(u32),
    /// The machine does not have this location.
    #[error("there is no location {0}")]
    NoSuchLocation(u32),
    /// The constant pool does not have this entry.
    #[error("there is no pooled constant {0}")]
    NoSuchConstant(u32),
    /// The machine does not know this operation, or not on the operands given.
    #[error("operation {0} cannot be computed")]
    BadOperation(u32),
    /// The bytes describe something that no builder accepts.
    #[error("the table is invalid: {0}")]
    Invalid(#[from] EncodeError),
}

/// Frames could not be rebuilt. No frame has been handed out, and what was allocated is garbage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
pub enum RebuildError<E> {
    /// The translation does not fit the machine, or is damaged.
    #[error(transparent)]
    Decode(#[from] DecodeError),
    /// An allocation failed.
    #[error("{0}")]
    Heap(E),
}
