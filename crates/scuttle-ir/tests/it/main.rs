//! Tests of the IR through its public interface.

mod builder;
mod contracts;
mod text;
mod verifier;
