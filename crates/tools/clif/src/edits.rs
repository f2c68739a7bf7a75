//! What code sinking does to a Cranelift function.

use crate::Clif;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, Function, Inst, InstBuilder, InstructionData, Value,
};
use scuttle_traits::{BlockId, DataFlow, InstId, MoveCode, ValueId};

pub(crate) struct Editor<'a> {
    function: &'a mut Function,
    /// The terminators that have been given their own tables.
    unshared: EntitySet<Inst>,
}

impl<'a> Editor<'a> {
    pub fn new(function: &'a mut Function) -> Self {
        Self {
            function,
            unshared: EntitySet::new(),
        }
    }

    /// Instructions can share a jump table or an exception table, so one is copied to be changed.
    fn unshare(&mut self, inst: Inst) {
        if !self.unshared.insert(inst) {
            return;
        }
        let dfg = &mut self.function.stencil.dfg;
        match &mut dfg.insts[inst] {
            InstructionData::BranchTable { table, .. } => {
                let mut copy = dfg.jump_tables[*table].clone();
                for call in copy.all_branches_mut() {
                    *call = call.deep_clone(&mut dfg.value_lists);
                }
                *table = dfg.jump_tables.push(copy);
            }
            InstructionData::TryCall { exception, .. }
            | InstructionData::TryCallIndirect { exception, .. } => {
                let copy = dfg.exception_tables[*exception].deep_clone(&mut dfg.value_lists);
                *exception = dfg.exception_tables.push(copy);
            }
            _ => {}
        }
    }

    /// Gives an edge a new target or new arguments. `change` is given the present ones.
    fn change_edge(
        &mut self,
        block: BlockId,
        edge: usize,
        change: impl FnOnce(&mut Block, &mut Vec<BlockArg>),
    ) {
        let last = self.function.layout.last_inst(Block::from_u32(block.raw()));
        let inst = last.expect("a block with edges has a terminator");
        self.unshare(inst);
        let dfg = &mut self.function.stencil.dfg;
        let (jumps, exceptions) = (&mut dfg.jump_tables, &mut dfg.exception_tables);
        let call = &mut dfg.insts[inst].branch_destination_mut(jumps, exceptions)[edge];
        let mut target = call.block(&dfg.value_lists);
        let mut args = call.args(&dfg.value_lists).collect();
        change(&mut target, &mut args);
        *call = BlockCall::new(target, args, &mut dfg.value_lists);
    }

    /// Takes each of `insts` from wherever it is to the end of `block`.
    fn append(&mut self, block: Block, insts: &[InstId]) {
        let layout = &mut self.function.layout;
        for inst in insts.iter().map(|inst| Inst::from_u32(inst.raw())) {
            if layout.inst_block(inst).is_some() {
                layout.remove_inst(inst);
            }
            layout.append_inst(inst, block);
        }
    }
}

impl MoveCode for Editor<'_> {
    fn duplicate(&mut self, inst: InstId) -> (InstId, ValueId) {
        let inst = Inst::from_u32(inst.raw());
        let (copy, location) = (
            self.function.dfg.clone_inst(inst),
            self.function.srcloc(inst),
        );
        if !location.is_default() {
            self.function.set_srcloc(copy, location);
        }
        let result = self.function.dfg.first_result(copy).as_u32();
        (InstId::from_raw(copy.as_u32()), ValueId::from_raw(result))
    }

    fn set_operand(&mut self, id: InstId, index: usize, value: ValueId) {
        let (inst, value) = (Inst::from_u32(id.raw()), Value::from_u32(value.raw()));
        if let Some(arg) = self.function.dfg.inst_args_mut(inst).get_mut(index) {
            *arg = value;
            return;
        }
        // It is an exception context. Those come last among the values, after the edges' arguments.
        self.unshare(inst);
        let count = Clif(self.function).operands(id).count();
        let dfg = &mut self.function.dfg;
        let mut values: Vec<_> = dfg.inst_values(inst).collect();
        let position = values.len() - count + index;
        values[position] = value;
        dfg.overwrite_inst_values(inst, values.into_iter());
    }

    fn set_edge_arg(&mut self, block: BlockId, edge: usize, index: usize, value: ValueId) {
        let value = BlockArg::Value(Value::from_u32(value.raw()));
        self.change_edge(block, edge, |_, args| args[index] = value);
    }

    /// What leaves the block stays at its top until another block takes it.
    fn set_insts(&mut self, block: BlockId, insts: &[InstId]) {
        self.append(Block::from_u32(block.raw()), insts);
    }

    fn split_edge(&mut self, block: BlockId, edge: usize, insts: &[InstId]) {
        let between = self.function.dfg.make_block();
        let (mut target, mut args) = (between, Vec::new());
        self.change_edge(block, edge, |old_target, old_args| {
            std::mem::swap(old_target, &mut target);
            std::mem::swap(old_args, &mut args);
        });
        let layout = &mut self.function.layout;
        layout.insert_block_after(between, Block::from_u32(block.raw()));
        if layout.is_cold(target) {
            layout.set_cold(between);
        }
        self.append(between, insts);
        let mut cursor = FuncCursor::new(self.function).at_bottom(between);
        cursor.ins().jump(target, &args);
    }
}
