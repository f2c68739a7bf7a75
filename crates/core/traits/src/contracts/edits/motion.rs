//! The contract of [`MoveCode`].

use super::{Checked, Listing, split};
use crate::contracts::{
    flow::reachable_blocks,
    violation::{Entity, Query},
};
use crate::{BlockId, InstId, Layout, Motion, MoveCode, ValueId};
use alloc::{collections::BTreeSet, vec::Vec};

impl<I: Layout> Checked<'_, I> {
    pub(in crate::contracts) fn check_listings(&mut self) {
        for Listing { edit, block, insts } in core::mem::take(&mut self.listings) {
            self.edit(|ir| edit.leaves("the instructions", ir.insts(block), insts));
        }
    }
}

impl<I: Layout + Motion + MoveCode> MoveCode for Checked<'_, I> {
    fn duplicate(&mut self, inst: InstId) -> (InstId, ValueId) {
        let made = self.edit(|ir| {
            let (query, made) = (Query::of("MoveCode::duplicate", inst), ir.duplicate(inst));
            query.makes(ir, inst, made)?;
            let is_shared = ir.results(inst).any(|result| result == made.1);
            query.require(!is_shared, "gives the copy no result of its own")?;
            query.leaves(
                "the copy's operands",
                ir.operands(made.0),
                ir.operands(inst),
            )?;
            Ok(made)
        });
        made.unwrap_or((inst, ValueId::new(0)))
    }

    fn set_operand(&mut self, inst: InstId, index: usize, value: ValueId) {
        self.edit(|ir| {
            let mut expected: Vec<_> = ir.operands(inst).collect();
            expected[index] = value;
            ir.set_operand(inst, index, value);
            let query = Query::of("MoveCode::set_operand", inst);
            query.leaves("the operands", ir.operands(inst), expected)
        });
    }

    fn set_edge_arg(&mut self, block: BlockId, edge: usize, index: usize, value: ValueId) {
        self.edit(|ir| {
            let mut expected: Vec<_> = ir.edge_args(block, edge).collect();
            expected[index] = value;
            ir.set_edge_arg(block, edge, index, value);
            let query = Query::of("MoveCode::set_edge_arg", Entity::Edge(block, edge));
            query.leaves("the arguments", ir.edge_args(block, edge), expected)
        });
    }

    fn set_insts(&mut self, block: BlockId, insts: &[InstId]) {
        let listing = self.edit(|ir| {
            ir.set_insts(block, insts);
            let (edit, insts) = (Query::of("MoveCode::set_insts", block), insts.to_vec());
            Ok(Listing { edit, block, insts })
        });
        self.listings.extend(listing);
    }

    fn split_edge(&mut self, block: BlockId, edge: usize, insts: &[InstId]) {
        const METHOD: &str = "MoveCode::split_edge";
        let listing = self.edit(|ir| {
            let edit = Query::of(METHOD, Entity::Edge(block, edge));
            let block = split(ir, METHOD, (block, edge), |ir| {
                ir.split_edge(block, edge, insts);
            })?;
            let jump = ir.insts(block).last();
            let insts = insts.iter().copied().chain(jump).collect();
            Ok(Listing { edit, block, insts })
        });
        self.listings.extend(listing);
    }

    fn defer(&mut self, insts: &[InstId]) {
        self.check_listings();
        self.edit(|ir| {
            ir.defer(insts);
            let insts: BTreeSet<_> = insts.iter().collect();
            let blocks = reachable_blocks(ir)?.into_iter();
            let listed = blocks.flat_map(|block| ir.insts(block));
            for inst in listed.filter(|inst| insts.contains(inst)) {
                Query::of("MoveCode::defer", inst).require(
                    ir.is_deferred(inst),
                    "leaves it in its block, but `Motion::is_deferred` does not hold",
                )?;
            }
            Ok(())
        });
    }
}
