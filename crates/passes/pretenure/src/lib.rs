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
mod edit;
mod graph;
mod options;
mod reason;
mod spread;

pub use edit::Plan;
pub use options::Options;
pub use reason::{REWRITES, Reason};

use scuttle_traits::{Fuel, Objects, ValueGraph};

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
