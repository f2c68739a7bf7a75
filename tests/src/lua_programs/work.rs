//! Programs whose compiled run does far more work than the interpreted one, judged by counts.
//!
//! A [hot program](super::generate_hot) breaks its assumptions early, and then does the same for
//! thousands of steps. Warming up may take any number of exits and compilations, so these are counted
//! only in the second half of the steps: the difference between a whole run and one of half the length.

use super::{HOT_STEPS, driver_loop, shrink};
use crate::{Mode, Run, Scuttle};
use std::{fmt, io};

/// Inspecting a frame exits, and programs do that now and then.
const MOST_LATE_EXITS: u64 = HOT_STEPS as u64 / 2 / 5;
const MOST_LATE_INVALIDATIONS: u64 = 3;
/// Functions that are seldom called become hot late.
const MOST_LATE_COMPILATIONS: u64 = 12;
/// What a compiled run may add to twice the interpreter's count. Its code takes memory too.
const SPARE_BYTES: u64 = 2 << 20;
const SPARE_COLLECTIONS: u64 = 20;

/// A kind of needless work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Waste {
    /// Exits in proportion to the steps.
    Exits,
    /// Code is thrown away though the program no longer changes.
    Invalidations,
    /// Compiling does not end.
    Compilations,
    /// Hot code could not be compiled.
    FailedCompilations,
    /// Far more bytes are allocated.
    Allocation,
    /// Far more full collections are run.
    Collections,
}

/// The counts of one program.
#[derive(Clone, Debug)]
pub struct Work {
    interpreted: Run,
    compiled: Run,
    /// A compiled run of the first half of the steps.
    half: Run,
}

/// A count that is out of proportion.
#[derive(Clone, Copy, Debug)]
pub struct Excess {
    /// What has been counted.
    pub kind: Waste,
    /// The count.
    pub count: u64,
    /// The most that would have passed.
    pub limit: u64,
}

impl Waste {
    const ALL: [Waste; 6] = [
        Waste::Exits,
        Waste::Invalidations,
        Waste::Compilations,
        Waste::FailedCompilations,
        Waste::Allocation,
        Waste::Collections,
    ];

    /// Removes statements from a hot program for as long as it wastes work in this way.
    ///
    /// # Errors
    /// If a process cannot be run.
    pub fn shrink(self, scuttle: &Scuttle, source: &str) -> io::Result<String> {
        shrink::without_new_errors(source, |smaller| {
            let work = Work::measure(scuttle, smaller)?;
            Ok(work.agrees() && work.excess(self).is_some())
        })
    }
}

impl Work {
    /// Runs a hot program, with the default tiering in the foreground.
    ///
    /// # Errors
    /// If a process cannot be run.
    pub fn measure(scuttle: &Scuttle, source: &str) -> io::Result<Work> {
        let half = source.replace(&driver_loop(HOT_STEPS), &driver_loop(HOT_STEPS / 2));
        Ok(Work {
            interpreted: scuttle.run_source(Mode::Interpreted, source)?,
            compiled: scuttle.run_source(Mode::Foreground, source)?,
            half: scuttle.run_source(Mode::Foreground, &half)?,
        })
    }

    /// Whether all runs came to their end, and the whole ones printed the same.
    pub fn agrees(&self) -> bool {
        let runs = [&self.interpreted, &self.compiled, &self.half];
        runs.into_iter().all(Run::succeeded) && self.interpreted.stdout == self.compiled.stdout
    }

    /// Whether anything was compiled.
    pub fn is_hot(&self) -> bool {
        self.compiled.count("compilations") > 0
    }

    /// Each count that is out of proportion.
    pub fn excesses(&self) -> impl Iterator<Item = Excess> {
        Waste::ALL.into_iter().filter_map(|kind| self.excess(kind))
    }

    fn excess(&self, kind: Waste) -> Option<Excess> {
        let late = |key| (self.compiled.count(key)).saturating_sub(self.half.count(key));
        let compared = |key, spare| {
            let limit = 2 * self.interpreted.count(key) + spare;
            (self.compiled.count(key), limit)
        };
        let (count, limit) = match kind {
            Waste::Exits => (late("deopts"), MOST_LATE_EXITS),
            Waste::Invalidations => (
                late("invalidations") + late("discarded_compilations"),
                MOST_LATE_INVALIDATIONS,
            ),
            Waste::Compilations => (late("compilations"), MOST_LATE_COMPILATIONS),
            Waste::FailedCompilations => (self.compiled.count("failed_compilations"), 0),
            Waste::Allocation => compared("allocated_bytes", SPARE_BYTES),
            Waste::Collections => compared("full_collections", SPARE_COLLECTIONS),
        };
        (count > limit).then_some(Excess { kind, count, limit })
    }
}

impl fmt::Display for Waste {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Waste::Exits => "exits",
            Waste::Invalidations => "invalidations",
            Waste::Compilations => "compilations",
            Waste::FailedCompilations => "failed-compilations",
            Waste::Allocation => "allocation",
            Waste::Collections => "collections",
        })
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}, of at most {}",
            self.kind, self.count, self.limit
        )
    }
}
