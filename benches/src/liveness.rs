//! Exact liveness, to judge code motion by. It shares nothing with the pass's estimate.

use scuttle_ir::{Block, Function, Slot, ValueDef, pass::Cfg};

/// The block that each instruction is in.
pub fn homes(function: &Function) -> Vec<Option<Block>> {
    let mut homes = vec![None; function.inst_count()];
    for block in function.blocks() {
        for inst in &function[block].insts {
            homes[inst.index()] = Some(block);
        }
    }
    homes
}

/// For each block, how many values from other blocks are live at its start.
pub fn live_in_counts(function: &Function) -> Vec<usize> {
    let (cfg, homes) = (Cfg::new(function), homes(function));
    let mut uses = Vec::new();
    for &block in cfg.order() {
        let insts = || function[block].insts.iter().map(|&inst| &function[inst]);
        let operands = insts().flat_map(|data| &data.args);
        let passed = function[block].edges.iter().flat_map(|edge| &edge.args);
        let exits = insts().filter_map(|data| data.exit.as_ref());
        let slots = exits.flat_map(|exit| function.exit_slots(exit));
        let values = operands.chain(passed).copied();
        let values = values.chain(slots.filter_map(Slot::value));
        uses.extend(values.map(|value| (value, block)));
    }
    uses.sort_unstable();
    let mut counts = vec![0; function.block_count()];
    let mut latest = vec![None; function.block_count()];
    for (value, block) in uses {
        let home = match function.def(value) {
            ValueDef::Param(block) => Some(block),
            ValueDef::Result(inst) => homes[inst.index()],
            ValueDef::Const(_) | ValueDef::Alias(_) => continue,
        };
        let mut pending = vec![block];
        while let Some(block) = pending.pop() {
            if Some(block) != home && latest[block.index()].replace(value) != Some(value) {
                counts[block.index()] += 1;
                pending.extend(cfg.incoming(block).iter().map(|&(from, _)| from));
            }
        }
    }
    counts
}
