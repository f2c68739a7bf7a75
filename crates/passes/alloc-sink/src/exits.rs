//! Describing removed objects at exits. Exits force nothing, so only the last sweep looks at them.

use crate::{
    analysis::Analysis,
    edits::{NewExit, NewState, StateRef},
    heap::Heap,
    model::{Cause, Ir, Obj, Val},
    reason::Reason,
};
use alloc::{vec, vec::Vec};
use core::ops::Range;
use index_vec::{IndexVec, index_vec};
use scuttle_traits::{InstId, OverBudget, StateId, ValueId};
use smallvec::SmallVec;

/// Any exit may describe this many objects; larger ones share an allowance.
const FREE_OBJECTS: usize = 64;

/// What is known about a frame state.
#[derive(Clone)]
struct Frame {
    /// The values in its own slots that refer to objects, in [`Exits::references`].
    references: Range<usize>,
    /// It or a frame around it has some.
    reaches_objects: bool,
    /// Its latest copy, which the next exit can usually share.
    copy: Option<usize>,
}

pub(crate) struct Exits {
    frames: IndexVec<StateId, Option<Frame>>,
    references: Vec<ValueId>,
    allowance: usize,
}

impl Exits {
    pub fn new(states: usize, allowance: usize) -> Self {
        Self {
            frames: index_vec![None; states],
            references: Vec::new(),
            allowance,
        }
    }

    fn reaches_objects(&self, state: StateId) -> bool {
        (self.frames[state].as_ref()).is_some_and(|frame| frame.reaches_objects)
    }

    /// Describes the removed objects that `inst`, which exits to `state`, reaches.
    pub fn describe(
        &mut self,
        analysis: &mut Analysis<'_, impl Ir>,
        heap: &Heap,
        inst: InstId,
        state: StateId,
    ) -> Result<(), OverBudget> {
        self.scan_frames(analysis, state);
        let described = references(analysis, analysis.ir.described_values(inst));
        if described.is_empty() && !self.reaches_objects(state) {
            return Ok(());
        }
        let mut reached = SmallVec::new();
        let state = self.copy_frames(analysis, heap, state, &mut reached);
        let slots = add_slots(analysis, heap, &described, &mut reached);
        analysis.budget.spend(reached.len() / 8)?;
        let objects = add_descriptions(analysis, heap, reached);
        let excess = objects.len().saturating_sub(FREE_OBJECTS);
        if excess > self.allowance {
            let cause = Cause::at(Reason::TooManyDescriptions, inst);
            for (object, _) in analysis.edits.described.drain(objects) {
                analysis.objects[object].is_oversized = true;
                analysis.findings.vetoed.push((object, cause));
            }
            return Ok(());
        }
        self.allowance -= excess;
        if !analysis.findings.vetoed.is_empty() {
            // There will be another sweep, so these descriptions would only take memory.
            analysis.edits.described.truncate(objects.start);
            return Ok(());
        }
        analysis.edits.exits.push(NewExit {
            inst,
            state,
            slots,
            objects,
        });
        Ok(())
    }

    fn scan_frames(&mut self, analysis: &Analysis<'_, impl Ir>, state: StateId) {
        if self.frames[state].is_some() {
            return;
        }
        let unseen = chain(analysis, state).take_while(|&it| self.frames[it].is_none());
        let unseen: SmallVec<[StateId; 8]> = unseen.collect();
        for &state in unseen.iter().rev() {
            let first = self.references.len();
            self.references
                .extend(references(analysis, analysis.ir.state_values(state)));
            let references = first..self.references.len();
            let parent = analysis.ir.parent_state(state);
            self.frames[state] = Some(Frame {
                reaches_objects: !references.is_empty()
                    || parent.is_some_and(|parent| self.reaches_objects(parent)),
                references,
                copy: None,
            });
        }
    }

    /// `state` as it must be with this heap. The original is left to its other users.
    fn copy_frames(
        &mut self,
        analysis: &mut Analysis<'_, impl Ir>,
        heap: &Heap,
        state: StateId,
        reached: &mut SmallVec<[Obj; 16]>,
    ) -> StateRef {
        let affected = chain(analysis, state).take_while(|&it| self.reaches_objects(it));
        let affected: SmallVec<[StateId; 8]> = affected.collect();
        let unaffected = affected
            .last()
            .and_then(|&outermost| analysis.ir.parent_state(outermost));
        let mut parent = unaffected.map(StateRef::Old);
        for &like in affected.iter().rev() {
            let frame = self.frames[like]
                .as_mut()
                .expect("the chain has been scanned");
            let slots = add_slots(
                analysis,
                heap,
                &self.references[frame.references.clone()],
                reached,
            );
            let edits = &mut analysis.edits;
            frame.copy = frame.copy.filter(|&copy| {
                let copy = &edits.states[copy];
                copy.parent == parent
                    && edits.slots[copy.slots.clone()] == edits.slots[slots.clone()]
            });
            if frame.copy.is_some() {
                edits.slots.truncate(slots.start);
            } else {
                frame.copy = Some(edits.states.len());
                edits.states.push(NewState {
                    like,
                    parent,
                    slots,
                });
            }
            parent = frame.copy.map(StateRef::New);
        }
        parent.unwrap_or(StateRef::Old(state))
    }
}

/// Those of `values` that refer to objects, sorted.
fn references(
    analysis: &Analysis<'_, impl Ir>,
    values: impl Iterator<Item = ValueId>,
) -> SmallVec<[ValueId; 8]> {
    let mut references = SmallVec::<[ValueId; 8]>::new();
    values.for_each(|value| {
        if let Some(Val::Object(_)) = analysis.values.get(value) {
            references.push(value);
        }
    });
    if references.len() > 1 {
        references.sort_unstable();
        references.dedup();
    }
    references
}

fn chain(analysis: &Analysis<'_, impl Ir>, state: StateId) -> impl Iterator<Item = StateId> {
    core::iter::successors(Some(state), |&state| analysis.ir.parent_state(state))
}

fn add_slots(
    analysis: &mut Analysis<'_, impl Ir>,
    heap: &Heap,
    references: &[ValueId],
    reached: &mut SmallVec<[Obj; 16]>,
) -> Range<usize> {
    let first = analysis.edits.slots.len();
    for &reference in references {
        let value = heap.resolve(analysis.value(reference));
        reached.extend(value.object());
        analysis.edits.slots.push((reference, value));
    }
    first..analysis.edits.slots.len()
}

/// Describes, once each, the objects in `reached` and those that they hold.
fn add_descriptions(
    analysis: &mut Analysis<'_, impl Ir>,
    heap: &Heap,
    mut reached: SmallVec<[Obj; 16]>,
) -> Range<usize> {
    let (first, search) = (analysis.edits.described.len(), analysis.tick());
    let mut next = 0;
    while let Some(&object) = reached.get(next) {
        next += 1;
        let known = &mut analysis.objects[object];
        // An oversized object is vetoed, so this sweep is only a search for more of them.
        if core::mem::replace(&mut known.visit, search) == search || known.is_oversized {
            continue;
        }
        let mut content = heap.content(object).expect("it is removed").clone();
        heap.resolve_fields(&mut content);
        reached.extend(content.children());
        analysis.edits.described.push((object, content));
    }
    first..analysis.edits.described.len()
}
