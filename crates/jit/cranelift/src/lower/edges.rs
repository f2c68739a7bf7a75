//! Terminators with edges, and agreeing at merges on where references are.
//!
//! A forward edge is left open until its target is reached. All ways in are known then, so the
//! target takes the places that cost least, and each edge ends with the loads and stores it lacks.

use super::Lowering;
use super::liveness::LiveIn;
use super::values::{Place, Registers};
use crate::emitter::machine_types;
use crate::{Error, Label, Word, counts};
use cranelift_codegen::ir::{self, InstBuilder, types};
use scuttle_ir::{Block, Function, Value};
use smallvec::SmallVec;

/// A share of a merge's flow that is too small to decide anything.
const NEGLIGIBLE: f64 = 1.0 / 16.0;
/// A loop with this many calls in a trip keeps references in their homes.
const MANY_CALLS: f64 = 0.5;

/// An edge whose code lacks its last jump.
struct OpenEdge {
    label: Label,
    args: Registers,
    /// Of the target's live references.
    places: Vec<Place>,
    frequency: f64,
}

/// How a merge expects one of its live references.
#[derive(Clone, Copy)]
struct Expected {
    /// As parameters, after those of the IR.
    passed: bool,
    saved: bool,
}

pub(super) struct Edges {
    open: Vec<SmallVec<[OpenEdge; 1]>>,
    /// For the loop headers that have been reached.
    headers: Vec<Option<(Label, Vec<Expected>)>>,
}

impl Edges {
    pub fn new(function: &Function) -> Self {
        Self {
            open: function.blocks().map(|_| SmallVec::new()).collect(),
            headers: vec![None; function.block_count()],
        }
    }
}

