//! Describing removed objects at exits. Exits force nothing, so only the last sweep looks at them.

use crate::{
    Ir, Reason,
    analysis::Analysis,
    edits::{NewExit, NewState, StateRef},
    heap::Heap,
    model::{Cause, Obj},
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
}

impl<I: Ir> Analysis<'_, I> {
    #[inline]
    pub fn describe_exit(&mut self, heap: &Heap, inst: InstId) -> Result<(), OverBudget> {
        let Some(state) = self.exits.as_ref().and_then(|_| self.ir.exit_state(inst)) else {
            return Ok(());
        };
        if let Some(mut exits) = self.exits.take() {
            self.describe(&mut exits, heap, inst, state)?;
            self.exits = Some(exits);
        }
        Ok(())
    }

    fn describe(
        &mut self,
        exits: &mut Exits,
        heap: &Heap,
        inst: InstId,
        state: StateId,
    ) -> Result<(), OverBudget> {
        self.scan_frames(exits, state);
        let described = self.references(self.ir.described_values(inst));
        if described.is_empty() && !exits.reaches_objects(state) {
            return Ok(());
        }
        let mut reached = SmallVec::new();
        let state = self.copy_frames(exits, heap, state, &mut reached);
        let slots = self.add_slots(heap, &described, &mut reached);
        self.budget.spend(reached.len() / 8)?;
        let objects = self.add_descriptions(heap, reached);
        let excess = objects.len().saturating_sub(FREE_OBJECTS);
        if excess > exits.allowance {
            let cause = Cause::at(Reason::TooManyDescriptions, inst);
            for (object, _) in self.edits.described.drain(objects) {
                self.objects[object].is_oversized = true;
                self.findings.vetoed.push((object, cause));
            }
            return Ok(());
        }
        exits.allowance -= excess;
        self.edits.exits.push(NewExit {
            inst,
            state,
            slots,
            objects,
        });
        Ok(())
    }

    /// Those of `values` that refer to objects, sorted.
    fn references(&self, values: impl Iterator<Item = ValueId>) -> SmallVec<[ValueId; 8]> {
        let mut references: SmallVec<[ValueId; 8]> =
            (values.filter(|&value| self.value(value).object().is_some())).collect();
        references.sort_unstable();
        references.dedup();
        references
    }

    fn chain(&self, state: StateId) -> impl Iterator<Item = StateId> {
        core::iter::successors(Some(state), |&state| self.ir.parent_state(state))
    }

    fn scan_frames(&self, exits: &mut Exits, state: StateId) {
        let unseen = self
            .chain(state)
            .take_while(|&it| exits.frames[it].is_none());
        let unseen: SmallVec<[StateId; 8]> = unseen.collect();
        for &state in unseen.iter().rev() {
            let first = exits.references.len();
            exits
                .references
                .extend(self.references(self.ir.state_values(state)));
            let references = first..exits.references.len();
            let parent = self.ir.parent_state(state);
            exits.frames[state] = Some(Frame {
                reaches_objects: !references.is_empty()
                    || parent.is_some_and(|parent| exits.reaches_objects(parent)),
                references,
                copy: None,
            });
        }
    }

    /// `state` as it must be with this heap. The original is left to its other users.
    fn copy_frames(
        &mut self,
        exits: &mut Exits,
        heap: &Heap,
        state: StateId,
        reached: &mut SmallVec<[Obj; 16]>,
    ) -> StateRef {
        let affected = self
            .chain(state)
            .take_while(|&it| exits.reaches_objects(it));
        let affected: SmallVec<[StateId; 8]> = affected.collect();
        let unaffected = affected
            .last()
            .and_then(|&outermost| self.ir.parent_state(outermost));
        let mut parent = unaffected.map(StateRef::Old);
        for &like in affected.iter().rev() {
            let frame = exits.frames[like]
                .as_mut()
                .expect("the chain has been scanned");
            let slots = self.add_slots(heap, &exits.references[frame.references.clone()], reached);
            let edits = &mut self.edits;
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

    fn add_slots(
        &mut self,
        heap: &Heap,
        references: &[ValueId],
        reached: &mut SmallVec<[Obj; 16]>,
    ) -> Range<usize> {
        let first = self.edits.slots.len();
        for &reference in references {
            let value = heap.resolve(self.value(reference));
            reached.extend(value.object());
            self.edits.slots.push((reference, value));
        }
        first..self.edits.slots.len()
    }

    /// Describes, once each, the objects in `reached` and those that they hold.
    fn add_descriptions(&mut self, heap: &Heap, mut reached: SmallVec<[Obj; 16]>) -> Range<usize> {
        let (first, search) = (self.edits.described.len(), self.tick());
        let mut next = 0;
        while let Some(&object) = reached.get(next) {
            next += 1;
            let known = &mut self.objects[object];
            // An oversized object is vetoed, so this sweep is only a search for more of them.
            if core::mem::replace(&mut known.visit, search) == search || known.is_oversized {
                continue;
            }
            let mut content = heap.content(object).expect("it is removed").clone();
            heap.resolve_fields(&mut content);
            reached.extend(content.children());
            self.edits.described.push((object, content));
        }
        first..self.edits.described.len()
    }
}
