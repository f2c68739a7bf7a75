//! The kinds of move that can be turned off.

/// Which kinds of move [`plan`](crate::plan) may make. By default it may make all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(crate) edge_splitting: bool,
    pub(crate) duplication: bool,
    pub(crate) deferral: bool,
}

impl Options {
    /// Whether blocks may be added on edges. Without that, the control-flow graph stays as it is.
    #[must_use]
    pub const fn with_edge_splitting(mut self, allow: bool) -> Self {
        self.edge_splitting = allow;
        self
    }

    /// Whether instructions may be copied.
    #[must_use]
    pub const fn with_duplication(mut self, allow: bool) -> Self {
        self.duplication = allow;
        self
    }

    /// Whether work may be left to exits.
    #[must_use]
    pub const fn with_deferral(mut self, allow: bool) -> Self {
        self.deferral = allow;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            edge_splitting: true,
            duplication: true,
            deferral: true,
        }
    }
}
