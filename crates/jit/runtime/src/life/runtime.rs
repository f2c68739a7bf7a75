//! Owning compiled code: what it assumes, and when it stops being used.
//!
//! Code is *current* while its unit offers it for calls. It is then *retired*: no longer offered,
//! but perhaps still running. It is *freed* when a walk of the stacks finds no frame of it.

use super::{Policy, Statistics, Unit, unit::UnitState};
use crate::{Code, CodeSpace, Stacks};
use rustc_hash::FxHashMap;
use scuttle_deopt::ExitId;
use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    rc::{Rc, Weak},
};

/// The client's name for a fact that code relies on without testing it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Assumption(pub u64);

/// The compiled code of one thread. Each piece carries a payload `P` for the client.
///
/// Clones share the code. No method holds a lock while it calls the client, so any of them can be
/// used from a deopt handler or a collector.
///
/// ```
/// # fn example(compiled: scuttle_runtime::Compiled) -> Result<(), scuttle_runtime::InstallError> {
/// use scuttle_runtime::{Assumption, Runtime};
///
/// const PI_IS_UNCHANGED: Assumption = Assumption(7);
///
/// let runtime = Runtime::default();
/// let unit = runtime.unit();
/// let attempt = unit.attempt().expect("it has not been compiled too often");
/// attempt.assume(PI_IS_UNCHANGED);
/// attempt.install(compiled, "area", |_| unreachable!("it names no object"))?;
/// assert!(unit.current().is_some());
///
/// let retired = runtime.invalidate(PI_IS_UNCHANGED);
/// assert_eq!(*retired[0].payload(), "area");
/// assert!(unit.current().is_none());
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct Runtime<P>(pub(super) Rc<Shared<P>>);

#[derive(Debug)]
pub(super) struct Shared<P> {
    pub policy: Policy,
    pub space: CodeSpace,
    pub registry: RefCell<Registry<P>>,
    pub statistics: RefCell<Statistics>,
    stacks: Stacks,
}

/// The number of an [`Attempt`](crate::Attempt), which its code inherits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Serial(pub u64);

#[derive(Debug)]
pub(super) struct Registry<P> {
    next_serial: Serial,
    /// Each attempt whose assumptions hold, and all code that has not been invalidated or freed.
    dependents: FxHashMap<Serial, Dependent<P>>,
    assumed: BTreeSet<(Assumption, Serial)>,
    /// By [`Code::id`], all code that has not been freed.
    pub installed: FxHashMap<u64, Installed<P>>,
    pub retired: Vec<Installed<P>>,
    /// The size of the code that has been retired since the stacks were last walked.
    pub newly_retired_bytes: usize,
    /// How many frames that walk met.
    pub frames_walked: usize,
}

#[derive(Debug)]
pub(super) struct Dependent<P> {
    assumptions: Vec<Assumption>,
    pub code: Option<Installed<P>>,
}

impl<P> Registry<P> {
    pub fn add_dependent(&mut self) -> Serial {
        let serial = self.next_serial;
        self.next_serial.0 += 1;
        let dependent = Dependent {
            assumptions: Vec::new(),
            code: None,
        };
        self.dependents.insert(serial, dependent);
        serial
    }

    /// `None` once one of its assumptions has broken.
    pub fn dependent(&mut self, serial: Serial) -> Option<&mut Dependent<P>> {
        self.dependents.get_mut(&serial)
    }

    pub fn assume(&mut self, serial: Serial, assumption: Assumption) {
        if let Some(dependent) = self.dependents.get_mut(&serial)
            && self.assumed.insert((assumption, serial))
        {
            dependent.assumptions.push(assumption);
        }
    }

    pub fn remove_dependent(&mut self, serial: Serial) -> Option<Installed<P>> {
        let dependent = self.dependents.remove(&serial)?;
        for assumption in dependent.assumptions {
            self.assumed.remove(&(assumption, serial));
        }
        dependent.code
    }

    fn first_assuming(&self, assumption: Assumption) -> Option<Serial> {
        let &(found, serial) = self.assumed.range((assumption, Serial(0))..).next()?;
        (found == assumption).then_some(serial)
    }
}

impl<P> Clone for Runtime<P> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<P> Default for Runtime<P> {
    fn default() -> Self {
        Self::new(Policy::default())
    }
}

