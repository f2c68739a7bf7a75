//! Compiles text, runs it under a one-word and a two-word model, and compares what happens.

mod arithmetic;
mod calls;
mod exits;
mod heap;
mod memory;
mod model;
mod objects;
mod vm;
