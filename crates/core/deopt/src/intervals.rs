//! Inlining intervals: from an offset in machine code to the source functions that are running.

use crate::{
    DecodeError, EncodeError, Origin,
    bytes::{Magic, Reader, narrow, put, seal, unseal},
};
use alloc::{boxed::Box, vec::Vec};

const MAGIC: Magic = *b"SDI\x01";

/// A row of the caller-id table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Inlined {
    function: u32,
    /// Only the first row has none.
    caller: Option<Origin>,
    tail: bool,
}

/// The code from `start` to the start of the next interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Interval {
    start: u32,
    origin: Origin,
}

/// Collects the caller-id table and the intervals of one piece of code.
#[derive(Clone, Debug)]
pub struct IntervalsBuilder {
    inlined: Vec<Inlined>,
    intervals: Vec<Interval>,
    last_start: u32,
    error: Option<EncodeError>,
}

impl IntervalsBuilder {
    /// A builder for the code of `function`, which gets the inlining id zero. Code before the first
    /// interval belongs to its position zero.
    pub fn new(function: u32) -> Self {
        let root = Inlined {
            function,
            caller: None,
            tail: false,
        };
        Self {
            inlined: [root].into(),
            intervals: [Interval::default()].into(),
            last_start: 0,
            error: None,
        }
    }

    /// Gives the next inlining id to a copy of `function` that replaces the call at `caller`. After
    /// a `tail` call, the caller's frame is gone.
    pub fn add_inlined(&mut self, function: u32, caller: Origin, tail: bool) -> u32 {
        self.check(caller);
        let id = u32::try_from(self.inlined.len()).unwrap_or_else(|_| {
            self.error.get_or_insert(EncodeError::TableTooLarge);
            0
        });
        self.inlined.push(Inlined {
            function,
            caller: Some(caller),
            tail,
        });
        id
    }

    /// Says that the code from `start` to the next interval comes from `origin`. Intervals are added
    /// in the order of their offsets; of two that start together, the later counts.
    pub fn add_interval(&mut self, start: u32, origin: Origin) {
        self.check(origin);
        if start < self.last_start {
            self.error
                .get_or_insert(EncodeError::IntervalOutOfOrder(start));
        }
        self.last_start = start;
        if self.intervals.last().is_some_and(|it| it.start == start) {
            self.intervals.pop();
        }
        if self
            .intervals
            .last()
            .is_none_or(|last| last.origin != origin)
        {
            self.intervals.push(Interval { start, origin });
        }
    }

    fn check(&mut self, origin: Origin) {
        if origin.inline as usize >= self.inlined.len() {
            self.error
                .get_or_insert(EncodeError::UnknownInlineId(origin.inline));
        }
    }

    /// The intervals of code that is `code_size` bytes long.
    ///
    /// # Errors
    /// If an interval was out of order or past the end, or an inlining id was not defined.
    pub fn finish(self, code_size: u32) -> Result<Intervals, EncodeError> {
        self.error.map_or(Ok(()), Err)?;
        if self.last_start > code_size {
            return Err(EncodeError::IntervalOutOfOrder(self.last_start));
        }
        // Buckets of two to four intervals, on average.
        let mean_length = u64::from(code_size) / self.intervals.len() as u64;
        let shift = (mean_length.max(1).ilog2() + 2).min(31);
        let mut interval = 0;
        let buckets = (0..=u64::from(code_size >> shift) + 1).map(|bucket| {
            let later = self.intervals[interval + 1..].iter();
            interval += later
                .take_while(|next| u64::from(next.start) <= bucket << shift)
                .count();
            interval as u32
        });
        Ok(Intervals {
            buckets: buckets.collect(),
            shift,
            code_size,
            inlined: self.inlined.into(),
            intervals: self.intervals.into(),
        })
    }
}

