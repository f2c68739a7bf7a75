//! Saying what became of each allocation.

use crate::{
    analysis::Analysis,
    model::{Cause, Ir, related},
    reason::Reason,
};
use alloc::{vec, vec::Vec};
use index_vec::index_vec;
use scuttle_traits::{Fate, Remark};

/// A remark for each allocation that can run. Without `fallback`, the edits are made.
pub(crate) fn remarks(
    analysis: &mut Analysis<'_, impl Ir>,
    fallback: Option<Reason>,
) -> Vec<Remark<Reason>> {
    let mut escapes = index_vec![None; analysis.objects.len()];
    let mut work = Vec::new();
    analysis.findings.sources.sort_unstable();
    for made in &analysis.edits.made {
        work.push(made.object);
        while let Some(object) = work.pop() {
            if escapes[object].is_none() {
                escapes[object] = Some(made.cause);
                work.extend(related(&analysis.findings.sources, object));
            }
        }
    }
    let allocations = analysis.objects.iter().zip(escapes);
    let remarks = allocations
        .filter(|(object, _)| !object.is_merged)
        .map(|(object, escape)| {
            let (fate, cause) = match (object.kept.or(fallback.map(Cause::plain)), escape) {
                (Some(cause), _) => (Fate::Kept, cause),
                (None, Some(cause)) => (Fate::Moved, cause),
                (None, None) => (Fate::Removed, Cause::plain(Reason::NeverEscapes)),
            };
            let remark = Remark::new(object.allocation, fate, cause.reason);
            cause.inst.map_or(remark, |inst| remark.with_cause(inst))
        });
    remarks.collect()
}
