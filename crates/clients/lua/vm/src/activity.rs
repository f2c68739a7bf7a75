//! What the machine's own code is doing, for a profiler that interrupts it.

use std::sync::atomic::{AtomicU8, Ordering};

use crate::Vm;

/// A part of the machine.
#[derive(Clone, Copy)]
pub(crate) enum Activity {
    Interpreter,
    Library,
    /// What compiled code calls for a general operation or an exit.
    Runtime,
    Collector,
    /// To bytecode or to machine code.
    Compiler,
}

/// The name of each value of [`Vm::activity`].
pub const ACTIVITIES: [&str; 5] = ["interpreter", "library", "runtime", "collector", "compiler"];

impl Vm {
    /// Which of the [`ACTIVITIES`] is going on, whenever compiled code is not running.
    pub fn activity(&self) -> &AtomicU8 {
        &self.activity
    }

    #[inline(always)]
    pub(crate) fn during<T>(&mut self, activity: Activity, work: impl FnOnce(&mut Vm) -> T) -> T {
        // Only this thread writes it, so it needs no exchange.
        let outer = self.activity.load(Ordering::Relaxed);
        self.activity.store(activity as u8, Ordering::Relaxed);
        let result = work(self);
        self.activity.store(outer, Ordering::Relaxed);
        result
    }
}
