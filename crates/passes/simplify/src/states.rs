//! Exits box their own values, so they need no box to be made for them.

use cranelift_entity::SecondaryMap;
use scuttle_ir::{FrameState, Function, Inst, PassContext, Slot, Type};

/// Remembers which frame states are done, as exits share them.
#[derive(Default)]
pub(crate) struct Stripper {
    done: SecondaryMap<FrameState, bool>,
}

impl Stripper {
    pub fn reserve(&mut self, states: usize) {
        self.done.resize(states);
    }

    /// Replaces each box in a frame or a described tagged field of `inst` by its content. The
    /// content is defined before the box, so this is right for every exit that shares the state.
    #[inline(always)]
    pub fn strip_boxes(&mut self, function: &mut Function, inst: Inst, context: &mut PassContext) {
        let Some(exit) = &function[inst].exit else {
            return;
        };
        let state = exit.state;
        if !exit.objects.is_empty() {
            strip_descriptions(function, inst, context);
        }
        if !self.done[state] {
            self.strip_frames(function, state, context);
        }
    }

    fn strip_frames(
        &mut self,
        function: &mut Function,
        innermost: FrameState,
        context: &mut PassContext,
    ) {
        let mut next = Some(innermost);
        while let Some(state) = next
            && !std::mem::replace(&mut self.done[state], true)
        {
            let mut slots = std::mem::take(&mut function[state].slots);
            for slot in &mut slots {
                strip(function, slot, context);
            }
            function[state].slots = slots;
            next = function[state].parent;
        }
    }
}

fn strip_descriptions(function: &mut Function, inst: Inst, context: &mut PassContext) {
    let mut exit = function[inst].exit.take();
    for object in exit.iter_mut().flat_map(|exit| &mut exit.objects) {
        for (place, slot) in &mut object.fields {
            if place.field.ty == Type::Tagged {
                strip(function, slot, context);
            }
        }
    }
    function[inst].exit = exit;
}

#[inline(always)]
fn strip(function: &Function, slot: &mut Slot, context: &mut PassContext) {
    if let Slot::Value(value) = slot
        && let Some(content) = function.boxed(*value)
        && context.fire("simplify.exit_box")
    {
        *value = content;
    }
}
