//! Which [tracked](Plan::is_tracked) references are live where.

use super::exit_inputs::ExitInputs;
use super::flow::Flow;
use super::plan::{Plan, Point, observed};
use scuttle_ir::{Block, Function, Op, Value, ValueDef};

/// A reference that is live at the start of a block, and is not its parameter.
#[derive(Clone, Copy, Debug)]
pub(super) struct LiveIn {
    pub value: Value,
    /// The block heads a loop whose hot code reads the value.
    pub read_in_loop: bool,
}

pub(super) struct Liveness {
    live_in: Vec<Vec<LiveIn>>,
    /// For each loop, how often it makes a call that may collect.
    calls: Vec<f64>,
    /// The last point that needs each reference, in the blocks scanned so far.
    last_use: Vec<Point>,
    scanned: Option<Block>,
}

/// A use of a reference outside the block that defines it.
#[derive(Clone, Copy)]
struct Use {
    value: Value,
    block: Block,
    is_hot_read: bool,
}

/// At most one for each value and block.
struct Uses {
    all: Vec<Use>,
    /// For each value, the index of its latest.
    latest: Vec<Option<u32>>,
}

impl Uses {
    fn add(&mut self, new: Use) {
        let latest = &mut self.latest[new.value.index()];
        match latest.map(|at| &mut self.all[at as usize]) {
            Some(old) if old.block == new.block => old.is_hot_read |= new.is_hot_read,
            _ => {
                *latest = Some(self.all.len() as u32);
                self.all.push(new);
            }
        }
    }
}

impl Liveness {
    pub fn new(function: &Function, flow: &Flow, plan: &Plan, inputs: &ExitInputs) -> Self {
        let mut liveness = Self {
            live_in: vec![Vec::new(); function.block_count()],
            calls: vec![0.0; flow.loops.len()],
            last_use: vec![0; function.value_count()],
            scanned: None,
        };
        let mut uses = Uses {
            all: Vec::new(),
            latest: vec![None; function.value_count()],
        };
        for block in flow.order() {
            liveness.gather(function, flow, plan, inputs, block, &mut uses);
        }
        for id in flow.loops.loops().rev() {
            if let Some(parent) = flow.loops.parent(id) {
                liveness.calls[parent.index()] += liveness.calls[id.index()];
            }
        }
        let mut uses = uses.all;
        uses.sort_unstable_by_key(|used| used.value);
        let mut readers = vec![None; flow.loops.len()];
        let mut work = Vec::new();
        for uses in uses.chunk_by(|a, b| a.value == b.value) {
            liveness.spread(function, flow, plan, uses, &mut readers, &mut work);
        }
        liveness
    }

    pub fn live_in(&self, block: Block) -> &[LiveIn] {
        &self.live_in[block.index()]
    }

    /// How many calls that may collect the loop at `header` makes in one trip.
    pub fn calls_per_trip(&self, flow: &Flow, header: Block) -> f64 {
        let calls = flow
            .headed_by(header)
            .map_or(0.0, |id| self.calls[id.index()]);
        calls / flow.frequency(header)
    }

    /// Whether `value` is needed after `point`, which is in the block last [scanned](Self::scan).
    pub fn outlives(&self, value: Value, point: Point) -> bool {
        self.last_use[value.index()] > point
    }

    /// Finds the last uses in `block`. Blocks are scanned in order, so earlier answers are stale
    /// in the right direction.
    pub fn scan(&mut self, function: &Function, plan: &Plan, inputs: &ExitInputs, block: Block) {
        if self.scanned.replace(block) == Some(block) {
            return;
        }
        let mut point = plan.spans[block.index()].1;
        let mut note = |value: Value, point: Point| {
            let last = &mut self.last_use[value.index()];
            *last = point.max(*last);
        };
        for edge in &function[block].edges {
            let live_in = self.live_in[edge.target.index()]
                .iter()
                .map(|live| live.value);
            live_in
                .chain(edge.args.iter().copied())
                .for_each(|value| note(value, point));
        }
        for &inst in function[block].insts.iter().rev() {
            let data = &function[inst];
            point -= 2;
            if data.exit.is_some() {
                inputs
                    .of(inst)
                    .iter()
                    .for_each(|&value| note(value, point + 1));
            }
            if plan.is_emitted(data) {
                plan.operands(function, data, &mut |value| note(value, point));
                observed(data)
                    .iter()
                    .for_each(|&value| note(value, point + 1));
            }
        }
    }

    fn gather(
        &mut self,
        function: &Function,
        flow: &Flow,
        plan: &Plan,
        inputs: &ExitInputs,
        block: Block,
        uses: &mut Uses,
    ) {
        let (start, is_hot) = (plan.spans[block.index()].0, !flow.is_cold(block));
        let mut note = |value: Value, is_hot_read: bool| {
            if plan.is_tracked(value) && plan[value].defined_at < start {
                uses.add(Use {
                    value,
                    block,
                    is_hot_read,
                });
            }
        };
        for &inst in function[block].insts.iter() {
            let data = &function[inst];
            if data.exit.is_some() {
                inputs.of(inst).iter().for_each(|&value| note(value, false));
            }
            if plan.is_emitted(data) {
                plan.operands(function, data, &mut |value| note(value, is_hot));
            }
            if let (Op::Call(call), Some(id)) = (data.op, flow.loops.innermost(block.into()))
                && call.effects.may_collect
            {
                self.calls[id.index()] += flow.frequency(block);
            }
        }
        for &arg in function[block].edges.iter().flat_map(|edge| &edge.args) {
            note(arg, is_hot);
        }
    }

    /// Walks back from the `uses` of one value to its definition.
    fn spread(
        &mut self,
        function: &Function,
        flow: &Flow,
        plan: &Plan,
        uses: &[Use],
        readers: &mut [Option<Value>],
        work: &mut Vec<Block>,
    ) {
        let value = uses[0].value;
        let defined_at = plan[value].defined_at;
        debug_assert!(!matches!(function.def(value), ValueDef::Alias(_)));
        for used in uses.iter().filter(|used| used.is_hot_read) {
            let mut around = flow.loops.innermost(used.block.into());
            while let Some(id) = around
                && plan.spans[flow.loops.header(id).index()].0 > defined_at
                && readers[id.index()].replace(value) != Some(value)
            {
                around = flow.loops.parent(id);
            }
        }
        work.extend(uses.iter().map(|used| used.block));
        while let Some(block) = work.pop() {
            let live_in = &mut self.live_in[block.index()];
            if live_in.last().is_some_and(|last| last.value == value) {
                continue;
            }
            let read_in_loop = flow
                .headed_by(block)
                .is_some_and(|id| readers[id.index()] == Some(value));
            live_in.push(LiveIn {
                value,
                read_in_loop,
            });
            for predecessor in flow.tree.predecessors(block.into()) {
                let (start, end) = plan.spans[predecessor.index()];
                if !(start..end).contains(&defined_at) {
                    work.push(predecessor.into());
                }
            }
        }
    }
}
