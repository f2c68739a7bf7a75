//! Which fields the client's shapes have.

use crate::{Field, Shape};
use std::collections::{BTreeMap, BTreeSet};

/// Something that the objects of a shape have. The list is complete, and will not grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Member {
    /// A field that is accessed without an index.
    Field(Field),
    /// A field that is accessed with an index, at each one below the array's length.
    Elements(Field),
}

/// What the client has declared about its shapes.
///
/// A store may stand on a path that never runs, so it does not show that a shape has its field.
/// Allocation sinking writes a field that the program has not written only if it is declared here,
/// and so an object with a field that only some paths store is removed only then. Declare the
/// shapes that the function allocates or sets; those of inlined bodies are added to them.
///
/// ```
/// use scuttle_ir::{Field, Member, Region, Shape, Shapes, Type};
///
/// let field = |key| Member::Field(Field::new(key, Type::Tagged, Region::new(0)));
/// let mut shapes = Shapes::default();
/// shapes.declare(Shape(1), [field(0), field(1)]);
/// assert!(shapes.has(Shape(1), field(1)));
/// assert!(!shapes.has(Shape(1), field(2)) && !shapes.has(Shape(2), field(0)));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shapes {
    members: BTreeMap<Shape, BTreeSet<Member>>,
}

impl Shapes {
    /// Promises that every object of `shape` has `members`, besides those declared before.
    pub fn declare(&mut self, shape: Shape, members: impl IntoIterator<Item = Member>) {
        self.members.entry(shape).or_default().extend(members);
    }

    /// Declares all that `other` does.
    pub fn include(&mut self, other: &Self) {
        for (shape, members) in other.iter() {
            self.declare(shape, members);
        }
    }

    /// Whether `shape` has been declared to have `member`, with that very type and region.
    pub fn has(&self, shape: Shape, member: Member) -> bool {
        let members = self.members.get(&shape);
        members.is_some_and(|members| members.contains(&member))
    }

    /// Whether `shape` has been declared, even with no members.
    pub fn contains(&self, shape: Shape) -> bool {
        self.members.contains_key(&shape)
    }

    /// Whether no shape has been declared.
    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Each declared shape and its members, both in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = (Shape, impl Iterator<Item = Member>)> {
        (self.members.iter()).map(|(&shape, members)| (shape, members.iter().copied()))
    }
}
