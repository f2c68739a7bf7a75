//! Noticing that a sweep may have followed a path that can never run.
//!
//! Behind a failed test of its shape, an object can be given a field that it has no room for. That
//! is harmless on the dead path itself, but a merge would spell out the field's default for the live
//! ones, and building the object would then write outside it. So once the answer of some test has
//! not been followed to the end, an object gains no field at a merge. Elements need no such care,
//! since their indices are checked against the length.

use crate::{
    Ir,
    analysis::Analysis,
    model::{Set, Val},
};
use scuttle_traits::{BlockId, InstId, ObjectOp, ValueId};

#[derive(Default)]
pub(crate) struct Doubt {
    /// The values that have been folded from tests of removed objects.
    answers: Set<ValueId>,
    /// It lasts from sweep to sweep, as what is learned of loops does.
    pub is_raised: bool,
}

impl<I: Ir> Analysis<'_, I> {
    fn has_answer(&self, mut values: impl Iterator<Item = ValueId>) -> bool {
        let answers = &self.doubt.answers;
        !answers.is_empty()
            && values.any(|value| {
                matches!(self.value(value), Val::Integer { like, .. } if answers.contains(&like))
            })
    }

    /// `inst`, which is an `op`, has been folded to the integer `result`.
    pub fn note_folded(&mut self, inst: InstId, op: ObjectOp<I::Shape, I::Field>, result: ValueId) {
        let is_test = matches!(
            op,
            ObjectOp::ShapeOf { .. }
                | ObjectOp::HasShape { .. }
                | ObjectOp::TypeTest { .. }
                | ObjectOp::Identity { .. }
        );
        if is_test || self.has_answer(self.ir.operands(inst)) {
            self.doubt.answers.insert(result);
        }
    }

    /// `inst`, which is an `op`, has not been folded. If its operands are all constants, another
    /// pass may have answered the test.
    pub fn note_unfolded(&mut self, inst: InstId, op: ObjectOp<I::Shape, I::Field>) {
        let ir = self.ir;
        let is_constant = || {
            !matches!(op, ObjectOp::Allocate { .. } | ObjectOp::Box { .. })
                && ir.operands(inst).next().is_some()
                && ir.operands(inst).all(|value| ir.integer(value).is_some())
        };
        self.doubt.is_raised =
            self.doubt.is_raised || self.has_answer(ir.operands(inst)) || is_constant();
    }

    /// The edge with this index out of `block` is followed.
    pub fn note_edge(&mut self, block: BlockId, index: usize) {
        self.doubt.is_raised |= self.has_answer(self.ir.edge_args(block, index));
    }
}
