//! The back end's memory and output grow no faster than the function. Both are counts.

use peak_alloc::PeakAlloc;
use scuttle_benches::{scaling::Stage, shapes::LiveShape};

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

/// The peak bytes of the heap, and the bytes of code and tables.
fn cost(shape: LiveShape, size: usize) -> [usize; 2] {
    let function = shape.function(size);
    let before = ALLOCATOR.current_usage();
    ALLOCATOR.reset_peak_usage();
    let output = Stage::BackEnd.compile(function);
    [ALLOCATOR.peak_usage() - before, output]
}

/// It is the only test here, as the allocator counts for all threads.
#[test]
fn ten_times_the_live_values_cost_at_most_fifteen_times_the_bytes() {
    for shape in LiveShape::ALL {
        let (small, large) = (cost(shape, 600), cost(shape, 6000));
        let is_linear = large[0] <= 15 * small[0] && large[1] <= 15 * small[1];
        assert!(is_linear, "{}: {small:?}, then {large:?}", shape.name());
    }
}
