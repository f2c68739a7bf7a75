//! The loop forest.

use crate::graph::{Graph, generated};
use scuttle_dominance::{DominatorTree, LoopForest, LoopId};
use scuttle_traits::BlockId;

/// Checks that the loops directly in `outer` are the cycles of its blocks without its header.
fn check_level(graph: &Graph, tree: &DominatorTree, loops: &LoopForest, outer: Option<LoopId>) {
    let allowed = |block| match outer {
        Some(id) => loops.contains(id, block) && block != loops.header(id),
        None => tree.is_reachable(block),
    };
    let reach: Vec<_> = graph.blocks().map(|b| graph.reach(b, allowed)).collect();
    let children: Vec<_> = loops
        .loops()
        .filter(|&l| loops.parent(l) == outer)
        .collect();
    if let Some(id) = outer {
        assert!(loops.children(id).eq(children.iter().copied()));
        assert_eq!(loops.is_innermost(id), children.is_empty());
    }
    for a in graph.blocks().filter(|&block| allowed(block)) {
        let own = children.iter().find(|&&id| loops.contains(id, a));
        let returns = |to: &BlockId| reach[to.index()][a.index()];
        let is_on_cycle = tree.successors(a).iter().any(returns);
        assert_eq!(own.is_some(), is_on_cycle, "{a} {graph:?}");
        let Some(&own) = own else { continue };
        for b in graph.blocks() {
            let expected = reach[a.index()][b.index()] && returns(&b);
            assert_eq!(loops.contains(own, b), expected, "{a} {b} {graph:?}");
            assert_eq!(loops.blocks(own).contains(&b), expected);
        }
    }
}

#[test]
fn loops_are_nested_strongly_connected_components() {
    let mut irreducible = 0;
    for graph in generated() {
        let tree = DominatorTree::new(&graph);
        let loops = LoopForest::new(&tree);
        check_level(&graph, &tree, &loops, None);
        for id in loops.loops() {
            check_level(&graph, &tree, &loops, Some(id));
            let header = loops.header(id);
            let dominated = loops.blocks(id).iter().all(|&b| tree.dominates(header, b));
            assert_eq!(loops.is_reducible(id), dominated);
            irreducible += usize::from(!dominated);
            let is_inside = |edge: &scuttle_dominance::Edge| loops.contains(id, edge.from);
            assert!(loops.back_edges(&tree, id).iter().all(is_inside));
            assert!(!loops.entry_edges(&tree, id).iter().any(is_inside));
        }
    }
    assert!(irreducible > 500);
}

#[test]
fn depths_and_the_order_follow_from_containment() {
    for graph in generated() {
        let tree = DominatorTree::new(&graph);
        let loops = LoopForest::new(&tree);
        let position = |block| loops.order().iter().position(|&b| b == block).unwrap();
        for from in graph.blocks() {
            let around = loops.loops().filter(|&id| loops.contains(id, from));
            assert_eq!(loops.block_depth(from) as usize, around.count());
            let is_header = loops.headed_by(from).is_some();
            assert_eq!(tree.is_header(from), is_header);
            for &to in tree.successors(from) {
                assert_eq!(position(to) <= position(from), tree.is_back_edge(from, to));
                let entered = |&id: &LoopId| loops.contains(id, to) && !loops.contains(id, from);
                let expected = loops.loops().find(entered);
                assert_eq!(loops.outermost_entered(from, to), expected);
            }
        }
    }
}

#[test]
fn copes_with_a_deep_nest() {
    const DEPTH: usize = 50_000;
    let tree = DominatorTree::new(&Graph::nest(DEPTH));
    let loops = LoopForest::new(&tree);
    let (innermost, exit) = (BlockId::new(DEPTH), BlockId::new(2 * DEPTH));
    assert_eq!(loops.block_depth(innermost) as usize, DEPTH);
    for id in loops.loops() {
        assert_eq!(loops.header(id).index(), id.index());
        let entered = loops.outermost_entered(exit, loops.header(id));
        assert_eq!(entered, loops.loops().next());
    }
}
