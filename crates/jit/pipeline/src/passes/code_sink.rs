//! Code sinking, as a pass over the IR.

use scuttle_code_sink::{Options, plan};
use scuttle_ir::{Function, PassContext};

pub(super) fn run(function: &mut Function, context: &mut PassContext) -> bool {
    let plan = plan(function, &Options::default(), &mut context.fuel);
    for remark in plan.remarks() {
        context.remark(super::Pass::CodeSink.name(), function, remark);
        if let Some(rewrite) = remark.reason.rewrite() {
            context.count(rewrite, 1);
        }
    }
    plan.apply(function)
}
