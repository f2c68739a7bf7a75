//! Analyses of the control-flow graph, which passes share for as long as it stays the same.

use crate::Function;
use scuttle_dominance::{DominatorTree, Frequencies, LoopForest};
use std::cell::OnceCell;

/// Each analysis is made when it is first asked for, so every call must name the same graph.
#[derive(Clone, Debug, Default)]
pub struct Analyses {
    tree: OnceCell<DominatorTree>,
    loops: OnceCell<LoopForest>,
    frequencies: OnceCell<Frequencies>,
}

impl Analyses {
    /// The dominator tree.
    pub fn tree(&self, function: &Function) -> &DominatorTree {
        self.tree.get_or_init(|| DominatorTree::new(function))
    }

    /// The loops.
    pub fn loops(&self, function: &Function) -> &LoopForest {
        self.loops
            .get_or_init(|| LoopForest::new(self.tree(function)))
    }

    /// Whether there is a loop. That is cheaper to tell than which there are.
    pub fn has_loops(&self, function: &Function) -> bool {
        let tree = self.tree(function);
        tree.preorder().iter().any(|&block| tree.is_header(block))
    }

    /// How often each block and edge runs in one call, by the edges' weights.
    pub fn frequencies(&self, function: &Function) -> &Frequencies {
        self.frequencies
            .get_or_init(|| function.frequencies(self.tree(function), self.loops(function)))
    }
}
