//! The versions that memory goes through.
//!
//! Versions form a tree. Each is made by an event, which dominates every point that sees it, and
//! differs from its parent only in what that event may write. A merge hangs under the latest version
//! that all its edges have passed through, and may write whatever they have written since.

use crate::location::{Location, Writes};
use cranelift_entity::{PrimaryMap, entity_impl};
use scuttle_ir::{Block, Inst, emit::Time};

/// The state of memory after an event. The default is that at the function's entry.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct Version(u32);
entity_impl!(Version);

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Entry,
    Store(Inst, Location),
    /// A call or the like, which writes whole regions.
    Clobber,
    Merge(Block),
}

pub(crate) struct Event {
    pub time: Time,
    pub cause: Cause,
    pub parent: Version,
    writes: Writes,
    /// An ancestor, chosen as in a skew-binary list, so that any other is O(log n) steps away.
    jump: Version,
    /// What this event and those between it and `jump` may write.
    span: Writes,
    depth: u32,
}

pub(crate) struct History {
    events: PrimaryMap<Version, Event>,
}

impl Default for History {
    fn default() -> Self {
        let mut events = PrimaryMap::new();
        events.push(Event {
            time: 0,
            cause: Cause::Entry,
            parent: Version::default(),
            writes: Writes::ALL,
            jump: Version::default(),
            span: Writes::NONE,
            depth: 0,
        });
        Self { events }
    }
}

impl History {
    pub fn reserve(&mut self, events: usize) {
        self.events.reserve(events);
    }

    #[inline]
    pub fn event(&self, version: Version) -> &Event {
        &self.events[version]
    }

    pub fn push(&mut self, parent: Version, time: Time, cause: Cause, writes: Writes) -> Version {
        let below = &self.events[parent];
        let above = &self.events[below.jump];
        let spans_match = below.depth - above.depth == above.depth - self.events[above.jump].depth;
        let (jump, span) = if spans_match {
            (above.jump, writes | below.span | above.span)
        } else {
            (parent, writes)
        };
        self.events.push(Event {
            time,
            cause,
            parent,
            writes,
            jump,
            span,
            depth: below.depth + 1,
        })
    }

    /// The latest of `version` and its ancestors whose event may write `memory`.
    #[inline]
    pub fn latest(&self, mut version: Version, memory: Writes) -> Version {
        loop {
            let event = &self.events[version];
            if event.writes.intersects(memory) {
                return version;
            }
            let is_in_span = event.span.intersects(memory);
            version = if is_in_span { event.parent } else { event.jump };
        }
    }

    /// The latest version that both descend from, and what may have been written since.
    pub fn common(&self, mut a: Version, mut b: Version) -> (Version, Writes) {
        let mut since = Writes::NONE;
        while a != b {
            if self.events[a].depth < self.events[b].depth {
                std::mem::swap(&mut a, &mut b);
            }
            let (deep, other) = (&self.events[a], &self.events[b]);
            if deep.depth == other.depth && deep.jump != other.jump {
                since = since | deep.span | other.span;
                (a, b) = (deep.jump, other.jump);
            } else if self.events[deep.jump].depth >= other.depth {
                since = since | deep.span;
                a = deep.jump;
            } else {
                since = since | deep.writes;
                a = deep.parent;
            }
        }
        (a, since)
    }
}
