//! Every pass at three sizes, on a row of diamonds filled with the work that it rewrites.

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use scuttle_benches::{scaling::SIZES, shapes::Shape, subject::Subject};
use std::cell::LazyCell;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for subject in Subject::all() {
        let mut group = criterion.benchmark_group(subject.name());
        group.sampling_mode(SamplingMode::Flat);
        for size in SIZES {
            let program = LazyCell::new(|| Shape::Diamonds.program(subject, size));
            group.throughput(Throughput::Elements(size as u64));
            group.bench_function(BenchmarkId::from_parameter(size), |bencher| {
                bencher.iter_batched_ref(
                    || program[0].clone(),
                    |function| subject.run(function, &program),
                    BatchSize::PerIteration,
                );
            });
        }
    }
    criterion.final_summary();
}
