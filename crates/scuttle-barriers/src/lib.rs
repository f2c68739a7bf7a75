//! Removes the collector's bookkeeping where it can have nothing to do: write barriers, the limit
//! checks of neighbouring allocations, and polls in loops that take no memory.
//!
//! ```
//! let mut function: scuttle_ir::Function = "function f @0 {
//! b0(v0: tagged):
//!   v1 = alloc[1]
//!   v2 = alloc[2]
//!   store[tagged 0] v1, v2
//!   store[tagged 0] v0, v1
//!   return
//! }".parse()?;
//! scuttle_barriers::run(&mut function, &Default::default(), &mut Default::default());
//! assert_eq!(function.to_string(), "function f @0 {
//! b0(v0: tagged):
//!   v1 = alloc[1]
//!   v2 = alloc[2 folded]
//!   store[tagged 0 no_barrier] v1, v2
//!   store[tagged 0] v0, v1
//!   return
//! }
//! ");
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! A barrier goes if the object is young and nothing may have collected since its allocation, or
//! if the value is never young. At a merge that must hold on every edge. What holds for boxes,
//! constants and long arrays comes from [`HeapFacts`].
//!
//! The result depends on where collections can happen, so no pass that adds or moves an
//! allocation or a box may follow. The cost is linear.

#![forbid(unsafe_code)]

mod folding;
mod loops;
mod stores;

use scuttle_dominance::DominatorTree;
use scuttle_ir::{Function, HeapFacts, InstData, Kinds, Op, PassContext};

/// The name of every rewrite.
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
