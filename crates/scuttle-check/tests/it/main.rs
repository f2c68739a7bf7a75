//! Tests of the checker's own parts.

mod generator;
mod oracle;
