//! Places every candidate as deep as it can go, users first, without regard to registers.

use crate::listing::{Ir, Listing, Point};
use crate::reason::Reason;
use crate::route::{COLD, COOL, Router};
use crate::uses::{Candidate, CandidateId, Demand, Exits, InstanceId, Use, User, Uses};
use alloc::vec::Vec;
use index_vec::IndexVec;
use smallvec::SmallVec;

/// The most places that get a copy of one instruction.
const MAX_COPIES: usize = 4;
/// The longest chain of instructions that an exit computes. Each exit may describe the chain anew.
const MAX_DEFERRED_DEPTH: u8 = 6;

/// A candidate, or a copy of it, in its place.
#[derive(Clone, Copy)]
pub(crate) struct Instance {
    pub candidate: CandidateId,
    pub point: Point,
    pub is_copy: bool,
    /// The exits that compute it, if it is deferred.
    pub exits: Option<Exits>,
}

#[derive(Clone, Copy)]
pub(crate) struct Decision {
    /// The original. Its copies follow it.
    pub first: InstanceId,
    pub reason: Option<Reason>,
}

impl Decision {
    pub fn is_rewrite(self) -> bool {
        self.reason.and_then(Reason::rewrite).is_some()
    }
}

#[derive(Default)]
pub(crate) struct Placement {
    pub decisions: IndexVec<CandidateId, Decision>,
    pub instances: IndexVec<InstanceId, Instance>,
    /// The uses that a copy serves.
    pub rewired: Vec<(Use, InstanceId)>,
    pub demand: Demand,
}

/// Points of which none covers another.
#[derive(Default)]
struct Cover(SmallVec<[Point; MAX_COPIES + 1]>);

impl Cover {
    /// Fails if that takes too many points.
    fn add(&mut self, listing: &Listing, point: Point) -> Option<()> {
        if self.position(listing, point).is_none() {
            self.0.retain(|other| !listing.covers(point, *other));
            self.0.push(point);
        }
        (self.0.len() <= MAX_COPIES).then_some(())
    }

    fn position(&self, listing: &Listing, point: Point) -> Option<usize> {
        self.0.iter().position(|&own| listing.covers(own, point))
    }
}

impl Placement {
    pub fn compute(&mut self, router: &Router<impl Ir>, uses: &Uses) {
        self.decisions.clear();
        self.instances.clear();
        self.rewired.clear();
        self.demand.copy_from(&uses.fixed);
        for (id, candidate) in uses.candidates.iter_enumerated() {
            let first = self.instances.next_idx();
            let reason = self.decide(router, id, candidate);
            let reason = reason.or(candidate.is_refused.then_some(Reason::Pressure));
            let decision = Decision { first, reason };
            self.decisions.push(decision);
            for instance in first.index()..self.instances.len() {
                self.demand_operands(router.listing, uses, instance.into(), decision);
            }
        }
    }

    /// The original of `candidate` and its copies.
    pub fn instances_of(&self, candidate: CandidateId) -> &[Instance] {
        let next = self.decisions.get(candidate + 1);
        let end = next.map_or(self.instances.len(), |next| next.first.index());
        &self.instances.raw[self.decisions[candidate].first.index()..end]
    }

    fn decide(
        &mut self,
        router: &Router<impl Ir>,
        id: CandidateId,
        candidate: &Candidate,
    ) -> Option<Reason> {
        let listing = router.listing;
        let exits = self.demand.exits[id];
        let deferrable = exits.filter(|to| candidate.can_defer && to.depth < MAX_DEFERRED_DEPTH);
        let is_used = self.demand.uses(id).next().is_some();
        if candidate.is_deferred || (deferrable.is_some() && !is_used) {
            self.defer(listing, id, candidate);
            return (!candidate.is_deferred).then_some(Reason::Deferred);
        }
        let home = listing.before(candidate.line);
        let points = self.demand.uses(id).map(|found| found.point);
        let points = points.chain(exits.map(|exits| exits.point));
        let goal = points.reduce(|a, b| listing.meet(a, b));
        let Some(goal) = goal.filter(|_| candidate.can_move) else {
            self.add(id, home, false);
            return None;
        };
        let routed = router.route(candidate, goal);
        let single = routed.unwrap_or(home);
        if let Some(cover) = self.cold_cover(router, id, candidate, single, deferrable.is_some()) {
            self.duplicate(listing, id, candidate, cover, deferrable.is_some());
            return Some(Reason::Duplicated);
        }
        self.add(id, single, false);
        match routed {
            Ok(point) if point.edge.is_some() => Some(Reason::SunkOntoEdge),
            Ok(_) if candidate.fears.memory.is_empty() => Some(Reason::Sunk),
            Ok(_) => Some(Reason::SunkLoad),
            Err(obstacle) => obstacle,
        }
    }

