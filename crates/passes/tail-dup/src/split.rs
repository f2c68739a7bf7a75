//! Choosing among the planned copies, and making them.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use scuttle_dominance::{DominatorTree, Edge};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Growth, Motive},
};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    Purpose::ThreadBranch.name(),
    Purpose::ThreadGuard.name(),
    Purpose::Separate.name(),
];

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    ThreadBranch,
    ThreadGuard,
    Separate,
}

impl Purpose {
    const fn name(self) -> &'static str {
        match self {
            Self::ThreadBranch => "tail-dup.thread-branch",
            Self::ThreadGuard => "tail-dup.thread-guard",
            Self::Separate => "tail-dup.separate",
        }
    }

    pub fn motive(self) -> Motive {
        match self {
            Self::ThreadBranch | Self::ThreadGuard => Motive::Speed,
            Self::Separate => Motive::Objects,
        }
    }
}

/// Code to be copied once for each of some groups of the edges into it.
pub(crate) struct Split {
    pub purpose: Purpose,
    /// The merge, then blocks that can be reached only through these.
    pub blocks: Vec<Block>,
    /// Blocks of which only so many instructions are copied.
    pub cuts: Vec<(Block, usize)>,
    /// The instructions in one copy.
    pub size: usize,
    pub groups: Vec<Group>,
}

pub(crate) struct Group {
    pub edges: Vec<Edge>,
    /// The edge by which these always leave the merge.
    pub leaves_by: Option<usize>,
}

pub(crate) fn is_plain_merge(tree: &DominatorTree, block: Block) -> bool {
    tree.incoming(block.into()).len() > 1 && !tree.is_header(block.into())
}

/// The first of `splits` that do not overlap and that the budget allows.
pub(crate) fn choose(
    function: &Function,
    tree: &DominatorTree,
    splits: Vec<Split>,
    growth: &mut Growth,
    context: &mut PassContext,
) -> Vec<Split> {
    let length = |&block| function[Block::from(block)].insts.len();
    let size = tree.preorder().iter().map(length).sum();
    let mut taken = EntitySet::<Block>::new();
    let mut chosen = Vec::new();
    for split in splits {
        let motive = split.purpose.motive();
        let edges: usize = split.groups.iter().map(|group| group.edges.len()).sum();
        let replaces_original = edges == tree.incoming(split.blocks[0].into()).len();
        let cost = split.size * (split.groups.len() - usize::from(replaces_original));
        let is_free =
            |&block: &Block| !taken.contains(block) && Duplicator::can_copy(function, block);
        if split.blocks.iter().all(is_free)
            && growth.take(motive, cost, size)
            && context.fire(split.purpose.name())
        {
            taken.extend(split.blocks.iter().copied());
            chosen.push(split);
        }
    }
    chosen
}

pub(crate) fn apply(
    function: &mut Function,
    tree: &DominatorTree,
    mut splits: Vec<Split>,
    growth: &mut Growth,
) {
    for split in &splits {
        hand_weights_up(function, tree, split);
    }
    // For each block that has been cut, the one that now holds its edges.
    let mut ends = FxHashMap::default();
    for &(block, at) in splits.iter().flat_map(|split| &split.cuts) {
        ends.insert(block, function.split_block(block, at));
    }
    // Later merges go first, so that copies of earlier code inherit the redirected edges.
    splits.sort_by_key(|split| std::cmp::Reverse(tree.preorder_index(split.blocks[0].into())));
    let mut duplicator = Duplicator::new(function);
    for split in &splits {
        let subgraph = duplicator.subgraph(function, &split.blocks);
        for group in &split.groups {
            let copies = duplicator.copy(function, subgraph);
            growth.inherit(&split.blocks, copies);
            let copy = copies[0];
            if let Some(index) = group.leaves_by {
                function.keep_only_edge(copy, function.terminator(copy), index);
            }
            for edge in &group.edges {
                let from = Block::from(edge.from);
                let from = ends.get(&from).copied().unwrap_or(from);
                function[from].edges[edge.index as usize].target = copy;
            }
        }
    }
    duplicator.finish(function);
}

/// Threading takes a merge's branch away, and with it the profile in its weights. If the merge only
/// joins the two arms of a branch that has no profile, that branch inherits it.
fn hand_weights_up(function: &mut Function, tree: &DominatorTree, split: &Split) {
    let merge = split.blocks[0];
    let group = &split.groups[0];
    let (Some(leaves_by), &[arm]) = (group.leaves_by, &group.edges[..]) else {
        return;
    };
    let Some(fork) = tree.immediate_dominator(merge.into()) else {
        return;
    };
    let weights = |block: Block| match &function[block].edges[..] {
        [first, second] => Some([first.weight, second.weight]),
        _ => None,
    };
    let Some(known) = weights(merge) else {
        return;
    };
    if tree.incoming(merge.into()).len() != 2 || weights(fork.into()) != Some([1, 1]) {
        return;
    }
    let side = if arm.from == fork {
        Some(arm.index as usize)
    } else {
        let mut sides = tree.successors(fork).iter();
        sides.position(|&side| tree.dominates(side, arm.from))
    };
    if let Some(side) = side {
        let edges = &mut function[Block::from(fork)].edges;
        edges[side].weight = known[leaves_by];
        edges[1 - side].weight = known[1 - leaves_by];
    }
}
