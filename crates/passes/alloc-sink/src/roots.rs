//! Which objects must keep their identity across a merge.
//!
//! An object is *rooted* at a block if a live value refers to it, or a rooted object holds it in
//! the same field on every edge. Only rooted objects and the block's parameters can force anything.
//! The search runs from the object up to its holders, so the rest of the heap is never visited.

use crate::{
    analysis::{Analysis, Arrival},
    heap::Heap,
    model::{Anchor, Ir, Obj, Val},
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

impl<'r> Round<'r> {
    pub fn new(
        analysis: &mut Analysis<'_, impl Ir>,
        block: BlockId,
        arrivals: &'r [Arrival],
    ) -> Result<Self, OverBudget> {
        let (mut common, mut changed) = (arrivals[0].heap.clone(), Vec::new());
        for arrival in &arrivals[1..] {
            common.intersect(&arrival.heap, &mut changed);
        }
        analysis.budget.spend(arrivals.len() + changed.len())?;
        changed.retain(|&object| arrivals.iter().all(|edge| edge.heap.get(object).is_some()));
        changed.sort_unstable();
        Ok(Self {
            block,
            number: analysis.tick(),
            arrivals,
            common,
            changed,
        })
    }

    pub fn heaps(&self) -> impl Iterator<Item = &Heap> + Clone {
        self.arrivals.iter().map(|arrival| &arrival.heap)
    }

    pub fn is_changed(&self, object: Obj) -> bool {
        self.changed.binary_search(&object).is_ok()
    }

    fn is_everywhere(&self, object: Obj) -> bool {
        self.common.get(object).is_some() || self.is_changed(object)
    }

    pub fn is_rooted(
        &self,
        analysis: &mut Analysis<'_, impl Ir>,
        object: Obj,
    ) -> Result<bool, OverBudget> {
        let (number, answer) = analysis.objects[object].rooted;
        if number == self.number {
            return Ok(answer);
        }
        if !self.is_everywhere(object) {
            return Ok(false);
        }
        let search = analysis.tick();
        analysis.objects[object].visit = search;
        // Each object met, and the position of the one that it holds.
        let mut met: SmallVec<[(Obj, usize); 8]> = SmallVec::from_slice(&[(object, 0)]);
        let mut next = 0;
        while let Some(&(child, _)) = met.get(next) {
            if analysis.objects[child].rooted == (self.number, true)
                || self.has_live_alias(analysis, child)?
            {
                analysis.objects[object].rooted = (self.number, true);
                while next != 0 {
                    analysis.objects[met[next].0].rooted = (self.number, true);
                    next = met[next].1;
                }
                return Ok(true);
            }
            let holders = analysis.objects[child].holders.len();
            analysis.budget.spend(1 + holders)?;
            for at in 0..holders {
                let holder = analysis.objects[child].holders[at];
                let known = &analysis.objects[holder];
                if known.visit != search
                    && known.rooted != (self.number, false)
                    && self.always_holds(analysis, holder, child)
                {
                    analysis.objects[holder].visit = search;
                    met.push((holder, next));
                }
            }
            next += 1;
        }
        for (object, _) in met {
            analysis.objects[object].rooted = (self.number, false);
        }
        Ok(false)
    }

    fn has_live_alias(
        &self,
        analysis: &mut Analysis<'_, impl Ir>,
        object: Obj,
    ) -> Result<bool, OverBudget> {
        let tree = analysis.tree;
        let count = analysis.objects[object].aliases.len();
        // The last answer, which is kept in front, and then the newest are the likeliest.
        for at in (0..count.min(1)).chain((1..count).rev()) {
            analysis.budget.spend(1)?;
            let alias = analysis.objects[object].aliases[at];
            if analysis.liveness().is_live_in(tree, alias, self.block) {
                analysis.objects[object].aliases.swap(0, at);
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn always_holds(&self, analysis: &Analysis<'_, impl Ir>, holder: Obj, child: Obj) -> bool {
        let content = self.arrivals[0].heap.content(holder);
        let Some(content) = content.filter(|_| self.is_everywhere(holder)) else {
            return false;
        };
        let (child, is_changed) = (Val::Object(child), self.is_changed(holder));
        content.fields.iter().any(|&(place, value)| {
            let agrees = |heap: &Heap| {
                heap.content(holder)
                    .is_some_and(|it| it.get(place) == child)
            };
            value == child
                && (!is_changed || self.heaps().all(agrees))
                && analysis
                    .lessons
                    .level(self.block, Anchor::Field(holder, place))
                    .is_none()
        })
    }
}
