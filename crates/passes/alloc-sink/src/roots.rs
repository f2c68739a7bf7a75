//! Which objects must keep their identity across a merge.
//!
//! An object is *rooted* at a block if a live value refers to it, or a rooted object holds it in
//! the same field on every edge. Only rooted objects and the block's parameters can force anything.
//! The search runs from the object up to its holders, so the rest of the heap is never visited.

use crate::{
    Ir,
    analysis::{Analysis, Arrival},
    heap::Heap,
    model::{Anchor, Obj, Val},
};
use alloc::vec::Vec;
use scuttle_traits::{BlockId, OverBudget};
use smallvec::SmallVec;

/// One attempt to reconcile the heaps on some edges into a block.
pub(crate) struct Round<'r> {
    pub block: BlockId,
    pub number: u64,
    pub arrivals: &'r [Arrival],
    /// The objects that have one state on every edge.
    pub common: Heap,
    /// The others that every edge has. Sorted.
    pub changed: Vec<Obj>,
}

impl Round<'_> {
    pub fn heaps(&self) -> impl Iterator<Item = &Heap> + Clone {
        self.arrivals.iter().map(|arrival| &arrival.heap)
    }

    pub fn is_changed(&self, object: Obj) -> bool {
        self.changed.binary_search(&object).is_ok()
    }

    fn is_everywhere(&self, object: Obj) -> bool {
        self.common.get(object).is_some() || self.is_changed(object)
    }
}

impl<I: Ir> Analysis<'_, I> {
    pub fn begin_round<'r>(
        &mut self,
        block: BlockId,
        arrivals: &'r [Arrival],
    ) -> Result<Round<'r>, OverBudget> {
        let (mut common, mut changed) = (arrivals[0].heap.clone(), Vec::new());
        for arrival in &arrivals[1..] {
            common.intersect(&arrival.heap, &mut changed);
        }
        self.budget.spend(arrivals.len() + changed.len())?;
        changed.retain(|&object| arrivals.iter().all(|edge| edge.heap.get(object).is_some()));
        changed.sort_unstable();
        Ok(Round {
            block,
            number: self.tick(),
            arrivals,
            common,
            changed,
        })
    }

    pub fn is_rooted(&mut self, round: &Round<'_>, object: Obj) -> Result<bool, OverBudget> {
        let (number, answer) = self.objects[object].rooted;
        if number == round.number {
            return Ok(answer);
        }
        if !round.is_everywhere(object) {
            return Ok(false);
        }
        let search = self.tick();
        self.objects[object].visit = search;
        // Each object met, and the position of the one that it holds.
        let mut met: SmallVec<[(Obj, usize); 8]> = SmallVec::from_slice(&[(object, 0)]);
        let mut next = 0;
        while let Some(&(child, _)) = met.get(next) {
            if self.objects[child].rooted == (round.number, true)
                || self.has_live_alias(child, round.block)?
            {
                self.objects[object].rooted = (round.number, true);
                while next != 0 {
                    self.objects[met[next].0].rooted = (round.number, true);
                    next = met[next].1;
                }
                return Ok(true);
            }
            let holders = self.objects[child].holders.len();
            self.budget.spend(1 + holders)?;
            for at in 0..holders {
                let holder = self.objects[child].holders[at];
                let known = &self.objects[holder];
                if known.visit != search
                    && known.rooted != (round.number, false)
                    && self.always_holds(round, holder, child)
                {
                    self.objects[holder].visit = search;
                    met.push((holder, next));
                }
            }
            next += 1;
        }
        for (object, _) in met {
            self.objects[object].rooted = (round.number, false);
        }
        Ok(false)
    }

    fn has_live_alias(&mut self, object: Obj, block: BlockId) -> Result<bool, OverBudget> {
        let tree = self.tree;
        let count = self.objects[object].aliases.len();
        // The last answer, which is kept in front, and then the newest are the likeliest.
        for at in (0..count.min(1)).chain((1..count).rev()) {
            self.budget.spend(1)?;
            let alias = self.objects[object].aliases[at];
            if self.liveness().is_live_in(tree, alias, block) {
                self.objects[object].aliases.swap(0, at);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn always_holds(&self, round: &Round<'_>, holder: Obj, child: Obj) -> bool {
        let content = round.arrivals[0].heap.content(holder);
        let Some(content) = content.filter(|_| round.is_everywhere(holder)) else {
            return false;
        };
        let (child, is_changed) = (Val::Object(child), round.is_changed(holder));
        content.fields.iter().any(|&(place, value)| {
            let agrees = |heap: &Heap| {
                heap.content(holder)
                    .is_some_and(|it| it.get(place) == child)
            };
            value == child
                && (!is_changed || round.heaps().all(agrees))
                && self
                    .level(round.block, Anchor::Field(holder, place))
                    .is_none()
        })
    }
}
