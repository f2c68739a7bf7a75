//! Pretenuring, as a pass over the IR.

use scuttle_ir::{Function, PassContext};

pub(super) fn run(function: &mut Function, context: &mut PassContext) -> bool {
    let plan = scuttle_pretenure::plan(function, &Default::default(), &mut context.fuel);
    for remark in plan.remarks() {
        context.remark(super::Pass::Pretenure.name(), function, remark);
        if let Some(rewrite) = remark.reason.rewrite() {
            context.count(rewrite, 1);
        }
    }
    plan.apply(function)
}
