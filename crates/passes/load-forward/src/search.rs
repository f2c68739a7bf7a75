//! Looking back through the history for what a location holds.

use crate::{
    alias::may_overlap,
    history::{Event, History, Version},
    location::{Kind, Location},
    merges::{Content, Merges},
    survey::{Class, Survey, Time},
};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function, Op, Value, ValueDef};

/// A location, as seen from one point.
#[derive(Clone, Copy)]
pub(crate) struct Query {
    pub location: Location,
    pub class: Class,
    pub version: Version,
    pub time: Time,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Failure {
    Unknown,
    /// The answer depends on a back edge that has not been reached yet.
    TooEarly,
}

pub(crate) struct Search<'a> {
    pub function: &'a mut Function,
    pub tree: &'a DominatorTree,
    pub survey: &'a Survey,
    pub history: &'a History,
    pub merges: &'a mut Merges,
    pub steps_left: usize,
}

impl Search<'_> {
    /// The content of the location, in terms of the merges that this leaves in `self.merges`.
    pub fn across_merges(&mut self, query: Query) -> Result<Content, Failure> {
        let content = self.up_to_merge(query)?;
        let mut next = 0;
        while let Some((block, location)) = self.merges.get(next) {
            self.search_edges(block, location, query.class)?;
            self.merges.close(next);
            next += 1;
        }
        Ok(content)
    }

    fn search_edges(
        &mut self,
        block: Block,
        location: Location,
        class: Class,
    ) -> Result<(), Failure> {
        for &edge in self.tree.incoming(block.into()) {
            let source = Block::from(edge.from);
            let version = self
                .history
                .at_end(source, class.bucket())
                .ok_or(Failure::TooEarly)?;
            let taken = self.function.edge(edge);
            let passed = |value| self.function.passed_for(taken, value);
            let location = Location {
                base: passed(location.base),
                index: location.index.map(passed),
                ..location
            }
            .normalized(self.function);
            let time = self.survey.blocks[source.index()].own.end;
            let content = self.up_to_merge(Query {
                location,
                class,
                version,
                time,
            })?;
            self.merges.add_input(content);
        }
        Ok(())
    }

    /// Follows one line of versions to a known content or to a merge.
    ///
    /// It never goes back beyond the definition of a value that names the location, since in a
    /// loop the facts there are about that value's previous incarnation.
    pub fn up_to_merge(&mut self, query: Query) -> Result<Content, Failure> {
        let Query {
            location,
            class,
            mut version,
            time,
        } = query;
        let youngest = location
            .index
            .filter(|&index| self.survey.birth(index) > self.survey.birth(location.base))
            .unwrap_or(location.base);
        let is_mentioned = self.history.mentions(location);
        if !(is_mentioned
            || self.survey.is_allocation(location.base)
            || self.merged_in(location.base).is_some())
        {
            return Err(Failure::Unknown);
        }
        loop {
            self.steps_left = self.steps_left.checked_sub(1).ok_or(Failure::Unknown)?;
            if is_mentioned && let Some(value) = self.history.content(version, location, time) {
                return Ok(Content::Value(self.function.resolve(value)));
            }
            let &(happened, ref event) = self.history.event(version);
            if happened < self.survey.birth(youngest) {
                return self.at_definition(location, youngest, version);
            }
            version = match *event {
                Event::Store {
                    class: written,
                    before,
                    ..
                } if written != class => before,
                Event::Store {
                    location: written,
                    before_in_class,
                    ..
                } if !may_overlap(
                    self.function,
                    self.survey,
                    &written.normalized(self.function),
                    &location,
                ) =>
                {
                    before_in_class
                }
                Event::Clobber { regions, before }
                    if !regions.contains(location.field.region)
                        || self.survey.is_private_at(location.base, happened) =>
                {
                    self.history.in_snapshot(before, class.bucket())
                }
                Event::Merge(block) => return Ok(self.merges.at(block, version, location)),
                _ => return Err(Failure::Unknown),
            };
        }
    }

    /// The block that has `value` as a parameter, unless that is the entry.
    fn merged_in(&self, value: Value) -> Option<Block> {
        match self.function.def(value) {
            ValueDef::Param(block) if block != self.function.entry() => Some(block),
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
        if let Some(&Op::Alloc(made)) = self.function.producer(location.base).map(|data| &data.op)
            && self.history.event(version).0 < self.survey.birth(location.base)
        {
            let initial = match location.kind {
                Kind::Shape => made.shape.into(),
                _ => self.function.default_of(location.field.ty),
            };
            return Ok(Content::Value(self.function.constant(initial)));
        }
        let block = self.merged_in(youngest).ok_or(Failure::Unknown)?;
        Ok(self.merges.at(block, version, location))
    }
}
