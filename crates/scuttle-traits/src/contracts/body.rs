//! The contracts of [`Layout`] and [`FrameStates`]: that they describe a function in SSA form.

use super::{Entity, Fault, Query, Violation, reachable_blocks};
use crate::{BlockId, FrameStates, InstId, Layout, ValueId};
use alloc::{vec, vec::Vec};

/// A block's parameters are at 0, its instructions from 1 on, and its edges after them.
#[derive(Clone, Copy)]
struct Point {
    block: BlockId,
    at: usize,
}

pub(super) struct Body<'a, I> {
    ir: &'a I,
    insts: Vec<InstId>,
    is_listed: Vec<bool>,
    predecessors: Vec<Vec<BlockId>>,
    definitions: Vec<Option<Point>>,
    uses: Vec<(ValueId, Point, Query)>,
}

impl<'a, I: Layout + FrameStates> Body<'a, I> {
    /// Gives the instructions of the reachable blocks.
    pub fn check(ir: &'a I) -> Result<Vec<InstId>, Violation> {
        let blocks = reachable_blocks(ir)?;
        let mut body = Self {
            ir,
            insts: Vec::new(),
            is_listed: vec![false; ir.inst_bound()],
            predecessors: vec![Vec::new(); ir.block_bound()],
            definitions: vec![None; ir.value_bound()],
            uses: Vec::new(),
        };
        blocks.into_iter().try_for_each(|it| body.block(it))?;
        body.dominance()?;
        Ok(body.insts)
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
        listing.require(point.at > 0, Fault::NoTerminator)?;

        point.at += 1;
        for (edge, target) in ir.successors(block).enumerate() {
            self.predecessors[target.index()].push(block);
            let query = Query::of("Layout::edge_args", Entity::Edge(block, edge));
            let (args, params) = (ir.edge_args(block, edge).count(), ir.params(target).count());
            query.require(args == params, Fault::ArgumentCount { args, params })?;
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
            Fault::NotAnExit,
        )?;
        self.read(query, point, described)?;

        let (mut source, mut depth) = (Query::of("FrameStates::exit_state", inst), 0);
        while let Some(state) = next {
            source.bounded(state, ir.state_bound())?;
            source.require(depth < ir.state_bound(), Fault::StateCycle)?;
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
            query.require(earlier.is_none(), Fault::Duplicate(value.into()))?;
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
            let fault = Fault::NotDominated(value);
            query.require(
                point.block != definition.block || definition.at < point.at,
                fault,
            )?;
            pending.push(point.block);
            while let Some(block) = pending.pop() {
                if block != definition.block && marks[block.index()].replace(value) != Some(value) {
                    query.require(block != self.ir.entry(), fault)?;
                    pending.extend(&self.predecessors[block.index()]);
                }
            }
        }
        Ok(())
    }
}
