//! What guards and branches have proven of values, and below which block.
//!
//! Each value has a short list of facts, newest first, and each fact names the block that learned
//! it. It holds wherever that block dominates, so nothing is copied or undone between blocks.

use super::flow::Flow;
use crate::{Block, Kinds, Value};
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};

/// The bits under `mask` are those of `bits`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct KnownBits {
    pub mask: u32,
    pub bits: u32,
}

impl KnownBits {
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

/// All that has been learned of one value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Known {
    pub kinds: Kinds,
    /// The constant, or the box, that it equals.
    pub equal: PackedOption<Value>,
    /// Some bits of an `i32`; for an object, of one shape that it has had.
    pub bits: KnownBits,
}

impl Default for Known {
    #[inline]
    fn default() -> Self {
        Self {
            kinds: Kinds::ANY,
            equal: None.into(),
            bits: KnownBits::default(),
        }
    }
}

struct Fact {
    known: Known,
    block: Block,
    /// The next fact to try, counted from 1.
    older: u32,
}

/// How many facts from other branches a new fact keeps behind it, for the merge that may follow.
const MOST_FOREIGN: usize = 4;

pub(super) struct Facts {
    newest: SecondaryMap<Value, u32>,
    facts: Vec<Fact>,
}

impl Facts {
    pub fn new(values: usize) -> Self {
        let mut newest = SecondaryMap::new();
        newest.resize(values);
        Self {
            newest,
            facts: Vec::new(),
        }
    }

    /// What is known of `value` at the end of `block`, or so far if that is the current one.
    #[inline]
    pub fn get(&self, flow: &Flow, value: Value, block: Block) -> Known {
        match self.newest[value] {
            0 => Known::default(),
            newest => self.known(self.find(flow, newest, block).0),
        }
    }

    #[inline]
    fn known(&self, number: u32) -> Known {
        match number.checked_sub(1) {
            Some(index) => self.facts[index as usize].known,
            None => Known::default(),
        }
    }

    /// The first fact from `number` on that holds in `block`, and how many come before it.
    fn find(&self, flow: &Flow, mut number: u32, block: Block) -> (u32, usize) {
        let mut skipped = 0;
        while let Some(index) = number.checked_sub(1) {
            let fact = &self.facts[index as usize];
            if flow.dominates(fact.block, block) {
                break;
            }
            number = fact.older;
            skipped += 1;
        }
        (number, skipped)
    }

    /// Changes what is known of `value` in the current block and those that it dominates.
    #[inline]
    pub fn update(&mut self, flow: &Flow, value: Value, change: impl FnOnce(&mut Known)) {
        let (block, newest) = (flow.current(), self.newest[value]);
        let (holding, skipped) = match newest {
            0 => (0, 0),
            _ => self.find(flow, newest, block),
        };
        let before = self.known(holding);
        let mut known = before;
        change(&mut known);
        if known != before {
            let older = if skipped < MOST_FOREIGN {
                newest
            } else {
                holding
            };
            self.push(
                value,
                Fact {
                    known,
                    block,
                    older,
                },
            );
        }
    }

    fn push(&mut self, value: Value, mut fact: Fact) {
        // A fact can be replaced any number of times, so the list is cut where it would grow long.
        const LONGEST: usize = 16;
        let mut number = fact.older;
        if let Some(older) = number
            .checked_sub(1)
            .map(|index| &self.facts[index as usize])
            && older.block == fact.block
        {
            number = older.older;
            fact.older = number;
        }
        for length in 1..LONGEST {
            let Some(index) = number.checked_sub(1) else {
                break;
            };
            let older = &mut self.facts[index as usize];
            if length + 1 == LONGEST {
                older.older = 0;
            }
            number = older.older;
        }
        self.facts.push(fact);
        self.newest[value] = self.facts.len() as u32;
    }
}
