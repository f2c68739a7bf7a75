//! Call feedback, which a `.sir` file writes as the number of an invoke's site.

/// What an invoke is expected to call. Site 0 expects nothing, so only a proven callee is inlined.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Feedback {
    /// Bits 0 to 15 of the site: bit `i` says that function `i` has been called.
    pub targets: u16,
    /// Bit 16: any other callee exits, instead of being called.
    pub exhaustive: bool,
    /// Bit 17: callees are recognized as the constant closures, instead of by shape.
    pub constant: bool,
}

impl Feedback {
    /// The feedback of `site`.
    pub const fn of_site(site: u32) -> Self {
        Self {
            targets: site as u16,
            exhaustive: site >> 16 & 1 != 0,
            constant: site >> 17 & 1 != 0,
        }
    }

    /// The site that has this feedback.
    pub const fn site(self) -> u32 {
        self.targets as u32 | (self.exhaustive as u32) << 16 | (self.constant as u32) << 17
    }
}
