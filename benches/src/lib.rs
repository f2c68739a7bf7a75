//! Inputs and measurements that the benchmarks share.

pub mod graphs;
