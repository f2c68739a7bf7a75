//! Where each tagged value is used.

use cranelift_entity::{
    EntityRef, PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption,
};
use rustc_hash::FxHashSet;
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, FrameState, Function, Slot, Type, Value};
use scuttle_traits::{Budget, OverBudget};

/// An instruction, by its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Spot {
    pub block: Block,
    pub at: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Link(u32);
entity_impl!(Link);

/// A list for each key, all in one vector.
struct Lists<Key: EntityRef, Item> {
    latest: SecondaryMap<Key, PackedOption<Link>>,
    links: PrimaryMap<Link, (Item, PackedOption<Link>)>,
}

impl<Key: EntityRef, Item: Copy> Lists<Key, Item> {
    fn new(keys: usize) -> Self {
        let mut latest = SecondaryMap::new();
        latest.resize(keys);
        Self {
            latest,
            links: PrimaryMap::new(),
        }
    }

    fn push(&mut self, key: Key, item: Item) {
        self.latest[key] = self.links.push((item, self.latest[key])).into();
    }

    /// The latest first.
    fn get(&self, key: Key) -> impl Iterator<Item = Item> {
        let first = self.latest[key].expand();
        std::iter::successors(first, |&link| self.links[link].1.expand())
            .map(|link| self.links[link].0)
    }
}

/// The uses as an operand or as the argument of an edge, which is the terminator's.
pub(crate) struct Operands {
    lists: Lists<Value, Spot>,
    homes: SecondaryMap<Value, PackedOption<Block>>,
}

impl Operands {
    pub fn new(function: &Function, tree: &DominatorTree) -> Self {
        let mut lists = Lists::new(function.value_count());
        let mut homes = SecondaryMap::new();
        homes.resize(function.value_count());
        for block in tree.preorder().iter().map(|&block| Block::from(block)) {
            let mut add = |values: &[Value], at| {
                for &value in values {
                    if function.ty(value) == Type::Tagged {
                        lists.push(value, Spot { block, at });
                    }
                }
            };
            for &param in &function[block].params {
                homes[param] = block.into();
            }
            for (at, &inst) in (0..).zip(&function[block].insts) {
                add(&function[inst].args, at);
                for &result in &function[inst].results {
                    homes[result] = block.into();
                }
            }
            for edge in &function[block].edges {
                add(&edge.args, function[block].insts.len() as u32 - 1);
            }
        }
        Self { lists, homes }
    }

    pub fn count(&self) -> usize {
        self.lists.links.len()
    }

    /// The block that defines `value`.
    pub fn home(&self, value: Value) -> Option<Block> {
        self.homes[value].expand()
    }

    /// The uses in one block are together, and so are those by one instruction.
    pub fn spots(&self, value: Value) -> impl Iterator<Item = Spot> {
        self.lists.get(value)
    }
}

#[derive(Clone, Copy)]
enum User {
    Exit(Spot),
    State(FrameState),
}

/// The uses in frame states and in the descriptions of removed objects.
pub(crate) struct ExitUses {
    of_values: Lists<Value, User>,
    of_states: Lists<FrameState, User>,
}

impl ExitUses {
    pub fn new(function: &Function, tree: &DominatorTree) -> Self {
        let mut uses = Self {
            of_values: Lists::new(function.value_count()),
            of_states: Lists::new(function.state_count()),
        };
        for block in tree.preorder().iter().map(|&block| Block::from(block)) {
            for (at, &inst) in (0..).zip(&function[block].insts) {
                if let Some(exit) = &function[inst].exit {
                    let user = User::Exit(Spot { block, at });
                    uses.add_slots(function, exit.described(), user);
                    uses.add_state(function, exit.state, user);
                }
            }
        }
        uses
    }

    fn add_slots(&mut self, function: &Function, slots: impl Iterator<Item = Slot>, user: User) {
        for value in slots.filter_map(Slot::value) {
            if function.ty(value) == Type::Tagged {
                self.of_values.push(value, user);
            }
        }
    }

    fn add_state(&mut self, function: &Function, innermost: FrameState, mut user: User) {
        for state in function.frames(innermost) {
            let is_known = self.of_states.latest[state].is_some();
            self.of_states.push(state, user);
            if is_known {
                return;
            }
            user = User::State(state);
            self.add_slots(function, function[state].slots.iter().copied(), user);
        }
    }

    pub fn count(&self) -> usize {
        self.of_values.links.len() + self.of_states.links.len()
    }

    /// Appends the exits that have `value`.
    pub fn add_spots(
        &self,
        value: Value,
        spots: &mut Vec<Spot>,
        budget: &mut Budget,
    ) -> Result<(), OverBudget> {
        let mut seen = FxHashSet::default();
        let mut users: Vec<User> = self.of_values.get(value).collect();
        while let Some(user) = users.pop() {
            budget.spend(1)?;
            match user {
                User::Exit(spot) => spots.push(spot),
                User::State(state) => {
                    if seen.insert(state) {
                        users.extend(self.of_states.get(state));
                    }
                }
            }
        }
        Ok(())
    }
}
