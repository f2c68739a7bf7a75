//! Tests of the inliner, through text.

mod client;
mod copying;
mod decisions;
