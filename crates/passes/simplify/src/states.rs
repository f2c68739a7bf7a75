//! Exits box their own values, so they need no box to be made for them.

use cranelift_entity::SecondaryMap;
use scuttle_ir::{FrameState, Function, Inst, PassContext, Slot, Type};

/// Remembers which frame states are done, as exits share them.
#[derive(Default)]
pub(crate) struct Stripper {
    done: SecondaryMap<FrameState, bool>,
}

impl Stripper {
    /// Replaces each box in a frame or a described tagged field of `inst` by its content. The
    /// content is defined before the box, so this is right for every exit that shares the state.
    /// Replaced values are resolved on the way.
    pub fn strip_boxes(&mut self, function: &mut Function, inst: Inst, context: &mut PassContext) {
        let Some(mut exit) = function[inst].exit.take() else {
            return;
        };
        for (place, slot) in exit
            .objects
            .iter_mut()
            .flat_map(|object| &mut object.fields)
        {
            match slot {
                _ if place.field.ty == Type::Tagged => strip(function, slot, context),
                Slot::Value(value) => *value = function.resolve(*value),
                _ => {}
            }
        }
        let mut next = Some(exit.state);
        while let Some(state) =
            next.filter(|state| !std::mem::replace(&mut self.done[*state], true))
        {
            let mut slots = std::mem::take(&mut function[state].slots);
            slots
                .iter_mut()
                .for_each(|slot| strip(function, slot, context));
            function[state].slots = slots;
            next = function[state].parent;
        }
        function[inst].exit = Some(exit);
    }
}

fn strip(function: &Function, slot: &mut Slot, context: &mut PassContext) {
    let Slot::Value(value) = slot else { return };
    *value = function.resolve(*value);
    if function.ty(*value) == Type::Tagged
        && let Some(content) = function.boxed(*value)
        && context.fire("simplify.exit_box")
    {
        *value = content;
    }
}
