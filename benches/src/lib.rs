//! Inputs and measurements that the benchmarks share.

pub mod graphs;
mod liveness;
pub mod llvm;
pub mod registers;
pub mod scaling;
pub mod shapes;
pub mod subject;
pub mod table;
