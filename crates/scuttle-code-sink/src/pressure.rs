//! Refuses the moves that would lengthen more live ranges than they shorten.
//!
//! A move frees the registers of its results and must pay for those of its operands. An operand is
//! free if it lives that long in any case. If it moves to the same place, it costs what its own
//! operands do, so a whole expression is weighed by its leaves. The moves that need one operand
//! share its cost.

use crate::Sinkable;
use crate::listing::{Definition, Line, Listing};
use crate::place::{Instance, Placement};
use crate::route::Router;
use crate::uses::{CandidateId, Uses};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::{BlockId, ValueId, ValueKind};

/// Absorbs the rounding of shared costs.
const TOLERANCE: f32 = 1e-3;

/// An operand whose live range a move lengthens.
#[derive(Clone, Copy)]
struct Burden {
    user: CandidateId,
    value: ValueId,
    /// The operand's producer, if it moves along.
    follower: Option<CandidateId>,
}

/// How many moves carry a value, without and with its producer, and the last of them.
#[derive(Clone, Copy, Default)]
struct Carriers {
    counts: [u32; 2],
    last: Option<CandidateId>,
}

/// Takes the last freedom that it used from each candidate whose move costs too much, and returns
/// whether there was one. Without `share`, each move pays for its operands alone.
pub(crate) fn refuse_costly(
    router: &Router<impl Sinkable>,
    placement: &Placement,
    uses: &mut Uses,
    share: bool,
) -> bool {
    if !placement.decisions.iter().any(|made| made.is_rewrite()) {
        return false;
    }
    let (burdens, carriers) = find_burdens(router, placement, uses);
    let mut costs: IndexVec<CandidateId, f32> = index_vec![0.0; uses.candidates.len()];
    let mut has_refused = false;
    for burdens in burdens.chunk_by(|a, b| a.user == b.user) {
        let id = burdens[0].user;
        let (candidate, instances) = (&mut uses.candidates[id], placement.instances_of(id));
        let collects = || {
            let mut emitted = instances.iter().filter(|made| made.exits.is_none());
            emitted.any(|made| router.passes_collection(candidate, made.point))
        };
        let registers = |value| match router.ir.value_kind(value) {
            ValueKind::Free => 0.0,
            ValueKind::Traced if collects() => 2.0,
            _ => 1.0,
        };
        let price = |burden: &Burden| {
            let whole: f32 = registers(burden.value);
            let least = burden.follower.map_or(whole, |with| whole.min(costs[with]));
            let count = carriers[burden.value].counts[usize::from(burden.follower.is_some())];
            least / if share { count as f32 } else { 1.0 }
        };
        let cost: f32 = burdens.iter().map(price).sum();
        let results = router.ir.results(router.listing.rows[candidate.line].inst);
        let gain: f32 = results.map(registers).sum();
        costs[id] = cost;
        if cost > gain + TOLERANCE {
            let is_deferred = instances[0].exits.is_some();
            candidate.can_defer = false;
            candidate.can_move &= is_deferred;
            candidate.is_refused = true;
            has_refused = true;
        }
    }
    has_refused
}

/// Lists the burdens of each move, producers before their users.
fn find_burdens(
    router: &Router<impl Sinkable>,
    placement: &Placement,
    uses: &Uses,
) -> (Vec<Burden>, IndexVec<ValueId, Carriers>) {
    let listing = router.listing;
    let mut burdens = Vec::new();
    let mut carriers = index_vec![Carriers::default(); listing.definitions.len()];
    let decisions = placement.decisions.iter_enumerated().rev();
    for (user, _) in decisions.filter(|(_, made)| made.is_rewrite()) {
        let instances = placement.instances_of(user);
        for &value in uses.operands(user) {
            let range = LiveRange {
                listing,
                value,
                lines: [placement.demand.last_use[value], uses.candidates[user].line],
            };
            if carriers[value].last.replace(user) == Some(user)
                || router.ir.value_kind(value) == ValueKind::Free
                || instances.iter().all(|instance| range.reaches(instance))
            {
                continue;
            }
            let follower = uses.producer(listing, value).filter(|&producer| {
                let others = placement.instances_of(producer);
                let is_joined = |own| others.iter().any(|other| are_together(own, other));
                placement.decisions[producer].is_rewrite() && instances.iter().all(is_joined)
            });
            carriers[value].counts[usize::from(follower.is_some())] += 1;
            burdens.push(Burden {
                user,
                value,
                follower,
            });
        }
    }
    (burdens, carriers)
}

fn are_together(a: &Instance, b: &Instance) -> bool {
    match (a.exits, b.exits) {
        (None, None) => (a.point.block, a.point.edge) == (b.point.block, b.point.edge),
        (a, b) => a.is_some() && b.is_some(),
    }
}

/// An estimate of where a value is live before any move. Exact liveness takes quadratic space.
struct LiveRange<'a> {
    listing: &'a Listing,
    value: ValueId,
    /// Its last use that stays, and the place of the user that is being weighed.
    lines: [Line; 2],
}

impl LiveRange<'_> {
    fn reaches(&self, instance: &Instance) -> bool {
        let listing = self.listing;
        let Some(exits) = instance.exits else {
            return match instance.point.edge {
                Some(_) => self.includes(instance.point.line),
                None => self.includes(self.approach(instance.point.block)),
            };
        };
        let block = listing.rows[exits.last].block;
        let is_dead_end =
            listing.tree.successors(block).is_empty() && block != listing.rows[self.lines[1]].block;
        self.includes(exits.last) || (is_dead_end && self.includes(self.approach(block)))
    }

    /// The line at which a value must be live to reach `block` for nothing. On the edge from a
    /// fork, the ranges of the other arms end and leave their registers.
    fn approach(&self, block: BlockId) -> Line {
        match *self.listing.tree.incoming(block) {
            [edge] => self.listing.extents[edge.from].terminator,
            _ => self.listing.extents[block].first,
        }
    }

    fn includes(&self, line: Line) -> bool {
        let listing = self.listing;
        let block = listing.rows[line].block;
        let [last_use, _] = self.lines;
        if last_use >= line && leads_to(listing, block, listing.rows[last_use].block) {
            return true;
        }
        let defined_in = match listing.definitions[self.value] {
            Definition::Everywhere => listing.loops.order()[0],
            Definition::Param(block) => block,
            Definition::Result(line) => listing.rows[line].block,
        };
        // A value lives throughout a loop that uses it and does not define it.
        let around = listing.loops.outermost_entered(defined_in, block);
        around.is_some_and(|id| {
            let is_inside = |&line: &Line| listing.loops.contains(id, listing.rows[line].block);
            self.lines.iter().any(is_inside)
        })
    }
}

/// Whether `to`, which is no earlier than `from`, lies below it or after a merge beside it.
fn leads_to(listing: &Listing, from: BlockId, to: BlockId) -> bool {
    let tree = &listing.tree;
    let hangs_off_from = |block| {
        let parent = tree.immediate_dominator(block);
        parent.is_none_or(|parent| tree.dominates(parent, from))
    };
    tree.dominates(from, to)
        || tree
            .nearest_dominator_where(to, hangs_off_from)
            .is_some_and(|side| listing.sole_entry(side).is_none())
}
