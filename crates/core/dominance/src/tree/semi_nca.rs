//! The Semi-NCA algorithm (Georgiadis, "Linear-Time Algorithms for Dominators and Related
//! Problems", 2005).
//!
//! Its second phase climbs the tree built so far, which is quadratic on a ladder. Climbing by
//! skew-binary jump pointers (Myers, 1983) bounds each climb by O(log V).

use super::rows::{Edge, Node};
use alloc::vec::Vec;
use scuttle_traits::BlockId;

/// A block as the depth-first search found it. All numbers are positions in that order.
#[derive(Clone, Copy, Debug)]
pub(super) struct Visit {
    pub block: BlockId,
    pub parent: u32,
    /// `parent` or, after path compression, one of its ancestors.
    ancestor: u32,
    /// The least semidominator on the path from here up to, but without, `ancestor`.
    least: u32,
    semidominator: u32,
}

impl Visit {
    #[inline]
    pub fn new(block: BlockId, parent: u32) -> Self {
        Self {
            block,
            parent,
            ancestor: parent,
            least: parent,
            semidominator: parent,
        }
    }
}

pub(super) fn find_semidominators(
    visits: &mut [Visit],
    nodes: &[Node],
    incoming: &[Edge],
    path: &mut Vec<u32>,
) {
    for current in (1..visits.len()).rev() {
        let edges = nodes[visits[current].block.index()].incoming;
        if edges.len == 1 {
            continue;
        }
        let mut least = visits[current].parent;
        for edge in &incoming[edges.range()] {
            let from = nodes[edge.from.index()].visited - 1;
            least = least.min(if from <= current as u32 {
                from
            } else {
                least_on_path(visits, from, current as u32, path)
            });
        }
        visits[current].semidominator = least;
        visits[current].least = least;
    }
}

/// The least semidominator among `start` and those of its ancestors that come after `limit`.
#[inline]
fn least_on_path(visits: &mut [Visit], start: u32, limit: u32, path: &mut Vec<u32>) -> u32 {
    let mut top = start;
    while visits[top as usize].ancestor > limit {
        path.push(top);
        top = visits[top as usize].ancestor;
    }
    let Visit {
        ancestor,
        mut least,
        ..
    } = visits[top as usize];
    while let Some(below) = path.pop() {
        let below = &mut visits[below as usize];
        least = least.min(below.least);
        below.least = least;
        below.ancestor = ancestor;
    }
    least
}

/// A block's immediate dominator is the deepest dominator of its parent in the search that does
/// not come after its semidominator.
pub(super) fn find_dominators(visits: &[Visit], nodes: &mut [Node]) {
    let entry = visits[0].block;
    nodes[entry.index()].parent = entry;
    nodes[entry.index()].jump = entry;
    for visit in &visits[1..] {
        let too_deep = |block: BlockId| nodes[block.index()].visited > visit.semidominator + 1;
        let mut parent = visits[visit.parent as usize].block;
        while too_deep(parent) {
            let node = &nodes[parent.index()];
            parent = if too_deep(node.jump) {
                node.jump
            } else {
                node.parent
            };
        }
        let above = &nodes[parent.index()];
        let far = &nodes[above.jump.index()];
        let equal_spans = above.depth - far.depth == far.depth - nodes[far.jump.index()].depth;
        let jump = if equal_spans { far.jump } else { parent };
        let depth = above.depth + 1;
        let node = &mut nodes[visit.block.index()];
        (node.parent, node.jump, node.depth) = (parent, jump, depth);
    }
}
