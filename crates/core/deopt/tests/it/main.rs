//! Tests of the public interface.

mod allocation;
mod contracts;
mod damage;
mod generate;
mod intervals;
mod moving_heap;
mod rebuild;
mod tables;
