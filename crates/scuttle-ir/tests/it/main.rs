//! Tests of the IR through its public interface.

mod builder;
mod text;
mod verifier;
