//! The changes that one sweep of the analysis calls for, before they mean anything in the IR.

use crate::model::{Cause, FieldId, MadeId, Obj, PhiId, Val, Virtual};
use alloc::{vec, vec::Vec};
use core::ops::Range;
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::{DominatorTree, Edge, Frequencies};
use scuttle_traits::{BlockId, InstId, StateId, ValueId};
use smallvec::SmallVec;

/// Where an object is materialized.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    Before(BlockId, InstId),
    On(Edge),
}

impl Position {
    pub fn frequency(self, tree: &DominatorTree, frequencies: &Frequencies) -> f64 {
        match self {
            Self::Before(block, _) => frequencies.block(block),
            Self::On(edge) => frequencies.edge(tree, edge),
        }
    }
}

/// A materialization. Its content names no removed object.
#[derive(Debug)]
pub(crate) struct Made {
    pub object: Obj,
    pub position: Position,
    pub content: Virtual,
    pub cause: Cause,
    /// It is needed for its own sake, not for that of an object that holds it.
    pub is_root: bool,
}

/// A new block parameter.
#[derive(Debug)]
pub(crate) struct Phi {
    /// What it carries: a field or, without one, a materialized object.
    pub field: Option<FieldId>,
    /// One for each edge of its [`Join`].
    pub args: Vec<Val>,
}

/// A block with parameters, old or new, and the edges into it that can be taken.
#[derive(Debug)]
pub(crate) struct Join {
    pub block: BlockId,
    pub edges: SmallVec<[Edge; 2]>,
    pub phis: Range<usize>,
    /// An index into `edges`, the position of a parameter, and its new argument. Sorted.
    pub args: Vec<(usize, usize, Val)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateRef {
    Old(StateId),
    New(usize),
}

/// A copy of a frame state.
#[derive(Debug)]
pub(crate) struct NewState {
    pub like: StateId,
    pub parent: Option<StateRef>,
    /// In [`Edits::slots`].
    pub slots: Range<usize>,
}

#[derive(Debug)]
pub(crate) struct NewExit {
    pub inst: InstId,
    pub state: StateRef,
    /// What changes in the descriptions that it already has, in [`Edits::slots`].
    pub slots: Range<usize>,
    /// In [`Edits::described`].
    pub objects: Range<usize>,
}

#[derive(Debug, Default)]
pub(crate) struct Edits {
    /// In the order of the sweep.
    pub removed: Vec<(BlockId, InstId)>,
    pub dropped_params: Vec<ValueId>,
    pub replaced: Vec<(ValueId, Val)>,
    pub operands: Vec<(InstId, ValueId, Val)>,
    pub branches: Vec<Edge>,
    pub joins: Vec<Join>,
    pub phis: IndexVec<PhiId, Phi>,
    /// Those of one block are in its order.
    pub made: IndexVec<MadeId, Made>,
    /// Parents come first.
    pub states: Vec<NewState>,
    pub exits: Vec<NewExit>,
    /// Each range of these is sorted by value.
    pub slots: Vec<(ValueId, Val)>,
    pub described: Vec<(Obj, Virtual)>,
}

/// The new parameters and materializations that something reads.
#[derive(Debug)]
pub(crate) struct Needed {
    pub phis: IndexVec<PhiId, bool>,
    pub made: IndexVec<MadeId, bool>,
}

impl Edits {
    pub fn needed(&self) -> Needed {
        let mut needed = Needed {
            phis: index_vec![false; self.phis.len()],
            made: index_vec![false; self.made.len()],
        };
        let described = self
            .described
            .iter()
            .flat_map(|(_, content)| &content.fields);
        let roots = (self.replaced.iter().chain(&self.slots).map(|pair| pair.1))
            .chain(self.operands.iter().map(|edit| edit.2))
            .chain(
                self.joins
                    .iter()
                    .flat_map(|join| &join.args)
                    .map(|edit| edit.2),
            )
            .chain(described.map(|field| field.1));
        let mut work = Vec::new();
        for root in roots {
            work.push(root);
            while let Some(value) = work.pop() {
                match value {
                    Val::Phi(phi) if !core::mem::replace(&mut needed.phis[phi], true) => {
                        work.extend(&self.phis[phi].args);
                    }
                    Val::Made(made) if !core::mem::replace(&mut needed.made[made], true) => {
                        work.extend(self.made[made].content.fields.iter().map(|field| field.1));
                    }
                    _ => {}
                }
            }
        }
        needed
    }
}
