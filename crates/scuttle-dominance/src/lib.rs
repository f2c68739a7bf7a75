//! Dominator trees, frontiers, loop forests and block frequencies for any control-flow graph.
//!
//! Implement [`ControlFlow`](scuttle_traits::ControlFlow) and compute a [`DominatorTree`]. The
//! other analyses are built from the tree. Each takes O(E log V) time and O(E) memory at worst,
//! on any graph: irreducible loops, duplicate edges and unreachable blocks are ordinary input.
//!
//! ```
//! use scuttle_dominance::{DominatorTree, Frequencies, Frontiers, LoopForest};
//! use scuttle_traits::{BlockId, ControlFlow};
//!
//! struct Graph(Vec<Vec<usize>>);
//!
//! impl ControlFlow for Graph {
//!     fn block_bound(&self) -> usize {
//!         self.0.len()
//!     }
//!     fn entry(&self) -> BlockId {
//!         BlockId::new(0)
//!     }
//!     fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
//!         self.0[block.index()].iter().map(|&to| BlockId::new(to))
//!     }
//! }
//!
//! // A loop from block 1 to block 4, with a diamond in it.
//! let graph = Graph(vec![vec![1], vec![2, 3], vec![4], vec![4], vec![1, 5], vec![]]);
//! let b = BlockId::new;
//!
//! let tree = DominatorTree::new(&graph);
//! assert_eq!(tree.immediate_dominator(b(4)), Some(b(1)));
//! assert_eq!(Frontiers::new(&tree).iterated(&tree, [b(2)]), [b(1), b(4)]);
//!
//! let loops = LoopForest::new(&tree);
//! assert_eq!(loops.block_depth(b(3)), 1);
//!
//! let frequencies = Frequencies::new(&tree, &loops, |_edge| 1);
//! assert_eq!(frequencies.block(b(1)), 2.0);
//! ```

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

mod frequency;
mod frontier;
mod loops;
mod tree;

pub use frequency::Frequencies;
pub use frontier::Frontiers;
pub use loops::{LoopForest, LoopId};
pub use tree::{DominatorTree, Edge};
