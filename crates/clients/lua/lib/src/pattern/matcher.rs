//! Running a pattern's steps against a subject.

use std::ops::Range;

use super::compile::{CaptureKind, Pattern, Repeat, Start, Step, skip_captures};
use super::set::ByteSet;
use super::{MAX_CAPTURES, PatternError};

/// How many choices may be open at once. Each is one level of recursion.
const MAX_DEPTH: usize = 200;

pub(crate) enum Capture<'a> {
    Text(&'a [u8]),
    /// An offset in the subject.
    Position(usize),
}

pub(crate) struct Matcher<'a> {
    pattern: &'a Pattern,
    subject: &'a [u8],
    /// Every successful match passes each capture's steps last, so backtracking need not undo these.
    /// Offsets fit, since no string reaches 4 GiB.
    bounds: [[u32; 2]; MAX_CAPTURES],
}

impl<'a> Matcher<'a> {
    #[inline]
    pub fn new(pattern: &'a Pattern, subject: &'a [u8]) -> Matcher<'a> {
        Matcher {
            pattern,
            subject,
            bounds: [[0; 2]; MAX_CAPTURES],
        }
    }

    /// The first match that starts at or after `from` and does not end at `previous_end`.
    #[inline]
    pub fn find(
        &mut self,
        mut from: usize,
        previous_end: Option<usize>,
    ) -> Result<Option<Range<usize>>, PatternError> {
        let pattern = self.pattern;
        while let Some(rest) = self.subject.get(from..) {
            let skipped = match &pattern.start {
                Start::Anything => Some(0),
                Start::Byte(byte) => memchr::memchr(*byte, rest),
                Start::Set(set) => rest.iter().position(|&byte| set.contains(byte)),
            };
            let Some(start) = skipped.map(|skipped| from + skipped) else {
                break;
            };
            match self.run(&pattern.steps, start, MAX_DEPTH)? {
                Some(end) if Some(end) != previous_end => return Ok(Some(start..end)),
                _ if pattern.anchored => break,
                _ => from = start + 1,
            }
        }
        Ok(None)
    }

    pub fn capture_count(&self) -> usize {
        self.pattern.captures.len()
    }

    /// A capture of the last match. A pattern without any has the `whole` match as its first.
    #[inline]
    pub fn capture(&self, index: usize, whole: &Range<usize>) -> Result<Capture<'a>, PatternError> {
        let [start, end] = self.bounds[index].map(|offset| offset as usize);
        match self.pattern.captures.get(index) {
            None => Ok(Capture::Text(&self.subject[whole.clone()])),
            Some(CaptureKind::Text) => Ok(Capture::Text(&self.subject[start..end])),
            Some(CaptureKind::Position) => Ok(Capture::Position(start)),
            Some(CaptureKind::Unfinished) => Err(PatternError::UnfinishedCapture),
        }
    }

    /// Where a match of `steps` that starts at `at` ends.
    fn run(
        &mut self,
        mut steps: &[Step],
        mut at: usize,
        depth: usize,
    ) -> Result<Option<usize>, PatternError> {
        let depth = depth.checked_sub(1).ok_or(PatternError::TooComplex)?;
        let subject = self.subject;
        let matches =
            |set: &ByteSet, at: usize| subject.get(at).is_some_and(|&byte| set.contains(byte));
        while let Some((step, rest)) = steps.split_first() {
            steps = rest;
            match step {
                Step::Bytes(_, Repeat::Once)
                | Step::Literal { .. }
                | Step::End
                | Step::Frontier(_)
                | Step::Balanced(..)
                | Step::BackReference(_) => {
                    let Some(end) = self.advance(step, at) else {
                        return Ok(None);
                    };
                    at = end;
                }
                Step::Bytes(set, _) if !matches(set, at) => {}
                Step::Bytes(set, Repeat::Possessive) => at = self.end_of_run(set, at),
                Step::Bytes(_, Repeat::Optional) => {
                    if let Some(end) = self.run(rest, at + 1, depth)? {
                        return Ok(Some(end));
                    }
                }
                Step::Bytes(set, Repeat::Longest) => {
                    return self.first_success(
                        rest,
                        (at..self.end_of_run(set, at) + 1).rev(),
                        depth,
                    );
                }
                Step::Bytes(set, Repeat::Shortest) => {
                    let longer = (at + 1..).take_while(|&end| matches(set, end - 1));
                    return self.first_success(rest, std::iter::once(at).chain(longer), depth);
                }
                Step::Open(index) => self.bounds[usize::from(*index)][0] = at as u32,
                Step::Close(index) => self.bounds[usize::from(*index)][1] = at as u32,
                Step::Fail(error) => return Err(*error),
            }
        }
        Ok(Some(at))
    }

    /// Tries `steps` at each of `starts`.
    #[inline(always)]
    fn first_success(
        &mut self,
        steps: &[Step],
        starts: impl Iterator<Item = usize>,
        depth: usize,
    ) -> Result<Option<usize>, PatternError> {
        let required = match skip_captures(steps) {
            [Step::Bytes(set, Repeat::Once), ..] => Some(set),
            _ => None,
        };
        for at in starts {
            let is_possible = required
                .is_none_or(|set| self.subject.get(at).is_some_and(|&byte| set.contains(byte)));
            if is_possible && let Some(end) = self.run(steps, at, depth)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    #[inline(always)]
    fn end_of_run(&self, set: &ByteSet, at: usize) -> usize {
        if *set == ByteSet::ALL {
            return self.subject.len();
        }
        at + self.subject[at..]
            .iter()
            .take_while(|&&byte| set.contains(byte))
            .count()
    }

    /// Where a step that offers no choice ends, if it matches.
    #[inline(always)]
    fn advance(&self, step: &Step, at: usize) -> Option<usize> {
        let subject = self.subject;
        match *step {
            Step::Bytes(ref set, _) => set.contains(*subject.get(at)?).then_some(at + 1),
            Step::Literal { start, end } => {
                let text = &self.pattern.text[start as usize..end as usize];
                // Most attempts fail within a few bytes, sooner than a call of `memcmp` would start.
                let found = subject.get(at..at + text.len())?;
                let is_same = found.iter().zip(text).all(|(a, b)| a == b);
                is_same.then_some(at + text.len())
            }
            Step::End => (at == subject.len()).then_some(at),
            Step::Frontier(ref set) => {
                let inside = |at: usize| set.contains(subject.get(at).copied().unwrap_or(0));
                (!inside(at.wrapping_sub(1)) && inside(at)).then_some(at)
            }
            Step::Balanced(open, close) => {
                balanced_length(&subject[at..], open, close).map(|length| at + length)
            }
            Step::BackReference(index) => {
                let [start, end] = self.bounds[usize::from(index)];
                let text = &subject[start as usize..end as usize];
                subject[at..].starts_with(text).then_some(at + text.len())
            }
            Step::Open(_) | Step::Close(_) | Step::Fail(_) => Some(at),
        }
    }
}

fn balanced_length(text: &[u8], open: u8, close: u8) -> Option<usize> {
    let mut nested = 0usize;
    for (index, &byte) in text.strip_prefix(&[open])?.iter().enumerate() {
        if byte == close && nested == 0 {
            return Some(index + 2);
        }
        nested = nested + usize::from(byte == open) - usize::from(byte == close);
    }
    None
}
