//! Moving functions between the interpreter and compiled code.
//!
//! A small program's hot spots are compiled early. The more code a program has had compiled, the more
//! likely it is that the next piece is merely warm, so the more it must run first.

mod compile;
mod exits;
mod options;
mod pending;
mod statistics;

pub use compile::Request;
pub use exits::{Exit, RebuiltFrame, RebuiltFrames};
pub use options::{Options, Scheduling};
pub(crate) use pending::Pending;
pub use statistics::Statistics;

use crate::{Client, Entry, Record, Units, units::EntryUnit};
use compile::Workshop;
use exits::Exits;
use scuttle_cranelift::Backend;
use scuttle_pipeline::Error;
use scuttle_runtime::{Assumption, CodeSpace, Runtime, StackState};
use std::cell::Cell;

/// The thresholds are doubled at this much code, and go on growing with its square.
const DOUBLING_BYTES: u64 = 16 << 10;
const MAX_FACTOR: u64 = 25;

/// A function that has been called this often will be called again before its loop has ended.
const MANY_CALLS: u32 = 16;

/// How many calls or iterations are interpreted between two looks at a compilation.
const POLL_INTERVAL: u32 = 64;

/// The compiled code of one virtual machine: when it is made, and when it is given up.
///
/// The machine counts calls and iterations down from the budgets that its [`Client`] is given, and
/// calls [`on_hot`](Self::on_hot) when one runs out.
pub struct Tiers<C: Client> {
    options: Options,
    runtime: Runtime<Record<C>>,
    workshop: Workshop,
    exits: Exits<C>,
    state: Cell<*const StackState>,
}

/// How far an entry has got.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Compiled,
    Compiling,
    Interpreted,
}

impl<C: Client> std::fmt::Debug for Tiers<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Tiers")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

impl<C: Client> Tiers<C> {
    /// A compiler with no code.
    ///
    /// # Errors
    /// If the processor is not supported.
    pub fn new(options: Options) -> Result<Self, Error> {
        Ok(Self {
            runtime: Runtime::new(options.policy.clone()),
            workshop: Workshop::new(&options)?,
            exits: Exits::new(options.forced_exits),
            state: Cell::new(std::ptr::null()),
            options,
        })
    }

    /// The code, for its roots and its frames.
    pub fn runtime(&self) -> &Runtime<Record<C>> {
        &self.runtime
    }

    /// Lends `make` the back end and the memory for code, for entries, callbacks and other stubs.
    pub fn make_stubs<T>(&self, make: impl FnOnce(&mut Backend, &CodeSpace) -> T) -> T {
        make(self.workshop.compiler().backend_mut(), self.runtime.space())
    }

    /// Says where the machine keeps its [`StackState`]. It must, before any code runs.
    ///
    /// # Safety
    /// `state` stays valid for as long as this is used, or until another is attached. Whenever
    /// [`on_hot`](Self::on_hot) is called, each compiled frame is in a call that may collect, and nothing
    /// holds an address that has been [unlinked](Client::unlink) for a later call.
    pub unsafe fn attach(&self, state: *const StackState) {
        if self.state.replace(state).is_null() {
            self.schedule_forced_exit();
        }
    }

    /// The state that has been [attached](Self::attach).
    pub fn stack_state(&self) -> Option<&StackState> {
        // SAFETY: the promise made to `attach`.
        unsafe { self.state.get().as_ref() }
    }

    /// The first budget of each call or loop.
    pub fn threshold(&self, entry: Entry) -> u32 {
        match entry {
            Entry::Call => self.options.call_threshold,
            Entry::Loop(_) => self.options.loop_threshold,
        }
    }

    /// Says that `entry` of a function has used up its budget. The client is then told
    /// either where its code is, or its next budget.
    ///
    /// If it is time to translate something, `compile` is called, and hands the request a
    /// [`Language`](crate::Language). It may collect first.
    pub fn on_hot(&self, units: &Units<C>, entry: Entry, mut compile: impl FnMut(Request<'_, C>)) {
        let unit = units.entry(&self.runtime, entry);
        if let Some(code) = unit.unit.current() {
            return units
                .client()
                .link(units.function(), entry, code.code().address());
        }
        let is_pending = unit.pending.borrow().is_some();
        if !is_pending {
            if let Some(more) = self.remaining_warmth(&unit, entry) {
                return units.interpret(entry, more);
            }
            if entry != Entry::Call && self.prefers_whole_function(units) {
                match self.advance(units, Entry::Call, &mut compile) {
                    Stage::Compiled => return units.interpret(entry, self.threshold(entry)),
                    Stage::Compiling => return units.interpret(entry, POLL_INTERVAL),
                    Stage::Interpreted => {}
                }
            }
        }
        self.advance(units, entry, &mut compile);
    }

    /// Gives up all code that relies on `assumption`. Each of its frames exits when its call returns.
    pub fn invalidate(&self, assumption: Assumption) {
        for code in self.runtime.invalidate(assumption) {
            code.payload().unlink();
        }
    }

    fn advance(
        &self,
        units: &Units<C>,
        entry: Entry,
        compile: &mut dyn FnMut(Request<'_, C>),
    ) -> Stage {
        let unit = units.entry(&self.runtime, entry);
        // Whatever comes of this is set afterwards, so that the client always gets a budget.
        units.interpret(entry, POLL_INTERVAL);
        let is_pending = unit.pending.borrow().is_some();
        if !is_pending && unit.unit.attempts_left() > 0 {
            if self.workshop.is_busy() {
                return Stage::Compiling;
            }
            compile(Request::new(self, units, &unit, entry));
        }
        let stage = self.finish(units, &unit);
        self.workshop.end_pause();
        if stage == Stage::Interpreted && unit.unit.attempts_left() == 0 {
            units.interpret(entry, u32::MAX);
        }
        stage
    }

    fn factor(&self) -> u32 {
        let growth = self.workshop.code_bytes() / DOUBLING_BYTES;
        (1 + growth.saturating_pow(2)).min(MAX_FACTOR) as u32
    }

    /// How long an entry is interpreted after the code of its `attempt` has been given up.
    fn backoff(&self, attempt: u32) -> u32 {
        if self.options.is_eager {
            return 1;
        }
        let first = (self.options.call_threshold / 4).saturating_mul(self.factor());
        first.saturating_mul(1 << attempt.min(10)).max(1)
    }

    /// How much longer an entry that has used up its budget must run before it is compiled.
    fn remaining_warmth(&self, unit: &EntryUnit<C>, entry: Entry) -> Option<u32> {
        let first = self.threshold(entry);
        let demand = first.saturating_mul(self.factor());
        let more = demand.saturating_sub(unit.demand.replace(Some(demand)).unwrap_or(first));
        (more > first && !self.options.is_eager).then_some(more)
    }

    /// Whether a hot loop is better served by code for all of its function, from the next call on.
    fn prefers_whole_function(&self, units: &Units<C>) -> bool {
        let budget = units.client().call_budget(units.function());
        let calls = self.options.call_threshold.saturating_sub(budget);
        let is_called_often = calls >= MANY_CALLS || units.has_been_hot(Entry::Call);
        is_called_often && units.code(Entry::Call).is_none() && !self.options.is_eager
    }
}
