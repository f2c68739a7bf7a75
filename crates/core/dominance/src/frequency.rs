//! Block frequencies from edge weights.
//!
//! One sweep in loop order finds how often each block runs for one run of its loop's header. When
//! a loop ends, the flow along its back edges gives its trip count, and the loop is linked to its
//! parent with the factor that converts between the two. Path compression over those links keeps
//! an edge that leaves many loops at once cheap.

use crate::{DominatorTree, Edge, LoopForest, LoopId};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::BlockId;

/// An edge of weight zero is rare, not impossible: what lies behind it keeps its proportions.
const ZERO_WEIGHT: f64 = 1.0 / 4096.0;
/// The trip count of a loop that never ends.
const MAX_TRIPS: f64 = 1e12;
/// Frequencies stay within this factor of one, so that no product of two leaves the normal range.
const RANGE: f64 = 1e150;

/// An estimate of how often each block and edge runs in one call of the function.
///
/// It is exact for reducible graphs whose branches are independent. Flow that enters an
/// irreducible loop at the side is counted at the header. Figures saturate at 10<sup>±150</sup>.
///
#[doc = example!(
    "&[&[1, 2], &[3], &[3], &[]]",
    "let weight = |edge: Edge| if edge.index == 0 { 3 } else { 1 };",
    "let frequencies = Frequencies::new(&tree, &LoopForest::new(&tree), weight);",
    "assert_eq!([1, 2, 3].map(|it| frequencies.block(b(it))), [0.75, 0.25, 1.0]);",
)]
#[derive(Clone, Debug)]
pub struct Frequencies {
    blocks: IndexVec<BlockId, f64>,
    /// By edge number.
    probabilities: Vec<f64>,
}

impl Frequencies {
    /// Estimates from each edge's `weight`, which is relative to its block's other edges.
    pub fn new(tree: &DominatorTree, loops: &LoopForest, weight: impl FnMut(Edge) -> u32) -> Self {
        let frequencies = Self {
            blocks: index_vec![0.0; tree.block_bound()],
            probabilities: probabilities(tree, weight),
        };
        let sweep = Sweep {
            tree,
            loops,
            frequencies,
            scales: index_vec![Scale::Open { entered: 0.0 }; loops.len()],
            path: Vec::new(),
        };
        sweep.run()
    }

    /// How often `block` runs: zero if it is unreachable, otherwise more.
    #[inline]
    pub fn block(&self, block: BlockId) -> f64 {
        self.blocks.get(block).copied().unwrap_or(0.0)
    }

    /// The chance that a reachable block leaves by `edge`.
    #[inline]
    pub fn probability(&self, tree: &DominatorTree, edge: Edge) -> f64 {
        self.probabilities[tree.edge_number(edge)]
    }

    /// How often `edge`, which leaves a reachable block, is taken.
    #[inline]
    pub fn edge(&self, tree: &DominatorTree, edge: Edge) -> f64 {
        self.block(edge.from) * self.probability(tree, edge)
    }
}

fn probabilities(tree: &DominatorTree, mut weight: impl FnMut(Edge) -> u32) -> Vec<f64> {
    let mut all = vec![1.0; tree.edge_count()];
    for &from in tree.preorder() {
        let count = tree.successors(from).len();
        if count < 2 {
            continue;
        }
        let shares = &mut all[tree.edge_number(Edge { from, index: 0 })..][..count];
        for (index, share) in (0..).zip(shares.iter_mut()) {
            *share = f64::from(weight(Edge { from, index })).max(ZERO_WEIGHT);
        }
        let total: f64 = shares.iter().sum();
        shares.iter_mut().for_each(|share| *share /= total);
    }
    all
}

fn saturate(frequency: f64) -> f64 {
    frequency.clamp(1.0 / RANGE, RANGE)
}

