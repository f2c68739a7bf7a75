//! Tests of the IR through its public interface.

mod builder;
mod contracts;
mod emitter;
mod fixtures;
mod storage;
mod text;
mod verifier;
