//! What a client chooses for one compilation.

use scuttle_ir::Inst;

/// What differs from one compilation to the next.
#[derive(Clone, Debug)]
pub struct Options {
    pub(crate) resume: Option<usize>,
    pub(crate) forcing: Forcing,
    pub(crate) max_live_values: usize,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            resume: None,
            forcing: Forcing::Never,
            max_live_values: 32,
        }
    }
}

impl Options {
    /// Once the handler has returned, an exit tail-calls the compiled function at `address`, which
    /// has no parameters and the results of the function being compiled. [`Backend::callback`](crate::Backend::callback)
    /// makes one. Without this, a function that has an exit is refused.
    #[must_use]
    pub const fn with_resume(mut self, address: usize) -> Self {
        self.resume = Some(address);
        self
    }

    /// Sets which guards and polls also fail when they need not.
    #[must_use]
    pub const fn with_forcing(mut self, forcing: Forcing) -> Self {
        self.forcing = forcing;
        self
    }

    /// Sets how many values may compete for the integer registers at one place, and how many for the
    /// others. The rest are kept in the frame. Compile time grows with it; the default is 32.
    #[must_use]
    pub const fn with_max_live_values(mut self, count: u8) -> Self {
        self.max_live_values = count as usize;
        self
    }
}

/// Needless exits, for testing. [`TakenExit::is_forced`](crate::TakenExit::is_forced) tells them
/// from real ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Forcing {
    /// None.
    #[default]
    Never,
    /// The one that [`StackState::force_exit_at`](crate::StackState::force_exit_at) counts to.
    Countdown,
    /// This guard or poll, whenever it is reached.
    Always(Inst),
}
