//! The limits of the analysis.

/// Limits on what [`plan`](crate::plan) attempts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) max_fields: u32,
    pub(crate) steps_per_inst: u32,
}

impl Options {
    /// The most fields, and the most elements, that a removed object may have. By default 32.
    #[must_use]
    pub const fn with_max_fields(mut self, count: u32) -> Self {
        self.max_fields = count;
        self
    }

    /// The work that the analysis may do for each instruction. By default 200.
    #[must_use]
    pub const fn with_steps_per_inst(mut self, steps: u32) -> Self {
        self.steps_per_inst = steps;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_fields: 32,
            steps_per_inst: 200,
        }
    }
}
