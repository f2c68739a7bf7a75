#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod separate;
mod thread;
mod uses;

use scuttle_dominance::{DominatorTree, Edge, LoopForest};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Hints, Motive},
};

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
///
/// The [crate's page](crate) has an example.
///
/// # Panics
/// It may if the function is not [valid](scuttle_ir::verify()), or `hints` are not about it.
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
        let frequencies = function.frequencies(&tree, &LoopForest::new(&tree));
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
    tree.incoming(block.into()).len() > 1 && !tree.is_header(block.into())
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
