//! Exits box their own values, so they need no box to be made for them.

use scuttle_ir::{Function, PassContext, Slot, Type};

/// Replaces each box in a frame or a described tagged field by its content. The content is
/// defined before the box, so this is right for every exit that shares the state.
pub(crate) fn strip_boxes(function: &mut Function, context: &mut PassContext) {
    let mut seen = vec![false; function.state_count()];
    for block in function.reverse_postorder() {
        for index in 0..function[block].insts.len() {
            let inst = function[block].insts[index];
            let Some(exit) = &mut function[inst].exit else {
                continue;
            };
            let (mut next, mut objects) = (Some(exit.state), std::mem::take(&mut exit.objects));
            for (place, slot) in objects.iter_mut().flat_map(|object| &mut object.fields) {
                if place.field.ty == Type::Tagged {
                    strip(function, slot, context);
                }
            }
            if let Some(exit) = &mut function[inst].exit {
                exit.objects = objects;
            }
            while let Some(state) =
                next.filter(|state| !std::mem::replace(&mut seen[state.index()], true))
            {
                let mut slots = std::mem::take(&mut function[state].slots);
                slots
                    .iter_mut()
                    .for_each(|slot| strip(function, slot, context));
                function[state].slots = slots;
                next = function[state].parent;
            }
        }
    }
}

fn strip(function: &Function, slot: &mut Slot, context: &mut PassContext) {
    if let Slot::Value(value) = slot
        && let Some(content) = function.boxed(*value)
        && context.fire("simplify.exit_box")
    {
        *value = content;
    }
}
