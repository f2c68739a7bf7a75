//! Whether a value is still needed when a block starts.
//!
//! Only references to objects that differ at a merge are asked about, so a value's live range is
//! found on the first question. A range that is too costly to find is taken to be every block
//! that the definition dominates, which can only make an object real sooner.

use crate::{
    Ir,
    model::{Map, Set},
};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::DominatorTree;
use scuttle_traits::{BlockId, StateId, ValueId};

/// The steps that any value's search may take before it draws on the shared allowance.
const FREE_STEPS: usize = 32;
/// The shared allowance, for each use and block of the function.
const SHARED_STEPS: usize = 16;

/// What needs a value or a frame state.
#[derive(Clone, Copy)]
enum User {
    Block(BlockId),
    State(StateId),
    /// An edge from this block passes the value to this parameter.
    Edge(BlockId, ValueId),
}

/// For each key, a list in one shared vector.
struct Lists<T> {
    last: Vec<Option<u32>>,
    links: Vec<(T, Option<u32>)>,
}

impl<T: Copy> Lists<T> {
    fn new(keys: usize) -> Self {
        Self {
            last: vec![None; keys],
            links: Vec::new(),
        }
    }

    fn push(&mut self, key: usize, item: T) {
        let previous = self.last[key].replace(self.links.len() as u32);
        self.links.push((item, previous));
    }

    fn get(&self, key: usize) -> impl Iterator<Item = T> {
        let link = |at: Option<u32>| at.map(|at| self.links[at as usize]);
        core::iter::successors(link(self.last[key]), move |&(_, next)| link(next))
            .map(|(item, _)| item)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Range {
    Exact,
    Dominated,
}

pub(crate) struct Liveness {
    value_users: Lists<User>,
    state_users: Lists<User>,
    homes: IndexVec<ValueId, Option<BlockId>>,
    /// Something but a chain of unused parameters reads the value.
    used: IndexVec<ValueId, bool>,
    ranges: Map<ValueId, Range>,
    live_in: Set<(ValueId, BlockId)>,
    seen_states: IndexVec<StateId, Option<ValueId>>,
    allowance: usize,
}

impl Liveness {
    pub fn new(ir: &impl Ir, tree: &DominatorTree) -> Self {
        let mut this = Self {
            value_users: Lists::new(ir.value_bound()),
            state_users: Lists::new(ir.state_bound()),
            homes: index_vec![None; ir.value_bound()],
            used: index_vec![false; ir.value_bound()],
            ranges: Map::default(),
            live_in: Set::default(),
            seen_states: index_vec![None; ir.state_bound()],
            allowance: 0,
        };
        let mut sources = Lists::new(ir.value_bound());
        for &block in tree.preorder() {
            this.scan(ir, block);
            for (edge, &target) in tree.successors(block).iter().enumerate() {
                for (arg, param) in ir.edge_args(block, edge).zip(ir.params(target)) {
                    this.value_users.push(arg.index(), User::Edge(block, param));
                    sources.push(param.index(), arg);
                }
            }
        }
        let params = tree.preorder().iter().flat_map(|&block| ir.params(block));
        let mut work: Vec<_> = params.filter(|&param| this.used[param]).collect();
        while let Some(param) = work.pop() {
            let args = sources.get(param.index());
            work.extend(args.filter(|&arg| !core::mem::replace(&mut this.used[arg], true)));
        }
        this.allowance = SHARED_STEPS * (this.value_users.links.len() + tree.preorder().len());
        this
    }

    fn scan(&mut self, ir: &impl Ir, block: BlockId) {
        for param in ir.params(block) {
            self.homes[param] = Some(block);
        }
        let mut previous = None;
        for inst in ir.insts(block) {
            for value in ir.operands(inst).chain(ir.described_values(inst)) {
                self.used[value] = true;
                if self.homes[value].is_some_and(|home| home != block) {
                    self.value_users.push(value.index(), User::Block(block));
                }
            }
            for result in ir.results(inst) {
                self.homes[result] = Some(block);
            }
            let is_another = |&state: &StateId| previous.replace(state) != Some(state);
            if let Some(state) = ir.exit_state(inst).filter(is_another) {
                self.scan_state(ir, state, User::Block(block));
            }
        }
    }

    fn scan_state(&mut self, ir: &impl Ir, mut state: StateId, mut user: User) {
        loop {
            let is_new = self.state_users.last[state.index()].is_none();
            self.state_users.push(state.index(), user);
            if !is_new {
                return;
            }
            user = User::State(state);
            for value in ir.state_values(state) {
                self.used[value] = true;
                self.value_users.push(value.index(), user);
            }
            match ir.parent_state(state) {
                Some(parent) => state = parent,
                None => return,
            }
        }
    }

    pub fn is_used(&self, value: ValueId) -> bool {
        self.used[value]
    }

    /// Whether `value` may be read after `block` starts, before it is defined again.
    pub fn is_live_in(&mut self, tree: &DominatorTree, value: ValueId, block: BlockId) -> bool {
        let home = self.homes[value].expect("references are defined in reachable blocks");
        if self.value_users.last[value.index()].is_none() || !tree.strictly_dominates(home, block) {
            return false;
        }
        let range = match self.ranges.get(&value) {
            Some(&range) => range,
            None => {
                let range = self.search(tree, value, home);
                self.ranges.insert(value, range);
                range
            }
        };
        range == Range::Dominated || self.live_in.contains(&(value, block))
    }

    fn search(&mut self, tree: &DominatorTree, value: ValueId, home: BlockId) -> Range {
        let mut work: Vec<User> = self.value_users.get(value.index()).collect();
        let mut free = FREE_STEPS + work.len();
        while let Some(user) = work.pop() {
            let before = work.len();
            match user {
                User::Edge(_, param) if !self.used[param] => {}
                User::Block(block) | User::Edge(block, _) => {
                    if block != home && self.live_in.insert((value, block)) {
                        work.extend(tree.predecessors(block).map(User::Block));
                    }
                }
                User::State(state) => {
                    if self.seen_states[state].replace(value) != Some(value) {
                        work.extend(self.state_users.get(state.index()));
                    }
                }
            }
            let steps = work.len() - before;
            let shared = steps.saturating_sub(free);
            free = free.saturating_sub(steps);
            if shared > self.allowance {
                self.allowance = 0;
                return Range::Dominated;
            }
            self.allowance -= shared;
        }
        Range::Exact
    }
}
