//! The result of the pass.

use crate::reason::Reason;
use alloc::vec::Vec;
use scuttle_traits::{InstId, Remark, Tenure};

/// The allocations to tenure, and why.
#[derive(Clone, Debug, Default)]
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan {
    pub(crate) tenured: Vec<InstId>,
    /// The stores whose object may be one of `tenured`.
    pub(crate) stores: Vec<InstId>,
    pub(crate) remarks: Vec<Remark<Reason>>,
}

impl Plan {
    /// Whether applying the plan changes nothing.
    pub fn is_empty(&self) -> bool {
        self.tenured.is_empty()
    }

    /// The allocations that become old.
    pub fn tenured(&self) -> &[InstId] {
        &self.tenured
    }

    /// A remark for each allocation that is tenured or nearly so. Its cause is the deciding store.
    pub fn remarks(&self) -> &[Remark<Reason>] {
        &self.remarks
    }

    /// Edits `ir`, which must be as it was when the plan was made. Returns whether it changed.
    pub fn apply(&self, ir: &mut impl Tenure) -> bool {
        self.tenured.iter().for_each(|&inst| ir.tenure(inst));
        self.stores.iter().for_each(|&s| ir.restore_barrier(s));
        !self.is_empty()
    }
}
