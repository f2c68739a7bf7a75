//! When code is given up and compiled again.

/// When a [`Runtime`](crate::Runtime) gives code up, and how often it may be compiled again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(super) exit_limit: u64,
    pub(super) max_attempts: u32,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            exit_limit: 8,
            max_attempts: 16,
        }
    }
}

impl Policy {
    /// Sets how many failed speculations retire a unit's first code. The number doubles with each
    /// attempt. The default is 8.
    #[must_use]
    pub fn with_exit_limit(mut self, exits: u64) -> Self {
        self.exit_limit = exits;
        self
    }

    /// Sets how often one unit may be compiled. Exits do not retire the code of the last attempt.
    /// The default is 16.
    #[must_use]
    pub fn with_max_attempts(mut self, attempts: u32) -> Self {
        self.max_attempts = attempts;
        self
    }
}
