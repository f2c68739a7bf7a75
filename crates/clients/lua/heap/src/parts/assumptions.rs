//! What compiled code assumes, about the whole program and about each watched table.

use std::num::NonZeroU64;

use rustc_hash::FxHashMap;

use crate::{Str, Value};

/// A fact that holds until [`Event::Broken`](crate::Event::Broken) names it. Numbers are never reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Debug)]
pub struct Assumption(NonZeroU64);

impl Assumption {
    /// The assumption's number.
    pub const fn bits(self) -> u64 {
        self.0.get()
    }
}

pub(crate) struct Assumptions {
    next: NonZeroU64,
    /// That no table is weak, no object has a finalizer, and the bytes in use were never read.
    pub unobserved: Option<Assumption>,
    /// That no table has had the key `__eq`.
    pub no_eq_key: Option<Assumption>,
    /// The key lists of watched tables that are still young.
    pub young_watches: Vec<usize>,
}

impl Assumptions {
    pub fn new() -> Assumptions {
        let first = NonZeroU64::MIN;
        let unobserved = Some(Assumption(first));
        Assumptions {
            next: first.saturating_add(2),
            no_eq_key: Some(Assumption(first.saturating_add(1))),
            unobserved,
            young_watches: Vec::new(),
        }
    }

    pub fn fresh(&mut self) -> Assumption {
        let assumption = Assumption(self.next);
        self.next = self.next.saturating_add(1);
        assumption
    }
}

pub(crate) struct Watch {
    /// The table, or nil once it has died or lost the shape.
    pub table: Value,
    pub positions: FxHashMap<Str, u32>,
    pub changing: Vec<bool>,
    /// What is assumed about keys, present or absent.
    pub assumed: FxHashMap<Str, Assumption>,
    pub metatable: Option<Assumption>,
}

impl Watch {
    pub fn position(&self, key: Str) -> Option<usize> {
        self.positions.get(&key).map(|&position| position as usize)
    }
}
