//! What the back edges have shown about each loop header. It only grows, from sweep to sweep.

use crate::model::{Anchor, Cause, FieldId, Obj, Place};
use alloc::collections::BTreeMap;
use scuttle_traits::BlockId;

/// After this many unstable sweeps, a lesson spreads to outer loops at once and carried objects
/// are taken to change every field. A deep nest would otherwise learn one level in each sweep.
pub(crate) const HURRY_AFTER: u32 = 5;
/// After this many, an object that still upsets a loop stays allocated.
pub(crate) const VETO_AFTER: u32 = 12;

/// What a loop is known to do to an anchor.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    /// It holds something else on a back edge.
    Varies,
    /// It cannot hold a removed object at the header.
    Real(Cause),
}

#[derive(Default)]
pub(crate) struct Lessons {
    learned: BTreeMap<(BlockId, Anchor), Level>,
    /// How many sweeps have ended unstable.
    pub retries: u32,
}

impl Lessons {
    pub fn level(&self, block: BlockId, anchor: Anchor) -> Option<Level> {
        self.learned.get(&(block, anchor)).copied()
    }

    fn lessons_from(&self, block: BlockId, first: Anchor) -> impl Iterator<Item = Anchor> {
        (self.learned.range((block, first)..))
            .map_while(move |(&(at, anchor), _)| (at == block).then_some(anchor))
    }

    /// The objects, perhaps repeated, that the loop at `block` is known to change.
    pub fn changed_by_loop(&self, block: BlockId) -> impl Iterator<Item = Obj> {
        self.lessons_from(block, Anchor::Param(0))
            .filter_map(Anchor::object)
    }

    pub fn written_by_loop(&self, block: BlockId, object: Obj) -> impl Iterator<Item = Place> {
        let first = Place {
            field: FieldId::new(0),
            index: None,
        };
        self.lessons_from(block, Anchor::Field(object, first))
            .map_while(move |anchor| match anchor {
                Anchor::Field(holder, place) if holder == object => Some(place),
                _ => None,
            })
    }

    /// Whether `level` is news.
    pub fn raise(&mut self, block: BlockId, anchor: Anchor, level: Level) -> bool {
        let is_news = matches!(
            (self.level(block, anchor), level),
            (None, _) | (Some(Level::Varies), Level::Real(_))
        );
        if is_news {
            self.learned.insert((block, anchor), level);
        }
        is_news
    }
}
