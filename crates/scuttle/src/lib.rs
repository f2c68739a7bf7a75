#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

#[cfg(feature = "native")]
pub use scuttle_cranelift as backend;
pub use scuttle_deopt as deopt;
#[cfg(feature = "native")]
pub use scuttle_frontend as frontend;
pub use scuttle_inline as inline;
pub use scuttle_ir as ir;
pub use scuttle_pipeline::*;