impl Lowering<'_> {
    pub fn lower_jump(&mut self) {
        self.leave_by(0, Label(self.e.current_block()));
    }

    pub fn lower_branch(&mut self, condition: Value) {
        let [yes, no] = [0, 1].map(|index| self.edge_label(index));
        // Cranelift finds loops by the order of blocks, so the way out of one must come last.
        let rank = |index| {
            let stays = self.flow.stays_in_loop(self.block, index);
            let is_hot = !self.flow.is_cold_edge(self.block, index);
            (stays, is_hot, self.flow.edge_frequency(self.block, index))
        };
        let yes_first = rank(0) >= rank(1);
        let target = self.function[self.block].edges[0].target;
        let known_in = (!self.flow.is_merge(target)).then_some(target);
        self.branch_or_unbox(condition, [yes, no], yes_first, known_in);
        self.leave_by(0, yes);
        self.leave_by(1, no);
    }

    pub fn lower_switch(&mut self, index: Value) {
        let index = self.register(index);
        let count = self.function[self.block].edges.len();
        let labels: Vec<Label> = (0..count).map(|at| self.edge_label(at)).collect();
        let dfg = &mut self.e.cursor.func.dfg;
        let calls: Vec<_> = labels
            .iter()
            .map(|label| dfg.block_call(label.0, &[]))
            .collect();
        let (&default, cases) = calls.split_last().expect("a switch has an edge");
        let table = self
            .e
            .cursor
            .func
            .create_jump_table(ir::JumpTableData::new(default, cases));
        self.e.cursor.ins().br_table(index, table);
        for (at, label) in labels.into_iter().enumerate() {
            self.leave_by(at, label);
        }
    }

    fn edge_label(&mut self, index: usize) -> Label {
        let target = self.function[self.block].edges[index].target;
        let is_cold = match self.flow.is_merge(target) {
            true => self.flow.is_cold_edge(self.block, index),
            false => self.flow.is_cold(target),
        };
        self.e.label_with(is_cold)
    }

    /// Starts the code of the present block's edge `index` at `label`.
    fn leave_by(&mut self, index: usize, label: Label) {
        let edge = &self.function[self.block].edges[index];
        self.e.bind(label);
        let args = self.registers(&edge.args);
        let live_in = self.liveness.live_in(edge.target).iter();
        let open = OpenEdge {
            label,
            args,
            places: live_in
                .map(|live| self.values.places[live.value.index()])
                .collect(),
            frequency: self.flow.edge_frequency(self.block, index),
        };
        match self.edges.headers[edge.target.index()].take() {
            Some((header, expected)) => {
                self.close(open, edge.target, header, &expected);
                self.edges.headers[edge.target.index()] = Some((header, expected));
            }
            None => self.edges.open[edge.target.index()].push(open),
        }
    }

    /// Binds the present block's label, and gives its parameters and live references their places.
    pub fn enter_block(&mut self) -> Result<(), Error> {
        self.exits.forget_last();
        self.values.references.clear();
        let block = self.block;
        let mut open = std::mem::take(&mut self.edges.open[block.index()]);
        let (params, places) = if block == self.function.entry() || self.flow.is_merge(block) {
            self.merge(open.into_vec())?
        } else {
            let only = open.pop().expect("a reachable block has a way in");
            self.e.bind(only.label);
            (only.args, only.places)
        };
        for (live, place) in self.liveness.live_in(block).iter().zip(places) {
            self.values.places[live.value.index()] = place;
            self.values.references.push(live.value);
        }
        self.define_all(
            &self.function[block].params,
            params.into_iter().map(Word::of),
        );
        Ok(())
    }

    fn merge(&mut self, open: Vec<OpenEdge>) -> Result<(Registers, Vec<Place>), Error> {
        let (block, function, width) = (self.block, self.function, self.width);
        let label = self.e.label_with(self.flow.is_cold(block));
        let types = function[block].params.iter().map(|&it| function.ty(it));
        let types = types.flat_map(|ty| machine_types(width, ty));
        let references = self.liveness.live_in(block).len();
        counts::check_block_params(types.clone().count() + references * width.words())?;
        let dfg = &mut self.e.cursor.func.dfg;
        let params = types
            .map(|ty| dfg.append_block_param(label.0, ty))
            .collect();
        let is_header = self.flow.headed_by(block).is_some();
        let (mut expected, mut places) = (Vec::new(), Vec::new());
        for at in 0..self.liveness.live_in(block).len() {
            let (in_registers, saved) = match is_header {
                true => self.choose_for_loop(self.liveness.live_in(block)[at], &open, at),
                false => choose_for_merge(&open, at),
            };
            let first = open[0].places[at].words;
            let agreed = first
                .filter(|_| !is_header && open.iter().all(|edge| edge.places[at].words == first));
            let passed = in_registers && agreed.is_none();
            let words = match passed {
                true => Some(self.each_word(|this, _| {
                    Word::of(
                        this.e
                            .cursor
                            .func
                            .dfg
                            .append_block_param(label.0, types::I64),
                    )
                })),
                false => agreed.filter(|_| in_registers),
            };
            expected.push(Expected { passed, saved });
            places.push(Place { words, saved });
        }
        for edge in open {
            self.close(edge, block, label, &expected);
        }
        if is_header {
            self.edges.headers[block.index()] = Some((label, expected));
        }
        self.e.bind(label);
        Ok((params, places))
    }

    /// A reference that the loop does not read waits in its home, where exits find it too.
    fn choose_for_loop(&self, live: LiveIn, open: &[OpenEdge], at: usize) -> (bool, bool) {
        let calls = self.liveness.calls_per_trip(self.flow, self.block);
        let in_registers = live.read_in_loop && calls < MANY_CALLS;
        let is_saved = open.iter().all(|edge| edge.places[at].saved);
        (in_registers, !in_registers || is_saved || calls > 0.0)
    }

    /// Loads come before stores: a home that is new here may just have been another value's.
    fn close(&mut self, edge: OpenEdge, target: Block, label: Label, expected: &[Expected]) {
        self.e.bind(edge.label);
        let mut args: SmallVec<[Word; 8]> = edge.args.into_iter().map(Word::of).collect();
        for (at, &place) in edge.places.iter().enumerate() {
            if expected[at].passed {
                let words = self.peek_at(self.liveness.live_in(target)[at].value, place);
                args.extend_from_slice(&words.0[..self.width.words()]);
            }
        }
        for (at, place) in edge.places.iter().enumerate() {
            if let Some(words) = place.words.filter(|_| expected[at].saved && !place.saved) {
                self.store_home(self.liveness.live_in(target)[at].value, words);
            }
        }
        self.e.jump(label, &args);
    }
}

/// Whether the live reference `at` is to be in registers, and whether saved.
fn choose_for_merge(open: &[OpenEdge], at: usize) -> (bool, bool) {
    let flow_where = |lacks: fn(&Place) -> bool| -> f64 {
        let edges = open.iter().filter(|edge| lacks(&edge.places[at]));
        edges.map(|edge| edge.frequency).sum()
    };
    let negligible = flow_where(|_| true) * NEGLIGIBLE;
    let loads = flow_where(|place| place.words.is_none());
    let stores = flow_where(|place| !place.saved);
    match (loads <= negligible, stores <= negligible) {
        (false, false) => (loads <= stores, loads > stores),
        cheap => cheap,
    }
}
