//! Where the collector may run.

use scuttle_ir::{Function, HeapFacts, InstData, Kinds, Op};

/// Whether `data` may collect in this heap.
pub(crate) fn may_collect(function: &Function, data: &InstData, heap: &HeapFacts) -> bool {
    match data.op {
        Op::Box => !Kinds::box_of(function.ty(data.args[0])).is_within(heap.quiet_boxes),
        op => op.effects().may_collect,
    }
}
