//! What has been compiled, and at what cost.

use crate::Failure;
use scuttle_pipeline::Work;
use std::time::Duration;

/// What [`Tiers`](crate::Tiers) or a [`Jit`](crate::Jit) have done so far. Times are CPU times.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Counts of compilations, failures, exits and bytes.
    pub counts: scuttle_runtime::Statistics,
    /// Compilations that were dropped because, before they ended, an assumption broke or an object died.
    pub discarded: u64,
    /// How many of the failures are [bugs](Failure::is_bug).
    pub bug_count: u64,
    /// The first few of those.
    pub bugs: Vec<Failure>,
    /// The work of translating, of the passes and of the back end, on all threads.
    pub work: Work,
    /// What the program's thread has spent on compiling and installing.
    pub foreground_time: Duration,
    /// The most that it has spent at once.
    pub longest_pause: Duration,
}
