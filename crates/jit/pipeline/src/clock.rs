//! The clock of the statistics: the CPU time of the thread that does the work.
//!
//! A reading is a system call, so whole passes are timed and nothing smaller.

#[cfg(any(unix, windows))]
pub(crate) use cpu_time::ThreadTime as Clock;

/// Other targets have no clock for a thread.
#[cfg(not(any(unix, windows)))]
pub(crate) use std::time::Instant as Clock;
