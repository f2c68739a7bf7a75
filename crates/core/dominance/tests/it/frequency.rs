//! Block frequencies.

use crate::graph::{Graph, generated, lines};
use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest};
use scuttle_traits::{BlockId, ControlFlow};

fn estimate(graph: &Graph, weight: fn(Edge) -> u32) -> (DominatorTree, LoopForest, Frequencies) {
    let tree = DominatorTree::new(graph);
    let loops = LoopForest::new(&tree);
    let frequencies = Frequencies::new(&tree, &loops, weight);
    (tree, loops, frequencies)
}

fn arbitrary_weight(edge: Edge) -> u32 {
    1 + (edge.from.raw() * 7 + edge.index * 3) % 5
}

#[test]
fn flow_is_conserved_in_reducible_graphs() {
    let real = lines("real.txt");
    let mut checked = 0;
    for graph in generated().chain(real.iter().map(|line| Graph::parse(line))) {
        let (tree, loops, frequencies) = estimate(&graph, arbitrary_weight);
        for block in graph.blocks() {
            assert_eq!(frequencies.block(block) > 0.0, tree.is_reachable(block));
        }
        if !loops.loops().all(|id| loops.is_reducible(id)) {
            continue;
        }
        checked += 1;
        for &block in tree.preorder() {
            let edges = tree.incoming(block).iter();
            let inflow: f64 = edges.map(|&edge| frequencies.edge(&tree, edge)).sum();
            let ratio = (inflow + f64::from(block == graph.entry())) / frequencies.block(block);
            assert!((ratio - 1.0).abs() < 1e-6, "{block} {graph:?}");
        }
    }
    assert!(checked > 1500);
}

#[test]
fn all_that_enters_an_irreducible_loop_leaves_it() {
    let (_, _, frequencies) = estimate(&Graph::parse("1 2;2;1 3;"), arbitrary_weight);
    assert!((frequencies.block(BlockId::new(3)) - 1.0).abs() < 1e-9);
}

#[test]
fn an_edge_of_no_weight_is_rare() {
    let (_, _, frequencies) = estimate(&Graph::parse("1 2;;"), |edge| edge.index);
    let rare = frequencies.block(BlockId::new(1));
    assert!(rare > 0.0 && rare < 0.001);
}

#[test]
fn a_deep_nest_saturates_and_is_left_once() {
    const DEPTH: usize = 50_000;
    let (_, _, frequencies) = estimate(&Graph::nest(DEPTH), |_| 1);
    assert_eq!(frequencies.block(BlockId::new(2)), 8.0);
    assert_eq!(frequencies.block(BlockId::new(DEPTH)), 1e150);
    assert_eq!(frequencies.block(BlockId::new(2 * DEPTH)), 1.0);
}
