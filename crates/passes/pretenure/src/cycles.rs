//! Groups the merges that feed each other, as those of a loop do.
//!
//! The merges of a group give the same objects, so they are old when every input from outside the
//! group is. The groups are strongly connected components, found by Gabow's path-based search.

use crate::graph::{Graph, Source};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::ValueId;

index_vec::define_index_type! {
    pub(crate) struct Group = u32;
}

pub(crate) struct Cycles {
    marks: IndexVec<ValueId, Mark>,
    /// The merges, group by group.
    members: Vec<ValueId>,
    /// Where each group ends in `members`.
    ends: IndexVec<Group, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    New,
    /// It is at this position among the merges that have no group yet.
    Open(u32),
    Done(Group),
}

#[derive(Default)]
struct Search {
    /// The merges being visited, and how many inputs of each have been tried.
    stack: Vec<(ValueId, usize)>,
    open: Vec<ValueId>,
    /// Where in `open` each part starts that may yet be a group of its own.
    boundaries: Vec<u32>,
}

impl Cycles {
    pub fn new(graph: &Graph) -> Self {
        let mut cycles = Self {
            marks: index_vec![Mark::New; graph.sources.len()],
            members: Vec::new(),
            ends: IndexVec::new(),
        };
        let mut search = Search::default();
        for start in graph.sources.indices() {
            cycles.reach(graph, start, &mut search);
            while let Some((merge, tried)) = search.stack.pop() {
                if let Some(&input) = graph.inputs.of(merge).get(tried) {
                    search.stack.push((merge, tried + 1));
                    cycles.reach(graph, input, &mut search);
                } else {
                    cycles.leave(merge, &mut search);
                }
            }
        }
        cycles
    }

    fn reach(&mut self, graph: &Graph, value: ValueId, search: &mut Search) {
        match self.marks[value] {
            Mark::New if graph.sources[value] == Source::Merge => {
                let position = search.open.len() as u32;
                self.marks[value] = Mark::Open(position);
                search.open.push(value);
                search.boundaries.push(position);
                search.stack.push((value, 0));
            }
            Mark::Open(position) => {
                while search.boundaries.last() > Some(&position) {
                    search.boundaries.pop();
                }
            }
            Mark::New | Mark::Done(_) => {}
        }
    }

    fn leave(&mut self, merge: ValueId, search: &mut Search) {
        let is_own = |&last: &u32| self.marks[merge] == Mark::Open(last);
        if let Some(start) = search.boundaries.last().copied().filter(is_own) {
            search.boundaries.pop();
            for member in search.open.drain(start as usize..) {
                self.marks[member] = Mark::Done(self.ends.next_idx());
                self.members.push(member);
            }
            self.ends.push(self.members.len() as u32);
        }
    }

    pub fn groups(&self) -> impl Iterator<Item = Group> + use<> {
        (0..self.ends.len()).map(Group::new)
    }

    /// The group of `value`, if it is a merge.
    pub fn group(&self, value: ValueId) -> Option<Group> {
        match self.marks[value] {
            Mark::Done(group) => Some(group),
            _ => None,
        }
    }

    pub fn members(&self, group: Group) -> &[ValueId] {
        let before = group.index().checked_sub(1);
        let start = before.map_or(0, |before| self.ends[before]);
        &self.members[start as usize..self.ends[group] as usize]
    }
}
