//! How far one instruction can go toward a point that needs it.

use crate::listing::{Clobbers, Ir, Listing, Point};
use crate::paths::Paths;
use crate::uses::Candidate;
use crate::{options::Options, reason::Reason};
use core::cell::OnceCell;
use scuttle_dominance::{Edge, Frequencies};
use scuttle_traits::BlockId;

/// A place is cold if it runs at most this share as often as the alternative.
pub(crate) const COLD: f64 = 0.25;
/// The share that is worth a new block, or an instruction of which no second copy runs.
pub(crate) const COOL: f64 = 0.5;

pub(crate) struct Router<'a, I> {
    pub ir: &'a I,
    pub listing: &'a Listing,
    pub options: &'a Options,
    paths: OnceCell<Paths>,
    frequencies: OnceCell<Frequencies>,
}

impl<'a, I: Ir> Router<'a, I> {
    pub fn new(ir: &'a I, listing: &'a Listing, options: &'a Options) -> Self {
        Self {
            ir,
            listing,
            options,
            paths: OnceCell::new(),
            frequencies: OnceCell::new(),
        }
    }

    /// The best point for `candidate` that covers `goal`, or else what keeps it in its block:
    /// nothing, if the goal is there.
    ///
    /// Outside later loops, no block runs more often than its dominators. So the deepest legal
    /// block is the best, and frequencies only decide whether an edge is better still.
    pub fn route(&self, candidate: &Candidate, goal: Point) -> Result<Point, Option<Reason>> {
        let home = self.listing.rows[candidate.line].block;
        if goal.block == home && goal.edge.is_none() {
            return Err(None);
        }
        if candidate.after.intersects(candidate.fears) {
            return Err(Some(obstacle(candidate, candidate.after)));
        }
        let goal = self.before_later_loop(home, goal);
        let limit = self.paths().limit(home, goal.block, candidate.fears);
        let deepest = limit.unwrap_or(goal.block);
        let block = self.paths().outside_later_loops(candidate.line, deepest);
        let edge = goal.as_edge().filter(|_| limit.is_none());
        if edge.is_some_and(|edge| self.is_worth_splitting(home, edge, block)) {
            return Ok(goal);
        }
        if block != home {
            return Ok(self.within(block, candidate, goal));
        }
        Err(match limit {
            Some(_) => Some(obstacle(candidate, self.paths().through(home, goal.block))),
            None if goal.block != home => Some(Reason::Loop),
            None => None,
        })
    }

    fn paths(&self) -> &Paths {
        self.paths.get_or_init(|| Paths::new(self.listing))
    }

    /// Replaces a goal in a loop that `home` is not in by the edge into that loop, if it has one.
    fn before_later_loop(&self, home: BlockId, goal: Point) -> Point {
        let listing = self.listing;
        let entered = listing.loops.outermost_entered(home, goal.block);
        let entered = entered.filter(|&id| {
            let stays_in = |edge| listing.loops.contains(id, listing.target(edge));
            goal.as_edge().is_none_or(stays_in)
        });
        let entry = entered.and_then(|id| listing.sole_entry(listing.loops.header(id)));
        entry.map_or(goal, |edge| listing.on_edge(edge))
    }

    fn is_worth_splitting(&self, home: BlockId, edge: Edge, otherwise: BlockId) -> bool {
        let listing = self.listing;
        if !self.options.edge_splitting || !self.ir.can_split(edge.from, edge.index as usize) {
            return false;
        }
        let target = listing.target(edge);
        if let Some(passed) = listing.loops.outermost_entered(home, edge.from) {
            return !listing.loops.contains(passed, target);
        }
        let is_back_edge = listing.tree.is_back_edge(edge.from, target);
        let share = if is_back_edge { COLD } else { COOL };
        self.frequency(listing.on_edge(edge)) <= share * self.frequency(listing.end_of(otherwise))
    }

    /// Just before the first use if the way there is clear, which keeps the block's other
    /// registers free, or else the start of the block.
    fn within(&self, block: BlockId, candidate: &Candidate, goal: Point) -> Point {
        let extent = &self.listing.extents[block];
        let latest = match block == goal.block {
            true => goal.line,
            false => extent.terminator,
        };
        let fears = candidate.fears | Clobbers::COLLECTION;
        let is_blocked = self.listing.rows[latest].before.intersects(fears);
        Point {
            block,
            line: if is_blocked { extent.first } else { latest },
            edge: None,
        }
    }

    /// Whether the collector may run between `candidate` and a point that it was routed to.
    pub fn passes_collection(&self, candidate: &Candidate, to: Point) -> bool {
        let home = self.listing.rows[candidate.line].block;
        let passed = match to.edge {
            Some(_) => self.paths().through(home, to.block),
            None => self.paths().until(home, to.block),
        };
        candidate.after.collects || passed.collects
    }

    pub fn frequency(&self, point: Point) -> f64 {
        let Listing { tree, loops, .. } = self.listing;
        let weight = |edge: Edge| self.ir.edge_weight(edge.from, edge.index as usize);
        let compute = || Frequencies::new(tree, loops, weight);
        let frequencies = self.frequencies.get_or_init(compute);
        match point.as_edge() {
            Some(edge) => frequencies.edge(tree, edge),
            None => frequencies.block(point.block),
        }
    }
}

fn obstacle(candidate: &Candidate, passed: Clobbers) -> Reason {
    if passed.memory.intersects(candidate.fears.memory) {
        Reason::Overwritten
    } else {
        Reason::Collection
    }
}