    fn add(&mut self, candidate: CandidateId, point: Point, is_copy: bool) -> InstanceId {
        self.instances.push(Instance {
            candidate,
            point,
            is_copy,
            exits: None,
        })
    }

    /// A deferred instruction costs nothing wherever it is. It goes right down to its exits, even
    /// into a loop, so that it does not hold its operands back.
    fn defer(&mut self, listing: &Listing, id: CandidateId, candidate: &Candidate) {
        let home = listing.before(candidate.line);
        let mut exits = self.demand.exits[id].unwrap_or(Exits {
            point: home,
            last: home.line,
            depth: 0,
        });
        if exits.point.block == home.block {
            exits.point = home;
        }
        exits.depth = exits.depth.saturating_add(1);
        let instance = self.add(id, exits.point, false);
        self.instances[instance].exits = Some(exits);
    }

    /// A few points that together serve the uses and run much less often than `single` does. With
    /// `defer`, they need not serve the exits.
    fn cold_cover(
        &self,
        router: &Router<impl Ir>,
        id: CandidateId,
        candidate: &Candidate,
        single: Point,
        defer: bool,
    ) -> Option<Cover> {
        let listing = router.listing;
        let exits = self.demand.exits[id].filter(|_| !defer);
        let points = self.demand.uses(id).map(|found| found.point);
        let mut goals = Cover::default();
        for point in exits.map(|exits| exits.point).into_iter().chain(points) {
            goals.add(listing, point)?;
        }
        let results = || router.ir.results(listing.rows[candidate.line].inst).count();
        if goals.0.len() + usize::from(defer) < 2 || !router.options.duplication || results() != 1 {
            return None;
        }
        let mut cover = Cover::default();
        for goal in goals.0 {
            cover.add(listing, router.route(candidate, goal).ok()?)?;
        }
        let share = if cover.0.len() == 1 { COOL } else { COLD };
        let total: f64 = cover.0.iter().map(|&point| router.frequency(point)).sum();
        let is_split = cover.0.len() + usize::from(defer) > 1;
        (is_split && total <= share * router.frequency(single)).then_some(cover)
    }

    /// Frame states are shared and stay as they are, so the original must serve the exits.
    fn duplicate(
        &mut self,
        listing: &Listing,
        id: CandidateId,
        candidate: &Candidate,
        mut cover: Cover,
        defer: bool,
    ) {
        if defer {
            self.defer(listing, id, candidate);
        } else if let Some(exits) = self.demand.exits[id] {
            let position = cover.position(listing, exits.point);
            cover.0.swap(0, position.expect("the exits are covered"));
        }
        let first = self.instances.next_idx();
        for (position, &point) in cover.0.iter().enumerate() {
            self.add(id, point, defer || position > 0);
        }
        for found in self.demand.uses(id) {
            let position = cover.position(listing, found.point);
            let instance = first + position.expect("every use is covered");
            if self.instances[instance].is_copy {
                self.rewired.push((*found, instance));
            }
        }
    }

    fn demand_operands(
        &mut self,
        listing: &Listing,
        uses: &Uses,
        id: InstanceId,
        decision: Decision,
    ) {
        let instance = self.instances[id];
        let last = instance.exits.map_or(instance.point.line, |to| to.last);
        for (index, &operand) in (0..).zip(uses.operands(instance.candidate)) {
            if !decision.is_rewrite() {
                self.demand.keep_until(operand, last);
            }
            let Some(producer) = uses.producer(listing, operand) else {
                continue;
            };
            match instance.exits {
                Some(exits) => exits.add_to(&mut self.demand.exits[producer], listing),
                None => (self.demand).add_use(producer, User::Instance(id), index, instance.point),
            }
        }
    }
}
