//! Counts of what a runtime has done.

use std::collections::BTreeMap;

/// Totals over the life of a [`Runtime`](crate::Runtime). The compiler has the times.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Functions installed.
    pub compilations: u64,
    /// Attempts that failed, by the name of the reason.
    pub failures: BTreeMap<&'static str, u64>,
    /// Exits compiled, whether or not they were taken.
    pub exits: u64,
    /// The size of their translations.
    pub deopt_table_bytes: u64,
    /// The size of the inlining intervals.
    pub interval_bytes: u64,
    /// The size of the machine code.
    pub code_bytes: u64,
    /// Exits taken, forced ones included.
    pub deopts: u64,
    /// Removed objects that those exits rebuilt.
    pub rematerialized_objects: u64,
    /// Exits decoded to look at frames that waited in their calls.
    pub decoded_calls: u64,
    /// Functions invalidated by a broken assumption.
    pub invalidations: u64,
    /// Functions whose memory has been given back.
    pub freed: u64,
}

impl Statistics {
    /// How many attempts failed.
    pub fn failed_compilations(&self) -> u64 {
        self.failures.values().sum()
    }
}
