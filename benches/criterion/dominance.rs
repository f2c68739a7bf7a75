//! Dominators of all the real graphs, beside Cranelift's and petgraph's.
//!
//! Scuttle and Cranelift reuse their memory; petgraph cannot. Scuttle's time includes finding
//! predecessors. Cranelift is timed both with that (`cranelift-with-cfg`) and without.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, InstBuilder, JumpTableData, types};
use cranelift_codegen::{dominator_tree, flowgraph::ControlFlowGraph};
use criterion::{Criterion, Throughput};
use petgraph::{algo::dominators::simple_fast, graph::DiGraph};
use scuttle_benches::graphs::{self, Graph};
use scuttle_dominance::{DominatorTree, Frequencies, Frontiers, LoopForest};
use scuttle_traits::BlockId;
use std::hint::black_box;

fn to_cranelift(graph: &Graph) -> ir::Function {
    let mut function = ir::Function::new();
    let blocks: Vec<_> = graph.0.iter().map(|_| function.dfg.make_block()).collect();
    let selector = function.dfg.append_block_param(blocks[0], types::I32);
    let mut cursor = FuncCursor::new(&mut function);
    for (&block, successors) in blocks.iter().zip(&graph.0) {
        cursor.insert_block(block);
        let targets: Vec<_> = successors.iter().map(|&to| blocks[to as usize]).collect();
        match targets[..] {
            [] => cursor.ins().return_(&[]),
            [only] => cursor.ins().jump(only, &[]),
            [yes, no] => cursor.ins().brif(selector, yes, &[], no, &[]),
            _ => {
                let dfg = &mut cursor.func.dfg;
                let calls: Vec<_> = targets.iter().map(|&to| dfg.block_call(to, &[])).collect();
                let table = JumpTableData::new(calls[0], &calls[1..]);
                let table = cursor.func.create_jump_table(table);
                cursor.ins().br_table(selector, table)
            }
        };
    }
    function
}

fn to_petgraph(graph: &Graph) -> DiGraph<(), ()> {
    let blocks = (0..).zip(&graph.0);
    DiGraph::from_edges(blocks.flat_map(|(from, all)| all.iter().map(move |&to| (from, to))))
}

/// A time counts only if all three give the same answer.
fn assert_agreement(graph: &Graph) {
    let (ours, function) = (DominatorTree::new(graph), to_cranelift(graph));
    let cfg = ControlFlowGraph::with_function(&function);
    let cranelift = dominator_tree::DominatorTree::with_function(&function, &cfg);
    let petgraph = simple_fast(&to_petgraph(graph), 0.into());
    for block in 0..graph.0.len() as u32 {
        let found = ours.immediate_dominator(BlockId::from_raw(block));
        let found = found.map(BlockId::raw);
        let other = cranelift.idom(ir::Block::from_u32(block));
        assert_eq!(found, other.map(ir::Block::as_u32));
        let other = petgraph.immediate_dominator(block.into());
        assert_eq!(found, other.map(|node| node.index() as u32));
    }
}

fn trees(criterion: &mut Criterion, graphs: &[Graph]) {
    let mut group = criterion.benchmark_group("dominators");
    let blocks = graphs.iter().map(|graph| graph.0.len() as u64).sum();
    group.throughput(Throughput::Elements(blocks));

    let mut tree = DominatorTree::default();
    group.bench_function("scuttle", |bencher| {
        bencher.iter(|| graphs.iter().for_each(|g| black_box(&mut tree).compute(g)));
    });

    let functions: Vec<_> = graphs.iter().map(to_cranelift).collect();
    let cfgs = functions.iter().map(ControlFlowGraph::with_function);
    let cfgs: Vec<_> = cfgs.collect();
    let mut tree = dominator_tree::DominatorTree::new();
    group.bench_function("cranelift", |bencher| {
        bencher.iter(|| {
            for (function, cfg) in functions.iter().zip(&cfgs) {
                black_box(&mut tree).compute(function, cfg);
            }
        });
    });
    let mut cfg = ControlFlowGraph::new();
    group.bench_function("cranelift-with-cfg", |bencher| {
        bencher.iter(|| {
            for function in &functions {
                cfg.compute(function);
                black_box(&mut tree).compute(function, &cfg);
            }
        });
    });

    let digraphs: Vec<_> = graphs.iter().map(to_petgraph).collect();
    group.bench_function("petgraph", |bencher| {
        bencher.iter(|| {
            for graph in &digraphs {
                black_box(simple_fast(graph, 0.into()));
            }
        });
    });
}

fn analyses(criterion: &mut Criterion, graphs: &[Graph]) {
    let mut group = criterion.benchmark_group("analyses");
    let trees: Vec<_> = graphs.iter().map(DominatorTree::new).collect();
    let forests: Vec<_> = trees.iter().map(LoopForest::new).collect();
    let mut each = |name, analyse: fn(&DominatorTree, &LoopForest)| {
        let all = || trees.iter().zip(&forests).for_each(|(t, f)| analyse(t, f));
        group.bench_function(name, |bencher| bencher.iter(all));
    };
    each("loops", |tree, _| drop(black_box(LoopForest::new(tree))));
    each("frequencies", |tree, loops| {
        black_box(Frequencies::new(tree, loops, |_| 1));
    });
    each("iterated-frontier", |tree, _| {
        let every_fourth = tree.preorder().iter().copied().step_by(4);
        black_box(Frontiers::new(tree).iterated(tree, every_fourth));
    });
}

fn main() {
    let graphs = graphs::real();
    graphs.iter().for_each(assert_agreement);
    let mut criterion = Criterion::default().configure_from_args();
    trees(&mut criterion, &graphs);
    analyses(&mut criterion, &graphs);
    criterion.final_summary();
}
