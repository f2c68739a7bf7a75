//! `scuttle-alloc-sink` as a pass over the IR.

use scuttle_alloc_sink::{Options, plan};
use scuttle_ir::{Fate, Function, PassContext};

const REMOVE: &str = "alloc-sink.remove";
const MOVE: &str = "alloc-sink.move";

pub(crate) const REWRITES: &[&str] = &[REMOVE, MOVE];

pub(crate) fn run(function: &mut Function, context: &mut PassContext) -> bool {
    let plan = plan(function, &Options::default(), &mut context.fuel);
    for remark in plan.remarks() {
        context.remark("alloc-sink", function, remark);
        context.count(REMOVE, usize::from(remark.fate == Fate::Removed));
        context.count(MOVE, usize::from(remark.fate == Fate::Moved));
    }
    plan.apply(function)
}
