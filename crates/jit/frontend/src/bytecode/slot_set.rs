//! Sets of a frame's slots.

use smallvec::SmallVec;
use std::ops::Range;

/// A set of the slots below some bound. Up to 256 of them take no allocation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SlotSet(SmallVec<[u64; 4]>);

impl SlotSet {
    pub fn empty(words: usize) -> Self {
        Self(SmallVec::from_elem(0, words))
    }

    pub fn from_words(words: &[u64]) -> Self {
        Self(SmallVec::from_slice(words))
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    pub fn contains(&self, slot: usize) -> bool {
        contains(&self.0, slot)
    }

    pub fn insert(&mut self, slots: Range<usize>) {
        for (word, mask) in masks(slots) {
            self.0[word] |= mask;
        }
    }

    pub fn remove(&mut self, slots: Range<usize>) {
        for (word, mask) in masks(slots) {
            self.0[word] &= !mask;
        }
    }

    /// Removes every slot from `bound` on.
    pub fn truncate(&mut self, bound: usize) {
        self.remove(bound..64 * self.0.len());
    }

    pub fn include(&mut self, words: &[u64]) {
        for (own, other) in self.0.iter_mut().zip(words) {
            *own |= other;
        }
    }

    /// One more than the highest slot.
    pub fn bound(&self) -> usize {
        match self.0.iter().rposition(|&word| word != 0) {
            Some(word) => 64 * (word + 1) - self.0[word].leading_zeros() as usize,
            None => 0,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..self.bound()).filter(|&slot| self.contains(slot))
    }
}

pub(crate) fn contains(words: &[u64], slot: usize) -> bool {
    words
        .get(slot / 64)
        .is_some_and(|word| word >> (slot % 64) & 1 != 0)
}

/// Each word that `slots` touch, with their bits in it.
fn masks(slots: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let below = |bound: usize, word: usize| {
        let bits = bound.saturating_sub(64 * word).min(64);
        !u64::MAX.unbounded_shl(bits as u32)
    };
    (slots.start / 64..slots.end.div_ceil(64))
        .map(move |word| (word, below(slots.end, word) & !below(slots.start, word)))
}
