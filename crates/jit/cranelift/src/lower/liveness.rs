//! Which references are live where.

use super::flow::Flow;
use super::plan::{Plan, Point, exit_values, observed};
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
    /// The last block in which each frame state was seen, by either of the two searches.
    state_marks: Vec<Option<(Block, bool)>>,
}

/// A use of a reference outside the block that defines it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Use {
    value: Value,
    block: Block,
    is_hot_read: bool,
}

impl Liveness {
    /// Also extends each reference's [`end`](super::plan::ValuePlan::end) over the loops it spans.
    pub fn new(function: &Function, flow: &Flow, plan: &mut Plan) -> Self {
        let mut liveness = Self {
            live_in: vec![Vec::new(); function.block_count()],
            calls: vec![0.0; flow.loops.len()],
            last_use: vec![0; function.value_count()],
            scanned: None,
            state_marks: vec![None; function.state_count()],
        };
        let mut uses = Vec::new();
        for block in flow.order() {
            liveness.gather(function, flow, plan, block, &mut uses);
        }
        for id in flow.loops.loops().rev() {
            if let Some(parent) = flow.loops.parent(id) {
                liveness.calls[parent.index()] += liveness.calls[id.index()];
            }
        }
        uses.sort_unstable();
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
    pub fn scan(&mut self, function: &Function, plan: &Plan, block: Block) {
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
        for data in function[block]
            .insts
            .iter()
            .rev()
            .map(|&inst| &function[inst])
        {
            point -= 2;
            if let Some(exit) = &data.exit {
                let mark = Some((block, true));
                let is_new =
                    |state: usize| std::mem::replace(&mut self.state_marks[state], mark) != mark;
                exit_values(function, exit, is_new, |value| note(value, point + 1));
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
        block: Block,
        uses: &mut Vec<Use>,
    ) {
        let (start, is_hot) = (plan.spans[block.index()].0, !flow.is_cold(block));
        let mut note = |value: Value, is_hot_read: bool| {
            if plan.is_traced(value) && plan[value].defined_at < start {
                uses.push(Use {
                    value,
                    block,
                    is_hot_read,
                });
            }
        };
        for data in function[block].insts.iter().map(|&inst| &function[inst]) {
            if let Some(exit) = &data.exit {
                let mark = Some((block, false));
                let is_new =
                    |state: usize| std::mem::replace(&mut self.state_marks[state], mark) != mark;
                exit_values(function, exit, is_new, |value| note(value, false));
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
        plan: &mut Plan,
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
                plan[value].end = plan[value].end.max(end);
                if !(start..end).contains(&defined_at) {
                    work.push(predecessor.into());
                }
            }
        }
    }
}
