//! The height of the frame and the live slots at each operation.

use super::{
    description::{Bytecode, Described, Fact},
    slot_set::{self, SlotSet},
};
use crate::failure::Failure;

/// The most operations times slots that are analysed. It bounds the live sets at 64 MiB.
const MAX_CELLS: usize = 1 << 29;

pub(crate) struct Flow {
    code: Bytecode,
    /// How many slots the frame has before each operation that can be reached.
    heights: Vec<Option<u32>>,
    highest: usize,
    /// Whether any operation pops or pushes.
    has_stack: bool,
    /// The words of a [`SlotSet`] for each operation.
    live: Vec<u64>,
}

impl Flow {
    pub fn new(code: Bytecode) -> Result<Self, Failure> {
        let mut flow = Self {
            heights: vec![None; code.operations.len()],
            highest: code.slots,
            has_stack: (code.operations.iter()).any(|it| it.pops + it.pushes > 0),
            live: Vec::new(),
            code,
        };
        let reached = flow.find_heights()?;
        flow.find_liveness(&reached);
        Ok(flow)
    }

    /// Checks the description, and gives the operations that can be reached in postorder.
    fn find_heights(&mut self) -> Result<Vec<usize>, Failure> {
        let mut postorder = Vec::new();
        self.reach(0, 0, self.code.slots)?;
        let mut stack = vec![(0, false)];
        while let Some((position, is_expanded)) = stack.pop() {
            if is_expanded {
                postorder.push(position);
                continue;
            }
            stack.push((position, true));
            self.check_slots(position)?;
            let base = self.base(position);
            let edges = self.edges(position);
            let edges = edges.map(|(target, pushes)| (target, base.saturating_add(pushes)));
            let edges: smallvec::SmallVec<[_; 2]> = edges.chain(self.handlers(position)).collect();
            for (target, height) in edges {
                if self.reach(position, target, height)? {
                    stack.push((target, false));
                }
            }
        }
        Ok(postorder)
    }

    /// Notes an edge, and tells whether it is the first to its target.
    fn reach(&mut self, from: usize, target: usize, height: usize) -> Result<bool, Failure> {
        let wrong = |problem| Err(Failure::misuse(from, problem));
        if height.max(64).saturating_mul(self.len()) > MAX_CELLS {
            return Err(Failure::Declined("too many ops"));
        }
        self.highest = self.highest.max(height);
        match self.heights.get_mut(target) {
            None => wrong(format!("it goes on at {target}, past the last operation")),
            Some(Some(known)) if *known as usize != height => wrong(format!(
                "it reaches {target} with {height} slots, and another path with {known}"
            )),
            Some(known) => Ok(known.replace(height as u32).is_none()),
        }
    }

    fn check_slots(&self, position: usize) -> Result<(), Failure> {
        let height = self.height(position);
        let mut needed = self.operation(position).pops;
        for fact in self.code.facts(position) {
            match fact {
                Fact::Read(slot) | Fact::Write(slot) => needed = needed.max(slot.saturating_add(1)),
                Fact::Keep(slots) => needed = needed.max(slots.end),
                Fact::Jump(..) | Fact::Handler(..) => {}
            }
        }
        if needed > height {
            let problem = format!("it is described as using {needed} slots of {height}");
            return Err(Failure::misuse(position, problem));
        }
        Ok(())
    }

    /// Going back over an operation only when a successor has changed keeps this near linear.
    fn find_liveness(&mut self, postorder: &[usize]) {
        let words = self.words();
        self.live = vec![0; words * self.len()];
        let mut edges = Vec::with_capacity(postorder.len());
        for &from in postorder {
            let handlers = self.handlers(from).map(|(handler, _)| handler);
            edges.extend(self.successors(from).chain(handlers).map(|to| (to, from)));
        }
        edges.sort_unstable();
        let mut is_queued = vec![true; self.len()];
        let mut queue: Vec<usize> = postorder.iter().rev().copied().collect();
        while let Some(position) = queue.pop() {
            is_queued[position] = false;
            let mut live = self.live_across(position);
            live.include(self.inputs(position).words());
            let row = &mut self.live[position * words..][..words];
            if row == live.words() {
                continue;
            }
            row.copy_from_slice(live.words());
            let first = edges.partition_point(|&(to, _)| to < position);
            for &(_, from) in edges[first..].iter().take_while(|edge| edge.0 == position) {
                if !std::mem::replace(&mut is_queued[from], true) {
                    queue.push(from);
                }
            }
        }
    }

