//! Pretenuring propagation: whatever is stored into an old allocation is allocated old too.
//!
//! Survival counts tell a run time which allocation sites make long-lived objects. They say
//! little about a constructor that serves both lifetimes. Once it is inlined, the stores show
//! which of its copies will last, and allocating those old saves the collector from copying them.
//!
//! ```
//! let mut function: scuttle_ir::Function = "
//!     function plot -> tagged {
//!     entry:
//!       plot = alloc[1 old]
//!       corner = alloc[2]
//!       reading = alloc[2]
//!       store[tagged 0] plot, corner
//!       return reading
//!     }".parse()?;
//!
//! let plan = scuttle_pretenure::plan(&function, &Default::default(), &mut scuttle_traits::Fuel::unlimited());
//! plan.apply(&mut function);
//!
//! let text = function.to_string();
//! assert!(text.contains("v1 = alloc[2 old]") && text.contains("v2 = alloc[2]"));
//! # Ok::<(), scuttle_ir::ParseError>(())
//! ```
//!
//! A store tenures its value, or each input of the merge that is its value, if it writes
//!
//! 1. an old allocation, also one that this pass has tenured;
//! 2. a merge whose inputs are all old, through any nest or cycle of merges;
//! 3. an element of an array that was loaded from one of those, such as a table's array part.
//!
//! **Why it is legal.** A program cannot observe an object's space, and neither can an exit.
//! Stores into a tenured object get their barriers back.
//!
//! **Cost.** Linear. A function without an old allocation takes one scan.
//!
//! **What it leaves alone.** Parameters, constants and other objects that the function did not
//! make say nothing, even if they are old: what is stored in them is often soon overwritten.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod cycles;
mod graph;
mod spread;

use alloc::vec::Vec;
use core::fmt;
use scuttle_traits::{Fuel, InstId, Objects, Remark, Tenure, ValueGraph};

/// Decides which allocations of `ir` to tenure. Each takes one unit of `fuel`.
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

/// Why an allocation was tenured or kept young.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// It is stored in an old allocation.
    StoredInOld,
    /// It is stored in a merge that only gives old objects.
    StoredInOldMerge,
    /// It is stored in an array that was loaded from an old object.
    StoredInOldArray,
    /// It is an input of a merge that is stored in an old object.
    MergedIntoStore,
    /// It is stored in a merge of old objects with others.
    StoredInMixedMerge,
    /// The IR says that its space cannot change.
    Fixed,
    /// The fuel ran out.
    OutOfFuel,
}

impl Reason {
    /// A short name for counting, of the form `pretenure.*`, if the reason is one for tenuring.
    pub const fn rewrite(self) -> Option<&'static str> {
        match self {
            Self::StoredInOld => Some(REWRITES[0]),
            Self::StoredInOldMerge => Some(REWRITES[1]),
            Self::StoredInOldArray => Some(REWRITES[2]),
            Self::MergedIntoStore => Some(REWRITES[3]),
            Self::StoredInMixedMerge | Self::Fixed | Self::OutOfFuel => None,
        }
    }
}

/// Every name that [`Reason::rewrite`] gives.
pub const REWRITES: &[&str] = &[
    "pretenure.stored",
    "pretenure.stored-in-merge",
    "pretenure.stored-in-array",
    "pretenure.merged",
];

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::StoredInOld => "it is stored in an old object",
            Self::StoredInOldMerge => "it is stored in one of several objects that are all old",
            Self::StoredInOldArray => "it is stored in an array of an old object",
            Self::MergedIntoStore => "it reaches a merge that is stored in an old object",
            Self::StoredInMixedMerge => "it is stored in an object that is old on some paths only",
            Self::Fixed => "its space is fixed",
            Self::OutOfFuel => "the fuel ran out",
        })
    }
}
