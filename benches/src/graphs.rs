//! The control-flow graphs of real functions.

use scuttle_traits::{BlockId, ControlFlow};

/// The successors of each block. Block 0 is the entry.
#[derive(Clone, Debug)]
pub struct Graph(pub Vec<Vec<u32>>);

impl ControlFlow for Graph {
    fn block_bound(&self) -> usize {
        self.0.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::new(0)
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let successors = self.0[block.index()].iter();
        successors.map(|&to| BlockId::from_raw(to))
    }
}

/// The graphs of `tests/graphs/real.txt`.
pub fn real() -> Vec<Graph> {
    let block = |text: &str| {
        let successors = text.split_whitespace();
        successors.map(|to| to.parse().expect("an index")).collect()
    };
    let lines = include_str!("../../tests/graphs/real.txt").lines();
    lines
        .filter(|line| !line.starts_with('#'))
        .map(|line| Graph(line.split(';').map(block).collect()))
        .collect()
}
