//! What passes over a [`Function`](crate::Function) share. A client that only builds IR and runs
//! passes on it needs none of this.

mod cfg;
mod duplicate;
mod facts;
mod growth;
mod hints;
mod repair;

pub use cfg::Cfg;
pub use duplicate::{Duplicator, SubgraphId};
pub use facts::ScopedFacts;
pub use growth::{Growth, Motive};
pub use hints::{ForcedEdge, Hints};
pub use scuttle_traits::Remark;
