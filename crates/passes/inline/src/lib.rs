#![doc = include_str!("../README.md")]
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
pub use inliner::{Inliner, Round, Scope};
pub use options::Options;
pub use policy::{Grounds, Prospect, REWRITES, Refusal, allocation_behind};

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
