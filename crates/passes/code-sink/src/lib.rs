#![doc = include_str!("../README.md")]
//!
//! # Where code goes
//!
//! An instruction that writes nothing and cannot exit goes to one of four places:
//!
//! 1. the deepest block that dominates its uses and is in no loop that it was not in;
//! 2. a new block on an edge, if only that edge or the loop behind it needs the value;
//! 3. a few cold blocks, as copies, if they run much less often than the one block would;
//! 4. nowhere, if only exits need the value and they can compute it themselves.
//!
//! # Why it is legal
//!
//! Frame states and edge arguments count as uses, so every exit sees the
//! values that it saw before. A load passes only code that cannot write what it reads, and a
//! derived pointer is never carried over a possible collection. An instruction only ever moves to
//! a place that it dominates, so the guards that it depends on still come first.
//!
//! # Cost
//!
//! O(n log n): one scan, then at most five rounds over the instructions that can move.
//!
//! # What it leaves alone
//!
//! Allocations, the order within a block, and any move that would
//! lengthen more live ranges than it shortens.

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod cut;
mod edit;
mod listing;
mod options;
mod paths;
mod place;
mod pressure;
mod reason;
mod route;
mod uses;

pub use edit::Plan;
pub use options::Options;
pub use reason::{REWRITES, Reason};

use scuttle_traits::{FrameStates, Fuel, HasEffects, Layout, Motion};

/// How often moves are weighed against register pressure. Refusing one changes where its operands
/// can go, and an instruction that is not deferred may still move.
const WEIGHINGS: usize = 4;

/// Decides where the instructions of `ir` go. Each one that moves takes one unit of `fuel`.
///
/// # Panics
/// Perhaps, if `ir` fails [`check_code_sinking`](scuttle_traits::contracts::check_code_sinking).
///
/// # Example
/// ```
/// use scuttle_code_sink::{Options, Reason, plan};
/// use scuttle_traits::Fuel;
///
/// let function: scuttle_ir::Function = "function f -> i64 {
///     entry(object: tagged):
///       x = load[i64 0] object
///       store[i64 0] object, 7
///       jump later
///     later:
///       return x
///     }".parse()?;
/// let plan = plan(&function, &Options::default(), &mut Fuel::unlimited());
/// assert!(plan.is_empty());
/// assert_eq!(plan.remarks()[0].reason, Reason::Overwritten);
/// # Ok::<(), scuttle_ir::ParseError>(())
/// ```
pub fn plan(
    ir: &(impl Layout + FrameStates + HasEffects + Motion),
    options: &Options,
    fuel: &mut Fuel,
) -> Plan {
    let listing = listing::Listing::new(ir);
    let mut uses = uses::Uses::new(ir, &listing, options);
    if uses.candidates.is_empty() {
        return Plan::default();
    }
    let router = route::Router::new(ir, &listing, options);
    let mut placement = place::Placement::default();
    placement.compute(&router, &uses);
    for _ in 0..WEIGHINGS {
        if !pressure::refuse_costly(&router, &placement, &mut uses) {
            break;
        }
        placement.compute(&router, &uses);
    }
    Plan::new(&listing, &uses, &placement, fuel)
}
