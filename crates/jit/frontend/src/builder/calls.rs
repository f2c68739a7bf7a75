//! Calls that may run code of the language, and the frames that wait for them.

use super::Builder;
use crate::{
    Language,
    path::{Progress, Snapshot},
    values::{Carried, Dead, Operands, Scalar, Step},
};
use scuttle_ir::{
    Accept, Call, CallConv, Effects, FrameStateData, Inlined, Op, Origin, Position, Regions,
    Resume, Slot, Type,
};
use std::rc::Rc;

/// For whom a call is made.
#[derive(Clone)]
pub(super) struct Caller {
    /// The innermost frame that waits. There is none for a tail call of the compiled function.
    pub waiting: Option<Rc<Snapshot>>,
    /// Where the call was written.
    pub origin: Origin,
    pub is_tail: bool,
}

/// Calls. Each of these gives [`Dead`] if the path does not go on after it.
#[expect(clippy::missing_errors_doc, reason = "they share the sentence above")]
impl<L: Language> Builder<'_, L> {
    /// Calls machine code that may do anything, and gives its `results`.
    ///
    /// The call always has an exit, to a frame that waits at the current operation. It is taken if the
    /// first result is a status that is not accepted, or if the code has been invalidated meanwhile.
    /// The interpreter then finishes the operation with the results.
    ///
    /// # Safety
    /// Whenever this is reached, `address` is a function of that convention and signature.
    pub unsafe fn call<R: Carried>(
        &self,
        (conv, address): (CallConv, Scalar),
        operands: impl Operands,
        (accept, results): (Accept, &[Type]),
    ) -> Step<R> {
        self.proceed()?;
        let args = self.operands((address, operands));
        self.note_escapes(&args);
        self.notes.borrow_mut().makes_calls |= conv == CallConv::Compiled;
        let Some(waiting) = self.caller().waiting else {
            if conv != CallConv::Compiled {
                return Err(self.refuse("it replaces the compiled frame by a native call"));
            }
            self.emit(Op::TailCall, &args, &[], None);
            return Err(Dead(()));
        };
        let effects = Effects::NONE
            .reading(Regions::ALL)
            .writing(self.mutable_regions());
        let effects = effects.exiting().collecting().pinned();
        let call = Call::new(conv, effects)
            .with_accept(accept)
            .with_may_invalidate(true);
        // A stack walk takes the call for one that the innermost waiting frame has made.
        let origin = self.set_origin(waiting.origin);
        let results = self.emit(Op::Call(call), &args, results, Some(&waiting));
        self.set_origin(origin);
        self.note_call();
        self.carried(results)
    }

    /// Makes the call in `call` in place of this frame, and returns its results.
    pub fn tail_call<R: Carried, T>(&self, call: impl FnOnce() -> Step<R>) -> Step<T> {
        let caller = Caller {
            waiting: self.parent.clone(),
            origin: self.origin(),
            is_tail: true,
        };
        self.ret(self.on_behalf_of(caller, call)?)
    }

    /// Whether a call that is made now replaces its caller's frame.
    pub fn is_tail_call(&self) -> bool {
        self.caller.borrow().as_ref().is_some_and(|it| it.is_tail)
    }

    /// Makes the call in `call` for a function without bytecode that the operation has called, such
    /// as one that catches errors. Its rebuilt frame has no slots, and resumes as `Client(kind)`.
    pub fn call_through<R>(&self, kind: u16, call: impl FnOnce() -> Step<R>) -> Step<R> {
        self.proceed()?;
        let outer = self.caller();
        let id = self.compilation.names.borrow_mut().native();
        let mut graph = self.graph();
        let function = graph.emitter.function_mut();
        let origin = Origin {
            inline: function.add_inlined(Inlined::new(id, outer.origin).with_tail(outer.is_tail)),
            position: Position(0),
        };
        let frame = FrameStateData::new(id, origin.position, Resume::Client(kind), [Slot::Dead; 0]);
        let caller = Caller {
            waiting: Some(Snapshot::new(
                frame,
                outer.waiting,
                origin,
                function.inst_count(),
            )),
            origin,
            is_tail: false,
        };
        drop(graph);
        self.on_behalf_of(caller, call)
    }
}

impl<L: Language> Builder<'_, L> {
    fn on_behalf_of<R>(&self, caller: Caller, call: impl FnOnce() -> R) -> R {
        let outer = self.caller.replace(Some(caller));
        let result = call();
        self.caller.replace(outer);
        result
    }

    pub(super) fn caller(&self) -> Caller {
        self.caller.borrow().clone().unwrap_or_else(|| Caller {
            waiting: Some(self.waiting()),
            origin: self.origin(),
            is_tail: false,
        })
    }

    /// Where a call that is made now was written.
    pub(super) fn call_origin(&self) -> Origin {
        self.caller
            .borrow()
            .as_ref()
            .map_or(self.origin(), |it| it.origin)
    }

    /// A call is an effect even if it is inlined, so what a translation may do does not depend on that.
    pub(super) fn note_call(&self) {
        let path = &mut self.graph().path;
        (path.checkpoint, path.progress) = (None, Progress::Acting);
        path.writes += 1;
        path.calls += 1;
    }
}
