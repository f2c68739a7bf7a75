//! What guards and branches have proven of values, and below which block.
//!
//! Each value has a short list of facts, newest first, and each fact names the block that learned
//! it. It holds wherever that block dominates, so nothing is copied or undone between blocks.

use super::flow::Flow;
use crate::{Block, Kinds, Value};
use cranelift_entity::SecondaryMap;

/// The bits under `mask` are those of `bits`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KnownBits {
    pub mask: u32,
    pub bits: u32,
}

impl KnownBits {
    #[inline]
    pub fn all(bits: u32) -> Self {
        Self {
            mask: u32::MAX,
            bits,
        }
    }

    /// The bits under `mask`, if all of them are known.
    #[inline]
    pub fn under(self, mask: u32) -> Option<u32> {
        (mask & !self.mask == 0).then_some(self.bits & mask)
    }

    /// What holds of a value that is described by one of the two.
    pub fn either(self, other: Self) -> Self {
        let mask = self.mask & other.mask & !(self.bits ^ other.bits);
        Self {
            mask,
            bits: self.bits & mask,
        }
    }
}

/// What has been learned of a value, short of what it equals.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Known {
    pub kinds: Kinds,
    /// Some bits of an `i32`; for an object, of one shape that it has had.
    pub bits: KnownBits,
}

impl Default for Known {
    #[inline]
    fn default() -> Self {
        Self {
            kinds: Kinds::ANY,
            bits: KnownBits::default(),
        }
    }
}

struct Fact<T> {
    content: T,
    block: Block,
    /// The next fact to try, counted from 1.
    older: u32,
}

/// How many of a value's facts are tried.
const MOST_TRIED: usize = 16;
/// How many facts from other branches an update keeps behind it, for the merge that may follow.
const MOST_FOREIGN: usize = 4;

pub(super) struct Facts<T> {
    newest: SecondaryMap<Value, u32>,
    facts: Vec<Fact<T>>,
}

impl<T: Copy> Facts<T> {
    pub fn new(values: usize) -> Self {
        let mut newest = SecondaryMap::new();
        newest.resize(values);
        Self {
            newest,
            facts: Vec::with_capacity(values / 4),
        }
    }

    /// The fact about `value` at the end of `block`, or so far if that is the current one.
    #[inline(always)]
    pub fn get(&self, flow: &Flow, value: Value, block: Block) -> Option<T> {
        match self.newest[value] {
            0 => None,
            newest => self.content(self.find(flow, newest, block).0),
        }
    }

    #[inline(always)]
    fn content(&self, number: u32) -> Option<T> {
        Some(self.facts[number.checked_sub(1)? as usize].content)
    }

    /// The first fact from `number` on that holds in `block`, and how many come before it.
    #[inline]
    fn find(&self, flow: &Flow, mut number: u32, block: Block) -> (u32, usize) {
        for skipped in 0..MOST_TRIED {
            if number == 0 {
                return (0, skipped);
            }
            let fact = &self.facts[number as usize - 1];
            if flow.dominates(fact.block, block) {
                return (number, skipped);
            }
            number = fact.older;
        }
        (0, MOST_TRIED)
    }

    /// Makes `content` the fact about `value` in the current block and those that it dominates.
    #[inline(always)]
    pub fn set(&mut self, flow: &Flow, value: Value, content: T) {
        let newest = &mut self.newest[value];
        self.facts.push(Fact {
            content,
            block: flow.current(),
            older: *newest,
        });
        *newest = self.facts.len() as u32;
    }

    /// As [`set`](Self::set), for a fact that refines the one that holds.
    #[inline(always)]
    pub fn update(&mut self, flow: &Flow, value: Value, change: impl FnOnce(&mut T))
    where
        T: Default + PartialEq,
    {
        let (holding, skipped) = match self.newest[value] {
            0 => (0, 0),
            newest => self.find(flow, newest, flow.current()),
        };
        let before = self.content(holding).unwrap_or_default();
        let mut after = before;
        change(&mut after);
        if after != before {
            if skipped >= MOST_FOREIGN {
                self.newest[value] = holding;
            }
            self.set(flow, value, after);
        }
    }
}
