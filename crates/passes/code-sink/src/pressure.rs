//! Refuses the moves that would lengthen more live ranges than they shorten.
//!
//! Between the instructions that stay and those that move runs a cut, and each value that crosses
//! it needs a register on the way, unless it lives that long in any case. The best choice is a
//! minimum cut of this network, and the one nearest to the source moves the most:
//!
//! - the source feeds each operand that does not move along with its user;
//! - each instruction feeds its results, up to their registers, and each value feeds its users;
//! - a value that anything but a fellow traveller uses drains into the sink;
//! - an instruction feeds the producers that move along with it, as they stay if it does.

use crate::cut::{Network, Node, UNLIMITED};
use crate::listing::{Definition, Ir, Line, Listing};
use crate::place::{Instance, Placement};
use crate::route::Router;
use crate::uses::{CandidateId, Uses};
use alloc::{vec, vec::Vec};
use core::cell::LazyCell;
use index_vec::{IndexVec, index_vec};
use scuttle_traits::{BlockId, ValueId, ValueKind};

/// Takes the last freedom that it used from each candidate whose move costs too much, and returns
/// whether there was one.
pub(crate) fn refuse_costly(
    router: &Router<impl Ir>,
    placement: &Placement,
    uses: &mut Uses,
) -> bool {
    if !placement.decisions.iter().any(|made| made.is_rewrite()) {
        return false;
    }
    let mut builder = Builder {
        router,
        placement,
        uses,
        network: Network::default(),
        values: index_vec![ValueNodes::default(); router.listing.definitions.len()],
        moves: Vec::new(),
    };
    for (id, decision) in placement.decisions.iter_enumerated().rev() {
        if decision.is_rewrite() {
            builder.add_move(id);
        }
    }
    let (moves, stays) = (builder.moves, builder.network.source_side());
    let mut has_refused = false;
    for (id, _) in moves.into_iter().filter(|&(_, node)| stays[node]) {
        let candidate = &mut uses.candidates[id];
        candidate.can_defer = false;
        candidate.can_move &= placement.instances_of(id)[0].exits.is_some();
        candidate.is_refused = true;
        has_refused = true;
    }
    has_refused
}

#[derive(Clone, Copy, Default)]
struct ValueNodes {
    /// The value as an operand that is left behind.
    behind: Option<Node>,
    /// The instruction that defines the value, if it moves, and the value as its result.
    moved: Option<(Node, Node)>,
}

struct Builder<'a, I> {
    router: &'a Router<'a, I>,
    placement: &'a Placement,
    uses: &'a Uses,
    network: Network,
    values: IndexVec<ValueId, ValueNodes>,
    moves: Vec<(CandidateId, Node)>,
}

impl<I: Ir> Builder<'_, I> {
    /// Producers must be added before their users.
    fn add_move(&mut self, id: CandidateId) {
        let (router, placement) = (self.router, self.placement);
        let (candidate, instances) = (&self.uses.candidates[id], placement.instances_of(id));
        let collects = LazyCell::new(|| {
            let mut emitted = instances.iter().filter(|made| made.exits.is_none());
            emitted.any(|made| router.passes_collection(candidate, made.point))
        });
        let registers = |value| match router.ir.value_kind(value) {
            ValueKind::Free => 0,
            ValueKind::Traced if *collects => 2,
            _ => 1,
        };
        let node = self.network.add_node();
        self.moves.push((id, node));
        for &value in self.uses.operands(id) {
            let range = LiveRange {
                listing: router.listing,
                value,
                lines: [placement.demand.last_use[value], candidate.line],
            };
            let cost = registers(value);
            if cost > 0 && !instances.iter().all(|instance| range.reaches(instance)) {
                self.add_operand(value, cost, node, instances);
            } else if let Some((_, result)) = self.values[value].moved {
                self.network.drain(result);
            }
        }
        for value in router.ir.results(router.listing.rows[candidate.line].inst) {
            let result = self.network.add_node();
            self.network.add_arc(node, result, registers(value));
            self.values[value].moved = Some((node, result));
            if placement.demand.last_use[value] > candidate.line {
                self.network.drain(result);
            }
        }
    }

    fn add_operand(&mut self, value: ValueId, cost: u32, user: Node, instances: &[Instance]) {
        if let Some((producer, result)) = self.values[value].moved {
            let id = self.uses.producer(self.router.listing, value);
            let others = self.placement.instances_of(id.expect("it moves"));
            let is_joined = |own| others.iter().any(|other| are_together(own, other));
            if instances.iter().all(is_joined) {
                self.network.add_arc(user, producer, UNLIMITED);
                return self.network.add_arc(result, user, UNLIMITED);
            }
            self.network.drain(result);
        }
        let behind = &mut self.values[value].behind;
        let behind = *behind.get_or_insert_with(|| self.network.add_node());
        self.network.supply(behind, cost);
        self.network.add_arc(behind, user, UNLIMITED);
    }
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