/// The source of every byte of one piece of code.
///
/// A look-up takes no lock and allocates nothing, so a signal handler can make one. To look up a
/// return address, subtract one from it.
///
/// ```
/// use scuttle_deopt::{IntervalsBuilder, Origin};
///
/// // Bytes 16 to 40 of function 1 are position 3 of function 2, which it calls at position 10.
/// let mut builder = IntervalsBuilder::new(1);
/// let call = Origin { inline: 0, position: 10 };
/// let inline = builder.add_inlined(2, call, false);
/// builder.add_interval(16, Origin { inline, position: 3 });
/// builder.add_interval(40, call);
/// let intervals = builder.finish(64)?;
///
/// let frames = intervals.frames_at(20).map(|frame| (frame.function, frame.origin.position));
/// assert!(frames.eq([(2, 3), (1, 10)]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Intervals {
    inlined: Box<[Inlined]>,
    intervals: Box<[Interval]>,
    /// The interval that holds each offset that is a multiple of `1 << shift`.
    buckets: Box<[u32]>,
    shift: u32,
    code_size: u32,
}

/// A source function that is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlinedFrame {
    /// The function.
    pub function: u32,
    /// Which copy of it this is, and the place in it.
    pub origin: Origin,
    /// It was entered by an inlined tail call.
    pub tail_called: bool,
}

impl Intervals {
    /// The source of the byte at `offset`, unless that is past the end of the code.
    #[inline]
    pub fn origin_at(&self, offset: u32) -> Option<Origin> {
        if offset >= self.code_size {
            return None;
        }
        let bucket = (offset >> self.shift) as usize;
        let (first, last) = (self.buckets[bucket] as usize, self.buckets[bucket + 1]);
        let later = &self.intervals[first + 1..last as usize + 1];
        Some(self.intervals[first + later.partition_point(|it| it.start <= offset)].origin)
    }

    /// The frames at `offset`, innermost first, without those that tail calls have replaced.
    pub fn frames_at(&self, offset: u32) -> impl Iterator<Item = InlinedFrame> {
        self.walk(self.origin_at(offset))
    }

    /// As [`frames_at`](Self::frames_at), for an origin such as that of an exit.
    pub fn frames_of(&self, origin: Origin) -> impl Iterator<Item = InlinedFrame> {
        self.walk(Some(origin))
    }

    fn walk(&self, mut next: Option<Origin>) -> impl Iterator<Item = InlinedFrame> {
        core::iter::from_fn(move || {
            let origin = next?;
            let row = self.inlined.get(origin.inline as usize)?;
            let mut outermost = row;
            while let Some(replaced) = outermost.caller.filter(|_| outermost.tail) {
                outermost = &self.inlined[replaced.inline as usize];
            }
            next = outermost.caller;
            Some(InlinedFrame {
                function: row.function,
                origin,
                tail_called: row.tail,
            })
        })
    }

    /// The bytes that the intervals, their index and the caller-id table take.
    pub fn size_in_bytes(&self) -> usize {
        size_of_val(&*self.inlined) + size_of_val(&*self.intervals) + size_of_val(&*self.buckets)
    }

    /// The intervals as bytes that [`from_bytes`](Self::from_bytes) reads on any machine, in this
    /// release and later ones.
    pub fn to_bytes(&self) -> Vec<u8> {
        let put_origin = |out: &mut Vec<u8>, origin: Origin| {
            put(out, origin.inline);
            put(out, origin.position);
        };
        seal(MAGIC, |out| {
            put(out, self.inlined.len() as u64 - 1);
            for row in &self.inlined {
                put(out, u64::from(row.function) << 1 | u64::from(row.tail));
                if let Some(caller) = row.caller {
                    put_origin(out, caller);
                }
            }
            put(out, self.intervals.len() as u64);
            for &Interval { start, origin } in &self.intervals {
                put(out, start);
                put_origin(out, origin);
            }
            put(out, self.code_size);
        })
    }

    /// Reads intervals.
    ///
    /// # Errors
    /// If `bytes` is truncated or damaged.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, DecodeError> {
        let origin = |reader: &mut Reader| {
            let (inline, position) = (reader.u32()?, reader.u32()?);
            Ok::<_, DecodeError>(Origin { inline, position })
        };
        let mut reader = unseal(MAGIC, bytes)?;
        let callees = reader.count()?;
        let mut builder = IntervalsBuilder::new(narrow(reader.u64()? >> 1)?);
        for _ in 0..callees {
            let row = reader.u64()?;
            builder.add_inlined(narrow(row >> 1)?, origin(&mut reader)?, row & 1 != 0);
        }
        for _ in 0..reader.count()? {
            builder.add_interval(reader.u32()?, origin(&mut reader)?);
        }
        let code_size = reader.u32()?;
        reader.end()?;
        Ok(builder.finish(code_size)?)
    }
}
