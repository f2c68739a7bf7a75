//! Shapes (hidden classes), and the inline caches that are keyed by them.
//!
//! A shape tells which fields an instance has and in what order. Shapes form trees, in which a child
//! has one field more than its parent. Each root stands for a class declaration with one chain of
//! superclass declarations, so a shape also tells where each method is in its class's table, and which
//! function that is. A declaration that runs many times makes many classes, which share their shapes.
//!
//! A cache therefore holds only indices. It never goes stale, and keeps no object alive.

use std::cell::Cell;

use crate::Map;
use crate::names::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShapeId(usize);

/// The field that a shape adds to its parent.
struct LastField {
    parent: ShapeId,
    name: Name,
    index: u32,
}

#[derive(Default)]
pub struct Shapes {
    /// For each shape; `None` for a root.
    last_fields: Vec<Option<LastField>>,
    /// By the class declaration and the superclass's root.
    roots: Map<(u32, Option<ShapeId>), ShapeId>,
    transitions: Map<(ShapeId, Name), ShapeId>,
}

/// What reading a property finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    /// An index into the instance's fields.
    Field(u32),
    /// An index into its class's methods.
    Method(u32),
}

/// What setting a field does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    /// Overwrites the field at this index.
    Replace(u32),
    /// Adds a field, which gives the instance this shape.
    Append(ShapeId),
}

impl Shapes {
    /// The shape of a new instance of a class.
    pub fn root(&mut self, declaration: u32, superclass: Option<ShapeId>) -> ShapeId {
        let entry = self.roots.entry((declaration, superclass));
        *entry.or_insert_with(|| {
            self.last_fields.push(None);
            ShapeId(self.last_fields.len() - 1)
        })
    }

    /// The index of the field `name`.
    pub fn field(&self, mut shape: ShapeId, name: Name) -> Option<u32> {
        while let Some(last) = &self.last_fields[shape.0] {
            if last.name == name {
                return Some(last.index);
            }
            shape = last.parent;
        }
        None
    }

    /// How to set the field `name`.
    pub fn store(&mut self, shape: ShapeId, name: Name) -> Store {
        if let Some(index) = self.field(shape, name) {
            return Store::Replace(index);
        }
        let child = self.transitions.entry((shape, name)).or_insert_with(|| {
            let previous = self.last_fields[shape.0].as_ref();
            self.last_fields.push(Some(LastField {
                parent: shape,
                name,
                index: previous.map_or(0, |field| field.index + 1),
            }));
            ShapeId(self.last_fields.len() - 1)
        });
        Store::Append(*child)
    }
}

/// A place in the code that names a property, with the answer for the last shape that it saw.
pub struct Site<T> {
    pub name: Name,
    cache: Cell<Option<(ShapeId, T)>>,
}

impl<T: Copy> Site<T> {
    pub fn new(name: Name) -> Self {
        let cache = Cell::new(None);
        Self { name, cache }
    }

    pub fn cached(&self, shape: ShapeId) -> Option<T> {
        let (seen, answer) = self.cache.get()?;
        (seen == shape).then_some(answer)
    }

    pub fn remember(&self, shape: ShapeId, answer: T) -> T {
        self.cache.set(Some((shape, answer)));
        answer
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::Names;

    #[test]
    fn the_same_fields_in_the_same_order_share_a_shape() {
        let mut names = Names::default();
        let [x, y] = ["x", "y"].map(|text| names.intern(text));
        let mut shapes = Shapes::default();
        let mut build = |declaration, fields: &[Name]| {
            let mut shape = shapes.root(declaration, None);
            for &name in fields {
                if let Store::Append(child) = shapes.store(shape, name) {
                    shape = child;
                }
            }
            shape
        };
        let point = build(0, &[x, y]);
        assert_eq!(point, build(0, &[x, y, x]));
        assert_ne!(point, build(0, &[y, x]));
        assert_ne!(point, build(1, &[x, y]));
        assert_eq!(shapes.field(point, y), Some(1));
    }
}
