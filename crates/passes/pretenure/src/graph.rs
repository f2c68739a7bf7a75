//! How values hold, merge and are loaded from one another.

use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::{InstId, ObjectOp, Objects, Space, ValueGraph, ValueId};

/// Where a value comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Unknown,
    Old,
    Young(InstId),
    /// A young allocation that must stay so.
    Fixed(InstId),
    Merge,
    /// A field of an object.
    Load,
}

#[derive(Clone, Copy)]
pub(crate) struct Store {
    pub inst: InstId,
    pub value: ValueId,
    pub is_element: bool,
}

pub(crate) struct Graph {
    pub sources: IndexVec<ValueId, Source>,
    /// The allocations that are old to begin with.
    pub roots: Vec<ValueId>,
    /// The stores into each value.
    pub stores: Lists<Store>,
    /// The results of the loads of each value's fields.
    pub loads: Lists<ValueId>,
    /// The inputs of each merge. An alias is a merge with one input.
    pub inputs: Lists<ValueId>,
    /// The merges that have each value as an input.
    pub merges: Lists<ValueId>,
}

impl Graph {
    /// The graph of `ir`, unless it has no old allocation.
    pub fn new(ir: &(impl ValueGraph + Objects)) -> Option<Self> {
        let is_old = |inst| matches!(ir.classify(inst), ObjectOp::Allocate { space, .. } if space == Space::Old);
        if !ir.instructions().any(is_old) {
            return None;
        }
        let count = ir.value_bound();
        let mut sources = index_vec![Source::Unknown; count];
        let (mut roots, mut stores, mut loads) = (Vec::new(), Vec::new(), Vec::new());
        let mut inputs: Vec<_> = ir.merge_inputs().collect();
        for inst in ir.instructions() {
            match (ir.classify(inst), ir.results(inst).next()) {
                (ObjectOp::Allocate { space, .. }, Some(result)) => {
                    let is_old = space == Space::Old;
                    sources[result] = if is_old {
                        Source::Old
                    } else {
                        Source::Young(inst)
                    };
                    roots.extend(is_old.then_some(result));
                }
                (ObjectOp::Alias { value }, Some(result)) => inputs.push((result, value)),
                (ObjectOp::Load { object, index, .. }, Some(result)) if index.is_none() => {
                    sources[result] = Source::Load;
                    loads.push((object, result));
                }
                (
                    ObjectOp::Store {
                        object,
                        index,
                        value,
                        ..
                    },
                    _,
                ) => stores.push((object, Store::new(inst, value, index))),
                _ => {}
            }
        }
        for result in ir.fixed_allocations().flat_map(|inst| ir.results(inst)) {
            if let Source::Young(inst) = sources[result] {
                sources[result] = Source::Fixed(inst);
            }
        }
        for &(merge, _) in &inputs {
            sources[merge] = Source::Merge;
        }
        let merges: Vec<_> = inputs.iter().map(|&(merge, to)| (to, merge)).collect();
        Some(Self {
            sources,
            roots,
            stores: Lists::new(count, &stores),
            loads: Lists::new(count, &loads),
            inputs: Lists::new(count, &inputs),
            merges: Lists::new(count, &merges),
        })
    }

    /// `starts`, which must be distinct, and every merge that can give one of them.
    pub fn with_merges(&self, mut starts: Vec<ValueId>) -> Vec<ValueId> {
        let mut seen = vec![false; self.sources.len()];
        let mut next = 0;
        while let Some(&value) = starts.get(next) {
            let is_new = |merge: &&ValueId| !core::mem::replace(&mut seen[merge.index()], true);
            starts.extend(self.merges.of(value).iter().filter(is_new));
            next += 1;
        }
        starts
    }
}

impl Store {
    fn new(inst: InstId, value: ValueId, index: Option<ValueId>) -> Self {
        Self {
            inst,
            value,
            is_element: index.is_some(),
        }
    }
}

/// A list for each value, all in one allocation.
pub(crate) struct Lists<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Lists<T> {
    fn new(count: usize, pairs: &[(ValueId, T)]) -> Self {
        let mut starts = vec![0; count + 1];
        for (key, _) in pairs {
            starts[key.index()] += 1;
        }
        for at in 1..=count {
            starts[at] += starts[at - 1];
        }
        let mut items: Vec<T> = pairs.iter().map(|pair| pair.1).collect();
        for &(key, item) in pairs.iter().rev() {
            starts[key.index()] -= 1;
            items[starts[key.index()] as usize] = item;
        }
        Self { starts, items }
    }

    pub fn of(&self, value: ValueId) -> &[T] {
        &self.items[self.starts[value.index()] as usize..self.starts[value.index() + 1] as usize]
    }
}