impl<P> Runtime<P> {
    /// A runtime with no code.
    pub fn new(policy: Policy) -> Self {
        let space = CodeSpace::new();
        Self(Rc::new(Shared {
            policy,
            stacks: Stacks::new(space.clone()),
            space,
            registry: RefCell::new(Registry {
                next_serial: Serial::default(),
                dependents: FxHashMap::default(),
                assumed: BTreeSet::new(),
                installed: FxHashMap::default(),
                retired: Vec::new(),
                newly_retired_bytes: 0,
                frames_walked: 0,
            }),
            statistics: RefCell::default(),
        }))
    }

    /// The memory that the code is in.
    pub fn space(&self) -> &CodeSpace {
        &self.0.space
    }

    /// The native stacks that the code runs on. A client with several switches only through this.
    pub fn stacks(&self) -> &Stacks {
        &self.0.stacks
    }

    /// A new thing to compile.
    pub fn unit(&self) -> Unit<P> {
        Unit::new(self.clone())
    }

    /// The record of `code`, unless it was installed in the space directly.
    #[inline]
    pub fn installed(&self, code: &Code) -> Option<Installed<P>> {
        self.0.registry.borrow().installed.get(&code.id()).cloned()
    }

    /// Invalidates all that relies on `assumption`. Attempts in progress fail to install, and each
    /// frame exits when a call that [may invalidate](scuttle_ir::Call::may_invalidate) returns.
    /// After any other call a frame goes on, so mark every call that can get here.
    ///
    /// Returns the code that was current, oldest first, which the client must stop calling.
    #[must_use = "the client must stop calling the code"]
    pub fn invalidate(&self, assumption: Assumption) -> Vec<Installed<P>> {
        let mut were_current = Vec::new();
        loop {
            let mut registry = self.0.registry.borrow_mut();
            let Some(serial) = registry.first_assuming(assumption) else {
                return were_current;
            };
            let Some(installed) = registry.remove_dependent(serial) else {
                continue;
            };
            drop(registry);
            tracing::debug!(
                code = installed.code().id(),
                assumption = assumption.0,
                "invalidate"
            );
            installed.code().invalidate();
            self.0.statistics.borrow_mut().invalidations += 1;
            if self.retire(&installed) {
                were_current.push(installed);
            }
        }
    }

    /// Says whether the code was current. It keeps its assumptions, as its frames go on.
    pub(super) fn retire(&self, installed: &Installed<P>) -> bool {
        let Some(unit) = installed.0.unit.take().upgrade() else {
            return false;
        };
        unit.current.take();
        let mut registry = self.0.registry.borrow_mut();
        registry.newly_retired_bytes += installed.code().bytes().len();
        registry.retired.push(installed.clone());
        true
    }

    /// The totals so far.
    pub fn statistics(&self) -> Statistics {
        Statistics {
            decoded_calls: self.0.space.decoded_calls().get(),
            ..self.0.statistics.borrow().clone()
        }
    }
}

/// Code that a [`Runtime`] owns, with the client's payload. Clones share it.
#[derive(Debug)]
pub struct Installed<P>(pub(super) Rc<Record<P>>);

#[derive(Debug)]
pub(super) struct Record<P> {
    pub code: Code,
    pub payload: P,
    pub serial: Serial,
    /// Dangling once the code is retired.
    pub unit: RefCell<Weak<UnitState<P>>>,
    /// How many more failed speculations retire it, if any number does.
    pub failures_left: Cell<Option<u64>>,
    pub exit_counts: RefCell<BTreeMap<ExitId, u64>>,
}

impl<P> Clone for Installed<P> {
    fn clone(&self) -> Self {
        Self(Rc::clone(&self.0))
    }
}

impl<P> Installed<P> {
    /// The machine code, its tables and its constants.
    pub fn code(&self) -> &Code {
        &self.0.code
    }

    /// What the client installed with it.
    pub fn payload(&self) -> &P {
        &self.0.payload
    }

    /// Whether its unit still offers it for calls.
    pub fn is_current(&self) -> bool {
        self.0.unit.borrow().strong_count() > 0
    }

    /// How often each exit has been taken without being forced, leaving out those that never were.
    pub fn exit_counts(&self) -> Vec<(ExitId, u64)> {
        let counts = self.0.exit_counts.borrow();
        counts.iter().map(|(&exit, &count)| (exit, count)).collect()
    }
}
