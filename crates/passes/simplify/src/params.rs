//! Parameters that always hold one value, or the same as another.

use rustc_hash::{FxBuildHasher, FxHashMap};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function, PassContext, Value, ValueDef};
use scuttle_traits::{BlockId, ControlFlow};
use std::hash::BuildHasher;

/// Removes redundant parameters, and tells whether there were any.
pub(crate) fn remove_redundant(
    function: &mut Function,
    tree: &DominatorTree,
    context: &mut PassContext,
) -> bool {
    let merges = || tree.preorder()[1..].iter().map(|&block| Block::from(block));
    let before = context.fuel.used();
    // Without a cycle among the parameters, the sweep finds all that have a single source.
    let may_be_invariant = |block: Block| {
        let mut positions = 0..function[block].params.len();
        positions.any(|position| may_be_invariant(function, tree, block, position))
    };
    if merges().any(|block| tree.is_header(block.into()) && may_be_invariant(block)) {
        let flow = ValueFlow::new(function, tree, merges());
        flow.replace_by_sources(function, context);
    }
    let mut seen = FxHashMap::default();
    for block in merges() {
        replace_twins(function, tree, block, &mut seen, context);
    }
    let changed = context.fuel.used() != before;
    if changed {
        function.remove_replaced_params();
    }
    changed
}

/// What each edge into `block` passes to its parameter `index`.
fn inputs(
    function: &Function,
    tree: &DominatorTree,
    block: Block,
    index: usize,
) -> impl Iterator<Item = Value> {
    let edges = tree.incoming(block.into()).iter();
    edges.map(move |&edge| function.resolve(function.edge(edge).args[index]))
}

/// Whether a parameter of the loop `header` may always hold what it gets first. A short search
/// nearly always finds another source, which saves building the whole [`ValueFlow`].
fn may_be_invariant(
    function: &Function,
    tree: &DominatorTree,
    header: Block,
    position: usize,
) -> bool {
    const STEPS: usize = 32;
    let first = inputs(function, tree, header, position).next();
    let mut seen = vec![(header, position)];
    let (mut next, mut steps) = (0, 0);
    while let Some(&(block, position)) = seen.get(next) {
        next += 1;
        for input in inputs(function, tree, block, position) {
            steps += 1;
            match function.def(input) {
                _ if steps > STEPS => return true,
                _ if Some(input) == first => {}
                ValueDef::Param(block) if block != function.entry() => {
                    let mut params = function[block].params.iter().take(STEPS);
                    match params.position(|&param| param == input) {
                        Some(position) if seen.contains(&(block, position)) => {}
                        Some(position) => seen.push((block, position)),
                        None => return true,
                    }
                }
                _ => return false,
            }
        }
    }
    true
}

/// A graph that leads from a root to each value that is not a parameter, and from each argument
/// to its parameter. A parameter that another node dominates can only hold that node's value.
struct ValueFlow {
    /// The value of each node after the root.
    values: Vec<Value>,
    /// For each node, its last link, counted from 1.
    heads: Vec<u32>,
    /// A target, and the link before it from the same node.
    links: Vec<(u32, u32)>,
}

impl ValueFlow {
    fn new(
        function: &Function,
        tree: &DominatorTree,
        merges: impl Iterator<Item = Block> + Clone,
    ) -> Self {
        let mut flow = Self {
            values: Vec::new(),
            heads: vec![0],
            links: Vec::new(),
        };
        let mut nodes = vec![0; function.value_count()];
        for &param in merges.clone().flat_map(|block| &function[block].params) {
            nodes[param.index()] = flow.add(param);
        }
        for block in merges {
            for (index, param) in function[block].params.iter().enumerate() {
                for input in inputs(function, tree, block, index) {
                    if nodes[input.index()] == 0 {
                        nodes[input.index()] = flow.add(input);
                        flow.link(0, nodes[input.index()]);
                    }
                    flow.link(nodes[input.index()], nodes[param.index()]);
                }
            }
        }
        flow
    }

    fn add(&mut self, value: Value) -> u32 {
        self.values.push(value);
        self.heads.push(0);
        self.values.len() as u32
    }

    fn link(&mut self, from: u32, to: u32) {
        self.links.push((to, self.heads[from as usize]));
        self.heads[from as usize] = self.links.len() as u32;
    }

    fn replace_by_sources(&self, function: &mut Function, context: &mut PassContext) {
        let tree = DominatorTree::new(self);
        let value = |node: BlockId| self.values[node.index() - 1];
        for &node in tree.preorder() {
            let source = tree
                .immediate_dominator(node)
                .filter(|&source| source != self.entry());
            if let Some(source) = source.filter(|_| context.fire("simplify.param")) {
                function.replace(value(node), value(source));
            }
        }
    }
}

impl ControlFlow for ValueFlow {
    fn block_bound(&self) -> usize {
        self.heads.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::from_raw(0)
    }

    fn successors(&self, node: BlockId) -> impl Iterator<Item = BlockId> {
        let link = |number: u32| {
            number
                .checked_sub(1)
                .map(|index| self.links[index as usize])
        };
        std::iter::successors(link(self.heads[node.index()]), move |&(_, earlier)| {
            link(earlier)
        })
        .map(|(to, _)| BlockId::from_raw(to))
    }
}

/// Replaces each parameter of `block` that gets the same arguments as an earlier one.
fn replace_twins(
    function: &mut Function,
    tree: &DominatorTree,
    block: Block,
    seen: &mut FxHashMap<(Block, u64), usize>,
    context: &mut PassContext,
) {
    let count = function[block].params.len();
    if count < 2 {
        return;
    }
    for index in 0..count {
        let read = &*function;
        let params = &read[block].params;
        let param = params[index];
        if read.resolve(param) != param {
            continue;
        }
        // A parameter that keeps its own value along an edge matches another that does.
        let signature = |index: usize| {
            inputs(read, tree, block, index)
                .map(move |input| (input != params[index]).then_some(input))
        };
        let hash =
            signature(index).fold(0, |hash: u64, input| FxBuildHasher.hash_one((hash, input)));
        let first = *seen.entry((block, hash)).or_insert(index);
        if first != index
            && signature(first).eq(signature(index))
            && context.fire("simplify.twin_param")
        {
            function.replace(param, function[block].params[first]);
        }
    }
}
