//! Questions about the control-flow graph.

use crate::{Block, Edge, Function, Op, Value};
use scuttle_dominance::{DominatorTree, Frequencies, LoopForest};

/// The reachable blocks of a function and the edges into each, as they were when it was made. It
/// is for passes that need no dominators.
#[derive(Clone, Debug)]
pub struct Cfg {
    order: Vec<Block>,
    starts: Vec<u32>,
    incoming: Vec<(Block, usize)>,
}

impl Function {
    /// The reachable blocks in reverse postorder, so each comes after its dominators. A block's
    /// first successor comes before its second where the order allows.
    pub fn reverse_postorder(&self) -> Vec<Block> {
        let mut seen = vec![false; self.block_count()];
        let mut order = Vec::with_capacity(seen.len());
        let mut stack = vec![(self.entry(), self[self.entry()].edges.iter())];
        seen[self.entry().index()] = true;
        while let Some((block, edges)) = stack.last_mut() {
            match edges.rfind(|edge| !seen[edge.target.index()]) {
                Some(edge) => {
                    seen[edge.target.index()] = true;
                    stack.push((edge.target, self[edge.target].edges.iter()));
                }
                None => {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// The edge that a dominator tree of this function knows as `edge`.
    #[inline]
    pub fn edge(&self, edge: scuttle_dominance::Edge) -> &Edge {
        &self[Block::from(edge.from)].edges[edge.index as usize]
    }

    /// How often each block and edge runs in one call, by the edges' weights.
    pub fn frequencies(&self, tree: &DominatorTree, loops: &LoopForest) -> Frequencies {
        Frequencies::new(tree, loops, |edge| self.edge(edge).weight)
    }

    /// If the only edge into `block` is a branch's, the condition and what that is along it.
    #[inline]
    pub fn entry_condition(&self, tree: &DominatorTree, block: Block) -> Option<(Value, bool)> {
        let [edge] = tree.incoming(block.into()) else {
            return None;
        };
        self.edge_condition(edge.from.into(), edge.index as usize)
    }

    /// If `block` ends in a branch, its condition and what that is along the edge `index`.
    #[inline]
    pub fn edge_condition(&self, block: Block, index: usize) -> Option<(Value, bool)> {
        let data = &self[self.terminator(block)];
        (matches!(data.op, Op::Branch)).then(|| (data.args[0], index == 0))
    }
}

impl Cfg {
    /// The graph of `function`.
    pub fn new(function: &Function) -> Self {
        let order = function.reverse_postorder();
        let mut starts = vec![0; function.block_count() + 1];
        for edge in order.iter().flat_map(|&block| &function[block].edges) {
            starts[edge.target.index()] += 1;
        }
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut incoming = vec![(function.entry(), 0); total as usize];
        for &block in order.iter().rev() {
            for (index, edge) in function[block].edges.iter().enumerate().rev() {
                let start = &mut starts[edge.target.index()];
                *start -= 1;
                incoming[*start as usize] = (block, index);
            }
        }
        Self {
            order,
            starts,
            incoming,
        }
    }

    /// The reachable blocks in reverse postorder.
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// Each edge into `block` from a reachable block: its source and its index there.
    pub fn incoming(&self, block: Block) -> &[(Block, usize)] {
        &self.incoming[self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize]
    }
}
