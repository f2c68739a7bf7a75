#![doc = include_str!("../README.md")]
//!
//! # Why it is legal
//!
//! Nothing but an exit can observe a removed object, and each exit gets a description of those that
//! it reaches, as they are at that point. At every point one abstract object is exactly one object
//! of the original program, so identity is kept and no path allocates more than it did.
//!
//! Building an object, at an escape or an exit, writes each field that it tracks. A store shows that
//! the object has the field only on its own path, which may never run. Hence the invariant: an
//! object is built only with fields that
//!
//! 1. have been stored in it on *every* path to that point, or
//! 2. the IR says that its present shape [has](RemovableObjects::has_field).
//!
//! An element's index is also a constant below the length. An object that would break the
//! invariant is allocated before the merge, loop or change of shape at which it would.
//!
//! # Cost
//!
//! A few sweeps over the function: two without loops, typically four with them, at most 32. Those
//! after the first read only the instructions that a removed object has touched. A merge
//! costs as much as the objects that differ on its edges. Past a budget that is linear in the size
//! of the function, the plan changes nothing.
//!
//! # What it leaves alone
//!
//! - An object that escapes on nearly every path, unless that spares objects in it or a loop's stores.
//! - Arrays with a variable length or index, and objects with
//!   [too many fields](Options::with_max_fields).
//! - A removed object that meets another shape or an existing value at a merge. It never copies
//!   code; [`Plan::obstacles`] lists the merges where peeling or tail duplication would help.
//! - Boxes. It forwards them through fields and unboxes them for free, but leaves one that has lost
//!   its uses to dead-code removal, and boxes that meet at a merge to unboxing.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod analysis;
mod apply;
mod decide;
mod edits;
mod exits;
mod fields;
mod heap;
mod lessons;
mod liveness;
mod loops;
mod merge;
mod model;
mod obstacle;
mod options;
mod reason;
mod remarks;
mod roots;
mod sweep;
mod transfer;
mod values;

pub use obstacle::Obstacle;
pub use options::Options;
pub use reason::Reason;

use alloc::vec::Vec;
use analysis::Analysis;
use apply::Rewrite;
use decide::Decision;
use obstacle::Obstacles;
use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_traits::{
    BlockId, Budget, FrameStates, Fuel, Layout, ObjectOp, OverBudget, Remark, RemovableObjects,
    SinkAllocations,
};

/// Even a tiny function gets the budget of one with this many instructions.
const MIN_SIZE: usize = 256;

/// Decides which allocations of `ir` to remove or move. Each takes one unit of `fuel`.
///
/// # Panics
/// Perhaps, if `ir` fails [`check_allocation_sinking`](scuttle_traits::contracts::check_allocation_sinking).
///
/// # Example
/// ```
/// use scuttle_alloc_sink::{Options, Reason, plan};
/// use scuttle_traits::{Fate, Fuel};
///
/// let function: scuttle_ir::Function = "function f -> tagged {
///     entry:
///       unused = alloc[1]
///       returned = alloc[1]
///       return returned
///     }".parse()?;
/// let plan = plan(&function, &Options::default(), &mut Fuel::unlimited());
/// let decisions = plan.remarks().iter().map(|remark| (remark.fate, remark.reason));
/// assert!(decisions.eq([(Fate::Removed, Reason::NeverEscapes), (Fate::Kept, Reason::Escapes)]));
/// # Ok::<(), scuttle_ir::ParseError>(())
/// ```
pub fn plan<I>(ir: &I, options: &Options, fuel: &mut Fuel) -> Plan<I::Shape, I::Field>
where
    I: Layout + FrameStates + RemovableObjects,
{
    let tree = DominatorTree::new(ir);
    plan_with(ir, &tree, &LoopForest::new(&tree), options, fuel)
}

/// As [`plan`], for a caller that already has the dominator `tree` and the `loops` of `ir`.
///
/// # Panics
/// Perhaps, as [`plan`] does, or if they are not those of `ir` as it is.
pub fn plan_with<I>(
    ir: &I,
    tree: &DominatorTree,
    loops: &LoopForest,
    options: &Options,
    fuel: &mut Fuel,
) -> Plan<I::Shape, I::Field>
where
    I: Layout + FrameStates + RemovableObjects,
{
    let mut size = MIN_SIZE + tree.edge_count();
    let mut allocations = Vec::new();
    for &block in tree.reverse_postorder() {
        for inst in ir.insts(block) {
            size += 1;
            if matches!(ir.classify(inst), ObjectOp::Allocate { .. }) {
                allocations.push(inst);
            }
        }
    }
    if allocations.is_empty() {
        return Plan {
            rewrite: None,
            remarks: Vec::new(),
            obstacles: Obstacles::default(),
        };
    }
    let budget = Budget::new(u64::from(options.steps_per_inst) * size as u64);
    let mut analysis = Analysis::new(ir, options, tree, loops, budget);
    let mut decision = Decision::new(&mut analysis, &allocations);
    let outcome = decision.run(fuel, size);
    let obstacles = decision.obstacles;
    let remarks = remarks::remarks(
        &mut analysis,
        outcome.err().map(|OverBudget| Reason::OverBudget),
    );
    let rewrite = (outcome == Ok(true)).then(|| {
        decide::drop_unused_params(&mut analysis);
        Rewrite {
            allocations: analysis.objects.iter().map(|it| it.allocation).collect(),
            edits: analysis.edits,
            shapes: analysis.fields.shapes.items,
            fields: analysis.fields.names.items,
        }
    });
    Plan {
        rewrite,
        remarks,
        obstacles,
    }
}

/// The decisions of [`plan`].
#[derive(Debug)]
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan<Shape, Field> {
    rewrite: Option<Rewrite<Shape, Field>>,
    remarks: Vec<Remark<Reason>>,
    obstacles: Obstacles,
}

impl<Shape, Field> Plan<Shape, Field> {
    /// Whether applying the plan would change nothing.
    pub fn is_empty(&self) -> bool {
        self.rewrite.is_none()
    }

    /// One remark for each allocation in a reachable block, in reverse postorder.
    pub fn remarks(&self) -> &[Remark<Reason>] {
        &self.remarks
    }

    /// The merges that force allocations, in terms of the IR before the plan is applied.
    pub fn obstacles(&self) -> &[Obstacle] {
        &self.obstacles.merges
    }

    /// Back edges, by block and index, that follow the rare escape of an object from before the
    /// loop. If they led to a copy of the loop, the object could stay removed in the original.
    pub fn escaping_back_edges(&self) -> &[(BlockId, usize)] {
        &self.obstacles.escaped
    }

    /// Edits `ir`, which must be as it was when the plan was made. Returns whether it changed.
    pub fn apply<I>(&self, ir: &mut I) -> bool
    where
        I: Layout + SinkAllocations<Shape = Shape, Field = Field>,
    {
        if let Some(rewrite) = &self.rewrite {
            apply::apply(rewrite, ir);
        }
        !self.is_empty()
    }
}
