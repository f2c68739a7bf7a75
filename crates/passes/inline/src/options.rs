//! What the client can tune.

/// The limits on inlining into one function. Sizes are in instructions.
///
/// ```
/// let options = scuttle_inline::Options::default().with_budget(500).with_max_depth(3);
/// assert_eq!((options.budget, options.max_depth, options.max_targets), (500, 3, 4));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// A body up to this size is inlined however rarely it runs, and may use half as much again as
    /// the budget.
    pub small_size: usize,
    /// The largest body for a site that runs at least once in each call of the compiled function.
    /// A rarer site gets proportionally less.
    pub max_size: usize,
    /// The size of all inlined bodies together. Usual calls that are given a new object may use six
    /// times as much.
    pub budget: usize,
    /// How deeply bodies nest.
    pub max_depth: usize,
    /// How many copies of a function may nest within one copy of it.
    pub max_recursion: usize,
    /// How many targets are inlined at one site.
    pub max_targets: usize,
    /// Each body is verified before it is copied. Without that, an invalid one may cause a panic.
    pub verification: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            small_size: 60,
            max_size: 800,
            budget: 4000,
            max_depth: 16,
            max_recursion: 1,
            max_targets: 4,
            verification: true,
        }
    }
}

impl Options {
    /// Sets [`small_size`](Self::small_size).
    #[must_use]
    pub const fn with_small_size(mut self, small_size: usize) -> Self {
        self.small_size = small_size;
        self
    }

    /// Sets [`max_size`](Self::max_size).
    #[must_use]
    pub const fn with_max_size(mut self, max_size: usize) -> Self {
        self.max_size = max_size;
        self
    }

    /// Sets [`budget`](Self::budget).
    #[must_use]
    pub const fn with_budget(mut self, budget: usize) -> Self {
        self.budget = budget;
        self
    }

    /// Sets [`max_depth`](Self::max_depth).
    #[must_use]
    pub const fn with_max_depth(mut self, max_depth: usize) -> Self {
        self.max_depth = max_depth;
        self
    }

    /// Sets [`max_recursion`](Self::max_recursion).
    #[must_use]
    pub const fn with_max_recursion(mut self, max_recursion: usize) -> Self {
        self.max_recursion = max_recursion;
        self
    }

    /// Sets [`max_targets`](Self::max_targets).
    #[must_use]
    pub const fn with_max_targets(mut self, max_targets: usize) -> Self {
        self.max_targets = max_targets;
        self
    }

    /// Sets [`verification`](Self::verification).
    #[must_use]
    pub const fn with_verification(mut self, verification: bool) -> Self {
        self.verification = verification;
        self
    }
}
