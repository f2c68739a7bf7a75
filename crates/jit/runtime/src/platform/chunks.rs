//! Sharing out one mapping in runs of whole chunks.

use std::ops::Range;

/// Which of `COUNT` chunks are in use.
pub(super) struct Chunks<const COUNT: usize>([bool; COUNT]);

impl<const COUNT: usize> Chunks<COUNT> {
    pub const fn new() -> Self {
        Self([false; COUNT])
    }

    /// The first free run of `count` chunks, which must not be zero.
    pub fn take(&mut self, count: usize) -> Option<Range<usize>> {
        let first = self.0.windows(count).position(|run| !run.contains(&true))?;
        self.0[first..first + count].fill(true);
        Some(first..first + count)
    }

    pub fn give_back(&mut self, run: Range<usize>) {
        self.0[run].fill(false);
    }
}

#[test]
fn runs_never_overlap_and_are_used_again() {
    let mut chunks = Chunks::<4>::new();
    let taken = [1, 2, 2, 1, 1].map(|count| chunks.take(count));
    assert_eq!(taken, [Some(0..1), Some(1..3), None, Some(3..4), None]);
    chunks.give_back(1..3);
    chunks.give_back(0..1);
    let taken = [5, 4, 3].map(|count| chunks.take(count));
    assert_eq!(taken, [None, None, Some(0..3)]);
}
