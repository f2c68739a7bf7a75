//! Counting the runs of fallback paths, so that none stays hot unnoticed.

use crate::{Client, Constants};
use rustc_hash::FxHashMap;
use scuttle_ir::FunctionId;
use std::cell::Cell;

/// An operation of the compiled function, or of one that it inlines.
pub(crate) type Place = (FunctionId, usize);

/// The counters of one piece of code. All copies of an operation share one.
#[derive(Default)]
pub(crate) struct Fallbacks(FxHashMap<Place, Box<Counter>>);

#[derive(Default)]
struct Counter {
    /// The code counts this down, and exits when it is used up.
    left: Cell<i64>,
    period: Cell<i64>,
    /// The operation's [feedback](Client::feedback_digest) when it was translated.
    digest: Option<u64>,
}

/// What a counter that is used up says.
pub(crate) struct Verdict {
    /// How often the path has run since the last verdict.
    pub runs: u64,
    /// Whether new code might do without it.
    pub is_outdated: bool,
}

impl Fallbacks {
    /// The address of the `i64` that counts for `place`. It lasts as long as this does.
    pub fn address(&mut self, place: Place) -> usize {
        self.0.entry(place).or_default().left.as_ptr() as usize
    }

    /// Sets each counter to `runs`, once the translation has ended.
    pub fn start<C: Client>(&mut self, constants: &Constants<C>, runs: u64) {
        for (&place, counter) in &mut self.0 {
            counter.digest = digest(constants, place);
            counter.restart(runs.try_into().unwrap_or(i64::MAX));
        }
    }

    /// Judges the counter of `place`, and gives it twice as long.
    ///
    /// The interpreter runs the operation after each such exit. So feedback that the path has been hiding
    /// shows by the next verdict.
    pub fn judge<C: Client>(&self, constants: &Constants<C>, place: Place) -> Verdict {
        let counter = &self.0[&place];
        let runs = counter.period.get();
        counter.restart(runs.saturating_mul(2));
        Verdict {
            runs: runs as u64,
            is_outdated: counter.digest.is_none() || counter.digest != digest(constants, place),
        }
    }
}

impl Counter {
    fn restart(&self, period: i64) {
        self.period.set(period);
        self.left.set(period);
    }
}

fn digest<C: Client>(constants: &Constants<C>, (function, position): Place) -> Option<u64> {
    let units = constants.units(function)?;
    units.client().feedback_digest(units.function(), position)
}
