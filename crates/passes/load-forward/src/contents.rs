//! What locations are known to hold.

use crate::{history::Version, location::Location};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use scuttle_ir::{
    Block, Value,
    emit::{Scope, Time},
};

/// A place in the function.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub block: Block,
    pub time: Time,
}

impl Point {
    #[inline]
    pub fn current(scope: &Scope<'_>) -> Self {
        Self {
            block: scope.block(),
            time: scope.now(),
        }
    }

    pub fn end_of(block: Block) -> Self {
        Self {
            block,
            time: Time::MAX,
        }
    }
}

/// A location holds `value` at the points that `from` dominates and that see its version.
struct Fact {
    value: Value,
    from: Point,
    /// An earlier fact about the same location and version, counted from 1.
    older: u32,
}

#[derive(Default)]
pub(crate) struct Contents {
    newest: FxHashMap<(Version, Location), u32>,
    facts: Vec<Fact>,
    /// For each object or pointer, a filter of the classes in which a fact mentions it.
    mentioned: SecondaryMap<Value, u16>,
}

fn filter_bit(location: &Location) -> u16 {
    1 << (location.class() % u16::BITS)
}

impl Contents {
    pub fn reserve(&mut self, values: usize, facts: usize) {
        self.mentioned.resize(values);
        self.newest.reserve(facts);
        self.facts.reserve(facts);
    }

    /// `version` must be the latest one that may have written the location.
    pub fn record(&mut self, version: Version, location: Location, value: Value, from: Point) {
        self.mentioned[location.base] |= filter_bit(&location);
        let number = self.facts.len() as u32 + 1;
        let older = self.newest.insert((version, location), number).unwrap_or(0);
        self.facts.push(Fact { value, from, older });
    }

    /// Whether any fact may be about `location`.
    #[inline]
    pub fn mentions(&self, location: &Location) -> bool {
        self.mentioned[location.base] & filter_bit(location) != 0
    }

    /// What `location` holds in `version`, by a fact that holds `at` a point.
    #[inline]
    pub fn get(
        &self,
        scope: &Scope<'_>,
        version: Version,
        location: Location,
        at: Point,
    ) -> Option<Value> {
        const FACTS_TRIED: usize = 12;
        let mut number = *self.newest.get(&(version, location))?;
        for _ in 0..FACTS_TRIED {
            let fact = &self.facts[number.checked_sub(1)? as usize];
            if fact.from.time <= at.time && scope.dominates(fact.from.block, at.block) {
                return Some(fact.value);
            }
            number = fact.older;
        }
        None
    }
}
