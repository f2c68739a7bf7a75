//! Finds the instructions that might move, and what the others ask of them.

use crate::listing::{Clobbers, Definition, Ir, Line, Listing, Point, Row};
use crate::options::Options;
use alloc::{vec, vec::Vec};
use core::{iter, ops::Range};
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::Edge;
use scuttle_traits::{InstId, Safepoints, StateId, ValueId};

index_vec::define_index_type! {
    /// A candidate. Users come before the candidates that they use.
    pub(crate) struct CandidateId = u32;
}

index_vec::define_index_type! {
    /// One instance of a candidate, in the order in which they are placed.
    pub(crate) struct InstanceId = u32;
}

/// An instruction that is free to move and that nothing fixed in its own block has as an operand.
pub(crate) struct Candidate {
    pub line: Line,
    /// What it cannot pass, and what the rest of its block does.
    pub fears: Clobbers,
    pub after: Clobbers,
    pub can_move: bool,
    pub can_defer: bool,
    pub is_deferred: bool,
    /// Register pressure is why it cannot move or be deferred.
    pub is_refused: bool,
    operands: Range<u32>,
}

/// What holds a use.
#[derive(Clone, Copy)]
pub(crate) enum User {
    Fixed(InstId),
    Instance(InstanceId),
    /// An edge of the block that the use is in.
    Edge(u32),
}

/// An operand or an edge argument.
#[derive(Clone, Copy)]
pub(crate) struct Use {
    pub user: User,
    pub index: u32,
    pub point: Point,
    next: Option<u32>,
}

/// A group of exits, or of deferred instructions and the exits that they serve.
#[derive(Clone, Copy)]
pub(crate) struct Exits {
    /// Covers them all.
    pub point: Point,
    pub last: Line,
    /// The longest chain of deferred instructions between a value and these exits.
    pub depth: u8,
}

impl Exits {
    #[inline]
    pub fn add_to(self, group: &mut Option<Self>, listing: &Listing) {
        *group = Some(group.map_or(self, |group| Self {
            point: listing.meet(group.point, self.point),
            last: group.last.max(self.last),
            depth: group.depth.max(self.depth),
        }));
    }
}

/// Who needs the results of each candidate, and how long each value lives in any case.
#[derive(Default)]
pub(crate) struct Demand {
    uses: Vec<Use>,
    heads: IndexVec<CandidateId, Option<u32>>,
    pub exits: IndexVec<CandidateId, Option<Exits>>,
    /// The last use by anything that does not move.
    pub last_use: IndexVec<ValueId, Line>,
}

impl Demand {
    pub fn copy_from(&mut self, other: &Self) {
        self.uses.clone_from(&other.uses);
        self.heads.raw.clone_from(&other.heads.raw);
        self.exits.raw.clone_from(&other.exits.raw);
        self.last_use.raw.clone_from(&other.last_use.raw);
    }

    #[inline]
    pub fn add_use(&mut self, of: CandidateId, user: User, index: u32, point: Point) {
        push_use(&mut self.uses, &mut self.heads[of], user, index, point);
    }

    #[inline]
    pub fn keep_until(&mut self, value: ValueId, line: Line) {
        self.last_use[value] = self.last_use[value].max(line);
    }

    #[inline]
    pub fn uses(&self, of: CandidateId) -> impl Iterator<Item = &Use> {
        let at = |link: Option<u32>| link.map(|link| &self.uses[link as usize]);
        iter::successors(at(self.heads[of]), move |found| at(found.next))
    }
}

#[inline]
fn push_use(uses: &mut Vec<Use>, head: &mut Option<u32>, user: User, index: u32, point: Point) {
    let next = head.replace(uses.len() as u32);
    uses.push(Use {
        user,
        index,
        point,
        next,
    });
}

/// What is known of an instruction, as the function is read backwards.
#[derive(Clone, Copy)]
enum Status {
    /// It may yet be a candidate, with this list of uses.
    Open(Option<u32>),
    Fixed,
    Candidate(CandidateId),
}

pub(crate) struct Uses {
    pub candidates: IndexVec<CandidateId, Candidate>,
    /// The demand of everything but the candidates.
    pub fixed: Demand,
    operands: Vec<ValueId>,
    status: IndexVec<Line, Status>,
}

impl Uses {
    pub fn new(ir: &impl Ir, listing: &Listing, options: &Options) -> Self {
        let status = |row: &Row| {
            let collects = row.clobbers.collects && row.safepoints != Safepoints::Boxes;
            let is_open = row.is_free && !collects && row.safepoints != Safepoints::Reliant;
            if is_open {
                Status::Open(None)
            } else {
                Status::Fixed
            }
        };
        let mut uses = Self {
            candidates: IndexVec::new(),
            fixed: Demand {
                last_use: index_vec![Line::new(0); ir.value_bound()],
                ..Demand::default()
            },
            operands: Vec::new(),
            status: listing.rows.iter().map(status).collect(),
        };
        let mut exits = Vec::new();
        let mut after = Clobbers::NONE;
        for (line, row) in listing.rows.iter_enumerated().rev() {
            if line == listing.extents[row.block].terminator {
                after = Clobbers::NONE;
                uses.status[line] = Status::Fixed;
                uses.read_edges(ir, listing, row);
            }
            let state = ir.exit_state(row.inst);
            exits.extend(state.map(|state| (line, state)));
            match uses.status[line] {
                Status::Open(head) if state.is_none() => {
                    let candidate = uses.candidate(ir, listing, options, line, after);
                    uses.status[line] = Status::Candidate(uses.candidates.push(candidate));
                    uses.fixed.heads.push(head);
                }
                _ => uses.read_operands(ir, listing, line),
            }
            after = after | row.clobbers;
        }
        if !uses.candidates.is_empty() {
            uses.fixed.exits = index_vec![None; uses.candidates.len()];
            uses.read_exits(ir, listing, &exits);
        }
        uses
    }

