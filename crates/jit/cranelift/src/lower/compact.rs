//! Taking blocks out of Cranelift's IR, as its time and memory go by their number.
//!
//! A guard ends a block and leads to two more. If its exit is *bare*, which is to say that it has
//! nothing to store, the branch becomes a conditional trap, and the code goes on in the same block:
//!
//! ```text
//! block1: brif v1, block2, block3          block1: trapnz v1
//! block2: (a bare exit)              =>            v2 = load v0
//! block3: v2 = load v0
//! ```
//!
//! No trap is ever taken: [`traps`](crate::traps) points each at a stub for its exit.

use crate::traps::GUARD;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

/// The number of the exit that each bare block stands for. Those blocks are still empty.
pub(super) type BareExits = SecondaryMap<Block, Option<u32>>;

/// What is left to do for the bare exits.
#[derive(Default)]
pub(super) struct Compacted {
    /// Each new trap, with the number of its exit.
    pub traps: Vec<(Inst, u32)>,
    /// The bare blocks that are still branched to.
    pub blocks: Vec<(Block, u32)>,
}

/// `handler` is the block that all exits go on to. It stays reachable, as stubs go there too.
pub(super) fn run(clif: &mut Function, bare: &BareExits, handler: Option<Block>) -> Compacted {
    let mut compactor = Compactor {
        ways_in: SecondaryMap::with_capacity(clif.dfg.num_blocks()),
        clif,
        bare,
        handler,
        is_handler_reached: false,
        outcome: Compacted::default(),
    };
    let reachable = compactor.count_ways_in();
    compactor.is_handler_reached = handler.is_some_and(|block| compactor.ways_in[block] > 0);
    // A block is after its only predecessor, so none is moved twice.
    for &block in &reachable {
        if bare[block].is_none() && compactor.clif.layout.is_block_inserted(block) {
            while compactor.extend(block) {}
        }
    }
    for block in reachable {
        if let Some(number) = bare[block].filter(|_| compactor.ways_in[block] > 0) {
            compactor.outcome.blocks.push((block, number));
        }
    }
    compactor.remove_unreachable();
    compactor.outcome
}

struct Compactor<'a> {
    clif: &'a mut Function,
    bare: &'a BareExits,
    ways_in: SecondaryMap<Block, u32>,
    handler: Option<Block>,
    is_handler_reached: bool,
    outcome: Compacted,
}

