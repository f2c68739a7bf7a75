//! Where each tagged value is used, frame states included.

use rustc_hash::FxHashSet;
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, FrameState, Function, Slot, Type, Value, ValueDef};
use scuttle_traits::{Budget, OverBudget};

/// An instruction, by its place.
#[derive(Clone, Copy)]
pub(crate) struct Spot {
    pub block: Block,
    pub at: usize,
}

#[derive(Clone, Copy)]
enum User {
    Inst(Spot),
    State(FrameState),
}

pub(crate) struct Uses {
    /// The last link of each value's list, then of each state's.
    last: Vec<Option<u32>>,
    links: Vec<(User, Option<u32>)>,
    first_state: usize,
    /// The block of each instruction.
    blocks: Vec<Option<Block>>,
}

impl Uses {
    pub fn new(function: &Function, tree: &DominatorTree) -> Self {
        let mut uses = Self {
            last: vec![None; function.value_count() + function.state_count()],
            links: Vec::with_capacity(function.inst_count()),
            first_state: function.value_count(),
            blocks: vec![None; function.inst_count()],
        };
        for block in tree.preorder().iter().map(|&block| Block::from(block)) {
            for (at, &inst) in function[block].insts.iter().enumerate() {
                uses.blocks[inst.index()] = Some(block);
                let (data, user) = (&function[inst], User::Inst(Spot { block, at }));
                uses.add_values(function, data.args.iter().copied(), user);
                if let Some(exit) = &data.exit {
                    uses.add_values(function, exit.described().filter_map(Slot::value), user);
                    uses.add_state(function, exit.state, user);
                }
            }
            let at = function[block].insts.len() - 1;
            let args = function[block].edges.iter().flat_map(|edge| &edge.args);
            uses.add_values(function, args.copied(), User::Inst(Spot { block, at }));
        }
        uses
    }

    /// Returns whether it is the first.
    fn add(&mut self, key: usize, user: User) -> bool {
        let previous = self.last[key].replace(self.links.len() as u32);
        self.links.push((user, previous));
        previous.is_none()
    }

    fn add_values(&mut self, function: &Function, values: impl Iterator<Item = Value>, user: User) {
        for value in values.filter(|&value| function.ty(value) == Type::Tagged) {
            self.add(value.index(), user);
        }
    }

    fn add_state(&mut self, function: &Function, innermost: FrameState, mut user: User) {
        for state in function.frames(innermost) {
            if !self.add(self.first_state + state.index(), user) {
                return;
            }
            user = User::State(state);
            let values = function[state].slots.iter().filter_map(|slot| slot.value());
            self.add_values(function, values, user);
        }
    }

    pub fn count(&self) -> usize {
        self.links.len()
    }

    /// The block that defines `value`.
    pub fn home(&self, function: &Function, value: Value) -> Option<Block> {
        match function.def(value) {
            ValueDef::Param(block) => Some(block),
            ValueDef::Result(inst) => self.blocks[inst.index()],
            _ => None,
        }
    }

    /// The instructions that read `value`, pass it on an edge or have it in their exit.
    pub fn spots(&self, value: Value, budget: &mut Budget) -> Result<Vec<Spot>, OverBudget> {
        let (mut spots, mut seen) = (Vec::new(), FxHashSet::default());
        let mut lists = vec![self.last[value.index()]];
        while let Some(mut link) = lists.pop() {
            while let Some((user, next)) = link.map(|at| self.links[at as usize]) {
                budget.spend(1)?;
                match user {
                    User::Inst(spot) => spots.push(spot),
                    User::State(state) if seen.insert(state) => {
                        lists.push(self.last[self.first_state + state.index()]);
                    }
                    User::State(_) => {}
                }
                link = next;
            }
        }
        Ok(spots)
    }
}
