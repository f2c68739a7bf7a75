//! Stopping a program from outside, as Ctrl-C does.
//!
//! Compiled code notices at its next poll, and every loop and function has one. The interpreter
//! notices after a native function, and whenever a loop or a function has used up its budget.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::{LuaResult, Vm};

/// As in `lua5.4`, the error is for the main coroutine, so that a scheduler does not take it for a
/// task's. One that does not come back within this time gets it too.
const GRACE: Duration = Duration::from_secs(1);

/// What another thread or a signal handler may write in a machine.
#[derive(Default)]
#[repr(C)]
pub struct Interrupter {
    /// See [`VM_STACK_LIMIT`](crate::VM_STACK_LIMIT).
    pub(crate) stack_limit: AtomicUsize,
    pub(crate) is_requested: AtomicBool,
}

impl Interrupter {
    /// Makes the program raise "interrupted!" soon. It takes no lock and allocates nothing.
    pub fn interrupt(&self) {
        self.is_requested.store(true, Ordering::SeqCst);
        self.stack_limit.store(usize::MAX, Ordering::SeqCst);
    }
}

impl Vm {
    /// What interrupts this machine. It is at one address for as long as the machine lives.
    pub fn interrupter(&self) -> &Interrupter {
        &self.interrupter
    }

    /// Raises the error of an interrupt, if one is due. A finalizer would swallow it.
    pub(crate) fn check_interrupt(&mut self) -> LuaResult<()> {
        if !self.is_interrupted() {
            return Ok(());
        }
        if self.running == self.main {
            self.end_interrupt();
        } else if self
            .interrupted_at
            .get_or_insert_with(Instant::now)
            .elapsed()
            < GRACE
        {
            return Ok(());
        } else {
            // What catches it, and what closes variables on the way, gets time of its own.
            self.interrupted_at = None;
            self.has_interrupted_coroutine = true;
        }
        Err(self.error("interrupted!"))
    }

    /// The running coroutine is about to raise the error of one that it resumed. If that brings an
    /// interrupt to the main coroutine, a second one would only cut its unwinding short.
    pub fn note_propagated_error(&mut self) {
        if self.has_interrupted_coroutine && self.running == self.main {
            self.end_interrupt();
        }
    }

    fn end_interrupt(&mut self) {
        self.interrupter.is_requested.store(false, Ordering::SeqCst);
        (self.interrupted_at, self.has_interrupted_coroutine) = (None, false);
        self.reset_stack_limit();
    }

    #[inline]
    pub(crate) fn is_interrupted(&self) -> bool {
        self.interrupter.is_requested.load(Ordering::Relaxed) && !self.is_finalizing()
    }
}
