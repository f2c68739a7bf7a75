//! Reading the graph without trusting it.

use super::violation::{Query, Violation};
use crate::{BlockId, ControlFlow};
use alloc::{vec, vec::Vec};

/// The blocks that the entry reaches, starting with it.
pub(super) fn reachable_blocks(ir: &impl ControlFlow) -> Result<Vec<BlockId>, Violation> {
    let (entry, bound) = (ir.entry(), ir.block_bound());
    Query::new("ControlFlow::entry").bounded(entry, bound)?;
    let (mut blocks, mut is_reached) = (vec![entry], vec![false; bound]);
    is_reached[entry.index()] = true;
    let mut next = 0;
    while let Some(&block) = blocks.get(next) {
        next += 1;
        let query = Query::of("ControlFlow::successors", block);
        for successor in query.repeatable(|| ir.successors(block))? {
            query.bounded(successor, bound)?;
            if !core::mem::replace(&mut is_reached[successor.index()], true) {
                blocks.push(successor);
            }
        }
    }
    Ok(blocks)
}
