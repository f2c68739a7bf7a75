//! The contracts of [`Layout`] and [`FrameStates`]: that they describe a function in SSA form.

use super::flow::reachable_blocks;
use super::violation::{Entity, Query, Violation};
use crate::{BlockId, FrameStates, InstId, Layout, ValueId};
use alloc::{collections::BTreeMap, vec, vec::Vec};

/// A block's parameters are at 0, its instructions from 1 on, and its edges after them.
#[derive(Clone, Copy)]
struct Point {
    block: BlockId,
    at: usize,
}

pub(super) struct Body<'a, I> {
    ir: &'a I,
    /// The instructions of the reachable blocks.
    pub insts: Vec<InstId>,
    /// The last of each of those blocks, and how many edges it has.
    pub terminators: BTreeMap<InstId, usize>,
    is_listed: Vec<bool>,
    predecessors: Vec<Vec<BlockId>>,
    definitions: Vec<Option<Point>>,
    uses: Vec<(ValueId, Point, Query)>,
}

impl<'a, I: Layout + FrameStates> Body<'a, I> {
    pub fn check(ir: &'a I) -> Result<Self, Violation> {
        let blocks = reachable_blocks(ir)?;
        let mut body = Self {
            ir,
            insts: Vec::new(),
            terminators: BTreeMap::new(),
            is_listed: vec![false; ir.inst_bound()],
            predecessors: vec![Vec::new(); ir.block_bound()],
            definitions: vec![None; ir.value_bound()],
            uses: Vec::new(),
        };
        blocks.into_iter().try_for_each(|it| body.block(it))?;
        body.dominance()?;
        Ok(body)
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        let found = self.uses.binary_search_by_key(&value, |&(used, ..)| used);
        found.is_ok()
    }

    fn block(&mut self, block: BlockId) -> Result<(), Violation> {
        let (ir, mut point) = (self.ir, Point { block, at: 0 });
        self.define(Query::of("Layout::params", block), point, ir.params(block))?;
        let listing = Query::of("Layout::insts", block);
        for inst in ir.insts(block) {
            listing.unique(inst, &mut self.is_listed)?;
            self.insts.push(inst);
            point.at += 1;
            self.read(
                Query::of("DataFlow::operands", inst),
                point,
                ir.operands(inst),
            )?;
            self.define(
                Query::of("DataFlow::results", inst),
                point,
                ir.results(inst),
            )?;
            self.exit(inst, point)?;
        }
        listing.require(point.at > 0, "gives no terminator")?;
        let edges = ir.successors(block).count();
        self.terminators
            .extend(self.insts.last().map(|&last| (last, edges)));

        point.at += 1;
        for (edge, target) in ir.successors(block).enumerate() {
            self.predecessors[target.index()].push(block);
            let query = Query::of("Layout::edge_args", Entity::Edge(block, edge));
            let (args, params) = (ir.edge_args(block, edge).count(), ir.params(target).count());
            query.require(
                args == params,
                format_args!("has length {args}, but `Layout::params` has {params}"),
            )?;
            self.read(query, point, ir.edge_args(block, edge))?;
        }
        Ok(())
    }

    fn exit(&mut self, inst: InstId, point: Point) -> Result<(), Violation> {
        let ir = self.ir;
        let (mut next, described) = (ir.exit_state(inst), ir.described_values(inst));
        let mut described = described.peekable();
        let query = Query::of("FrameStates::described_values", inst);
        query.require(
            next.is_some() || described.peek().is_none(),
            "gives values, but there is no `exit_state`",
        )?;
        self.read(query, point, described)?;

        let (mut source, mut depth) = (Query::of("FrameStates::exit_state", inst), 0);
        while let Some(state) = next {
            source.bounded(state, ir.state_bound())?;
            source.require(depth < ir.state_bound(), "closes a cycle of states")?;
            let query = Query::of("FrameStates::state_values", state);
            self.read(query, point, ir.state_values(state))?;
            source = Query::of("FrameStates::parent_state", state);
            (next, depth) = (ir.parent_state(state), depth + 1);
        }
        Ok(())
    }

    fn define(
        &mut self,
        query: Query,
        point: Point,
        values: impl Iterator<Item = ValueId>,
    ) -> Result<(), Violation> {
        for value in values {
            query.bounded(value, self.definitions.len())?;
            let earlier = self.definitions[value.index()].replace(point);
            query.first_place(value, earlier.is_none())?;
        }
        Ok(())
    }

    fn read(
        &mut self,
        query: Query,
        point: Point,
        values: impl Iterator<Item = ValueId>,
    ) -> Result<(), Violation> {
        for value in values {
            query.bounded(value, self.definitions.len())?;
            self.uses.push((value, point, query));
        }
        Ok(())
    }

    /// Walks back from each use, which must meet the definition before the entry. The walks of one
    /// value share their marks, so the cost is the size of the live ranges.
    fn dominance(&mut self) -> Result<(), Violation> {
        self.uses.sort_by_key(|&(value, ..)| value);
        let (mut marks, mut pending) = (vec![None; self.predecessors.len()], Vec::new());
        for &(value, point, query) in &self.uses {
            let Some(definition) = self.definitions[value.index()] else {
                continue;
            };
            let require = |holds| {
                query.require(
                    holds,
                    format_args!("gives {value}, whose definition does not dominate the use"),
                )
            };
            require(point.block != definition.block || definition.at < point.at)?;
            pending.push(point.block);
            while let Some(block) = pending.pop() {
                if block != definition.block && marks[block.index()].replace(value) != Some(value) {
                    require(block != self.ir.entry())?;
                    pending.extend(&self.predecessors[block.index()]);
                }
            }
        }
        Ok(())
    }
}
