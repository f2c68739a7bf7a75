//! What must not cross a possible collection: derived pointers, and room made for allocations.

use super::error::{Fault, VerifyError};
use crate::{Block, Exit, Function, Op, Slot, Space, derived::DerivedPointers, pass::Cfg};
use std::ops::ControlFlow;

pub(super) fn check(function: &Function, cfg: &Cfg) -> Result<(), VerifyError> {
    cfg.order()
        .iter()
        .try_for_each(|&block| check_folding(function, block))?;
    check_derived(function, cfg)
}

fn check_folding(function: &Function, block: Block) -> Result<(), VerifyError> {
    let mut room: Option<Space> = None;
    for &inst in &function[block].insts {
        let data = &function[inst];
        match data.op {
            Op::Alloc(made) => {
                let sized = data
                    .args
                    .iter()
                    .all(|&length| function.as_int(length).is_some());
                if made.folded && !(sized && room == Some(made.space)) {
                    return Err(Fault::BadFolding.at(Some(block), Some(inst)));
                }
                room = sized.then_some(made.space);
            }
            Op::Call(_) => room = None,
            op if op.effects().may_collect => room = None,
            _ => {}
        }
    }
    Ok(())
}

fn check_derived(function: &Function, cfg: &Cfg) -> Result<(), VerifyError> {
    let derived = DerivedPointers::new(function, cfg);
    let found = derived.visit_live(function, cfg, |block, inst, live| {
        let data = &function[inst];
        let crossing = data
            .op
            .effects()
            .may_collect
            .then(|| live.iter().copied().min());
        let mut described = data
            .exit
            .iter()
            .flat_map(Exit::described)
            .filter_map(Slot::value);
        match crossing
            .flatten()
            .or_else(|| described.find(|&value| derived.contains(value)))
        {
            Some(pointer) => {
                ControlFlow::Break(Fault::DerivedPointer(pointer).at(Some(block), Some(inst)))
            }
            None => ControlFlow::Continue(()),
        }
    });
    found.break_value().map_or(Ok(()), Err)
}
