//! The rules that can be turned off.

/// Which rules [`plan`](crate::plan) follows. By default it follows all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) loaded_arrays: bool,
}

impl Options {
    /// Whether an array that is loaded from an old object counts as part of it. Turn this off if
    /// old objects often refer to short-lived arrays.
    #[must_use]
    pub const fn with_loaded_arrays(mut self, follow: bool) -> Self {
        self.loaded_arrays = follow;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            loaded_arrays: true,
        }
    }
}
