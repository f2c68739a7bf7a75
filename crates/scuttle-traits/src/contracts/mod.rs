//! Checks that an implementation of the traits keeps their contracts.
//!
//! The passes trust their input, so a wrong answer shows as a panic or a miscompile far from its
//! cause. Call the function for the crate that you use, in tests or under `debug_assertions`. The
//! traits that edit are not called: to test them, check again after applying a plan.
//!
//! ```
//! use scuttle_traits::{BlockId, ControlFlow, contracts};
//!
//! struct Chain(usize);
//! impl ControlFlow for Chain {
//!     fn block_bound(&self) -> usize {
//!         self.0
//!     }
//!     fn entry(&self) -> BlockId {
//!         BlockId::new(0)
//!     }
//!     fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
//!         [BlockId::new(block.index() + 1)].into_iter()
//!     }
//! }
//!
//! assert_eq!(
//!     contracts::check_control_flow(&Chain(3)).unwrap_err().to_string(),
//!     "`ControlFlow::successors` of b2 gives b3, which is not below its bound of 3",
//! );
//! ```
//!
//! Only blocks that the entry reaches are read, and no method is given an id that is out of bounds.
//! Whether declared effects and classifications are true cannot be checked.

mod body;
mod objects;
mod violation;

pub use violation::Violation;

use crate::{
    BlockId, ControlFlow, FrameStates, HasEffects, Layout, Motion, Objects, RemovableObjects,
    ValueGraph,
};
use alloc::{vec, vec::Vec};
use body::Body;
use violation::{Entity, Fault, Query};

/// Checks what `scuttle-dominance` asks for.
///
/// # Errors
/// With the first wrong answer.
pub fn check_control_flow(ir: &impl ControlFlow) -> Result<(), Violation> {
    reachable_blocks(ir).map(drop)
}

/// Checks what `scuttle-code-sink` asks for, and that each definition dominates its uses.
///
/// # Errors
/// With the first wrong answer.
pub fn check_code_sinking(
    ir: &(impl Layout + FrameStates + HasEffects + Motion),
) -> Result<(), Violation> {
    for inst in Body::check(ir)? {
        let effects = ir.effects(inst);
        let declares_exit = effects.may_exit || ir.exit_state(inst).is_none();
        Query::of("HasEffects::effects", inst).require(declares_exit, Fault::UndeclaredExit)?;
        let is_pure = effects.is_removable() && effects.reads.is_empty();
        Query::of("Motion::is_deferred", inst)
            .require(is_pure || !ir.is_deferred(inst), Fault::DeferredEffect)?;
    }
    Ok(())
}

/// Checks what `scuttle-alloc-sink` asks for, and that each definition dominates its uses.
///
/// # Errors
/// With the first wrong answer.
pub fn check_allocation_sinking(
    ir: &(impl Layout + FrameStates + RemovableObjects),
) -> Result<(), Violation> {
    objects::check_classes(ir, &Body::check(ir)?)?;
    let query = Query::new("RemovableObjects::allocation_barred");
    (ir.allocation_barred()).try_for_each(|inst| query.bounded(inst, ir.inst_bound()))
}

/// Checks what `scuttle-pretenure` asks for.
///
/// # Errors
/// With the first wrong answer.
pub fn check_pretenuring(ir: &(impl ValueGraph + Objects)) -> Result<(), Violation> {
    objects::check_value_graph(ir)
}

/// The blocks that the entry reaches, starting with it.
fn reachable_blocks(ir: &impl ControlFlow) -> Result<Vec<BlockId>, Violation> {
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
