//! Jump threading and tail duplication: giving some edges into a merge their own copy of what
//! follows it.
//!
//! 1. *Threading.* Where the arguments of an edge decide the branch or a guard in a small merge
//!    block, that edge gets a copy in which the answer is plain.
//! 2. *Separating.* Where allocation sinking reports that a merge forces an object to exist, the
//!    edges that bring the object get a copy of the code in which it is live. It then meets no other
//!    shape, no constant and no escaped version of itself.
//!
//! ```
//! use scuttle_ir::{Function, PassContext};
//!
//! let mut function: Function = "
//! function find @0 -> i64 {
//! entry(found: bool, x: i64):
//!   hit = box x
//!   branch found, join(hit), join(imm(0))
//! join(result: tagged):
//!   is_nil = same result, imm(0)
//!   branch is_nil, miss, unwrap
//! miss:
//!   return -1
//! unwrap:
//!   y = unbox[i64] result
//!   return y
//! }"
//! .parse()?;
//!
//! assert!(scuttle_tail_dup::run(&mut function, &Default::default(), &Default::default(), &mut PassContext::default()));
//!
//! let after: Function = "
//! function find @0 -> i64 {
//! entry(found: bool, x: i64):
//!   hit = box x
//!   branch found, some(hit), none(imm(0))
//! some(result: tagged):
//!   unused = same result, imm(0)
//!   jump unwrap
//! unwrap:
//!   y = unbox[i64] result
//!   return y
//! none(nil: tagged):
//!   unused_too = same nil, imm(0)
//!   jump miss
//! miss:
//!   return -1
//! }"
//! .parse()?;
//! assert_eq!(function.to_string(), after.to_string());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Why it is legal
//!
//! Every path runs the instructions that it ran before, and each copied exit has the frames of its
//! original. A copy is entered only at its first block, which is never a loop header, so loops stay
//! reducible.
//!
//! # Cost
//!
//! Near-linear. It copies at most 600 instructions for one group of edges, hottest merges first,
//! within the function's [`Growth`](scuttle_ir::pass::Growth).
//!
//! # What it leaves alone
//!
//! Loop headers, cold merges, objects that escape after the merge anyway, and a merge inside code
//! that the same run copies. The next run, after simplifying, takes that one.

#![forbid(unsafe_code)]

mod separate;
mod thread;
mod uses;

use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Hints, Motive},
};
use scuttle_traits::Layout;

const THREAD_BRANCH: &str = "tail-dup.thread-branch";
const THREAD_GUARD: &str = "tail-dup.thread-guard";
const SEPARATE: &str = "tail-dup.separate";

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[THREAD_BRANCH, THREAD_GUARD, SEPARATE];

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Threads jumps, and separates the forced edges of `hints` from the others into their targets. Returns
/// whether it changed anything.
pub fn run(
    function: &mut Function,
    hints: &Hints,
    options: &Options,
    context: &mut PassContext,
) -> bool {
    let Options {} = options;
    let tree = DominatorTree::new(function);
    let merges = tree
        .preorder()
        .iter()
        .filter(|&&block| is_plain_merge(&tree, block.into()));
    let merges: Vec<Block> = merges.map(|&block| block.into()).collect();
    let threads: Vec<Split> = (merges.iter())
        .filter_map(|&merge| thread::plan(function, &tree, merge))
        .collect();
    let mut splits = Vec::new();
    if hints
        .forced
        .iter()
        .any(|edge| is_plain_merge(&tree, edge.target(function)))
    {
        let frequencies = Frequencies::new(&tree, &LoopForest::new(&tree), |edge| {
            function.edge_weight(edge.from, edge.index as usize)
        });
        splits = separate::plan(function, &tree, &frequencies, &hints.forced);
    }
    splits.extend(threads);
    let splits = choose(function, &tree, splits, context);
    let changed = !splits.is_empty();
    if changed {
        apply(function, &tree, splits);
    }
    changed
}

/// Code to be copied once for each of some groups of the edges into it.
struct Split {
    rewrite: &'static str,
    /// The merge, then blocks that can be reached only through these.
    blocks: Vec<Block>,
    /// Blocks of which only so many instructions are copied.
    cuts: Vec<(Block, usize)>,
    /// The instructions in one copy.
    size: usize,
    groups: Vec<Group>,
}

struct Group {
    edges: Vec<Edge>,
    /// The edge by which these always leave the merge.
    leaves_by: Option<usize>,
}

fn is_plain_merge(tree: &DominatorTree, block: Block) -> bool {
    let incoming = tree.incoming(block.into());
    incoming.len() > 1
        && !incoming
            .iter()
            .any(|edge| tree.is_back_edge(edge.from, block.into()))
}

/// The first of `splits` that do not overlap and that the budget allows.
fn choose(
    function: &mut Function,
    tree: &DominatorTree,
    mut splits: Vec<Split>,
    context: &mut PassContext,
) -> Vec<Split> {
    let sizes = tree
        .preorder()
        .iter()
        .map(|&block| function[Block::from(block)].insts.len());
    let (size, mut growth) = (sizes.sum(), function.growth);
    let mut is_taken = vec![false; function.block_count()];
    splits.retain(|split| {
        let edges: usize = split.groups.iter().map(|group| group.edges.len()).sum();
        let replaces_original = edges == tree.incoming(split.blocks[0].into()).len();
        let cost = split.size * (split.groups.len() - usize::from(replaces_original));
        let is_free =
            |&block: &Block| !is_taken[block.index()] && Duplicator::can_copy(function, block);
        let motive = if split.rewrite == SEPARATE {
            Motive::Objects
        } else {
            Motive::Speed
        };
        let is_chosen = split.blocks.iter().all(is_free)
            && growth.take(motive, cost, size)
            && context.fire(split.rewrite);
        if is_chosen {
            split
                .blocks
                .iter()
                .for_each(|block| is_taken[block.index()] = true);
        }
        is_chosen
    });
    function.growth = growth;
    splits
}

fn apply(function: &mut Function, tree: &DominatorTree, mut splits: Vec<Split>) {
    // For each block, the one that holds its edges.
    let mut ends: Vec<Block> = function.blocks().collect();
    for &(block, at) in splits.iter().flat_map(|split| &split.cuts) {
        ends[block.index()] = function.split_block(block, at);
    }
    // Later merges go first, so that copies of earlier code inherit the redirected edges.
    splits.sort_by_key(|split| std::cmp::Reverse(tree.preorder_index(split.blocks[0].into())));
    let mut duplicator = Duplicator::new(function);
    for split in &splits {
        let subgraph = duplicator.subgraph(function, &split.blocks);
        for group in &split.groups {
            let copy = duplicator.copy(function, subgraph)[0];
            if let Some(index) = group.leaves_by {
                function.keep_only_edge(copy, function.terminator(copy), index);
            }
            for edge in &group.edges {
                function[ends[edge.from.index()]].edges[edge.index as usize].target = copy;
            }
        }
    }
    duplicator.finish(function);
}
