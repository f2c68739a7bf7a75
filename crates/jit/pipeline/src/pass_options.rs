//! The options of each pass, under the pass's name. [`Options`](crate::Options) has a method that
//! sets each.
//!
//! ```
//! use scuttle_pipeline::{Options, pass_options};
//!
//! let options = Options::default()
//!     .with_alloc_sink(pass_options::AllocSink::default().with_max_fields(64))
//!     .with_code_sink(pass_options::CodeSink::default().with_duplication(false));
//! ```

pub use scuttle_alloc_sink::Options as AllocSink;
pub use scuttle_barriers::Options as Barriers;
pub use scuttle_code_sink::Options as CodeSink;
pub use scuttle_hoist::Options as Hoist;
pub use scuttle_inline::Options as Inline;
pub use scuttle_peel::Options as Peel;
pub use scuttle_pretenure::Options as Pretenure;
pub use scuttle_range::Options as Range;
pub use scuttle_tail_dup::Options as TailDup;
