//! Ids are in range and blocks are well formed, so that the other checks can index freely.

use super::{Checked, Fault, VerifyError, require};
use crate::{Block, Function, InlineId, Inst, Op, Slot, Value, ValueDef, pass::Cfg};

/// For each instruction, its block and its index there, if it is reachable.
pub(super) type Places = Vec<Option<(Block, usize)>>;

pub(super) fn check_tables(function: &Function) -> Result<(), VerifyError> {
    let check = || {
        for id in function.inline_ids() {
            let earlier = function[id]
                .caller
                .map_or(id == InlineId::ROOT, |caller| caller.inline < id);
            require(earlier, || Fault::BadCaller(id))?;
        }
        for state in function.states() {
            require(function[state].parent < Some(state), || {
                Fault::BadParent(state)
            })?;
            known_slots(function, function[state].slots.iter().copied())?;
        }
        let bad = function
            .constants()
            .filter(|(constant, _)| !constant.is_well_formed());
        if let Some(value) = bad.map(|(_, value)| value).min() {
            return Err(Fault::BadConstant(value));
        }
        let mut edges = function.blocks().flat_map(|block| &function[block].edges);
        require(
            edges.all(|edge| edge.target.index() < function.block_count()),
            || Fault::UnknownEntity,
        )
    };
    check().map_err(|fault| fault.at(None, None))
}

pub(super) fn check_blocks(function: &Function, cfg: &Cfg) -> Result<Places, VerifyError> {
    let mut places = vec![None; function.inst_count()];
    let mut defined = vec![false; function.value_count()];
    for &block in cfg.order() {
        let data = &function[block];
        for (index, &inst) in data.insts.iter().enumerate() {
            let mut check = || {
                let place = places.get_mut(inst.index()).ok_or(Fault::UnknownEntity)?;
                require(place.replace((block, index)).is_none(), || {
                    Fault::PlacedTwice
                })?;
                require(
                    function[inst].op.is_terminator() == (index + 1 == data.insts.len()),
                    || Fault::Terminator,
                )?;
                definitions(
                    function,
                    &function[inst].results,
                    ValueDef::Result(inst),
                    &mut defined,
                )?;
                check_inst(function, inst)
            };
            check().map_err(|fault| fault.at(Some(block), Some(inst)))?;
        }
        definitions(function, &data.params, ValueDef::Param(block), &mut defined)
            .and_then(|()| check_edges(function, block))
            .map_err(|fault| fault.at(Some(block), None))?;
    }
    Ok(places)
}

fn known_values<'a>(function: &Function, values: impl IntoIterator<Item = &'a Value>) -> Checked {
    require(
        values
            .into_iter()
            .all(|value| value.index() < function.value_count()),
        || Fault::UnknownEntity,
    )
}

fn known_slots(function: &Function, mut slots: impl Iterator<Item = Slot>) -> Checked {
    slots.try_for_each(|slot| match slot {
        Slot::Dead => Ok(()),
        Slot::Value(value) => known_values(function, [&value]),
        Slot::Virtual(id) => require(id.index() < function.virtual_count(), || {
            Fault::UnknownEntity
        }),
    })
}

fn definitions(
    function: &Function,
    values: &[Value],
    def: ValueDef,
    defined: &mut [bool],
) -> Checked {
    known_values(function, values)?;
    values.iter().try_for_each(|&value| {
        let again = std::mem::replace(&mut defined[value.index()], true);
        require(!again && function.def(value) == def, || {
            Fault::Misdefined(value)
        })
    })
}

fn check_inst(function: &Function, inst: Inst) -> Checked {
    let data = &function[inst];
    known_values(function, &data.args)?;
    require(
        data.origin.inline.index() < function.inline_ids().len(),
        || Fault::UnknownEntity,
    )?;
    let Some(exit) = &data.exit else {
        return require(!data.op.has_exit(), || Fault::MissingExit(data.op));
    };
    require(data.op.has_exit(), || Fault::StrayExit(data.op))?;
    require(exit.state.index() < function.state_count(), || {
        Fault::UnknownEntity
    })?;
    known_slots(
        function,
        exit.described()
            .chain(exit.objects.iter().map(|object| Slot::Virtual(object.id))),
    )
}

fn check_edges(function: &Function, block: Block) -> Checked {
    let data = &function[block];
    let op = function[*data.insts.last().ok_or(Fault::Terminator)?].op;
    let allowed = match op {
        Op::Jump => 1..=1,
        Op::Branch => 2..=2,
        Op::Switch => 1..=usize::MAX,
        _ => 0..=0,
    };
    require(allowed.contains(&data.edges.len()), || {
        Fault::EdgeCount(op, data.edges.len())
    })?;
    data.edges.iter().try_for_each(|edge| {
        require(edge.target != function.entry(), || Fault::EdgeToEntry)?;
        known_values(function, &edge.args)
    })
}
