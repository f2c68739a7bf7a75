//! The edges and dominators of a graph that grows block by block.

use crate::{Block, Regions};
use cranelift_entity::SecondaryMap;

/// A position in the order of emission, counting the start of each block and each instruction. Of
/// two points that both dominate a third, the earlier dominates the later.
pub type Time = u32;

/// Which edges a block can still get when it is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// None: all of its edges are known.
    Closed,
    /// Back edges from blocks that it dominates. In objects that exist before the loop, the loop
    /// writes only these regions.
    Loop(Regions),
    /// Edges from anywhere.
    Irreducible,
}

#[derive(Clone, Copy)]
struct Node {
    parent: Block,
    /// An ancestor, chosen as in a skew-binary list, so that any other is O(log n) steps away.
    jump: Block,
    depth: u32,
    /// When it was entered. Zero until then.
    start: Time,
    /// Its latest incoming edge, counted from 1.
    last_edge: u32,
    is_open: bool,
}

struct Link {
    source: Block,
    index: u32,
    earlier: u32,
}

/// The most entries of the path that entering one block corrects.
const PATH_STEPS: usize = 32;

pub(super) struct Flow {
    nodes: SecondaryMap<Block, Node>,
    links: Vec<Link>,
    current: Block,
    /// The dominators of the current block by depth. Entries below `floor` are out of date.
    path: Vec<Block>,
    floor: usize,
}

impl Flow {
    /// A graph of only `entry`, which is the current block and starts at time 1.
    pub fn new(entry: Block, blocks: usize) -> Self {
        let mut nodes = SecondaryMap::with_default(Node {
            parent: entry,
            jump: entry,
            depth: 0,
            start: 0,
            last_edge: 0,
            is_open: false,
        });
        nodes.resize(blocks);
        nodes[entry].start = 1;
        Self {
            nodes,
            links: Vec::with_capacity(2 * blocks),
            current: entry,
            path: vec![entry],
            floor: 0,
        }
    }

    #[inline(always)]
    pub fn current(&self) -> Block {
        self.current
    }

    #[inline]
    pub fn start(&self, block: Block) -> Time {
        self.nodes[block].start
    }

    #[inline]
    pub fn is_entered(&self, block: Block) -> bool {
        self.start(block) != 0
    }

    /// Whether `block` has been entered, and can still get edges.
    #[inline]
    pub fn is_open(&self, block: Block) -> bool {
        self.nodes[block].is_open
    }

    /// Notes that `block` gets no further edge.
    pub fn close(&mut self, block: Block) {
        self.nodes[block].is_open = false;
    }

    /// Notes the edge `index` of the current block.
    #[inline]
    pub fn add_edge(&mut self, index: usize, target: Block) {
        let node = &mut self.nodes[target];
        self.links.push(Link {
            source: self.current,
            index: index as u32,
            earlier: node.last_edge,
        });
        node.last_edge = self.links.len() as u32;
    }

    /// The source and index of each edge into `block`, latest first.
    #[inline]
    pub fn incoming(&self, block: Block) -> impl Iterator<Item = (Block, usize)> + Clone {
        let mut next = self.nodes[block].last_edge;
        std::iter::from_fn(move || {
            let link = &self.links[next.checked_sub(1)? as usize];
            next = link.earlier;
            Some((link.source, link.index as usize))
        })
    }

    /// The deepest block that dominates the source of each edge into `block`, if it has any.
    pub fn dominator_of_sources(&self, block: Block) -> Option<Block> {
        let sources = self.incoming(block).map(|(source, _)| source);
        sources.reduce(|a, b| self.common_dominator(a, b))
    }

    /// Makes `block` current. `dominator` need not be the nearest one.
    pub fn enter(&mut self, block: Block, dominator: Block, start: Time, is_open: bool) {
        let parent = self.nodes[dominator];
        let above = self.nodes[parent.jump];
        let spans_match = parent.depth - above.depth == above.depth - self.nodes[above.jump].depth;
        let node = &mut self.nodes[block];
        node.parent = dominator;
        node.jump = if spans_match { above.jump } else { dominator };
        node.depth = parent.depth + 1;
        node.start = start;
        node.is_open = is_open;
        self.current = block;
        self.correct_path(parent.depth as usize + 1);
    }

    fn correct_path(&mut self, mut depth: usize) {
        let trusted = self.floor..self.path.len();
        let mut block = self.current;
        self.path.resize(depth + 1, block);
        for _ in 0..PATH_STEPS {
            if trusted.contains(&depth) && self.path[depth] == block {
                return;
            }
            self.path[depth] = block;
            if depth == 0 {
                self.floor = 0;
                return;
            }
            block = self.nodes[block].parent;
            depth -= 1;
        }
        self.floor = depth + 1;
    }

    /// Whether `a` dominates `b`. Both have been entered.
    #[inline(always)]
    pub fn dominates(&self, a: Block, b: Block) -> bool {
        if a == b {
            return true;
        }
        let depth = self.nodes[a].depth;
        if b == self.current && depth as usize >= self.floor {
            return self.path.get(depth as usize) == Some(&a);
        }
        self.ancestor(b, depth) == a
    }

    /// The dominator of `block` that is at `depth`, or `block` if that is no deeper.
    fn ancestor(&self, mut block: Block, depth: u32) -> Block {
        loop {
            let node = &self.nodes[block];
            if node.depth <= depth {
                return block;
            }
            let overshoots = self.nodes[node.jump].depth < depth;
            block = if overshoots { node.parent } else { node.jump };
        }
    }

    fn common_dominator(&self, a: Block, b: Block) -> Block {
        let depth = self.nodes[a].depth.min(self.nodes[b].depth);
        let (mut a, mut b) = (self.ancestor(a, depth), self.ancestor(b, depth));
        while a != b {
            let (left, right) = (&self.nodes[a], &self.nodes[b]);
            (a, b) = if left.jump == right.jump {
                (left.parent, right.parent)
            } else {
                (left.jump, right.jump)
            };
        }
        a
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two long chains that grow in turn, so that the path is too far off to be corrected.
    #[test]
    fn dominance_is_exact_in_any_order() {
        const BLOCKS: u32 = 200;
        let block = Block::from_u32;
        let mut flow = Flow::new(block(0), 0);
        for new in 1..BLOCKS {
            flow.enter(block(new), block(new.saturating_sub(2)), new + 1, false);
            for old in 0..=new {
                let is_above = old == 0 || old % 2 == new % 2;
                assert_eq!(flow.dominates(block(old), block(new)), is_above);
                let common = if is_above { old } else { 0 };
                assert_eq!(flow.common_dominator(block(old), block(new)), block(common));
            }
        }
    }
}
