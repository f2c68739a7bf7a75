//! A whole JIT for an interpreter that describes its bytecode and declares its values.
//!
//! Compiled functions are `(units) -> (status, value)`, where `units` names the callee for the stub that
//! stands in for code. Slots go through one buffer: into a call, into an operation that is handed back
//! to the interpreter, and out of that. The buffer is a root, so a load from it may be moved freely.

mod bridge;
mod engine;
mod jit;
mod layout;
mod machine;
mod model;
mod translator;

pub use jit::Jit;
pub use layout::HeapLayout;
pub use translator::Translator;

use crate::{Bytecode, Step};
use std::{fmt::Debug, hash::Hash};

/// An interpreter that has a [`Jit`]. The [crate's page](crate) has an example.
///
/// It calls [`Jit::call`] for calls, [`Jit::is_hot`] and [`Jit::enter`] at back edges,
/// [`Jit::visit_roots`] when it collects, and [`Jit::invalidate`] when something changes that code may
/// assume. A panic in it unwinds through compiled code, except from [`allocate`](Self::allocate).
///
/// # Safety
/// Values and objects are as [`layout`](Self::layout) declares, and [`allocate`](Self::allocate) gives
/// fresh memory. If objects are ever freed or moved, each collection calls `Jit::visit_roots`. The `Jit`
/// is not replaced or dropped while its code runs.
pub unsafe trait Interpreter: Sized + 'static {
    /// A function that has bytecode, which never changes. Its code lives as long as the `Jit`.
    type Function: Copy + Eq + Hash + Debug;
    /// A tagged value, which is one word.
    type Value: Copy + From<u64> + Into<u64>;
    /// What an operation can fail with. It is no root, so it must hold no value that may move.
    type Error;

    /// The machine's JIT, which is one of its fields.
    fn jit(&self) -> &Jit<Self>;

    /// How values are tagged and objects are laid out.
    fn layout() -> HeapLayout;

    /// What each operation of `function` does to the frame.
    fn describe(&self, function: Self::Function) -> Bytecode;

    /// Runs `frame` from its position, as far as `extent` says. Its slots are no roots until the machine
    /// has put them on its stack.
    ///
    /// # Errors
    /// If the program fails. The frame is then gone.
    fn interpret(
        &mut self,
        frame: Frame<Self>,
        extent: Extent,
    ) -> Result<Outcome<Self>, Self::Error>;

    /// Translates the operation at [`position`](Translator::position). The default hands each back
    /// to the interpreter, so specialize them one at a time. One whose guards keep failing is handed
    /// back whenever they do.
    ///
    /// # Errors
    /// If the path ends.
    fn translate(&self, t: &Translator<'_, '_, Self>) -> Step<()> {
        t.interpret()
    }

    /// The address of `bytes` of memory for objects. It may collect, and runs no code of the language.
    ///
    /// # Panics
    /// The default does. It is for machines whose translation allocates nothing.
    fn allocate(&mut self, bytes: usize) -> *mut u8 {
        let _ = bytes;
        panic!("a machine whose compiled code allocates must implement `Interpreter::allocate`")
    }

    /// An operation of a compiled `frame` has failed, and has popped its operands. Gives the frame at a
    /// handler that the operation [fails to](crate::Operation::fails_to). As in
    /// [`interpret`](Self::interpret), its slots are no roots. An error drops a compiled frame without this
    /// call where no handler is described, except [with forced exits](crate::Options::with_forced_exits),
    /// which so find a handler that the description lacks.
    ///
    /// # Errors
    /// If the frame has none, as by default.
    fn catch(
        &mut self,
        frame: Frame<Self>,
        error: Self::Error,
    ) -> Result<Frame<Self>, Self::Error> {
        let _ = frame;
        Err(error)
    }
}

/// A frame that is handed from the interpreter to compiled code, or back.
pub struct Frame<V: Interpreter> {
    /// The function that it runs.
    pub function: V::Function,
    /// The operation that is next.
    pub position: usize,
    /// Its slots. On the way back, those that will not be read may hold the default.
    pub slots: Vec<V::Value>,
}

/// How far the interpreter is to run a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// Through one operation, with any call that it makes. The frame has only the slots that the
    /// operation is described as needing. An error is not to be caught in it.
    Operation,
    /// Until it returns.
    Function,
}

/// What has become of a frame.
pub enum Outcome<V: Interpreter> {
    /// It is to go on from its new position.
    Paused(Frame<V>),
    /// It has returned this.
    Returned(V::Value),
}

impl<V: Interpreter> Debug for Frame<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{:?} at {}, with {} slots",
            self.function,
            self.position,
            self.slots.len()
        )
    }
}

impl<V: Interpreter> Debug for Outcome<V> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Paused(frame) => f.debug_tuple("Paused").field(frame).finish(),
            Self::Returned(value) => write!(f, "Returned({:#x})", Into::<u64>::into(*value)),
        }
    }
}
