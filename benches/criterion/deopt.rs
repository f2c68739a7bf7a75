//! Encoding, decoding and rebuilding exits, and looking up intervals.
//!
//! Each exit has three inlined frames of twelve slots and two removed objects. A few guards share
//! each state, and each state differs a little from the one before, as in compiled code.

use criterion::{BenchmarkId, Criterion, Throughput};
use fastrand::Rng;
use scuttle_deopt::{
    ExitId, FrameHeader, Heap, Intervals, IntervalsBuilder, Location, Machine, ObjectHeader,
    ObjectId, Origin, Place, Raw, Rebuilder, Repr, Source, Table, TableBuilder, Translation,
    Unboxed,
};
use std::{convert::Infallible, hint::black_box};

const SLOTS: usize = 12;
const GUARDS_OF_A_STATE: u32 = 3;
const STATES_OF_A_CALL: u32 = 8;

fn source(rng: &mut Rng) -> Source {
    let location = Location(rng.u32(..24));
    match rng.u8(..10) {
        0..3 => Source::Dead,
        3..7 => Source::Location(Repr::Tagged, location),
        7 => Source::Location(Repr::F64, location),
        8 => Source::Location(Repr::I64, location),
        _ => Source::Object(ObjectId(rng.u32(..2))),
    }
}

fn encode(exits: u32) -> Table {
    let (mut rng, mut builder) = (Rng::with_seed(1), TableBuilder::new());
    let mut slots = [[(); SLOTS]; 3].map(|frame| frame.map(|()| source(&mut rng)));
    let mut frames = [None; 3];
    let mut fields = [0, 1, 2].map(|key| (Place::field(key, Repr::Tagged), source(&mut rng)));
    for state in 0..exits / GUARDS_OF_A_STATE {
        let unchanged = if state % STATES_OF_A_CALL == 0 {
            state.min(1)
        } else {
            2
        };
        for depth in unchanged as usize..3 {
            slots[depth][rng.usize(..SLOTS)] = source(&mut rng);
            let header =
                FrameHeader::new(depth as u32, state % 64).with_resume(u32::from(depth < 2));
            let parent = depth.checked_sub(1).and_then(|outer| frames[outer]);
            frames[depth] = Some(builder.frame(parent, header, &slots[depth]));
            if depth == 1 {
                fields[rng.usize(..3)].1 = source(&mut rng);
            }
        }
        for reason in 0..GUARDS_OF_A_STATE {
            let objects =
                [0, 1].map(|id| builder.object(ObjectId(id), ObjectHeader::default(), &fields));
            let origin = Origin {
                inline: 2,
                position: state % 64 + reason,
            };
            builder.exit(reason, origin, frames[2].unwrap(), &objects, &[]);
        }
    }
    builder.finish().unwrap()
}

struct Registers;

impl Machine for Registers {
    fn read(&self, location: Location, _: Repr) -> Option<u128> {
        Some(black_box(location.0).into())
    }
}

/// Boxes and objects are words of one vector.
struct Bump(Vec<u64>);

impl Heap for Bump {
    type Value = u64;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> u64 {
        bits as u64
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [u64]) -> Result<u64, Infallible> {
        self.0.push(Raw::from(value).word());
        Ok(self.0.len() as u64 - 1)
    }

    fn allocate_object(&mut self, _: &ObjectHeader, _: &mut [u64]) -> Result<u64, Infallible> {
        self.0.extend([0; 3]);
        Ok(self.0.len() as u64 - 3)
    }

    fn store_tagged(&mut self, object: u64, place: Place, value: u64) {
        self.0[object as usize + place.key as usize] = value;
    }

    fn store_raw(&mut self, object: u64, place: Place, value: Raw) {
        self.store_tagged(object, place, value.word());
    }
}

fn exits(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("deopt");
    for count in [300, 3_000, 30_000] {
        group.throughput(Throughput::Elements(count.into()));
        group.bench_function(BenchmarkId::new("encode", count), |b| {
            b.iter(|| encode(count))
        });

        let (table, mut rng) = (encode(count), Rng::with_seed(2));
        let mut translation = Translation::default();
        group.throughput(Throughput::Elements(1));
        group.bench_function(BenchmarkId::new("decode", count), |bencher| {
            bencher.iter(|| {
                table
                    .decode_into(ExitId(rng.u32(..count)), &mut translation)
                    .unwrap()
            });
        });
    }

    let table = encode(300);
    let translations: Vec<_> = table
        .exits()
        .map(|exit| table.decode(exit).unwrap())
        .collect();
    let (mut next, mut rebuilder) = (translations.iter().cycle(), Rebuilder::new());
    let mut heap = Bump(Vec::new());
    group.bench_function("rebuild", |bencher| {
        bencher.iter(|| {
            heap.0.clear();
            black_box(
                rebuilder
                    .rebuild(next.next().unwrap(), &Registers, &mut heap)
                    .unwrap(),
            );
        });
    });
}

/// Intervals of 2 to 40 bytes, among copies that nest three deep; and the size of the code.
fn intervals(count: u32) -> (Intervals, u32) {
    let (mut rng, mut builder) = (Rng::with_seed(3), IntervalsBuilder::new(0));
    let copies = (count / 20).max(3);
    for id in 1..=copies {
        let inline = if id % 3 == 1 { 0 } else { id - 1 };
        builder.add_inlined(
            id,
            Origin {
                inline,
                position: id,
            },
            false,
        );
    }
    let mut size = 0;
    for position in 0..count {
        let inline = position * copies / count + 1;
        builder.add_interval(size, Origin { inline, position });
        size += rng.u32(2..=40);
    }
    (builder.finish(size).unwrap(), size)
}

fn look_up(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("intervals");
    for count in [100, 3_000, 100_000] {
        let ((intervals, size), mut rng) = (intervals(count), Rng::with_seed(4));
        group.bench_function(BenchmarkId::new("look-up", count), |bencher| {
            bencher.iter(|| {
                intervals
                    .frames_at(rng.u32(..size))
                    .map(|it| it.function)
                    .sum::<u32>()
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    exits(&mut criterion);
    look_up(&mut criterion);
    criterion.final_summary();
}
