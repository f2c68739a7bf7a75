//! A minimum cut in a flow network of small capacities, in bounded time.

use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};

index_vec::define_index_type! {
    pub(crate) struct Node = u32;
}

/// A capacity that is never used up.
pub(crate) const UNLIMITED: u32 = u32::MAX / 2;
/// Searches that succeed may retrace each other. This bounds their steps for each arc.
const STEPS_PER_ARC: usize = 16;

#[derive(Clone, Copy)]
struct Arc {
    to: Node,
    capacity: u32,
    next: Option<u32>,
}

#[derive(Clone, Copy, Default)]
struct Junction {
    first: Option<u32>,
    /// What it takes from the source.
    supply: u32,
    /// It leads to the sink without limit.
    drains: bool,
}

/// Arcs come in pairs, so that `index ^ 1` is the reverse of `index`.
#[derive(Default)]
pub(crate) struct Network {
    nodes: IndexVec<Node, Junction>,
    arcs: Vec<Arc>,
}

impl Network {
    pub fn add_node(&mut self) -> Node {
        self.nodes.push(Junction::default())
    }

    pub fn add_arc(&mut self, from: Node, to: Node, capacity: u32) {
        for (from, to, capacity) in [(from, to, capacity), (to, from, 0)] {
            let next = self.nodes[from].first.replace(self.arcs.len() as u32);
            self.arcs.push(Arc { to, capacity, next });
        }
    }

    /// Raises the capacity from the source to `node` to at least `supply`.
    pub fn supply(&mut self, node: Node, supply: u32) {
        self.nodes[node].supply = self.nodes[node].supply.max(supply);
    }

    pub fn drain(&mut self, node: Node) {
        self.nodes[node].drains = true;
    }

    /// Which nodes are on the source's side of the minimum cut that is nearest to the source. If
    /// finding it takes too long, the side is larger.
    ///
    /// What a failed search has reached can never reach the sink again. So it is on that side, and
    /// later searches skip it.
    pub fn source_side(mut self) -> IndexVec<Node, bool> {
        let mut search = Search {
            is_reached: index_vec![false; self.nodes.len()],
            reached: Vec::new(),
            steps_left: STEPS_PER_ARC * self.arcs.len() + self.nodes.len(),
        };
        for start in self.nodes.indices() {
            for _ in 0..self.nodes[start].supply {
                search.augment(&mut self, start);
            }
        }
        search.is_reached
    }
}

struct Search {
    is_reached: IndexVec<Node, bool>,
    /// What the current search has reached, breadth first, and by which arc from which entry.
    reached: Vec<(Node, u32, usize)>,
    steps_left: usize,
}

impl Search {
    /// Sends one unit from `start` to the sink, or else leaves all that it reaches marked.
    fn augment(&mut self, network: &mut Network, start: Node) {
        self.reached.clear();
        self.reach(start, 0, 0);
        let mut entry = 0;
        while let Some(&(node, ..)) = self.reached.get(entry) {
            let mut link = network.nodes[node].first;
            while let Some(index) = link {
                let arc = network.arcs[index as usize];
                self.steps_left = self.steps_left.saturating_sub(1);
                if arc.capacity > 0
                    && self.reach(arc.to, index, entry)
                    && network.nodes[arc.to].drains
                    && self.steps_left > 0
                {
                    return self.send(network);
                }
                link = arc.next;
            }
            entry += 1;
        }
    }

    fn reach(&mut self, node: Node, by: u32, from: usize) -> bool {
        let is_new = !core::mem::replace(&mut self.is_reached[node], true);
        self.reached.extend(is_new.then_some((node, by, from)));
        is_new
    }

    /// Sends a unit along the path to the last node reached.
    fn send(&mut self, network: &mut Network) {
        let mut entry = self.reached.len() - 1;
        while entry > 0 {
            let (_, arc, from) = self.reached[entry];
            network.arcs[arc as usize].capacity -= 1;
            network.arcs[arc as usize ^ 1].capacity += 1;
            entry = from;
        }
        for &(node, ..) in &self.reached {
            self.is_reached[node] = false;
        }
    }
}
