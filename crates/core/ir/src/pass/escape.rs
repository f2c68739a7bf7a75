//! Guesses at whether an object escapes, for passes that weigh a copy. No rewrite's legality may
//! rest on them.

use crate::{Function, Inst, Op, Value, ValueDef};

/// The most loads that are followed back to the object that they start from.
const MAX_LOADS: usize = 4;

/// What an instruction does with an object that is among its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectUse {
    /// It could do without the object.
    Inspects,
    /// It stores the object in this allocation or merge, or in something loaded from it. The object
    /// escapes no sooner than that does.
    StoresIn(Value),
    /// It needs a real object.
    Escapes,
}

impl ObjectUse {
    /// What `inst` does with `value`.
    pub fn of(function: &Function, inst: Inst, value: Value) -> Self {
        let data = &function[inst];
        match data.op {
            Op::Store { .. } if data.args.last() == Some(&value) => {
                new_holder(function, data.args[0]).map_or(Self::Escapes, Self::StoresIn)
            }
            Op::Store { .. } | Op::Load(_) | Op::Length | Op::ShapeOf { .. } | Op::SetShape(_) => {
                Self::Inspects
            }
            Op::IsObject | Op::IsBox(_) | Op::Same | Op::Unbox(_) => Self::Inspects,
            _ if data.args.contains(&value) => Self::Escapes,
            _ => Self::Inspects,
        }
    }
}

/// The allocation or merge that `object` comes from, directly or through loads.
fn new_holder(function: &Function, mut object: Value) -> Option<Value> {
    for _ in 0..MAX_LOADS {
        match function.def(object) {
            ValueDef::Param(block) => return (block != function.entry()).then_some(object),
            ValueDef::Result(inst) => match function[inst].op {
                Op::Alloc(_) => return Some(object),
                Op::Load(_) => object = function[inst].args[0],
                _ => return None,
            },
            ValueDef::Const(_) | ValueDef::Alias(_) => return None,
        }
    }
    None
}
