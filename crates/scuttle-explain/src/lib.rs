//! Shows what the optimizer did, in terms of the client's source.
//!
//! A client describes each piece of code that it compiles as a [`Compilation`]. The reports turn
//! those into text, which the client prints or saves.
//!
//! ```
//! use scuttle_explain::{Compilation, Sources, SourceFunction, allocation_remarks};
//! # let function: scuttle_ir::Function = "function f {\nentry:\n return\n}".parse()?;
//! # let remarks = Vec::new();
//!
//! let mut compilation = Compilation::new("area", &function);
//! compilation.functions = vec![Some(SourceFunction::new("area", "shapes.src", 1, vec![2]))];
//! compilation.remarks = remarks;
//!
//! let sources = Sources::of([&compilation], |file| std::fs::read_to_string(file).ok());
//! let text = allocation_remarks([&compilation], &sources);
//! # assert_eq!(text, "");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod compilation;
mod exit;
mod history;
mod page;
mod profile;
mod remarks;
mod sources;
mod verdict;

pub use compilation::{Compilation, SourceFunction};
pub use exit::{Exit, exit_trace};
pub use history::History;
pub use page::page;
pub use profile::Profile;
pub use remarks::allocation_remarks;
pub use sources::Sources;
