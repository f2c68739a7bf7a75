//! Generated Cranelift functions pass its verifier and compute the same after sinking.

mod tables;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Block, BlockArg, Function, InstBuilder, InstructionData, JumpTableData, MemFlagsData,
    Opcode, Value, types,
};
use cranelift_codegen::{dominator_tree, flowgraph::ControlFlowGraph, settings, verify_function};
use fastrand::Rng;
use scuttle_clif::{Clif, Fuel, Options, sink_code};
use scuttle_dominance::DominatorTree;
use scuttle_traits::{BlockId, contracts};
use std::collections::{BTreeSet, HashMap};

/// Each block may use its own values and the entry's. Most edges go forward.
fn generate(seed: u64) -> Function {
    let mut random = Rng::with_seed(seed);
    let mut function = Function::new();
    let word = AbiParam::new(types::I64);
    function.signature.params = vec![word; 2];
    function.signature.returns = vec![word];
    let count = random.usize(3..14);
    let blocks: Vec<_> = (0..count).map(|_| function.dfg.make_block()).collect();
    let address = function.dfg.append_block_param(blocks[0], types::I64);
    for &block in &blocks {
        function.dfg.append_block_param(block, types::I64);
    }
    let mut cursor = FuncCursor::new(&mut function);
    let mut scope = Vec::new();
    for (index, &block) in blocks.iter().enumerate() {
        cursor.insert_block(block);
        if index > 0 && random.u8(..3) == 0 {
            cursor.func.layout.set_cold(block);
        }
        let shared = scope.len();
        scope.extend(cursor.func.dfg.block_params(block).last());
        for _ in 0..random.usize(..if index == 0 { 14 } else { 4 }) {
            let defined = instruction(&mut cursor, &mut random, &scope, address);
            scope.extend(defined);
        }
        let targets = (0..random.usize(1..4)).filter(|_| index + 1 < count);
        let lowest = |random: &mut Rng| if random.u8(..8) == 0 { 1 } else { index + 1 };
        let targets = targets.map(|_| {
            let lowest = lowest(&mut random);
            blocks[random.usize(lowest..count)]
        });
        let targets: Vec<_> = targets.collect();
        terminate(&mut cursor, &mut random, &scope, &targets);
        scope.truncate(if index == 0 { scope.len() } else { shared });
    }
    function
}

fn pick(random: &mut Rng, scope: &[Value]) -> Value {
    scope[random.usize(..scope.len())]
}

fn instruction(at: &mut FuncCursor, random: &mut Rng, scope: &[Value], to: Value) -> Option<Value> {
    let (a, b, flags) = (
        pick(random, scope),
        pick(random, scope),
        MemFlagsData::trusted(),
    );
    Some(match random.u8(..10) {
        0..2 => at.ins().iconst(types::I64, random.i64(0..1000)),
        2..5 => at.ins().iadd(a, b),
        5 | 6 => at.ins().bnot(a),
        7 | 8 => at.ins().load(types::I64, flags, to, 0),
        _ => {
            at.ins().store(flags, a, to, 0);
            return None;
        }
    })
}

fn terminate(at: &mut FuncCursor, random: &mut Rng, scope: &[Value], targets: &[Block]) {
    let first = pick(random, scope);
    let mut arg = || [BlockArg::Value(pick(random, scope))];
    match *targets {
        [] => at.ins().return_(&[first]),
        [only] => at.ins().jump(only, &arg()),
        [yes, no] => at.ins().brif(first, yes, &arg(), no, &arg()),
        _ => {
            let call = |&to: &Block| at.func.dfg.block_call(to, &arg());
            let calls: Vec<_> = targets.iter().map(call).collect();
            let table = JumpTableData::new(calls[0], &calls[1..]);
            let table = at.func.create_jump_table(table);
            let selector = at.ins().ireduce(types::I32, first);
            at.ins().br_table(selector, table)
        }
    };
}

/// Everything that is stored, branched on and returned along the path that `seed` chooses.
fn run(function: &Function, seed: u64) -> Vec<i64> {
    let (dfg, mut random) = (&function.dfg, Rng::with_seed(seed));
    let mut block = function.layout.entry_block().unwrap();
    let mut values: HashMap<_, _> = dfg.block_params(block).iter().copied().zip(5..).collect();
    let (mut memory, mut seen) = (77, Vec::new());
    for _ in 0..200 {
        for inst in function.layout.block_insts(block) {
            let args: Vec<i64> = dfg.inst_args(inst).iter().map(|arg| values[arg]).collect();
            let result = match (dfg.insts[inst].opcode(), dfg.insts[inst]) {
                (_, InstructionData::UnaryImm { imm, .. }) => imm.bits(),
                (Opcode::Iadd, _) => args[0].wrapping_add(args[1]),
                (Opcode::Bnot, _) => !args[0],
                (Opcode::Ireduce, _) => args[0] & 0xffff_ffff,
                (Opcode::Load, _) => memory,
                (opcode, _) => {
                    memory = if opcode == Opcode::Store {
                        args[0]
                    } else {
                        memory
                    };
                    seen.extend(args);
                    continue;
                }
            };
            values.insert(dfg.first_result(inst), result);
        }
        let last = &dfg.insts[function.layout.last_inst(block).unwrap()];
        let call = match last.branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            [] => break,
            [only] => only,
            calls => &calls[random.usize(..calls.len())],
        };
        block = call.block(&dfg.value_lists);
        let args = call.args(&dfg.value_lists);
        let args: Vec<_> = args.map(|arg| values[&arg.as_value().unwrap()]).collect();
        values.extend(dfg.block_params(block).iter().copied().zip(args));
    }
    seen
}

#[test]
fn dominators_agree_with_cranelifts() {
    for function in (0..300).map(generate) {
        let cfg = ControlFlowGraph::with_function(&function);
        let theirs = dominator_tree::DominatorTree::with_function(&function, &cfg);
        let ours = DominatorTree::new(&Clif::new(&function));
        for block in function.layout.blocks() {
            let found = ours.immediate_dominator(BlockId::from_raw(block.as_u32()));
            let expected = theirs.idom(block).map(Block::as_u32);
            assert_eq!(found.map(BlockId::raw), expected);
        }
    }
}

#[test]
fn sunk_functions_verify_and_compute_the_same() {
    let flags = settings::Flags::new(settings::builder());
    let mut fired = BTreeSet::new();
    for before in (0..600).map(generate) {
        verify_function(&before, &flags).unwrap();
        contracts::check_code_sinking(&Clif::new(&before)).unwrap();
        let mut after = before.clone();
        let remarks = sink_code(&mut after, &Options::default(), &mut Fuel::unlimited());
        fired.extend(remarks.iter().filter_map(|r| r.reason.rewrite()));
        verify_function(&after, &flags).unwrap_or_else(|e| panic!("{e}\n{before}\n{after}"));
        for path in 0..4 {
            let (expected, found) = (run(&before, path), run(&after, path));
            // New blocks use up steps, so a run that does not end may see less.
            let is_cut_short = found.len() > 20 && expected.starts_with(&found);
            assert!(expected == found || is_cut_short, "{before}\n{after}");
        }
    }
    assert_eq!(fired.len(), 4, "all but deferring: {fired:?}");
}
