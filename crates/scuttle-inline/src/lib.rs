//! Speculative inlining.
//!
//! An `invoke` is a call in the client's language. The inliner asks the client's [`Callees`] what
//! it may reach, tests the callee unless the IR proves it, and copies in a body that the client
//! has specialized to the call. [`expand`] turns the calls that remain into machine-level ones.
//!
//! ```
//! use scuttle_inline::{CallSite, Callees, Inliner, Options, Scope, Target, Test};
//! use scuttle_ir::{Builder, Function, FunctionId, HeapRef, InstData, PassContext, Value};
//!
//! struct Double;
//! impl Callees for Double {
//!     fn target_of(&mut self, _: Test) -> Option<Target> {
//!         Some(FunctionId(1).into())
//!     }
//!     fn size(&mut self, _: Target) -> Option<usize> {
//!         Some(2)
//!     }
//!     fn body(&mut self, _: Target, _: CallSite, _: Option<HeapRef>) -> Option<Function> {
//!         "function double @1 -> i64 {
//!          entry(callee: tagged, x: i64):
//!            frame here = @1:0 retry [x]
//!            sum = checked[add] x, x exit here
//!            return sum
//!          }".parse().ok()
//!     }
//! #   fn expand(&mut self, _: &mut Builder, _: &InstData) -> Vec<Value> { unreachable!() }
//! }
//!
//! let mut function: Function = "function caller -> i64 {
//!     entry(n: i64):
//!       frame waiting = @0:7 after_call [n]
//!       result: i64 = invoke #1, n exit waiting at 7
//!       return result
//!     }".parse()?;
//! let mut inliner = Inliner::new(Options::default());
//! inliner.round(&mut function, &mut Double, &mut PassContext::default(), Scope::All)?;
//! let text = function.to_string();
//! assert!(text.contains("inlined in1 = @1 at 7") && !text.contains("invoke"));
//! assert!(text.contains("frame s1 = @1:0 retry [v0] in s0"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What a deopt sees
//!
//! The body's frames are chained to those that waited for the call, and its exits also describe
//! those frames' removed objects. A failed test exits to a `Resume::Invoke` frame, from which the
//! interpreter makes the call. A tail call leaves no frame: its callee is chained to whatever
//! waited for the function that made it.
//!
//! # Rounds
//!
//! A proof beats feedback, and other passes make proofs: forwarding a load or removing a closure
//! turns an unknown callee into a constant or an allocation. So a round can leave polymorphic and
//! unknown calls [waiting](Round::waiting) for a later one.
//!
//! # Cost
//!
//! A round is linear in the function, plus the size of what it inlines, which [`Options`] bound. It
//! leaves a jump at each call for a later pass to remove.

#![forbid(unsafe_code)]

mod client;
mod dispatch;
mod expand;
mod inliner;
mod options;
mod policy;
mod splice;

pub use client::{CallSite, Callees, Candidate, Feedback, Miss, Target, Test};
pub use expand::expand;
pub use inliner::{Inliner, REWRITES, Round, Scope};
pub use options::Options;

use scuttle_ir::{Inst, VerifyError};

/// The client broke the contract of [`Callees`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A body is not valid IR.
    #[error("the body of `{name}` is invalid: {error}")]
    #[non_exhaustive]
    InvalidBody {
        /// The body's name.
        name: String,
        /// The rule that it breaks.
        error: Box<VerifyError>,
    },
    /// A body's parameters, results or default value are not those that the call needs.
    #[error("the parameters, results or default value of `{name}` do not fit the call")]
    #[non_exhaustive]
    BodySignature {
        /// The body's name.
        name: String,
    },
    /// An expansion does not give one value of the right type for each result.
    #[error("the expansion of {inst} does not give the call's results")]
    #[non_exhaustive]
    ExpansionResults {
        /// The call.
        inst: Inst,
    },
}
