//! Limits on how much a pass does.

use core::fmt;

/// A bound on the work of an analysis, in steps of roughly one instruction.
#[derive(Clone, Debug)]
pub struct Budget {
    left: u64,
}

/// A [`Budget`] ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverBudget;

impl Budget {
    /// A budget of `steps`.
    pub const fn new(steps: u64) -> Self {
        Self { left: steps }
    }

    /// Takes `steps` from the budget.
    ///
    /// # Errors
    /// If fewer are left.
    #[inline]
    pub fn spend(&mut self, steps: usize) -> Result<(), OverBudget> {
        let left = self.left.checked_sub(steps as u64);
        self.left = left.unwrap_or(0);
        left.map(drop).ok_or(OverBudget)
    }
}

impl fmt::Display for OverBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the pass ran out of budget")
    }
}

impl core::error::Error for OverBudget {}

/// A count of optional rewrites. Limiting it lets one bad rewrite be found by bisection.
///
/// ```
/// let mut fuel = scuttle_traits::Fuel::new(2);
/// assert_eq!([fuel.take(), fuel.take(), fuel.take()], [true, true, false]);
/// assert_eq!(fuel.used(), 2);
/// ```
#[derive(Clone, Debug)]
pub struct Fuel {
    limit: u64,
    used: u64,
}

impl Fuel {
    /// Fuel that never runs out.
    pub const fn unlimited() -> Self {
        Self::new(u64::MAX)
    }

    /// Fuel for `rewrites` rewrites.
    pub const fn new(rewrites: u64) -> Self {
        Self {
            limit: rewrites,
            used: 0,
        }
    }

    /// Asks to make one rewrite.
    #[must_use]
    #[inline]
    pub fn take(&mut self) -> bool {
        let granted = self.used < self.limit;
        self.used += u64::from(granted);
        granted
    }

    /// How many rewrites have been granted.
    pub const fn used(&self) -> u64 {
        self.used
    }
}

impl Default for Fuel {
    fn default() -> Self {
        Self::unlimited()
    }
}
