//! What lies on the paths from a block down to one that it dominates.
//!
//! Such a path passes each block of the dominator tree in between, and between two of those only
//! blocks that the upper one dominates. So a summary for each edge of the tree is exact, and
//! summaries over skew-binary jumps answer for any distance in O(log n) steps.

use crate::listing::{Clobbers, Line, Listing};
use alloc::vec;
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::LoopId;
use scuttle_traits::BlockId;

pub(crate) struct Paths {
    steps: IndexVec<BlockId, Step>,
}

#[derive(Clone, Copy)]
struct Step {
    parent: BlockId,
    jump: BlockId,
    depth: u32,
    /// What can run after the immediate dominator and before this block.
    approach: Clobbers,
    /// This block with its approach.
    own: Summary,
    /// This block and its dominators below `jump`, with their approaches.
    leap: Summary,
}

#[derive(Clone, Copy)]
struct Summary {
    clobbers: Clobbers,
    /// The earliest line at which the innermost loop of one of the blocks starts; zero for none.
    loop_start: Line,
}

impl Summary {
    fn join(self, other: Self) -> Self {
        Self {
            clobbers: self.clobbers | other.clobbers,
            loop_start: self.loop_start.min(other.loop_start),
        }
    }
}

impl Paths {
    pub fn new(listing: &Listing) -> Self {
        let (tree, loops) = (&listing.tree, &listing.loops);
        let entry = loops.order()[0];
        let nothing = Summary {
            clobbers: Clobbers::NONE,
            loop_start: Line::new(0),
        };
        let root = Step {
            parent: entry,
            jump: entry,
            depth: 0,
            approach: Clobbers::NONE,
            own: nothing,
            leap: nothing,
        };
        let mut paths = Self {
            steps: index_vec![root; tree.block_bound()],
        };
        let repeated = loop_clobbers(listing);
        for &block in &loops.order()[1..] {
            let parent = tree.immediate_dominator(block).expect("not the entry");
            let own_loop = loops.headed_by(block);
            let mut approach = own_loop.map_or(Clobbers::NONE, |id| repeated[id]);
            for from in tree.predecessors(block) {
                if !tree.is_back_edge(from, block) {
                    approach = approach | paths.through(parent, from);
                }
            }
            let header = loops.innermost(block).map_or(entry, |id| loops.header(id));
            let own = Summary {
                clobbers: approach | listing.extents[block].clobbers,
                loop_start: listing.extents[header].first,
            };
            paths.steps[block] = paths.step_below(parent, approach, own);
        }
        paths
    }

    fn step_below(&self, parent: BlockId, approach: Clobbers, own: Summary) -> Step {
        let above = &self.steps[parent];
        let far = &self.steps[above.jump];
        let is_long = above.depth - far.depth == far.depth - self.steps[far.jump].depth;
        let (jump, leap) = if is_long && above.depth > 0 {
            (far.jump, own.join(above.leap).join(far.leap))
        } else {
            (parent, own)
        };
        Step {
            parent,
            jump,
            depth: above.depth + 1,
            approach,
            own,
            leap,
        }
    }

    /// Cuts the way from `to` up to its dominator `from` into single blocks and leaps, and gives
    /// the lowest block of each piece, whether it is a leap, and what it clobbers.
    fn pieces(
        &self,
        from: BlockId,
        mut to: BlockId,
    ) -> impl Iterator<Item = (BlockId, bool, Clobbers)> {
        let top = self.steps[from].depth;
        core::iter::from_fn(move || {
            let (block, step) = (to, &self.steps[to]);
            let is_leap = self.steps[step.jump].depth >= top;
            let (next, summary) = match is_leap {
                true => (step.jump, step.leap),
                false => (step.parent, step.own),
            };
            to = next;
            (step.depth > top).then_some((block, is_leap, summary.clobbers))
        })
    }

    /// What can run after the end of `from`, up to the end of `to`.
    pub fn through(&self, from: BlockId, to: BlockId) -> Clobbers {
        let pieces = self.pieces(from, to);
        pieces.fold(Clobbers::NONE, |all, (_, _, clobbers)| all | clobbers)
    }

    /// What can run after the end of `from`, up to the start of `to`, which is another block.
    pub fn until(&self, from: BlockId, to: BlockId) -> Clobbers {
        self.through(from, self.steps[to].parent) | self.steps[to].approach
    }

    /// The deepest block from `from` down to `to` whose start is reached before anything that an
    /// instruction `fears`, or nothing if that holds even for the end of `to`.
    pub fn limit(&self, from: BlockId, to: BlockId, fears: Clobbers) -> Option<BlockId> {
        let pieces = self.pieces(from, to);
        let (mut block, is_leap, _) = pieces.filter(|piece| piece.2.intersects(fears)).last()?;
        // A long leap is made of its own block and two shorter leaps.
        while is_leap && self.steps[block].jump != self.steps[block].parent {
            let parent = self.steps[block].parent;
            let is_feared = |&part: &BlockId| self.steps[part].leap.clobbers.intersects(fears);
            match [self.steps[parent].jump, parent]
                .into_iter()
                .find(is_feared)
            {
                Some(part) => block = part,
                None => break,
            }
        }
        let step = &self.steps[block];
        Some(match step.approach.intersects(fears) {
            true => step.parent,
            false => block,
        })
    }

    /// The deepest dominator of `to` that is in no loop which starts after `line`. That line must
    /// be in a dominator of `to`, so the result is in no loop but those that hold the line.
    pub fn outside_later_loops(&self, line: Line, mut to: BlockId) -> BlockId {
        while self.steps[to].own.loop_start > line {
            let step = &self.steps[to];
            to = match step.leap.loop_start > line {
                true => step.jump,
                false => step.parent,
            };
        }
        to
    }
}

/// What can run between two runs of each loop's header. An irreducible loop can be reached around
/// its header by paths that no summary covers, so it answers for the whole function.
fn loop_clobbers(listing: &Listing) -> IndexVec<LoopId, Clobbers> {
    let loops = &listing.loops;
    let mut clobbers = index_vec![Clobbers::NONE; loops.len()];
    let mut anywhere = Clobbers::NONE;
    for &block in loops.order() {
        let own = listing.extents[block].clobbers;
        anywhere = anywhere | own;
        if let Some(id) = loops.innermost(block) {
            clobbers[id] = clobbers[id] | own;
        }
    }
    for id in loops.loops().rev() {
        if let Some(parent) = loops.parent(id) {
            clobbers[parent] = clobbers[parent] | clobbers[id];
        }
    }
    for id in loops.loops().filter(|&id| !loops.is_reducible(id)) {
        clobbers[id] = anywhere;
    }
    clobbers
}
