#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

/// An example with these lines, in which `tree` is that of a graph with these successors.
macro_rules! example {
    ($successors:literal, $($line:literal),* $(,)?) => {
        concat!(
            "```\n",
            "# use scuttle_dominance::*;\n",
            "# use scuttle_traits::{BlockId, ControlFlow};\n",
            "# struct Graph(&'static [&'static [usize]]);\n",
            "# impl ControlFlow for Graph {\n",
            "#     fn block_bound(&self) -> usize { self.0.len() }\n",
            "#     fn entry(&self) -> BlockId { BlockId::new(0) }\n",
            "#     fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {\n",
            "#         self.0[block.index()].iter().map(|&to| BlockId::new(to))\n",
            "#     }\n",
            "# }\n",
            "// Each block's successors.\n",
            "let tree = DominatorTree::new(&Graph(", $successors, "));\n",
            "let b = BlockId::new;\n",
            $($line, "\n",)*
            "```",
        )
    };
}

mod frequency;
mod frontier;
mod loops;
mod tree;

pub use frequency::Frequencies;
pub use frontier::Frontiers;
pub use loops::{LoopForest, LoopId};
pub use tree::{DominatorTree, Edge};
