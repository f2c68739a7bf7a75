//! One thing that is compiled, perhaps several times.

use super::runtime::{Installed, Record, Serial};
use crate::{Assumption, Error, Runtime};
use scuttle_cranelift::{Compiled, TaggedBits};
use scuttle_ir::HeapRef;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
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
        match self.state.given_up.get() {
            true => 0,
            false => self.runtime.0.policy.max_attempts - self.attempts(),
        }
    }

    /// Starts a compilation, unless the limit has been reached.
    pub fn attempt(&self) -> Option<Attempt<'_, P>> {
        (self.attempts_left() > 0).then(|| {
            self.state.attempts.update(|attempts| attempts + 1);
            Attempt {
                unit: self,
                serial: Some(self.runtime.0.registry.borrow_mut().add_dependent()),
            }
        })
    }

    /// Allows no more attempts.
    pub fn give_up(&self) {
        self.state.given_up.set(true);
    }

    /// Retires the current code, which the client must stop calling. Its frames go on.
    pub fn retire(&self) {
        if let Some(current) = self.current() {
            self.runtime.retire(&current);
        }
    }

    /// How many failed speculations retire the code of the latest attempt.
    fn exit_limit(&self) -> Option<u64> {
        let factor = 2u64.saturating_pow(self.attempts() - 1);
        (self.attempts_left() > 0).then(|| self.runtime.0.policy.exit_limit.saturating_mul(factor))
    }
}

impl<P> Drop for Unit<P> {
    fn drop(&mut self) {
        self.retire();
    }
}

/// A compilation in progress. It stays on the client's thread while the function is elsewhere.
#[derive(Debug)]
pub struct Attempt<'u, P> {
    unit: &'u Unit<P>,
    /// `None` once the code has taken it over.
    serial: Option<Serial>,
}

impl<P> Attempt<'_, P> {
    /// Notes that the code relies on `assumption`, which holds at this moment.
    pub fn assume(&self, assumption: Assumption) {
        if let Some(serial) = self.serial {
            let mut registry = self.unit.runtime.0.registry.borrow_mut();
            registry.assume(serial, assumption);
        }
    }

    /// Counts the attempt as failed, under `reason`: an [`Error::name`] or one of the client's own.
    pub fn fail(self, reason: &'static str) {
        tracing::debug!(reason, "cannot compile");
        let mut statistics = self.unit.runtime.0.statistics.borrow_mut();
        *statistics.failures.entry(reason).or_default() += 1;
    }

    /// Makes `compiled` the unit's current code, retiring any other. `resolve` gives the present
    /// bits of each heap constant.
    ///
    /// # Errors
    /// If an assumption has broken since it was made, or there is no executable memory. The attempt
    /// is then counted as failed.
    pub fn install(
        mut self,
        compiled: Compiled,
        payload: P,
        resolve: impl FnMut(HeapRef) -> TaggedBits,
    ) -> Result<Installed<P>, Error> {
        let unit = self.unit;
        let shared = &*unit.runtime.0;
        let placed = shared.space.install(compiled, resolve);
        let holds = |&serial: &Serial| shared.registry.borrow_mut().dependent(serial).is_some();
        let (code, serial) = match (placed, self.serial.filter(holds)) {
            (Ok(code), Some(serial)) => (code, serial),
            (placed, _) => {
                let error = placed.map_or_else(Error::from, |_| Error::AssumptionBroken);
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

        unit.retire();
        let installed = Installed(Rc::new(Record {
            code,
            payload,
            serial,
            unit: RefCell::new(Rc::downgrade(&unit.state)),
            failures_left: Cell::new(unit.exit_limit()),
            exit_counts: RefCell::default(),
        }));
        unit.state.current.replace(Some(installed.clone()));
        let mut registry = shared.registry.borrow_mut();
        registry
            .installed
            .insert(installed.code().id(), installed.clone());
        if let Some(dependent) = registry.dependent(serial) {
            dependent.code = Some(installed.clone());
        }
        Ok(installed)
    }
}

impl<P> Drop for Attempt<'_, P> {
    fn drop(&mut self) {
        if let Some(serial) = self.serial {
            let mut registry = self.unit.runtime.0.registry.borrow_mut();
            registry.remove_dependent(serial);
        }
    }
}
