//! Checks that an implementation of the traits keeps their contracts.
//!
//! The passes trust their input, so a wrong answer shows as a panic or a miscompile far from its
//! cause. In tests, or under `debug_assertions`, call the functions for the crate that you use:
//!
//! | Crate | Before planning | To apply the plan |
//! |---|---|---|
//! | `scuttle-dominance` | [`check_control_flow`] | |
//! | `scuttle-pretenure` | [`check_pretenuring`] | [`check_pretenuring_edits`] |
//! | `scuttle-code-sink` | [`check_code_sinking`] | [`check_code_sinking_edits`] |
//! | `scuttle-alloc-sink` | [`check_allocation_sinking`] | [`check_allocation_sinking_edits`] |
//!
//! Only blocks that the entry reaches are read, and no method is given an id that is out of bounds.
//! Whether declared effects and classifications are true cannot be checked, and an edit is checked
//! only if the plan makes it. Later releases may find more violations of the documented contracts.

mod body;
mod edits;
mod flow;
mod objects;
mod violation;

pub use edits::Checked;
pub use violation::Violation;

use crate::{
    ControlFlow, FrameStates, HasEffects, Layout, Motion, MoveCode, Objects, RemovableObjects,
    SinkAllocations, Tenure, ValueGraph,
};
use body::Body;
use flow::reachable_blocks;
use violation::Query;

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
    for inst in Body::check(ir)?.insts {
        let effects = ir.effects(inst);
        let declares_exit = effects.may_exit || ir.exit_state(inst).is_none();
        Query::of("HasEffects::effects", inst).require(
            declares_exit,
            "lacks `may_exit`, but there is an `exit_state`",
        )?;
        let is_pure = effects.is_removable() && effects.reads.is_empty();
        Query::of("Motion::is_deferred", inst).require(
            is_pure || !ir.is_deferred(inst),
            "holds, but it has effects or reads memory",
        )?;
    }
    Ok(())
}

/// Checks each call of [`MoveCode`] that `apply` makes, then [the result](check_code_sinking).
/// With a plan from `scuttle-code-sink`, `apply` is `|ir| plan.apply(ir)`.
///
/// # Errors
/// With the first wrong edit or answer. `ir` is then half edited.
pub fn check_code_sinking_edits<I, R>(
    ir: &mut I,
    apply: impl FnOnce(&mut Checked<'_, I>) -> R,
) -> Result<R, Violation>
where
    I: Layout + FrameStates + HasEffects + Motion + MoveCode,
{
    let result = Checked::run(ir, |checked| {
        let result = apply(checked);
        checked.check_listings();
        result
    })?;
    check_code_sinking(ir).map(|()| result)
}

/// Checks what `scuttle-alloc-sink` asks for, and that each definition dominates its uses.
///
/// # Errors
/// With the first wrong answer.
pub fn check_allocation_sinking(
    ir: &(impl Layout + FrameStates + RemovableObjects),
) -> Result<(), Violation> {
    objects::check_removable(ir)
}

/// Checks each call of [`SinkAllocations`] that `apply` makes, then [the result](check_allocation_sinking).
/// With a plan from `scuttle-alloc-sink`, `apply` is `|ir| plan.apply(ir)`.
///
/// # Errors
/// With the first wrong edit or answer. `ir` is then half edited.
pub fn check_allocation_sinking_edits<I, R>(
    ir: &mut I,
    apply: impl FnOnce(&mut Checked<'_, I>) -> R,
) -> Result<R, Violation>
where
    I: Layout + FrameStates + RemovableObjects + SinkAllocations,
{
    let result = Checked::run(ir, apply)?;
    check_allocation_sinking(ir).map(|()| result)
}

/// Checks what `scuttle-pretenure` asks for.
///
/// # Errors
/// With the first wrong answer.
pub fn check_pretenuring(ir: &(impl ValueGraph + Objects)) -> Result<(), Violation> {
    objects::check_value_graph(ir)
}

/// Checks each call of [`Tenure`] that `apply` makes, then [the result](check_pretenuring).
/// With a plan from `scuttle-pretenure`, `apply` is `|ir| plan.apply(ir)`.
///
/// # Errors
/// With the first wrong edit or answer. `ir` is then half edited.
pub fn check_pretenuring_edits<I, R>(
    ir: &mut I,
    apply: impl FnOnce(&mut Checked<'_, I>) -> R,
) -> Result<R, Violation>
where
    I: ValueGraph + Objects + Tenure,
{
    let result = Checked::run(ir, apply)?;
    check_pretenuring(ir).map(|()| result)
}
