//! Looking back through the history for what a location holds.

use crate::{
    alias::may_overlap,
    contents::{Contents, Point},
    escapes::Escapes,
    history::{Cause, History, Version},
    location::{Kind, Location},
    merges::{Content, Merges},
};
use cranelift_entity::SecondaryMap;
use scuttle_ir::{Block, Op, Value, ValueDef, emit::Scope};

/// All that is known of memory so far.
#[derive(Default)]
pub(crate) struct Memory {
    pub history: History,
    pub contents: Contents,
    pub escapes: Escapes,
    /// The version at the end of each finished block.
    pub ends: SecondaryMap<Block, Version>,
}

/// A location, as seen from one point.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub location: Location,
    /// The latest version that may have written the location.
    pub version: Version,
    pub at: Point,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    Unknown,
    /// The answer depends on a back edge that has not been reached yet.
    TooEarly,
}

impl Memory {
    /// `location` at a point that sees `version`.
    #[inline]
    pub fn query(&self, location: Location, version: Version, at: Point) -> Query {
        let version = self.history.latest(version, location.memory());
        Query {
            location,
            version,
            at,
        }
    }
}

pub(crate) struct Search<'a, 'c> {
    pub scope: &'a mut Scope<'c>,
    pub memory: &'a Memory,
    pub merges: &'a mut Merges,
    pub steps_left: usize,
}

impl Search<'_, '_> {
    /// Finds the inputs of each merge that [`Self::up_to_merge`] has left in `self.merges`.
    pub fn across_merges(&mut self, edges: &mut Vec<(Block, usize)>) -> Result<(), Failure> {
        let mut next = 0;
        while let Some((block, location)) = self.merges.get(next) {
            if !self.scope.has_all_edges(block) {
                return Err(Failure::TooEarly);
            }
            edges.clear();
            edges.extend(self.scope.incoming(block).take(self.steps_left + 1));
            // A loop with several entrances can lose all the edges that came before it. They alone
            // ensure that a value which every edge brings is older than the block, as the search
            // assumes of each value that is in scope.
            let start = self.scope.start(block);
            if !edges
                .iter()
                .any(|&(source, _)| self.scope.start(source) < start)
            {
                return Err(Failure::Unknown);
            }
            for &(source, index) in edges.iter() {
                self.search_edge(source, index, location)?;
            }
            self.merges.close(next);
            next += 1;
        }
        Ok(())
    }

    fn search_edge(
        &mut self,
        source: Block,
        index: usize,
        location: Location,
    ) -> Result<(), Failure> {
        let function = &self.scope.function;
        let passed = |value| function.passed_for(&function[source].edges[index], value);
        let location = Location {
            base: passed(location.base),
            index: location.index.map(passed).into(),
            ..location
        };
        let (version, at) = (self.memory.ends[source], Point::end_of(source));
        let query = self
            .memory
            .query(location.normalized(function), version, at);
        let content = self.up_to_merge(&query)?;
        self.merges.add_input(source, index, content);
        Ok(())
    }

    /// Follows one line of versions to a known content or to a merge.
    ///
    /// It never goes back beyond the definition of a value that names the location, since in a
    /// loop the facts there are about that value's previous incarnation.
    #[inline]
    pub fn up_to_merge(&mut self, query: &Query) -> Result<Content, Failure> {
        let base = query.location.base;
        let is_mentioned = self.memory.contents.mentions(&query.location);
        if is_mentioned || self.memory.escapes.is_allocation(base) || self.merged_in(base).is_some()
        {
            self.follow_versions(query, is_mentioned)
        } else {
            Err(Failure::Unknown)
        }
    }

    fn follow_versions(&mut self, query: &Query, is_mentioned: bool) -> Result<Content, Failure> {
        let Query {
            location,
            mut version,
            at,
        } = *query;
        let (scope, memory) = (&*self.scope, self.memory);
        let youngest = match location.index.expand() {
            Some(index) if scope.birth(index) > scope.birth(location.base) => index,
            _ => location.base,
        };
        let birth = scope.birth(youngest);
        loop {
            self.steps_left = self.steps_left.checked_sub(1).ok_or(Failure::Unknown)?;
            if is_mentioned && let Some(value) = memory.contents.get(scope, version, location, at) {
                return Ok(Content::Value(scope.function.resolve(value)));
            }
            let event = memory.history.event(version);
            if event.time < birth {
                return self.at_definition(location, youngest, version);
            }
            let is_passed = match event.cause {
                Cause::Entry => false,
                Cause::Store(_, written) => {
                    !may_overlap(scope, &memory.escapes, written, &location)
                }
                Cause::Clobber => memory.escapes.is_private_at(location.base, event.time),
                Cause::Merge(block) => return Ok(self.merges.at(block, version, location)),
            };
            if !is_passed {
                return Err(Failure::Unknown);
            }
            version = memory.history.latest(event.parent, location.memory());
        }
    }

    /// The block that has `value` as a parameter, unless that is the entry.
    #[inline]
    fn merged_in(&self, value: Value) -> Option<Block> {
        match self.scope.function.def(value) {
            ValueDef::Param(block) if block != self.scope.function.entry() => Some(block),
            _ => None,
        }
    }

    /// The content of `location`, which nothing has written since `youngest` was defined.
    fn at_definition(
        &mut self,
        location: Location,
        youngest: Value,
        version: Version,
    ) -> Result<Content, Failure> {
        let function = &self.scope.function;
        if let Some(&Op::Alloc(made)) = function.producer(location.base).map(|data| &data.op)
            && self.memory.history.event(version).time < self.scope.birth(location.base)
        {
            let initial = match location.kind {
                Kind::Shape => made.shape.into(),
                _ => function.default_of(location.field.ty),
            };
            return Ok(Content::Value(self.scope.function.constant(initial)));
        }
        let block = self.merged_in(youngest).ok_or(Failure::Unknown)?;
        Ok(self.merges.at(block, version, location))
    }
}