impl Compactor<'_> {
    /// Gives the reachable blocks, each after one of its predecessors.
    fn count_ways_in(&mut self) -> Vec<Block> {
        let entry = self.clif.layout.entry_block().expect("there is code");
        let (mut reachable, mut done) = (vec![entry], 0);
        self.ways_in[entry] = 1;
        while let Some(&block) = reachable.get(done) {
            done += 1;
            let Some(last) = self.clif.layout.last_inst(block) else {
                continue;
            };
            self.skip_to_bare_exits(last);
            let dfg = &self.clif.dfg;
            for call in dfg.insts[last].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                let target = call.block(&dfg.value_lists);
                if self.ways_in[target] == 0 {
                    reachable.push(target);
                }
                self.ways_in[target] += 1;
            }
        }
        reachable
    }

    /// A branch to a block that only deoptimizes is a guard too.
    fn skip_to_bare_exits(&mut self, branch: Inst) {
        let Function { stencil, .. } = &mut *self.clif;
        let InstructionData::Brif { blocks, .. } = stencil.dfg.insts[branch] else {
            return;
        };
        for mut call in blocks {
            let target = call.block(&stencil.dfg.value_lists);
            if let Some(first) = stencil.layout.first_inst(target)
                && let InstructionData::Jump { destination, .. } = stencil.dfg.insts[first]
                && let exit = destination.block(&stencil.dfg.value_lists)
                && self.bare[exit].is_some()
                && call.len(&stencil.dfg.value_lists) == 0
            {
                call.set_block(exit, &mut stencil.dfg.value_lists);
            }
        }
    }

    /// Moves the only successor of `block` into it, if it can, and says so.
    fn extend(&mut self, block: Block) -> bool {
        let Some(last) = self.clif.layout.last_inst(block) else {
            return false;
        };
        match self.clif.dfg.insts[last] {
            InstructionData::Jump { destination, .. } => {
                let can_absorb = self.can_absorb(block, destination);
                if can_absorb {
                    self.clif.layout.remove_inst(last);
                    self.absorb(block, destination);
                }
                can_absorb
            }
            InstructionData::Brif { arg, blocks, .. } => {
                let Some(next) = self.make_trap(last, arg, blocks) else {
                    return false;
                };
                let can_absorb = self.can_absorb(block, next);
                if can_absorb {
                    self.absorb(block, next);
                } else {
                    let pool = &self.clif.dfg.value_lists;
                    let args: SmallVec<[BlockArg; 4]> = next.args(pool).collect();
                    let (target, location) = (next.block(pool), self.clif.srcloc(last));
                    let cursor = FuncCursor::new(self.clif).with_srcloc(location);
                    cursor.at_bottom(block).ins().jump(target, &args);
                }
                can_absorb
            }
            _ => false,
        }
    }

    /// Turns `branch` into a trap if it is a guard with a bare exit, and gives its other edge.
    fn make_trap(&mut self, branch: Inst, test: Value, edges: [BlockCall; 2]) -> Option<BlockCall> {
        let dfg = &self.clif.dfg;
        let targets = edges.map(|edge| edge.block(&dfg.value_lists));
        let failing = (0..2).find(|&at| self.bare[targets[at]].is_some())?;
        // A test of doubles may take two jumps.
        if dfg.insts[dfg.value_def(test).inst()?].opcode() != Opcode::Icmp {
            return None;
        }
        if !self.is_handler_reached {
            self.is_handler_reached = true;
            return None;
        }
        match failing {
            0 => self.clif.replace(branch).trapnz(test, GUARD),
            _ => self.clif.replace(branch).trapz(test, GUARD),
        };
        self.ways_in[targets[failing]] -= 1;
        let number = self.bare[targets[failing]].expect("the exit is bare");
        self.outcome.traps.push((branch, number));
        Some(edges[1 - failing])
    }

    fn can_absorb(&self, block: Block, edge: BlockCall) -> bool {
        let (next, layout) = (edge.block(&self.clif.dfg.value_lists), &self.clif.layout);
        self.ways_in[next] == 1
            && self.bare[next].is_none()
            && Some(next) != self.handler
            && layout.is_cold(next) == layout.is_cold(block)
    }

    /// `block` has no terminator.
    fn absorb(&mut self, block: Block, edge: BlockCall) {
        let Function { stencil, .. } = &mut *self.clif;
        let (dfg, layout) = (&mut stencil.dfg, &mut stencil.layout);
        let next = edge.block(&dfg.value_lists);
        let args: SmallVec<[BlockArg; 4]> = edge.args(&dfg.value_lists).collect();
        let params = dfg.detach_block_params(next);
        for (at, arg) in args.into_iter().enumerate() {
            let param = params.as_slice(&dfg.value_lists)[at];
            dfg.change_to_alias(param, arg.as_value().expect("no call has a handler"));
        }
        while let Some(inst) = layout.first_inst(next) {
            layout.remove_inst(inst);
            layout.append_inst(inst, block);
        }
        layout.remove_block(next);
    }

    /// Also the labels that a model made and then found no use for.
    fn remove_unreachable(&mut self) {
        let layout = &mut self.clif.layout;
        let mut next = layout.entry_block();
        while let Some(block) = next {
            next = layout.next_block(block);
            if self.ways_in[block] == 0 && Some(block) != self.handler {
                while let Some(inst) = layout.first_inst(block) {
                    layout.remove_inst(inst);
                }
                layout.remove_block(block);
            }
        }
    }
}
