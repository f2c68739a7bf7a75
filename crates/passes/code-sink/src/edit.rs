//! Turns a placement into edits.

use crate::Reason;
use crate::listing::{Line, Listing, Point};
use crate::place::{Instance, Placement};
use crate::uses::{User, Uses};
use alloc::{vec, vec::Vec};
use scuttle_traits::{BlockId, Fuel, InstId, MoveCode, Remark};

/// Where instructions go, and why.
#[derive(Clone, Debug, Default)]
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan {
    /// The original of each copy.
    copies: Vec<InstId>,
    /// Each use that a copy serves, with its position among its user's and the copy's number.
    rewired: Vec<(Holder, u32, usize)>,
    /// The new contents of blocks and edges, each with the end of its part of `items`.
    lists: Vec<(BlockId, Option<u32>, usize)>,
    items: Vec<Item>,
    deferred: Vec<InstId>,
    remarks: Vec<Remark<Reason>>,
}

#[derive(Clone, Copy, Debug)]
enum Item {
    Original(InstId),
    Copy(u32),
}

#[derive(Clone, Copy, Debug)]
enum Holder {
    Inst(Item),
    Edge(BlockId, u32),
}

/// An instruction in a new place.
struct Arrival {
    point: Point,
    item: Item,
}

impl Plan {
    /// Whether applying the plan changes nothing.
    pub fn is_empty(&self) -> bool {
        self.lists.is_empty() && self.deferred.is_empty()
    }

    /// A remark for each instruction that moves, or that something keeps from moving, in an order
    /// in which definitions come before their uses.
    pub fn remarks(&self) -> &[Remark<Reason>] {
        &self.remarks
    }

    /// Edits `ir`, which must be as it was when the plan was made. Returns whether it changed.
    pub fn apply(&self, ir: &mut impl MoveCode) -> bool {
        let copies: Vec<_> = self.copies.iter().map(|&of| ir.duplicate(of)).collect();
        let inst = |item| match item {
            Item::Original(inst) => inst,
            Item::Copy(copy) => copies[copy as usize].0,
        };
        for &(holder, index, copy) in &self.rewired {
            let (index, value) = (index as usize, copies[copy].1);
            match holder {
                Holder::Inst(user) => ir.set_operand(inst(user), index, value),
                Holder::Edge(block, edge) => ir.set_edge_arg(block, edge as usize, index, value),
            }
        }
        let insts: Vec<_> = self.items.iter().map(|&item| inst(item)).collect();
        let mut start = 0;
        for &(block, edge, end) in &self.lists {
            match edge {
                Some(edge) => ir.split_edge(block, edge as usize, &insts[start..end]),
                None => ir.set_insts(block, &insts[start..end]),
            }
            start = end;
        }
        if !self.deferred.is_empty() {
            ir.defer(&self.deferred);
        }
        !self.is_empty()
    }

    pub(crate) fn new(
        listing: &Listing,
        uses: &Uses,
        placement: &Placement,
        fuel: &mut Fuel,
    ) -> Self {
        let mut plan = Self::default();
        let granted = plan.take_fuel(listing, uses, placement, fuel);
        let (mut items, mut arrivals, mut departures) = (Vec::new(), Vec::new(), Vec::new());
        for instance in granted {
            let candidate = &uses.candidates[instance.candidate];
            let (point, line) = (instance.point, candidate.line);
            let item = plan.item(instance, listing.rows[line].inst, candidate.is_deferred);
            items.push(item);
            if point.line != line {
                arrivals.push(Arrival { point, item });
                departures.extend((!instance.is_copy).then_some(line));
            }
        }
        for &(found, copy) in &placement.rewired {
            let Some(&Item::Copy(copy)) = items.get(copy.index()) else {
                break;
            };
            let holder = match found.user {
                User::Fixed(inst) => Holder::Inst(Item::Original(inst)),
                User::Instance(user) => Holder::Inst(items[user.index()]),
                User::Edge(edge) => Holder::Edge(found.point.block, edge),
            };
            plan.rewired.push((holder, found.index, copy as usize));
        }
        // The sort is stable, so what arrives at one point keeps its order.
        arrivals.reverse();
        arrivals.sort_by_key(|arrival| (arrival.point.line, arrival.point.edge));
        plan.list_blocks(listing, &arrivals, &departures);
        plan
    }

    /// Makes the remarks, and returns the instances that there is fuel for. Users come first, so
    /// whatever is refused stays in front of all that moves.
    fn take_fuel<'a>(
        &mut self,
        listing: &Listing,
        uses: &Uses,
        placement: &'a Placement,
        fuel: &mut Fuel,
    ) -> &'a [Instance] {
        let (mut granted, mut has_rewritten) = (placement.instances.len(), false);
        for (decision, candidate) in placement.decisions.iter().zip(&uses.candidates) {
            let Some(mut reason) = decision.reason else {
                continue;
            };
            if decision.is_rewrite() && fuel.take() {
                has_rewritten = true;
            } else if decision.is_rewrite() {
                granted = granted.min(decision.first.index());
                reason = Reason::OutOfFuel;
            }
            let inst = listing.rows[candidate.line].inst;
            self.remarks.push(Remark::new(inst, reason.fate(), reason));
        }
        self.remarks.reverse();
        &placement.instances.raw[..if has_rewritten { granted } else { 0 }]
    }

    fn item(&mut self, instance: &Instance, inst: InstId, was_deferred: bool) -> Item {
        if instance.is_copy {
            self.copies.push(inst);
            return Item::Copy(self.copies.len() as u32 - 1);
        }
        if instance.exits.is_some() && !was_deferred {
            self.deferred.push(inst);
        }
        Item::Original(inst)
    }

    /// Lists anew each block that loses or gains an instruction, and each edge that gains one.
    fn list_blocks(&mut self, listing: &Listing, mut arrivals: &[Arrival], departures: &[Line]) {
        if arrivals.is_empty() {
            return;
        }
        let mut has_left = vec![false; listing.rows.len()];
        for line in departures {
            has_left[line.index()] = true;
        }
        for &block in listing.loops.order() {
            let extent = &listing.extents[block];
            let lines = extent.first.index()..=extent.terminator.index();
            let count = arrivals.iter().take_while(|at| at.point.block == block);
            let (own, rest) = arrivals.split_at(count.count());
            let (inside, on_edges) =
                own.split_at(own.partition_point(|at| at.point.edge.is_none()));
            arrivals = rest;
            if !inside.is_empty() || has_left[lines.clone()].contains(&true) {
                let mut inside = inside.iter().peekable();
                for line in lines {
                    while let Some(arrival) = inside.next_if(|at| at.point.line == line) {
                        self.items.push(arrival.item);
                    }
                    let stays = Item::Original(listing.rows[line].inst);
                    self.items.extend((!has_left[line]).then_some(stays));
                }
                self.lists.push((block, None, self.items.len()));
            }
            for on_edge in on_edges.chunk_by(|a, b| a.point == b.point) {
                self.items.extend(on_edge.iter().map(|at| at.item));
                let edge = on_edge[0].point.edge;
                self.lists.push((block, edge, self.items.len()));
            }
        }
    }
}
