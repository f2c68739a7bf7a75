//! The exit that a deopt handler has been called for.

use crate::code::metadata::Safepoint;
use crate::{Code, CodeSpace, Frame, StackState};
use scuttle_deopt::{ExitId, Location, Machine, Raw, Repr, Translation};
use std::rc::Rc;

/// A frame that is leaving compiled code: the [`Machine`] for a
/// [`Rebuilder`](scuttle_deopt::Rebuilder).
///
/// The frame is on the stack until the handler returns, so a stack walk keeps its values up to
/// date. The results of a call that exits are the translation's results.
#[derive(Clone, Debug)]
pub struct TakenExit(Frame);

impl CodeSpace {
    /// The exit that called the running deopt handler.
    ///
    /// # Safety
    /// `state` is in the context that the handler was given, the exiting code is in this space,
    /// and the answer is not used after the handler has returned.
    ///
    /// # Panics
    /// If the newest compiled frame is not taking an exit.
    pub unsafe fn taken_exit(&self, state: &StackState) -> TakenExit {
        // SAFETY: the newest activation is in the call of the handler, and no other is read.
        let newest = unsafe { self.activations(state.current()) }.next();
        let frame = newest.and_then(|activation| activation.frames().next());
        let frame = frame.filter(|frame| matches!(frame.safepoint(), Safepoint::Exit));
        TakenExit(frame.expect("the newest frame is taking an exit"))
    }
}

impl TakenExit {
    /// The code that is being left.
    pub fn code(&self) -> &Code {
        self.0.code()
    }

    /// The exit's number in the code's [table](Code::table).
    pub fn id(&self) -> ExitId {
        self.0.exit().0
    }

    /// Whether the exit was forced for a test, whatever its condition.
    pub fn is_forced(&self) -> bool {
        self.0.exit().1
    }

    /// Whether the frame was [asked to exit](Frame::request_exit) or [opened](Frame::open).
    pub fn is_requested(&self) -> bool {
        self.0.must_exit()
    }

    /// Whether the frame was [opened](Frame::open), so that its slots are not those in the table.
    pub(crate) fn is_opened(&self) -> bool {
        self.0.has_been_opened()
    }

    /// The exit's reason, origin, frames and removed objects.
    pub fn translation(&self) -> Translation {
        Rc::unwrap_or_clone(self.0.described())
    }

    /// Frees the slots of an opened frame, once the interpreter has them. They are dead afterwards.
    pub fn release(&self) {
        self.0.release();
    }
}

impl Machine for TakenExit {
    fn read(&self, location: Location, repr: Repr) -> Option<u128> {
        Machine::read(&self.0, location, repr)
    }

    fn pooled(&self, index: u32) -> Option<u128> {
        self.0.pooled(index)
    }

    fn compute(&self, operation: u32, args: &[Raw], result: Repr) -> Option<u128> {
        self.0.compute(operation, args, result)
    }
}
