//! What must not cross a possible collection: derived pointers, and room made for allocations.

use super::{Fault, VerifyError};
use crate::{Block, Cfg, Function, InstData, Op, Slot, Space, Type, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) fn check(function: &Function, cfg: &Cfg) -> Result<(), VerifyError> {
    cfg.order()
        .iter()
        .try_for_each(|&block| check_folding(function, block))?;
    let derived = derived_pointers(function, cfg);
    if derived.is_empty() {
        Ok(())
    } else {
        check_derived(function, cfg, &derived)
    }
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

/// The results of `address_of`, and every pointer computed from them.
fn derived_pointers(function: &Function, cfg: &Cfg) -> FxHashSet<Value> {
    let mut flows: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    let mut flow = |from: Value, to: Value| {
        if function.ty(from) == Type::Ptr {
            flows.entry(from).or_default().push(to);
        }
    };
    let mut work = Vec::new();
    for &block in cfg.order() {
        for data in function[block].insts.iter().map(|&inst| &function[inst]) {
            match data.op {
                Op::AddressOf => work.push(data.result()),
                Op::Offset | Op::Select => {
                    data.args.iter().for_each(|&arg| flow(arg, data.result()))
                }
                _ => {}
            }
        }
        for edge in &function[block].edges {
            edge.args
                .iter()
                .zip(&function[edge.target].params)
                .for_each(|(&arg, &param)| flow(arg, param));
        }
    }
    let mut derived = FxHashSet::default();
    while let Some(value) = work.pop() {
        if derived.insert(value) {
            work.extend(flows.get(&value).into_iter().flatten());
        }
    }
    derived
}

fn described(data: &InstData) -> impl Iterator<Item = Value> {
    data.exit
        .iter()
        .flat_map(|exit| exit.described())
        .filter_map(Slot::value)
}

/// Liveness of the derived pointers alone, iterated backwards to a fixed point.
fn check_derived(
    function: &Function,
    cfg: &Cfg,
    derived: &FxHashSet<Value>,
) -> Result<(), VerifyError> {
    let mut live_in = vec![FxHashSet::default(); function.block_count()];
    let mut work = cfg.order().to_vec();
    while let Some(block) = work.pop() {
        let mut live = FxHashSet::default();
        for edge in &function[block].edges {
            live.extend(
                edge.args
                    .iter()
                    .filter(|arg| derived.contains(arg))
                    .chain(&live_in[edge.target.index()]),
            );
        }
        for &inst in function[block].insts.iter().rev() {
            let data = &function[inst];
            for result in &data.results {
                live.remove(result);
            }
            let crossing = data
                .op
                .effects()
                .may_collect
                .then(|| live.iter().copied().min())
                .flatten();
            if let Some(pointer) =
                crossing.or_else(|| described(data).find(|value| derived.contains(value)))
            {
                return Err(Fault::DerivedPointer(pointer).at(Some(block), Some(inst)));
            }
            live.extend(data.args.iter().filter(|arg| derived.contains(arg)));
        }
        for param in &function[block].params {
            live.remove(param);
        }
        if live.len() > live_in[block.index()].len() {
            live_in[block.index()] = live;
            work.extend(cfg.incoming(block).iter().map(|&(source, _)| source));
        }
    }
    Ok(())
}
