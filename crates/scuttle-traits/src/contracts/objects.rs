//! The contracts of [`Objects`] and [`ValueGraph`].

use super::{Fault, Query, Violation};
use crate::{DataFlow, InstId, ObjectOp, Objects, ValueGraph};
use alloc::{vec, vec::Vec};

pub(super) fn check_value_graph(ir: &(impl ValueGraph + Objects)) -> Result<(), Violation> {
    let (inst_bound, value_bound) = (ir.inst_bound(), ir.value_bound());
    let (mut is_listed, mut is_defined) = (vec![false; inst_bound], vec![false; value_bound]);
    let listing = Query::new("ValueGraph::instructions");
    let insts = listing.repeatable(|| ir.instructions())?;
    for &inst in &insts {
        listing.unique(inst, &mut is_listed)?;
        for value in ir.operands(inst) {
            Query::of("DataFlow::operands", inst).bounded(value, value_bound)?;
        }
        for value in ir.results(inst) {
            Query::of("DataFlow::results", inst).unique(value, &mut is_defined)?;
        }
    }
    check_classes(ir, &insts)?;

    for value in ir.merge_inputs().flat_map(<[_; 2]>::from) {
        Query::new("ValueGraph::merge_inputs").bounded(value, value_bound)?;
    }
    let query = Query::new("ValueGraph::fixed_allocations");
    for inst in ir.fixed_allocations() {
        query.bounded(inst, inst_bound)?;
        let allocates = matches!(ir.classify(inst), ObjectOp::Allocate { .. });
        query.require(allocates, Fault::NotAnAllocation(inst))?;
    }
    Ok(())
}

/// Quadratic in the number of distinct fields.
pub(super) fn check_classes(
    ir: &(impl DataFlow + Objects),
    insts: &[InstId],
) -> Result<(), Violation> {
    let mut fields = Vec::new();
    for &inst in insts {
        let op = ir.classify(inst);
        check_class(ir, inst, op)?;
        if let ObjectOp::Load { field, .. } | ObjectOp::Store { field, .. } = op {
            if fields.contains(&field) {
                continue;
            }
            let agrees =
                |&other| ir.fields_overlap(field, other) == ir.fields_overlap(other, field);
            Query::new("Objects::fields_overlap")
                .require(fields.iter().all(agrees), Fault::Asymmetric)?;
            fields.push(field);
        }
    }
    Ok(())
}

fn check_class<I: DataFlow + Objects>(
    ir: &I,
    inst: InstId,
    op: ObjectOp<I::Shape, I::Field>,
) -> Result<(), Violation> {
    let (operands, count, has_result) = match op {
        ObjectOp::Allocate { length, .. } => ([None; 2], length, true),
        ObjectOp::Load { object, index, .. } => ([Some(object), None], index, true),
        ObjectOp::Store {
            object,
            index,
            value,
            ..
        } => ([object, value].map(Some), index, false),
        ObjectOp::SetShape { object, .. } | ObjectOp::Barrier { object } => {
            ([Some(object), None], None, false)
        }
        ObjectOp::ShapeOf { object: value }
        | ObjectOp::HasShape { object: value, .. }
        | ObjectOp::Length { object: value }
        | ObjectOp::TypeTest { value, .. }
        | ObjectOp::Box { value }
        | ObjectOp::Unbox { value }
        | ObjectOp::Alias { value } => ([Some(value), None], None, true),
        ObjectOp::Identity { left, right } => ([left, right].map(Some), None, true),
        ObjectOp::Other => return Ok(()),
    };
    let query = Query::of("Objects::classify", inst);
    query.require(
        !has_result || ir.results(inst).next().is_some(),
        Fault::NoResult,
    )?;
    // A constant index or length may be an attribute of the instruction.
    if let Some(count) = count {
        query.bounded(count, ir.value_bound())?;
    }
    let count = count.filter(|&count| ir.constant_index(count).is_none());
    for value in operands.into_iter().flatten().chain(count) {
        let is_operand = ir.operands(inst).any(|operand| operand == value);
        query.require(is_operand, Fault::NotAnOperand(value))?;
    }
    Ok(())
}
