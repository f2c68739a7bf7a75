//! What each loop does to the heap.

use crate::collection::may_collect;
use scuttle_dominance::LoopForest;
use scuttle_ir::{Block, Function, HeapFacts, InstData, Op, PassContext, Type};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Activity {
    Idle,
    /// It may take memory without collecting, and so ask for a collection at the next poll.
    Allocates,
    Collects,
}

pub(crate) struct Loops<'a> {
    forest: &'a LoopForest,
    activities: Vec<Activity>,
}

fn activity(function: &Function, data: &InstData, heap: &HeapFacts) -> Activity {
    if may_collect(function, data, heap) {
        return Activity::Collects;
    }
    let allocates = match data.op {
        Op::Box => {
            let is_small = data.small
                || function
                    .as_int(data.args[0])
                    .is_some_and(|value| heap.is_small(value));
            function.ty(data.args[0]) == Type::I64 && !is_small
        }
        // Whatever it allocated, it must return or store.
        Op::Call(_) | Op::Client(..) => {
            !data.op.effects().writes.is_empty()
                || data
                    .results
                    .iter()
                    .any(|&result| function.ty(result) == Type::Tagged)
        }
        _ => false,
    };
    if allocates {
        Activity::Allocates
    } else {
        Activity::Idle
    }
}

impl<'a> Loops<'a> {
    pub fn new(function: &Function, forest: &'a LoopForest, heap: &HeapFacts) -> Self {
        let mut activities = vec![Activity::Idle; forest.len()];
        for &block in forest.order() {
            if let Some(id) = forest.innermost(block) {
                let insts = function[Block::from(block)].insts.iter();
                activities[id.index()] = insts
                    .map(|&inst| activity(function, &function[inst], heap))
                    .fold(activities[id.index()], Ord::max);
            }
        }
        for id in forest.loops().rev() {
            if let Some(parent) = forest.parent(id) {
                activities[parent.index()] = activities[parent.index()].max(activities[id.index()]);
            }
        }
        Self { forest, activities }
    }

    /// Whether a back edge to `block` may follow a collection that its other edges do not.
    pub fn collects_before(&self, block: Block) -> bool {
        let id = self.forest.headed_by(block.into());
        id.is_some_and(|id| {
            self.activities[id.index()] == Activity::Collects || !self.forest.is_reducible(id)
        })
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.forest.headed_by(block.into()).is_some()
    }

    pub fn remove_polls(&self, function: &mut Function, context: &mut PassContext) {
        for &block in self.forest.order() {
            if self
                .forest
                .innermost(block)
                .is_some_and(|id| self.activities[id.index()] == Activity::Idle)
            {
                let mut insts = std::mem::take(&mut function[Block::from(block)].insts);
                insts.retain(|&inst| {
                    !(matches!(function[inst].op, Op::Poll { optional: true, .. })
                        && context.fire("barriers.poll"))
                });
                function[Block::from(block)].insts = insts;
            }
        }
    }
}
