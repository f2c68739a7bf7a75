//! The limits on copying.

/// The options of [`run`](crate::run).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) max_size: usize,
    pub(crate) max_size_for_speed: usize,
    pub(crate) max_unrolled_length: usize,
}

impl Options {
    /// The most instructions that are copied for one loop. By default 3,000.
    #[must_use]
    pub const fn with_max_size(mut self, instructions: usize) -> Self {
        self.max_size = instructions;
        self
    }

    /// The largest loop that is peeled for its invariants or boxes. By default 400.
    #[must_use]
    pub const fn with_max_size_for_speed(mut self, instructions: usize) -> Self {
        self.max_size_for_speed = instructions;
        self
    }

    /// The longest array for which a loop is unrolled. By default 8.
    #[must_use]
    pub const fn with_max_unrolled_length(mut self, elements: usize) -> Self {
        self.max_unrolled_length = elements;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_size: 3000,
            max_size_for_speed: 400,
            max_unrolled_length: 8,
        }
    }
}
