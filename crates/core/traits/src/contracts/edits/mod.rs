//! The contracts of the traits that edit: after each call, the queries must show its effect.

mod motion;
mod removal;

use super::violation::{Entity, Query, Violation};
use crate::{
    BlockId, ControlFlow, DataFlow, InstId, Layout, ObjectId, ObjectOp, Objects, Space, Tenure,
    ValueId,
};
use alloc::{collections::BTreeSet, vec::Vec};

/// Stands in for an IR while a plan is applied. It passes each edit on and checks its effect.
///
/// After the first wrong edit it passes on no more.
#[derive(Debug)]
pub struct Checked<'a, I> {
    ir: &'a mut I,
    violation: Option<Violation>,
    listings: Vec<Listing>,
    /// The edges whose arguments have been set.
    edges: Vec<(BlockId, usize, Vec<ValueId>)>,
    objects: BTreeSet<ObjectId>,
}

/// What a block must hold once all code has moved. Until then it may hold more.
#[derive(Debug)]
struct Listing {
    edit: Query,
    block: BlockId,
    insts: Vec<InstId>,
}

impl<'a, I> Checked<'a, I> {
    /// Lets `apply` edit `ir`.
    pub(super) fn run<R>(
        ir: &'a mut I,
        apply: impl FnOnce(&mut Self) -> R,
    ) -> Result<R, Violation> {
        let mut checked = Self {
            ir,
            violation: None,
            listings: Vec::new(),
            edges: Vec::new(),
            objects: BTreeSet::new(),
        };
        let result = apply(&mut checked);
        checked.violation.map_or(Ok(result), Err)
    }

    /// What `edit` gives, unless it or an earlier one is wrong.
    fn edit<R>(&mut self, edit: impl FnOnce(&mut I) -> Result<R, Violation>) -> Option<R> {
        if self.violation.is_some() {
            return None;
        }
        let outcome = edit(self.ir);
        outcome.map_err(|wrong| self.violation = Some(wrong)).ok()
    }
}

/// Checks that `split` puts a new block on an edge, and returns that block.
fn split<I: Layout>(
    ir: &mut I,
    method: &'static str,
    (block, edge): (BlockId, usize),
    split: impl FnOnce(&mut I),
) -> Result<BlockId, Violation> {
    let query = Query::of(method, Entity::Edge(block, edge));
    let mut targets: Vec<_> = ir.successors(block).collect();
    let args: Vec<_> = ir.edge_args(block, edge).collect();
    split(ir);
    let target = targets[edge];
    let middle = ir.successors(block).nth(edge).unwrap_or(target);
    query.require(middle != target, "does not lead the edge to a new block")?;
    query.bounded(middle, ir.block_bound())?;
    targets[edge] = middle;
    query.leaves("the successors", ir.successors(block), targets)?;
    query.leaves(
        "the new block's successors",
        ir.successors(middle),
        [target],
    )?;
    query.leaves("the new block's parameters", ir.params(middle), [])?;
    query.leaves("the new block's arguments", ir.edge_args(middle, 0), args)?;
    let has_jump = ir.insts(middle).next().is_some();
    query.require(has_jump, "gives the new block no terminator")?;
    Ok(middle)
}

impl<I: Tenure + Objects> Tenure for Checked<'_, I> {
    fn tenure(&mut self, allocation: InstId) {
        self.edit(|ir| {
            let mut expected = ir.classify(allocation);
            if let ObjectOp::Allocate { space, .. } = &mut expected {
                *space = Space::Old;
            }
            ir.tenure(allocation);
            Query::of("Tenure::tenure", allocation).classifies(ir, allocation, expected)
        });
    }

    fn restore_barrier(&mut self, store: InstId) {
        self.edit(|ir| {
            let expected = ir.classify(store);
            ir.restore_barrier(store);
            Query::of("Tenure::restore_barrier", store).classifies(ir, store, expected)
        });
    }
}

impl Query {
    /// Requires that the edit has left the list that is called `what` as `expected`.
    fn leaves<T: PartialEq + core::fmt::Debug>(
        self,
        what: &str,
        found: impl IntoIterator<Item = T>,
        expected: impl IntoIterator<Item = T>,
    ) -> Result<(), Violation> {
        let (found, expected) = (Vec::from_iter(found), Vec::from_iter(expected));
        self.require(
            found == expected,
            format_args!("leaves {what} as {found:?}, not {expected:?}"),
        )
    }

    fn classifies<I: Objects>(
        self,
        ir: &I,
        inst: InstId,
        expected: ObjectOp<I::Shape, I::Field>,
    ) -> Result<(), Violation> {
        let found = ir.classify(inst);
        self.require(
            found == expected,
            format_args!("leaves {inst} as {found:?}, not {expected:?}"),
        )
    }

    /// Requires that `made` is another instruction than `model`, and that `value` is its result.
    fn makes(
        self,
        ir: &impl DataFlow,
        model: InstId,
        (made, value): (InstId, ValueId),
    ) -> Result<(), Violation> {
        self.require(made != model, "makes no new instruction")?;
        self.bounded(made, ir.inst_bound())?;
        self.bounded(value, ir.value_bound())?;
        self.leaves("the new result", ir.results(made).next(), [value])
    }
}

// Allocation sinking reads the IR that it edits.

impl<I: ControlFlow> ControlFlow for Checked<'_, I> {
    fn block_bound(&self) -> usize {
        self.ir.block_bound()
    }

    fn entry(&self) -> BlockId {
        self.ir.entry()
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.ir.successors(block)
    }
}

impl<I: DataFlow> DataFlow for Checked<'_, I> {
    fn inst_bound(&self) -> usize {
        self.ir.inst_bound()
    }

    fn value_bound(&self) -> usize {
        self.ir.value_bound()
    }

    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        self.ir.operands(inst)
    }

    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        self.ir.results(inst)
    }
}

impl<I: Layout> Layout for Checked<'_, I> {
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self.ir.insts(block)
    }

    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        self.ir.params(block)
    }

    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId> {
        self.ir.edge_args(block, edge)
    }

    fn edge_weight(&self, block: BlockId, edge: usize) -> u32 {
        self.ir.edge_weight(block, edge)
    }
}

impl<I: Objects> Objects for Checked<'_, I> {
    type Shape = I::Shape;
    type Field = I::Field;

    fn classify(&self, inst: InstId) -> ObjectOp<I::Shape, I::Field> {
        self.ir.classify(inst)
    }

    fn constant_index(&self, value: ValueId) -> Option<i64> {
        self.ir.constant_index(value)
    }

    fn fields_overlap(&self, a: I::Field, b: I::Field) -> bool {
        self.ir.fields_overlap(a, b)
    }
}
