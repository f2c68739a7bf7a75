//! The versions that memory goes through, and what locations hold in them.

use crate::{
    location::Location,
    survey::{Bucket, Buckets, Class, Survey, Time},
};
use rustc_hash::{FxBuildHasher, FxHashMap};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Inst, Regions, Value};
use std::{hash::BuildHasher, ops::Range};

/// The state of one bucket after an event. That event dominates every point that sees it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Version(u32);

#[derive(Clone, Copy)]
pub(crate) enum Event {
    Entry,
    Store {
        inst: Inst,
        location: Location,
        class: Class,
        before: Version,
        /// As `before`, but past this block's stores to other classes.
        before_in_class: Version,
    },
    /// A call or the like. `before` is where the snapshots hold the versions that it replaced.
    Clobber {
        regions: Regions,
        before: usize,
    },
    Merge(Block),
}

/// A location holds `value` at the times in `scope` that see its version.
struct Fact {
    value: Value,
    scope: Range<Time>,
    older: Option<u32>,
}

pub(crate) struct History {
    events: Vec<(Time, Event)>,
    /// The version of each bucket at the current instruction.
    current: Vec<Version>,
    /// The version of each bucket at the start of the block, or after its last clobber in it.
    settled: Vec<Version>,
    /// The latest store to each class, and the first version that the current block can make.
    last_stores: Vec<Version>,
    block_start: Version,
    snapshots: Vec<Version>,
    /// Where the snapshots hold the versions at the end of each finished block.
    ends: Vec<Option<usize>>,
    newest_facts: FxHashMap<(Version, Location), u32>,
    facts: Vec<Fact>,
    /// A filter, by hash, of the fields of objects that any fact mentions.
    mentioned: Vec<bool>,
}

impl History {
    pub fn new(survey: &Survey) -> Self {
        let mut newest_facts = FxHashMap::default();
        newest_facts.reserve(survey.access_count);
        let buckets = survey.class_count.min(Buckets::BITS as usize);
        Self {
            events: vec![(0, Event::Entry)],
            current: vec![Version::default(); buckets],
            settled: vec![Version::default(); buckets],
            last_stores: vec![Version::default(); survey.class_count],
            block_start: Version::default(),
            snapshots: Vec::new(),
            ends: vec![None; survey.blocks.len()],
            newest_facts,
            facts: Vec::with_capacity(survey.access_count),
            mentioned: vec![false; (8 * survey.access_count).next_power_of_two()],
        }
    }

    fn push(&mut self, time: Time, event: Event) -> Version {
        self.events.push((time, event));
        Version(self.events.len() as u32 - 1)
    }

    fn snapshot(&mut self) -> usize {
        if !self.snapshots.ends_with(&self.current) {
            self.snapshots.extend_from_slice(&self.current);
        }
        self.snapshots.len() - self.current.len()
    }

    fn replace(&mut self, mut buckets: Buckets, version: Version) {
        while let Some(current) = self.current.get_mut(buckets.trailing_zeros() as usize) {
            *current = version;
            self.settled[buckets.trailing_zeros() as usize] = version;
            buckets &= buckets - 1;
        }
    }

    /// Starts `block`, whose forward predecessors are finished.
    pub fn enter(&mut self, block: Block, tree: &DominatorTree, survey: &Survey) {
        let times = &survey.blocks[block.index()];
        let (mut differing, width) = (times.rewritten, self.current.len());
        let mut ends = tree
            .predecessors(block.into())
            .filter_map(|source| self.ends[source.index()]);
        if let Some(first) = ends.next() {
            self.current
                .copy_from_slice(&self.snapshots[first..][..width]);
            for other in ends.filter(|&other| other != first) {
                let pairs = self
                    .current
                    .iter()
                    .zip(&self.snapshots[other..])
                    .enumerate();
                differing |= pairs.fold(0, |bits, (bucket, (a, b))| {
                    bits | Buckets::from(a != b) << bucket
                });
            }
        }
        self.settled.copy_from_slice(&self.current);
        self.block_start = Version(self.events.len() as u32);
        if differing != 0 {
            let merge = self.push(times.own.start, Event::Merge(block));
            self.replace(differing, merge);
        }
    }

    pub fn finish(&mut self, block: Block) {
        self.ends[block.index()] = Some(self.snapshot());
    }

    pub fn store(&mut self, time: Time, inst: Inst, class: Class, location: Location) -> Version {
        let version = self.push(
            time,
            Event::Store {
                inst,
                location,
                class,
                before: self.current[usize::from(class.bucket())],
                before_in_class: self.current(class),
            },
        );
        self.current[usize::from(class.bucket())] = version;
        self.last_stores[class.index()] = version;
        version
    }

    pub fn clobber(&mut self, time: Time, regions: Regions, survey: &Survey) {
        let before = self.snapshot();
        let version = self.push(time, Event::Clobber { regions, before });
        self.replace(survey.buckets_in(regions), version);
    }

    /// The version that `class` is in. It leaves out this block's stores to the rest of the bucket,
    /// so that searches in a block with thousands of classes stay short.
    pub fn current(&self, class: Class) -> Version {
        let settled = self.settled[usize::from(class.bucket())];
        match self.last_stores[class.index()] {
            store if store >= self.block_start => store.max(settled),
            _ => settled,
        }
    }

    pub fn in_snapshot(&self, snapshot: usize, bucket: Bucket) -> Version {
        self.snapshots[snapshot + usize::from(bucket)]
    }

    /// The version at the end of `block`, if that is finished.
    pub fn at_end(&self, block: Block, bucket: Bucket) -> Option<Version> {
        Some(self.in_snapshot(self.ends[block.index()]?, bucket))
    }

    pub fn event(&self, version: Version) -> &(Time, Event) {
        &self.events[version.0 as usize]
    }

    pub fn record(
        &mut self,
        version: Version,
        location: Location,
        value: Value,
        scope: Range<Time>,
    ) {
        let older = self
            .newest_facts
            .insert((version, location), self.facts.len() as u32);
        self.facts.push(Fact {
            value,
            scope,
            older,
        });
        let place = self.filter_place(location);
        self.mentioned[place] = true;
    }

    fn filter_place(&self, location: Location) -> usize {
        FxBuildHasher.hash_one((location.base, location.field.key, location.field.region)) as usize
            & (self.mentioned.len() - 1)
    }

    /// Whether any fact may be about this field of this object.
    pub fn mentions(&self, location: Location) -> bool {
        self.mentioned[self.filter_place(location)]
    }

    /// What `location` holds in `version`, by a fact that is in scope at `time`.
    pub fn content(&self, version: Version, location: Location, time: Time) -> Option<Value> {
        const FACTS_TRIED: usize = 12;
        let fact = |index: &u32| &self.facts[*index as usize];
        let newest = self.newest_facts.get(&(version, location)).map(fact);
        let mut facts =
            std::iter::successors(newest, |newer| newer.older.as_ref().map(fact)).take(FACTS_TRIED);
        facts
            .find(|fact| fact.scope.contains(&time))
            .map(|fact| fact.value)
    }
}
