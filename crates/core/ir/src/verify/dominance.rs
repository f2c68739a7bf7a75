//! Every use comes after its definition on every path.

use super::{Checked, Fault, require, structure::Places};
use crate::{Block, FrameState, Function, Inst, Slot, Value, ValueDef};
use scuttle_dominance::DominatorTree;

/// The place just before the instruction with this index in a block.
type Point = (Block, usize);

pub(super) struct Dominance<'f> {
    function: &'f Function,
    tree: DominatorTree,
    places: Places,
    /// For each value, the first point that has it.
    available: Vec<Option<Point>>,
    /// For each state that has been checked, the value of its frames that is defined last.
    /// Shared states then cost one test for each further exit.
    latest: Vec<Option<Option<Value>>>,
}

impl<'f> Dominance<'f> {
    pub fn new(function: &'f Function, places: Places) -> Self {
        let mut available = vec![None; function.value_count()];
        for block in function.reverse_postorder() {
            for param in &function[block].params {
                available[param.index()] = Some((block, 0));
            }
            for (index, &inst) in function[block].insts.iter().enumerate() {
                for result in &function[inst].results {
                    available[result.index()] = Some((block, index + 1));
                }
            }
        }
        Self {
            function,
            tree: DominatorTree::new(function),
            places,
            available,
            latest: vec![None; function.state_count()],
        }
    }

    pub fn check(&mut self, block: Block, inst: Inst) -> Checked {
        let (function, data) = (self.function, &self.function[inst]);
        let here = self.places[inst.index()].expect("reachable instructions have a place");
        let edges = if data.op.is_terminator() {
            &function[block].edges[..]
        } else {
            &[]
        };
        for &value in data
            .args
            .iter()
            .chain(edges.iter().flat_map(|edge| &edge.args))
        {
            self.usable(value, here)?;
            let deferred = function
                .producer(value)
                .is_some_and(|producer| producer.deferred);
            require(data.deferred || !deferred, || Fault::DeferredUse(value))?;
        }
        let Some(exit) = &data.exit else {
            return Ok(());
        };
        let latest = self.latest_of(exit.state, here)?;
        exit.described()
            .filter_map(Slot::value)
            .chain(latest)
            .try_for_each(|value| self.usable(value, here))
    }

    fn has(&self, point: Point, value: Value) -> bool {
        match self.available[value.index()] {
            Some((block, index)) if block == point.0 => index <= point.1,
            Some((block, _)) => self.tree.dominates(block.into(), point.0.into()),
            None => matches!(self.function.def(value), ValueDef::Const(_)),
        }
    }

    fn usable(&self, value: Value, here: Point) -> Checked {
        require(self.has(here, value), || Fault::NotDominated(value))
    }

    fn latest_of(&mut self, innermost: FrameState, here: Point) -> Result<Option<Value>, Fault> {
        let function = self.function;
        let new: Vec<_> = function
            .frames(innermost)
            .take_while(|state| self.latest[state.index()].is_none())
            .collect();
        for state in new.into_iter().rev() {
            let inherited = function[state]
                .parent
                .and_then(|parent| self.latest[parent.index()].flatten());
            let mut latest: Option<Value> = None;
            for value in function[state]
                .slots
                .iter()
                .filter_map(|slot| slot.value())
                .chain(inherited)
            {
                self.usable(value, here)?;
                // All of them dominate `here`, so they lie on one chain.
                if latest
                    .and_then(|latest| self.available[latest.index()])
                    .is_none_or(|point| !self.has(point, value))
                {
                    latest = Some(value);
                }
            }
            self.latest[state.index()] = Some(latest);
        }
        Ok(self.latest[innermost.index()].flatten())
    }
}
