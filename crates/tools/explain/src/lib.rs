#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod compilation;
mod excerpt;
mod exit;
mod history;
mod page;
mod profile;
mod recorder;
mod remarks;
mod report;
mod slowness;
mod source;
mod verdict;

pub use compilation::Compilation;
pub use exit::Exit;
pub use profile::Frame;
pub use recorder::Recorder;
pub use report::Report;
pub use slowness::Refusal;
pub use source::{SourceFile, SourceFunction, Span};
