//! The dominator tree and the frontiers.

use crate::graph::{Graph, generated, lines};
use scuttle_dominance::{DominatorTree, Edge, Frontiers};
use scuttle_traits::{BlockId, ControlFlow};
use std::collections::BTreeSet;

#[test]
fn agrees_with_llvm_on_real_graphs() {
    let (graphs, expected) = (lines("real.txt"), lines("real.idom"));
    assert_eq!((graphs.len(), expected.len()), (1228, 1228));
    let mut tree = DominatorTree::default();
    for (line, expected) in graphs.iter().zip(expected) {
        let graph = Graph::parse(line);
        tree.compute(&graph);
        let show = |block| match tree.immediate_dominator(block) {
            Some(parent) => parent.index().to_string(),
            None => "-".to_owned(),
        };
        let found: Vec<_> = graph.blocks().map(show).collect();
        assert_eq!(found.join(";"), expected);
    }
}

#[test]
fn a_block_dominates_what_is_unreachable_without_it() {
    let mut tree = DominatorTree::default();
    for graph in generated() {
        tree.compute(&graph);
        let reachable = graph.reach(graph.entry(), |_| true);
        for a in graph.blocks() {
            assert_eq!(tree.is_reachable(a), reachable[a.index()]);
            let without = graph.reach(graph.entry(), |block| block != a);
            for b in graph.blocks() {
                let expected = reachable[b.index()] && !without[b.index()];
                assert_eq!(tree.dominates(a, b), expected, "{a} {b} {graph:?}");
                assert_eq!(tree.subtree(a).contains(&b), expected);
                assert_eq!(tree.dominators(b).any(|block| block == a), expected);
                let common = tree.dominators(a).find(|&block| tree.dominates(block, b));
                assert_eq!(tree.nearest_common_dominator(a, b), common);
            }
            assert_eq!(tree.depth(a) as usize, tree.dominators(a).skip(1).count());
        }
    }
}

#[test]
fn lists_and_orders_match_the_graph() {
    for graph in generated() {
        let tree = DominatorTree::new(&graph);
        let order = tree.reverse_postorder();
        let mut incoming = vec![Vec::new(); graph.block_bound()];
        for (position, &from) in order.iter().enumerate() {
            assert_eq!(tree.reverse_postorder_index(from), Some(position));
            assert_eq!(tree.preorder()[tree.preorder_index(from).unwrap()], from);
            for (index, to) in (0..).zip(graph.successors(from)) {
                incoming[to.index()].push(Edge { from, index });
                let is_forward = tree.preorder_index(from) < tree.preorder_index(to);
                assert!(is_forward || tree.is_back_edge(from, to));
            }
            let is_child = |block: &BlockId| tree.immediate_dominator(*block) == Some(from);
            let children = order.iter().copied().filter(is_child);
            assert!(tree.children(from).eq(children));
        }
        for block in graph.blocks() {
            assert_eq!(tree.incoming(block), incoming[block.index()]);
        }
    }
}

#[test]
fn a_block_made_later_is_unreachable() {
    let tree = DominatorTree::new(&Graph::parse("1;"));
    let (entry, later) = (BlockId::new(0), BlockId::new(7));
    assert!(!tree.is_reachable(later) && !tree.dominates(entry, later));
    assert!(tree.subtree(later).is_empty() && tree.incoming(later).is_empty());
    assert_eq!(tree.children(later).count(), 0);
}

fn frontier_by_definition(tree: &DominatorTree, block: BlockId) -> BTreeSet<BlockId> {
    let targets = tree.subtree(block).iter().flat_map(|&b| tree.successors(b));
    let is_beyond = |to: &BlockId| !tree.strictly_dominates(block, *to);
    targets.copied().filter(is_beyond).collect()
}

#[test]
fn frontiers_match_their_definition() {
    for graph in generated() {
        let tree = DominatorTree::new(&graph);
        let mut frontiers = Frontiers::new(&tree);
        let in_order = |set: &BTreeSet<BlockId>| {
            let order = tree.reverse_postorder().iter().copied();
            order.filter(|b| set.contains(b)).collect::<Vec<_>>()
        };
        for block in graph.blocks() {
            let expected = frontier_by_definition(&tree, block);
            assert_eq!(frontiers.of(&tree, block), in_order(&expected));
            for top in tree.dominators(block).chain([BlockId::new(1)]) {
                let mut part = in_order(&expected);
                part.retain(|&found| tree.strictly_dominates(top, found));
                assert_eq!(frontiers.below(&tree, block, top), part);
            }

            let given = [block, BlockId::new(block.index() / 2)];
            let (mut closed, mut pending) = (BTreeSet::new(), given.to_vec());
            while let Some(next) = pending.pop() {
                let frontier = frontier_by_definition(&tree, next).into_iter();
                pending.extend(frontier.filter(|&found| closed.insert(found)));
            }
            assert_eq!(frontiers.iterated(&tree, given), in_order(&closed));
        }
    }
}

#[test]
fn copes_with_a_long_ladder_in_either_order() {
    const STEPS: usize = 50_000;
    for rung_first in [false, true] {
        let tree = DominatorTree::new(&Graph::ladder(STEPS, rung_first));
        for step in 1..STEPS {
            let (left, right) = (BlockId::new(2 * step + 1), BlockId::new(2 * step + 2));
            assert_eq!(tree.immediate_dominator(left), Some((2 * step - 1).into()));
            let common = tree.nearest_common_dominator(left, right);
            assert_eq!(common, Some(BlockId::new(0)));
        }
        let mut frontiers = Frontiers::new(&tree);
        let merges = frontiers.iterated(&tree, [BlockId::new(1)]);
        assert_eq!(merges.len(), STEPS);
    }
}