    pub fn len(&self) -> usize {
        self.code.operations.len()
    }

    /// The most slots that the frame ever has.
    pub fn highest(&self) -> usize {
        self.highest
    }

    pub fn has_stack(&self) -> bool {
        self.has_stack
    }

    fn words(&self) -> usize {
        self.highest.div_ceil(64)
    }

    pub fn no_slots(&self) -> SlotSet {
        SlotSet::empty(self.words())
    }

    pub fn operation(&self, position: usize) -> &Described {
        &self.code.operations[position]
    }

    pub fn is_reached(&self, position: usize) -> bool {
        self.heights.get(position).is_some_and(Option::is_some)
    }

    /// How many slots the frame has before the operation.
    pub fn height(&self, position: usize) -> usize {
        self.heights[position].expect("the operation is reached") as usize
    }

    /// How many it has once the operation has popped.
    pub fn base(&self, position: usize) -> usize {
        self.height(position) - self.operation(position).pops
    }

    /// Each successor, with how many values are pushed on the way to it.
    fn edges(&self, position: usize) -> impl Iterator<Item = (usize, usize)> {
        let operation = self.operation(position);
        let next = (position + 1, operation.pushes);
        let jumps = self
            .code
            .facts(position)
            .iter()
            .filter_map(|fact| match *fact {
                Fact::Jump(target, pushes) => Some((target, pushes.unwrap_or(operation.pushes))),
                _ => None,
            });
        operation
            .falls_through
            .then_some(next)
            .into_iter()
            .chain(jumps)
    }

    pub fn successors(&self, position: usize) -> impl Iterator<Item = usize> {
        self.edges(position).map(|(target, _)| target)
    }

    /// Where the interpreter may go on if the operation fails, and with how many slots.
    pub fn handlers(&self, position: usize) -> impl Iterator<Item = (usize, usize)> {
        let facts = self.code.facts(position).iter();
        facts.filter_map(|fact| match *fact {
            Fact::Handler(handler, slots) => Some((handler, slots)),
            _ => None,
        })
    }

    /// Whether the operation has any way on but to the next.
    pub fn ends_block(&self, position: usize) -> bool {
        let mut facts = self.code.facts(position).iter();
        !self.operation(position).falls_through || facts.any(|it| matches!(it, Fact::Jump(..)))
    }

    /// The slots that it is described as writing, those that it pushes left out.
    pub fn writes(&self, position: usize) -> impl Iterator<Item = usize> {
        self.code
            .facts(position)
            .iter()
            .filter_map(|fact| match *fact {
                Fact::Write(slot) => Some(slot),
                _ => None,
            })
    }

    pub fn may_write(&self, position: usize, slot: usize) -> bool {
        slot >= self.base(position) || self.writes(position).any(|it| it == slot)
    }

    /// The slots that the interpreter needs in order to run this one operation.
    pub fn inputs(&self, position: usize) -> SlotSet {
        let mut inputs = self.no_slots();
        inputs.insert(self.base(position)..self.height(position));
        for fact in self.code.facts(position) {
            match fact {
                &Fact::Read(slot) => inputs.insert(slot..slot + 1),
                Fact::Keep(slots) => inputs.insert(slots.clone()),
                Fact::Write(_) | Fact::Jump(..) | Fact::Handler(..) => {}
            }
        }
        inputs
    }

    fn row(&self, position: usize) -> &[u64] {
        &self.live[position * self.words()..][..self.words()]
    }

    /// Whether `slot` may be read, from the operation on, before it is written.
    pub fn is_live(&self, position: usize, slot: usize) -> bool {
        slot_set::contains(self.row(position), slot)
    }

    pub fn live_before(&self, position: usize) -> SlotSet {
        SlotSet::from_words(self.row(position))
    }

    /// The slots that are live while the operation waits for a call.
    pub fn live_across(&self, position: usize) -> SlotSet {
        let mut live = self.no_slots();
        for next in self.successors(position) {
            live.include(self.row(next));
        }
        for slot in self.writes(position) {
            live.remove(slot..slot + 1);
        }
        for fact in self.code.facts(position) {
            match fact {
                Fact::Keep(slots) => live.insert(slots.clone()),
                &Fact::Handler(handler, _) => live.include(self.row(handler)),
                Fact::Read(_) | Fact::Write(_) | Fact::Jump(..) => {}
            }
        }
        live.truncate(self.base(position));
        live
    }
}
