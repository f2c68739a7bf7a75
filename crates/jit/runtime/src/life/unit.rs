//! One thing that is compiled, perhaps several times.

use super::runtime::{Installed, Record, Serial};
use crate::{Assumption, Code, Compiled, InstallError, Policy, Runtime, TaggedBits};
use scuttle_ir::HeapRef;
use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
};

/// A function, or a way into one of its loops: its current code and how often it has been compiled.
///
/// Keep it with the function. Dropping it retires the code.
#[derive(Debug)]
pub struct Unit<P> {
    runtime: Runtime<P>,
    state: Rc<UnitState<P>>,
}

#[derive(Debug)]
pub(super) struct UnitState<P> {
    pub current: RefCell<Option<Installed<P>>>,
    attempts: Cell<u32>,
    given_up: Cell<bool>,
}

impl<P> UnitState<P> {
    fn attempts_left(&self, policy: &Policy) -> u32 {
        match self.given_up.get() {
            true => 0,
            false => policy.max_attempts - self.attempts.get(),
        }
    }

    /// How many failed speculations retire the code of the latest attempt.
    fn exit_limit(&self, policy: &Policy) -> Option<u64> {
        let factor = 2u64.saturating_pow(self.attempts.get().saturating_sub(1));
        (self.attempts_left(policy) > 0).then(|| policy.exit_limit.saturating_mul(factor))
    }

    fn retire(&self, runtime: &Runtime<P>) {
        let current = self.current.borrow().clone();
        if let Some(current) = current {
            runtime.retire(&current);
        }
    }
}

impl<P> Unit<P> {
    pub(super) fn new(runtime: Runtime<P>) -> Self {
        let state = Rc::new(UnitState {
            current: RefCell::new(None),
            attempts: Cell::new(0),
            given_up: Cell::new(false),
        });
        Self { runtime, state }
    }

    /// The code to call.
    pub fn current(&self) -> Option<Installed<P>> {
        self.state.current.borrow().clone()
    }

    /// How many attempts have been started.
    pub fn attempts(&self) -> u32 {
        self.state.attempts.get()
    }

    /// How many more may be. The last is best compiled with little speculation.
    pub fn attempts_left(&self) -> u32 {
        self.state.attempts_left(&self.runtime.0.policy)
    }

    /// Starts a compilation, unless the limit has been reached.
    pub fn attempt(&self) -> Option<Attempt<P>> {
        (self.attempts_left() > 0).then(|| {
            self.state.attempts.update(|attempts| attempts + 1);
            Attempt {
                runtime: self.runtime.clone(),
                unit: Rc::downgrade(&self.state),
                serial: Some(self.runtime.0.registry.borrow_mut().add_dependent()),
                least_exit_limit: 0,
            }
        })
    }

    /// Gives back the last attempt, which has ended through no fault of its speculation: it was put
    /// off, for example, or a fact that it relied on has changed.
    pub fn refund_attempt(&self) {
        self.state.attempts.update(|it| it.saturating_sub(1));
    }

    /// Allows no more attempts.
    pub fn give_up(&self) {
        self.state.given_up.set(true);
    }

    /// Retires the current code, which the client must stop calling. Its frames go on.
    pub fn retire(&self) {
        self.state.retire(&self.runtime);
    }
}

impl<P> Drop for Unit<P> {
    fn drop(&mut self) {
        self.retire();
    }
}

/// A compilation in progress. It stays on the client's thread while the function is elsewhere,
/// and borrows nothing, so the program can go on meanwhile.
#[derive(Debug)]
pub struct Attempt<P> {
    runtime: Runtime<P>,
    unit: Weak<UnitState<P>>,
    /// `None` once the code has taken it over.
    serial: Option<Serial>,
    least_exit_limit: u64,
}

impl<P> Attempt<P> {
    /// Notes that the code relies on `assumption`, which holds at this moment.
    pub fn assume(&self, assumption: Assumption) {
        if let Some(serial) = self.serial {
            let mut registry = self.runtime.0.registry.borrow_mut();
            registry.assume(serial, assumption);
        }
    }

    /// Keeps the code for at least this many failed speculations, as compiling it again costs more
    /// than they do.
    pub fn tolerate_exits(&mut self, exits: u64) {
        self.least_exit_limit = exits;
    }

    /// Whether all that it has assumed is still so.
    pub fn assumptions_hold(&self) -> bool {
        let mut registry = self.runtime.0.registry.borrow_mut();
        self.serial
            .is_some_and(|serial| registry.dependent(serial).is_some())
    }

    /// Counts the attempt as failed, under `reason`: the `name` of an error, or one of the client's own.
    pub fn fail(self, reason: &'static str) {
        tracing::debug!(reason, "cannot compile");
        let mut statistics = self.runtime.0.statistics.borrow_mut();
        *statistics.failures.entry(reason).or_default() += 1;
    }

    /// Makes `compiled` the unit's current code, retiring any other. `resolve` gives the present
    /// bits of each heap constant.
    ///
    /// # Errors
    /// If an assumption has broken since it was made, the unit has been dropped, or there is no
    /// executable memory. The attempt is then counted as failed.
    pub fn install(
        mut self,
        compiled: Compiled,
        payload: P,
        resolve: impl FnMut(HeapRef) -> TaggedBits,
    ) -> Result<Installed<P>, InstallError> {
        let runtime = self.runtime.clone();
        let shared = &*runtime.0;
        let (code, serial, unit) = match self.place(compiled, resolve) {
            Ok(placed) => placed,
            Err(error) => {
                self.fail(error.name());
                return Err(error);
            }
        };
        self.serial = None;

        let mut statistics = shared.statistics.borrow_mut();
        statistics.compilations += 1;
        statistics.exits += code.table().exits().len() as u64;
        statistics.deopt_table_bytes += code.table().size_in_bytes() as u64;
        statistics.interval_bytes += code.intervals().size_in_bytes() as u64;
        statistics.code_bytes += code.bytes().len() as u64;

        unit.retire(&runtime);
        let exit_limit = unit.exit_limit(&shared.policy);
        let installed = Installed(Rc::new(Record {
            code,
            payload,
            serial,
            unit: RefCell::new(Rc::downgrade(&unit)),
            failures_left: Cell::new(exit_limit.map(|it| it.max(self.least_exit_limit))),
            exit_counts: RefCell::default(),
        }));
        unit.current.replace(Some(installed.clone()));
        let mut registry = shared.registry.borrow_mut();
        registry
            .installed
            .insert(installed.code().id(), installed.clone());
        if let Some(dependent) = registry.dependent(serial) {
            dependent.code = Some(installed.clone());
        }
        Ok(installed)
    }

    /// The checks come after `resolve`, which is the client's and may do anything.
    fn place(
        &self,
        compiled: Compiled,
        resolve: impl FnMut(HeapRef) -> TaggedBits,
    ) -> Result<(Code, Serial, Rc<UnitState<P>>), InstallError> {
        let shared = &*self.runtime.0;
        let code = shared.space.install(compiled, resolve)?;
        let holds = |&serial: &Serial| shared.registry.borrow_mut().dependent(serial).is_some();
        let serial = self
            .serial
            .filter(holds)
            .ok_or(InstallError::AssumptionBroken)?;
        Ok((
            code,
            serial,
            self.unit.upgrade().ok_or(InstallError::UnitDropped)?,
        ))
    }
}

impl<P> Drop for Attempt<P> {
    fn drop(&mut self) {
        if let Some(serial) = self.serial {
            let mut registry = self.runtime.0.registry.borrow_mut();
            registry.remove_dependent(serial);
        }
    }
}
