//! The merges that force allocations, for passes that can copy code.

use crate::{
    Ir, Reason,
    analysis::Analysis,
    edits::Position,
    model::{Interner, Obj},
};
use alloc::{vec, vec::Vec};
use scuttle_traits::{BlockId, ValueId};

/// The most holders, and the most references, that one obstacle names.
const MAX_HOLDERS: usize = 16;
const MAX_REFERENCES: usize = 64;

index_vec::define_index_type! {
    struct ClassId = u32;
}

/// An edge on which an object must be allocated because of what the other edges bring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The block that the edge leaves. Its target may be a loop header.
    pub from: BlockId,
    /// Which of that block's edges it is.
    pub edge: usize,
    /// What the object meets.
    pub reason: Reason,
    /// Values that refer to the object or to removed objects that hold it: the first 64 or so.
    pub references: Vec<ValueId>,
    /// How many objects are allocated: it and the removed ones that it reaches.
    pub objects: usize,
    /// A number that the objects of a plan's obstacles share if they have one shape and length.
    pub class: u32,
}

impl<I: Ir> Analysis<'_, I> {
    pub fn obstacles(&self) -> Vec<Obstacle> {
        let mut classes = Interner::<ClassId, _>::new();
        let groups = self.edits.made.raw.chunk_by(|_, next| !next.is_root);
        let obstacles = groups.filter_map(|group| match group[0].position {
            Position::On(edge) => Some(Obstacle {
                from: edge.from,
                edge: edge.index as usize,
                reason: group[0].cause.reason,
                references: self.references_to(group[0].object),
                objects: group.len(),
                class: classes
                    .id((group[0].content.shape, group[0].content.length))
                    .raw(),
            }),
            Position::Before(..) => None,
        });
        obstacles.collect()
    }

    fn references_to(&self, object: Obj) -> Vec<ValueId> {
        let (mut objects, mut next) = (vec![object], 0);
        while let Some(&child) = objects.get(next) {
            for holder in self.objects[child].holders.iter().take(MAX_HOLDERS) {
                if objects.len() < MAX_HOLDERS && !objects.contains(holder) {
                    objects.push(*holder);
                }
            }
            next += 1;
        }
        let aliases = objects.iter().flat_map(|&it| &self.objects[it].aliases);
        aliases.copied().take(MAX_REFERENCES).collect()
    }
}
