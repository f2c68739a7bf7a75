//! What instructions do to heap objects.

use crate::{InstId, ValueId};
use core::{fmt::Debug, hash::Hash};

/// The generation in which an object is allocated. There will be no other cases: a heap with more
/// spaces chooses among them by shape or site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Space {
    /// The nursery.
    #[default]
    Young,
    /// The space of objects that are expected to live long.
    Old,
}

/// An instruction's meaning for heap objects. The value that it gives is its first result.
///
/// Any answer but [`Other`](Self::Other) says that the instruction does nothing else, so that it
/// can be deleted along with the object. It is then no terminator and has no other result in use.
/// The values that an answer names are operands, though a constant index or length need not be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant explains its fields")]
pub enum ObjectOp<Shape, Field> {
    /// Makes an object whose fields hold their defaults; with a `length`, an array.
    Allocate {
        shape: Shape,
        length: Option<ValueId>,
        space: Space,
    },
    /// Reads a field or, with an `index`, an element.
    Load {
        object: ValueId,
        field: Field,
        index: Option<ValueId>,
    },
    /// Writes a field or, with an `index`, an element.
    Store {
        object: ValueId,
        field: Field,
        index: Option<ValueId>,
        value: ValueId,
    },
    /// Changes the shape and keeps the fields: a new object of `shape` has room for each one that
    /// has been stored. If it may not, answer [`Other`](Self::Other).
    SetShape { object: ValueId, shape: Shape },
    /// Gives the shape as a value.
    ShapeOf { object: ValueId },
    /// Gives whether the object has `shape`.
    HasShape { object: ValueId, shape: Shape },
    /// Gives the length of an array.
    Length { object: ValueId },
    /// Tests something that holds (`true`) or fails for every allocated object.
    TypeTest {
        value: ValueId,
        holds_for_objects: bool,
    },
    /// Wraps an unboxed value in a box, which is immutable and has no identity.
    Box { value: ValueId },
    /// Takes the value out of a box.
    Unbox { value: ValueId },
    /// Gives its operand under another name, as a cast does.
    Alias { value: ValueId },
    /// A write barrier for `object`, which a removed object does not need.
    Barrier { object: ValueId },
    /// Gives whether two references are one object.
    Identity { left: ValueId, right: ValueId },
    /// Anything else. Its operands escape.
    Other,
}

/// An IR with heap objects.
pub trait Objects {
    /// An object's class or layout.
    type Shape: Copy + Eq + Hash + Debug;
    /// A field, or the elements of an array.
    type Field: Copy + Eq + Hash + Debug;

    /// What `inst` does to objects.
    fn classify(&self, inst: InstId) -> ObjectOp<Self::Shape, Self::Field>;

    /// The integer in `value`, if it is a constant. Without an answer, no array is removed.
    fn constant_index(&self, _value: ValueId) -> Option<i64> {
        None
    }

    /// Whether two unequal fields share memory, as two views of a union do. An IR that has such
    /// fields must say so.
    fn fields_overlap(&self, _a: Self::Field, _b: Self::Field) -> bool {
        false
    }
}