    fn candidate(
        &mut self,
        ir: &impl Ir,
        listing: &Listing,
        options: &Options,
        line: Line,
        after: Clobbers,
    ) -> Candidate {
        let row = &listing.rows[line];
        let start = self.operands.len();
        self.operands.extend(ir.operands(row.inst));
        let is_derived = |&operand: &ValueId| listing.is_derived(operand);
        let fears = Clobbers {
            memory: row.reads,
            collects: row.safepoints == Safepoints::Disturbed
                || self.operands[start..].iter().any(is_derived),
        };
        let is_fearless = fears.memory.is_empty() && !fears.collects;
        Candidate {
            line,
            fears,
            after,
            can_move: !row.clobbers.collects || listing.can_move_collections,
            can_defer: options.deferral && is_fearless && ir.can_defer(row.inst),
            is_deferred: ir.is_deferred(row.inst),
            is_refused: false,
            operands: start as u32..self.operands.len() as u32,
        }
    }

    fn read_edges(&mut self, ir: &impl Ir, listing: &Listing, row: &Row) {
        let from = row.block;
        for index in 0..listing.tree.successors(from).len() as u32 {
            let point = listing.on_edge(Edge { from, index });
            for (position, value) in (0..).zip(ir.edge_args(from, index as usize)) {
                self.read_use(listing, value, User::Edge(index), position, point);
            }
        }
    }

    fn read_operands(&mut self, ir: &impl Ir, listing: &Listing, line: Line) {
        let (inst, point) = (listing.rows[line].inst, listing.before(line));
        for (index, value) in (0..).zip(ir.operands(inst)) {
            self.read_use(listing, value, User::Fixed(inst), index, point);
        }
    }

    #[inline]
    fn read_use(&mut self, listing: &Listing, value: ValueId, user: User, index: u32, at: Point) {
        self.fixed.keep_until(value, at.line);
        let Definition::Result(line) = listing.definitions[value] else {
            return;
        };
        if let Status::Open(head) = &mut self.status[line] {
            if at.edge.is_none() && line >= listing.extents[at.block].first {
                self.status[line] = Status::Fixed;
            } else {
                push_use(&mut self.fixed.uses, head, user, index, at);
            }
        }
    }

    /// Reads each frame state once, on behalf of all the exits that reach it.
    fn read_exits(&mut self, ir: &impl Ir, listing: &Listing, exits: &[(Line, StateId)]) {
        let mut groups: IndexVec<StateId, Option<Exits>> = index_vec![None; ir.state_bound()];
        let mut parents_first = Vec::new();
        for &(line, state) in exits.iter().rev() {
            let exit = Exits {
                point: listing.before(line),
                last: line,
                depth: 0,
            };
            let known = parents_first.len();
            for frame in iter::successors(Some(state), |&frame| ir.parent_state(frame)) {
                if groups[frame].is_some() {
                    break;
                }
                groups[frame] = Some(exit);
                parents_first.push(frame);
            }
            parents_first[known..].reverse();
            exit.add_to(&mut groups[state], listing);
            for value in ir.described_values(listing.rows[line].inst) {
                self.read_exit_use(listing, value, exit);
            }
        }
        for &state in parents_first.iter().rev() {
            let group = groups[state].expect("an exit reaches the state");
            if let Some(parent) = ir.parent_state(state) {
                group.add_to(&mut groups[parent], listing);
            }
            for value in ir.state_values(state) {
                self.read_exit_use(listing, value, group);
            }
        }
    }

    #[inline]
    fn read_exit_use(&mut self, listing: &Listing, value: ValueId, exits: Exits) {
        self.fixed.keep_until(value, exits.last);
        if let Some(candidate) = self.producer(listing, value) {
            exits.add_to(&mut self.fixed.exits[candidate], listing);
        }
    }

    /// The candidate that defines `value`.
    #[inline]
    pub fn producer(&self, listing: &Listing, value: ValueId) -> Option<CandidateId> {
        let Definition::Result(line) = listing.definitions[value] else {
            return None;
        };
        match self.status[line] {
            Status::Candidate(candidate) => Some(candidate),
            _ => None,
        }
    }

    #[inline]
    pub fn operands(&self, candidate: CandidateId) -> &[ValueId] {
        let range = &self.candidates[candidate].operands;
        &self.operands[range.start as usize..range.end as usize]
    }
}
