//! Keeping fields out of the objects that may lack them.
//!
//! A merge or a back edge spells out the default of a field that only other paths have stored, and
//! a change of shape keeps such fields. Those are the only ways for an object to track a field that
//! its own path has not stored. Unless the shape is declared to have that field, the object must
//! never be built:
//!
//! 1. At first it is taken not to be, and is listed as unbuildable.
//! 2. If the sweep does build it, or one that merges with it, those objects are marked as built.
//! 3. The next sweep allocates them before they would get the field.

use crate::{
    Ir,
    analysis::Analysis,
    model::{Obj, Place, ShapeId, Virtual},
};
use alloc::vec;
use index_vec::{IndexVec, index_vec};

impl<I: Ir> Analysis<'_, I> {
    /// Whether the IR says that objects of `shape` have `place`, if they are long enough.
    pub fn is_declared(&self, shape: ShapeId, place: Place) -> bool {
        let (shape, field) = (self.shapes.items[shape], self.fields.items[place.field]);
        match place.index {
            None => self.ir.has_field(shape, field),
            Some(_) => self.ir.has_elements(shape, field),
        }
    }

    /// Whether the object `content` is known to have each place that `merged` tracks.
    pub fn has_places_of(&self, content: &Virtual, merged: &Virtual) -> bool {
        let length = content.length.unwrap_or(0);
        merged.places().all(|place| {
            let is_within = place.index.is_none_or(|index| index < length);
            content.has(place) || (is_within && self.is_declared(content.shape, place))
        })
    }

    /// Lets `object` track a field that it may lack, unless it is built.
    pub fn try_unbuildable(&mut self, object: Obj) -> bool {
        if self.objects[object].is_built {
            return false;
        }
        self.findings.unbuildable.push(object);
        true
    }

    /// Marks the families that this sweep builds, and returns whether one has an unbuildable object.
    pub fn mark_built(&mut self, families: &IndexVec<Obj, Obj>) -> bool {
        let mut is_built = index_vec![false; families.len()];
        let made = self.edits.made.iter().map(|made| made.object);
        for object in made.chain(self.edits.described.iter().map(|pair| pair.0)) {
            is_built[families[object]] = true;
        }
        for (object, known) in self.objects.iter_mut_enumerated() {
            known.is_built |= is_built[families[object]];
        }
        let mut unbuildable = self.findings.unbuildable.iter();
        unbuildable.any(|&object| is_built[families[object]])
    }
}
