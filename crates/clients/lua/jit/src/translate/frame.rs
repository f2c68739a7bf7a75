//! Frame states: the interpreter's view of the function being translated.
//!
//! Each has the closure and every variable in scope, in the slots that [`crate::frames`] describes.

use super::{
    Role, Translator,
    lists::{Open, Varargs},
};
use crate::{flow::Registers, frames::EXTRAS_SLOT};
use scuttle::ir::{Exit, FrameState, FrameStateData, Position, Reason, Resume, Slot};
use scuttle_lua_syntax::{Op, Reg};
use std::{cell::OnceCell, rc::Rc};

/// The frame of an inlined `pcall`.
pub const PCALL_FRAME: Resume = Resume::Client(0);

/// Why compiled code is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Why {
    /// Something happened that the op's feedback had not seen, and now will.
    Feedback,
    /// Something failed that feedback does not record.
    Presumption,
    /// A callee was not the expected one, or gave an unexpected number of results.
    Callee,
    /// The code covers no more: its loop has ended, or the op is left to the interpreter.
    Finished,
    /// The machine asks for attention, or the native stack is low.
    Interrupt,
    /// The code has used up its allowance of garbage.
    Garbage,
}

impl Why {
    const ALL: [Self; 6] = [
        Self::Feedback,
        Self::Presumption,
        Self::Callee,
        Self::Finished,
        Self::Interrupt,
        Self::Garbage,
    ];

    /// The reason for an exit of the op at `pc`. The frame may be at an earlier op.
    pub fn at(self, pc: usize) -> Reason {
        Reason((pc * Self::ALL.len()) as u32 + self as u32)
    }

    /// The inverse of [`Why::at`].
    pub fn decode(reason: u32) -> (Self, usize) {
        (
            Self::ALL[reason as usize % Self::ALL.len()],
            reason as usize / Self::ALL.len(),
        )
    }
}

/// The frame as it was after the last visible effect. Every guard up to the next effect exits to
/// it, and the interpreter repeats the ops in between.
pub struct Checkpoint {
    frame: FrameStateData,
    state: OnceCell<FrameState>,
}

impl Translator<'_, '_> {
    /// Notes that the current op has changed something that outlasts an exit.
    pub(super) fn effect(&mut self) {
        self.has_effect = true;
    }

    /// Makes exits go on at the op at `pc`, with the registers as they are.
    pub(super) fn checkpoint_at(&mut self, pc: usize) {
        let mut frame = self.frame(pc, Resume::Retry, self.flow.live_before(pc));
        if let Open::Known(values) = &self.open {
            frame
                .slots
                .resize(self.first_register_slot() + self.open_start(pc), Slot::Dead);
            frame
                .slots
                .extend(values.iter().map(|&value| Slot::Value(value)));
        }
        self.checkpoint = Some(Rc::new(Checkpoint {
            frame,
            state: OnceCell::new(),
        }));
        self.has_effect = false;
    }

    pub(super) fn retry_state(&mut self) -> FrameState {
        let checkpoint = self
            .checkpoint
            .as_ref()
            .expect("nothing is checked while a list of unknown length is open");
        *checkpoint
            .state
            .get_or_init(|| self.b.function.add_state(checkpoint.frame.clone()))
    }

    /// The exit of a call that the current op makes.
    pub(super) fn waiting_exit(&mut self) -> Exit {
        let op = self.bytecode.code[self.pc];
        let mut live = self.flow.live_across(op, self.pc);
        match op {
            // The interpreter copies the receiver into place when the method has been found.
            Op::GetMethod { object, .. } => live.insert(object),
            Op::ForInCall { base, .. } => live.insert(base.plus(4)),
            _ => {}
        }
        self.effect();
        let frame = self.frame(self.pc, Resume::AfterCall, live);
        Exit::new(self.b.function.add_state(frame))
    }

    fn first_register_slot(&self) -> usize {
        match &self.varargs {
            Varargs::None => EXTRAS_SLOT,
            Varargs::Packed(_) => EXTRAS_SLOT + 1,
            Varargs::Known(values) => EXTRAS_SLOT + 1 + values.len(),
        }
    }

    /// The register at which the open list of the op at `pc` starts.
    fn open_start(&self, pc: usize) -> usize {
        match self.bytecode.code[pc - 1] {
            Op::Call { func: first, .. } | Op::Vararg { dst: first, .. } => first.index(),
            op => unreachable!("{op:?} opens no list"),
        }
    }

    fn frame(&mut self, pc: usize, resume: Resume, live: Registers) -> FrameStateData {
        let mut slots = Vec::with_capacity(self.first_register_slot() + live.bound());
        // Loop code's frame stays in the interpreter, with all that the loop does not change.
        let unchanging = |value| {
            if self.role == Role::Loop {
                Slot::Dead
            } else {
                Slot::Value(value)
            }
        };
        slots.extend([self.closure, self.call].map(unchanging));
        match &self.varargs {
            Varargs::None => {}
            &Varargs::Packed(array) => slots.push(unchanging(array)),
            Varargs::Known(values) => {
                slots.push(Slot::Value(self.b.i64(values.len() as i64)));
                slots.extend(values.iter().map(|&value| Slot::Value(value)));
            }
        }
        let registers = self.registers[..live.bound()].iter().enumerate();
        slots.extend(registers.map(|(index, &value)| {
            if [live, self.written]
                .iter()
                .all(|set| set.contains(Reg(index as u8)))
            {
                Slot::Value(value)
            } else {
                Slot::Dead
            }
        }));
        FrameStateData::new(self.id, Position(pc as u32), resume, slots)
    }
}
