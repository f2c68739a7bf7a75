//! `scuttle-alloc-sink` as a pass over the IR.

use super::{Obstacles, duplicate};
use scuttle_alloc_sink::{Options, plan};
use scuttle_ir::{Fate, Function, PassContext, SourceRemark};

const NAME: &str = "alloc-sink";
const REMOVE: &str = "alloc-sink.remove";
const MOVE: &str = "alloc-sink.move";
const MAX_PLANS: usize = 4;

pub(crate) const REWRITES: &[&str] = &[REMOVE, MOVE];

pub(crate) fn run(
    function: &mut Function,
    context: &mut PassContext,
    known: &mut Option<Obstacles>,
) -> bool {
    let mut changed = false;
    for left in (0..MAX_PLANS).rev() {
        let plan = plan(function, &Options::default(), &mut context.fuel);
        // What made an object live at a merge may be among the uses that this plan removes.
        let is_last = left == 0 || plan.is_empty() || plan.obstacles().is_empty();
        let remarks = plan.remarks().iter();
        for remark in remarks.filter(|remark| is_last || remark.fate != Fate::Kept) {
            context.remark(NAME, function, remark);
            context.count(REMOVE, usize::from(remark.fate == Fate::Removed));
            context.count(MOVE, usize::from(remark.fate == Fate::Moved));
        }
        if !changed && plan.is_empty() {
            *known = Some(duplicate::obstacles(function, &plan));
        }
        changed |= plan.apply(function);
        if is_last {
            break;
        }
    }
    changed
}

/// From `first` on, leaves one remark for each place in the source, whatever its copies and runs.
///
/// What the last run kept still allocates; it counts as moved if an earlier run put it there.
pub(crate) fn settle_remarks(remarks: &mut Vec<SourceRemark>, first: usize) {
    let own = remarks.extract_if(first.min(remarks.len()).., |remark| remark.pass == NAME);
    let mut own: Vec<SourceRemark> = own.collect();
    own.sort_by_key(|remark| (remark.subject.inline, remark.subject.position));
    for history in own.chunk_by(|a, b| a.subject == b.subject) {
        let kept = history.iter().find(|remark| remark.fate == Fate::Kept);
        let mut verdict = kept.unwrap_or(&history[history.len() - 1]).clone();
        if kept.is_some() && history.iter().any(|remark| remark.fate == Fate::Moved) {
            verdict.fate = Fate::Moved;
        }
        remarks.push(verdict);
    }
}