/// How a loop's header relates to the code around the loop.
#[derive(Clone, Copy)]
enum Scale {
    /// The sweep has not left the loop. It is `entered` so often for one run of its parent's header.
    Open { entered: f64 },
    /// The header runs `factor` times for one run of the header of `outer`, or for one call.
    Closed { outer: Option<LoopId>, factor: f64 },
}

struct Sweep<'a> {
    tree: &'a DominatorTree,
    loops: &'a LoopForest,
    /// Until the end, a block's figure is relative to the header of its innermost loop.
    frequencies: Frequencies,
    scales: IndexVec<LoopId, Scale>,
    path: Vec<(LoopId, f64)>,
}

impl Sweep<'_> {
    fn run(mut self) -> Frequencies {
        let (tree, loops) = (self.tree, self.loops);
        let mut side_entries = self.side_entries().into_iter().peekable();
        let mut open = None;
        for (position, &block) in loops.order().iter().enumerate() {
            while let Some(id) = open.filter(|&id| !loops.contains(id, block)) {
                open = self.close(id);
            }
            let mut inflow = if position == 0 { 1.0 } else { 0.0 };
            for &edge in tree.incoming(block) {
                if !tree.is_back_edge(edge.from, block) && self.side_entered(edge, block).is_none()
                {
                    inflow += self.flow(edge);
                }
            }
            if let Some(id) = loops.headed_by(block) {
                while let Some((_, edge)) = side_entries.next_if(|entry| entry.0 == position) {
                    inflow += self.flow(edge);
                }
                let entered = saturate(inflow);
                self.scales[id] = Scale::Open { entered };
                (open, inflow) = (Some(id), 1.0);
            }
            self.frequencies.blocks[block] = saturate(inflow);
        }
        while let Some(id) = open {
            open = self.close(id);
        }
        for &block in loops.order() {
            self.frequencies.blocks[block] = self.relative(block);
        }
        self.frequencies
    }

    /// The largest loop that `edge` enters, unless `to` is its header.
    fn side_entered(&self, edge: Edge, to: BlockId) -> Option<LoopId> {
        let entered = self.loops.outermost_entered(edge.from, to);
        entered.filter(|&id| self.loops.header(id) != to)
    }

    /// The edges that enter loops at the side, in the order of their headers' positions.
    fn side_entries(&self) -> Vec<(usize, Edge)> {
        let mut entries = Vec::new();
        if self.loops.loops().all(|id| self.loops.is_reducible(id)) {
            return entries;
        }
        for &block in self.loops.order() {
            for &edge in self.tree.incoming(block) {
                if let Some(id) = self.side_entered(edge, block) {
                    entries.push((self.loops.start(id), edge));
                }
            }
        }
        entries.sort_unstable();
        entries
    }

    /// Leaves the loop, and returns its parent.
    fn close(&mut self, id: LoopId) -> Option<LoopId> {
        let back_edges = self.loops.back_edges(self.tree, id);
        let repeats: f64 = back_edges.iter().map(|&edge| self.flow(edge)).sum();
        let outer = self.loops.parent(id);
        if let Scale::Open { entered } = self.scales[id] {
            let factor = saturate(entered / (1.0 - repeats).max(1.0 / MAX_TRIPS));
            self.scales[id] = Scale::Closed { outer, factor };
        }
        outer
    }

    fn flow(&mut self, edge: Edge) -> f64 {
        self.relative(edge.from) * self.frequencies.probability(self.tree, edge)
    }

    /// How often `block` runs for one run of the header of the smallest open loop that holds it.
    fn relative(&mut self, block: BlockId) -> f64 {
        let mut top = self.loops.innermost(block);
        while let Some(id) = top {
            let Scale::Closed { outer, factor } = self.scales[id] else {
                break;
            };
            self.path.push((id, factor));
            top = outer;
        }
        let mut factor = 1.0;
        while let Some((id, step)) = self.path.pop() {
            factor = saturate(factor * step);
            self.scales[id] = Scale::Closed { outer: top, factor };
        }
        saturate(factor * self.frequencies.blocks[block])
    }
}
