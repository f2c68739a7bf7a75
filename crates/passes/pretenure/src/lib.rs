#![doc = include_str!("../README.md")]
//!
//! # What it tenures
//!
//! A store tenures its value, or each input of the merge that is its value, if it writes
//!
//! 1. an old allocation, also one that this pass has tenured;
//! 2. a merge whose inputs are all old, through any nest or cycle of merges;
//! 3. an element of an array that was loaded from one of those, such as a table's array part.
//!
//! # Why it is legal
//!
//! A program cannot observe an object's space, and neither can an exit. Stores into a tenured
//! object get their barriers back.
//!
//! # Cost
//!
//! Linear. A function without an old allocation takes one scan.
//!
//! # What it leaves alone
//!
//! Parameters, constants and other objects that the function did not make say nothing, even if they
//! are old: what is stored in them is often soon overwritten.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod cycles;
mod graph;
mod reason;
mod spread;

pub use reason::{REWRITES, Reason};

use alloc::vec::Vec;
use scuttle_traits::{Fuel, InstId, Objects, Remark, Tenure, ValueGraph};

/// Decides which allocations of `ir` to tenure. Each takes one unit of `fuel`.
///
/// # Panics
/// Perhaps, if `ir` fails [`check_pretenuring`](scuttle_traits::contracts::check_pretenuring).
///
/// # Example
/// ```
/// use scuttle_pretenure::{Options, Reason, plan};
/// use scuttle_traits::Fuel;
///
/// let function: scuttle_ir::Function = "function f {
///     entry:
///       list = alloc[1 old]
///       node = alloc[2]
///       store[tagged 0] list, node
///       return
///     }".parse()?;
/// let plan = plan(&function, &Options::default(), &mut Fuel::unlimited());
/// assert_eq!(plan.tenured().len(), 1);
/// assert_eq!(plan.remarks()[0].reason, Reason::StoredInOld);
/// # Ok::<(), scuttle_ir::ParseError>(())
/// ```
pub fn plan(ir: &(impl ValueGraph + Objects), options: &Options, fuel: &mut Fuel) -> Plan {
    graph::Graph::new(ir).map_or_else(Plan::default, |graph| spread::run(&graph, options, fuel))
}

/// Which rules [`plan`] follows. By default it follows all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    loaded_arrays: bool,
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

/// The allocations to tenure, and why.
#[derive(Clone, Debug, Default)]
#[must_use = "a plan changes nothing until it is applied"]
pub struct Plan {
    tenured: Vec<InstId>,
    /// The stores whose object may be one of `tenured`.
    stores: Vec<InstId>,
    remarks: Vec<Remark<Reason>>,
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
