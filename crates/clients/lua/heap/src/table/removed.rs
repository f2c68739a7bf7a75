//! Skipping the removed entries of a hash part, so that `next` does not read them again and again.
//!
//! A binary tree of bits has a leaf for each node. A set leaf means that the node holds no value, and
//! any other bit is set exactly when both of its children are. A search sets the leaves of the empty
//! nodes that it meets, so a removal does nothing here. Only giving such a node a value again must.

/// A smaller hash part has no tree.
pub(crate) const MIN_NODES: usize = 32;

/// The size of the tree of a hash part with this capacity, which is a power of two.
pub(crate) const fn tree_size(capacity: usize) -> usize {
    if capacity < MIN_NODES {
        0
    } else {
        capacity / 4
    }
}

/// The root is bit 1, and the children of bit `i` are `2 * i` and `2 * i + 1`.
pub(super) struct RemovedNodes<'a>(pub &'a mut [u64]);

impl RemovedNodes<'_> {
    /// The first node in `nodes` that `has_value`.
    pub fn find(
        &mut self,
        nodes: std::ops::Range<usize>,
        mut has_value: impl FnMut(usize) -> bool,
    ) -> Option<usize> {
        let mut node = nodes.start;
        while node < nodes.end {
            node = self.first_unmarked(node).filter(|&it| it < nodes.end)?;
            if has_value(node) {
                return Some(node);
            }
            self.mark(node);
            node += 1;
        }
        None
    }

    /// Notes that `node` is about to get a value.
    pub fn unmark(&mut self, node: usize) {
        let mut bit = self.first_leaf() + node;
        while self.is_set(bit) {
            self.0[bit / 64] &= !(1 << (bit % 64));
            bit /= 2;
        }
    }

    fn mark(&mut self, node: usize) {
        let mut bit = self.first_leaf() + node;
        loop {
            self.0[bit / 64] |= 1 << (bit % 64);
            // The root's sibling is bit 0, which is never set.
            if !self.is_set(bit ^ 1) {
                return;
            }
            bit /= 2;
        }
    }

    fn first_unmarked(&self, from: usize) -> Option<usize> {
        let mut bit = self.first_leaf() + from;
        while self.is_set(bit) {
            // The largest subtree that starts just after this one.
            bit = (bit + 1) >> bit.trailing_ones();
            if bit == 1 {
                return None;
            }
        }
        while bit < self.first_leaf() {
            bit = 2 * bit + usize::from(self.is_set(2 * bit));
        }
        Some(bit - self.first_leaf())
    }

    fn first_leaf(&self) -> usize {
        32 * self.0.len()
    }

    fn is_set(&self, bit: usize) -> bool {
        self.0[bit / 64] >> (bit % 64) & 1 != 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_agrees_with_a_scan_and_reads_each_removed_node_once() {
        let mut random = fastrand::Rng::with_seed(1);
        for (capacity, used) in [(32, 32), (64, 50), (1024, 1024), (1024, 700)] {
            let mut words = vec![0; tree_size(capacity) / 8];
            let mut tree = RemovedNodes(&mut words);
            let mut has_value = vec![true; used];
            let (mut removals, mut empty_reads) = (0, 0);
            for _ in 0..5000 {
                let from = if random.bool() {
                    0
                } else {
                    random.usize(..used)
                };
                let found = tree.find(from..used, |node| {
                    empty_reads += usize::from(!has_value[node]);
                    has_value[node]
                });
                assert_eq!(found, (from..used).find(|&node| has_value[node]));
                if let Some(node) = found {
                    has_value[node] = false;
                    removals += 1;
                }
                if random.u32(..3) == 0 {
                    let node = random.usize(..used);
                    tree.unmark(node);
                    has_value[node] = true;
                }
            }
            assert!(empty_reads <= removals, "{empty_reads} {removals}");
        }
    }
}
