//! Tests of the IR through its public interface.

mod builder;
mod contracts;
mod fixtures;
mod text;
mod verifier;
