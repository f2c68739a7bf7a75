use fastrand::Rng;
use scuttle_deopt::*;

fn at(inline: u32, position: u32) -> Origin {
    Origin { inline, position }
}

/// The origin of each byte of some code, and its intervals.
pub fn generated(seed: u64) -> (Vec<Origin>, Intervals) {
    let mut rng = Rng::with_seed(seed);
    let mut builder = IntervalsBuilder::new(rng.u32(..));
    for id in 1..5 {
        builder.add_inlined(rng.u32(..), at(rng.u32(..id), rng.u32(..)), rng.bool());
    }
    let mut bytes = vec![Origin::default(); rng.usize(..3)];
    for _ in 0..rng.u8(..60) {
        let origin = at(rng.u32(..5), rng.u32(..2));
        builder.add_interval(bytes.len() as u32, origin);
        let longest = [2, 10, 300][rng.usize(..3)];
        bytes.extend(vec![origin; rng.usize(..longest)]);
    }
    let intervals = builder.finish(bytes.len() as u32).unwrap();
    (bytes, intervals)
}

#[test]
fn every_byte_of_the_code_has_its_origin() {
    for seed in 0..200 {
        let (bytes, intervals) = generated(seed);
        for offset in 0..bytes.len() + 9 {
            let found = intervals.origin_at(offset as u32);
            assert_eq!(found, bytes.get(offset).copied(), "seed {seed} at {offset}");
        }
        assert_eq!(Intervals::from_bytes(&intervals.to_bytes()), Ok(intervals));
    }
}

#[test]
fn frames_skip_callers_that_tail_calls_replaced() {
    let mut builder = IntervalsBuilder::new(10);
    let called = builder.add_inlined(11, at(0, 1), false);
    let first_tail = builder.add_inlined(12, at(called, 2), true);
    let second_tail = builder.add_inlined(13, at(first_tail, 3), true);
    let innermost = builder.add_inlined(14, at(second_tail, 4), false);
    let from_root = builder.add_inlined(15, at(0, 6), true);
    builder.add_interval(8, at(innermost, 5));
    builder.add_interval(16, at(from_root, 7));
    let intervals = builder.finish(u32::MAX).unwrap();
    let frames = |offset| -> Vec<_> {
        let frames = intervals.frames_at(offset);
        frames
            .map(|it| (it.function, it.origin.position, it.tail_called))
            .collect()
    };
    assert_eq!(frames(7), [(10, 0, false)]);
    assert_eq!(frames(8), [(14, 5, false), (13, 4, true), (10, 1, false)]);
    assert_eq!(frames(u32::MAX - 1), [(15, 7, true)]);
    assert_eq!(intervals.frames_of(at(99, 0)).count(), 0);
}

#[test]
fn disorder_and_unknown_ids_are_refused() {
    let refusal = |intervals: &[(u32, u32)]| {
        let mut builder = IntervalsBuilder::new(0);
        for &(start, inline) in intervals {
            builder.add_interval(start, at(inline, 0));
        }
        builder.finish(10).unwrap_err()
    };
    assert_eq!(
        refusal(&[(5, 0), (4, 0)]),
        EncodeError::IntervalOutOfOrder(4)
    );
    assert_eq!(refusal(&[(11, 0)]), EncodeError::IntervalOutOfOrder(11));
    assert_eq!(refusal(&[(0, 1)]), EncodeError::UnknownInlineId(1));
}
