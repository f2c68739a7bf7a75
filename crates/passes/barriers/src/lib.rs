#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod folding;
mod loops;
mod stores;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, HeapFacts, InstData, Kinds, Op, PassContext};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    "barriers.young_object",
    "barriers.value",
    "barriers.fold",
    "barriers.poll",
];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Removes needless barriers, limit checks and polls, and tells whether there were any.
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()).
pub fn run(function: &mut Function, options: &Options, context: &mut PassContext) -> bool {
    let Options {} = options;
    let before = context.fuel.used();
    let tree = DominatorTree::new(function);
    for &block in tree.preorder() {
        folding::fold_allocations(function, block.into(), context);
    }
    let loops = loops::Loops::new(function, &tree, &context.heap);
    stores::remove_barriers(function, &tree, &loops, context);
    loops.remove_polls(function, context);
    context.fuel.used() != before
}

/// Whether `data` may collect in this heap.
fn may_collect(function: &Function, data: &InstData, heap: &HeapFacts) -> bool {
    match data.op {
        Op::Box => !Kinds::box_of(function.ty(data.args[0])).is_within(heap.quiet_boxes),
        op => op.effects().may_collect,
    }
}
