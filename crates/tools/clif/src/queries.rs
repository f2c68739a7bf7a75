//! What Scuttle asks of a Cranelift function.

use crate::Clif;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, ExceptionTableItem, Inst, InstructionData, Value,
};
use scuttle_traits::{
    BlockId, ControlFlow, DataFlow, Effects, FrameStates, HasEffects, InstId, Layout, Motion,
    Region, Regions, ValueId, ValueKind,
};

/// What `readonly` loads read. No store writes it, but a call may, as it may move objects.
const READ_ONLY: Region = Region::new(0);
/// The weight of an edge to a block that is not cold. Those to cold blocks weigh one.
const WARM: u32 = 64;

impl Clif<'_> {
    fn calls(&self, block: BlockId) -> &[BlockCall] {
        let dfg = &self.0.dfg;
        self.terminator(block).map_or(&[], |data| {
            data.branch_destination(&dfg.jump_tables, &dfg.exception_tables)
        })
    }

    fn terminator(&self, block: BlockId) -> Option<&InstructionData> {
        let last = self.0.layout.last_inst(Block::from_u32(block.raw()))?;
        Some(&self.0.dfg.insts[last])
    }

    fn value(&self, value: Value) -> ValueId {
        ValueId::from_raw(self.0.dfg.resolve_aliases(value).as_u32())
    }

    fn target(&self, call: &BlockCall) -> Block {
        call.block(&self.0.dfg.value_lists)
    }
}

impl ControlFlow for Clif<'_> {
    fn block_bound(&self) -> usize {
        self.0.dfg.num_blocks()
    }

    fn entry(&self) -> BlockId {
        let entry = self.0.layout.entry_block();
        BlockId::from_raw(entry.expect("the function has a body").as_u32())
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let calls = self.calls(block).iter();
        calls.map(|call| BlockId::from_raw(self.target(call).as_u32()))
    }
}

impl DataFlow for Clif<'_> {
    fn inst_bound(&self) -> usize {
        self.0.dfg.num_insts()
    }

    fn value_bound(&self) -> usize {
        self.0.dfg.num_values()
    }

    /// The arguments, and then the contexts of the exception table.
    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        let (dfg, inst) = (&self.0.dfg, Inst::from_u32(inst.raw()));
        let table = dfg.insts[inst].exception_table().into_iter();
        let items = table.flat_map(|table| dfg.exception_tables[table].items());
        let contexts = items.filter_map(|item| match item {
            ExceptionTableItem::Context(value) => Some(value),
            _ => None,
        });
        let values = dfg.inst_args(inst).iter().copied().chain(contexts);
        values.map(|value| self.value(value))
    }

    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        let results = self.0.dfg.inst_results(Inst::from_u32(inst.raw()));
        results.iter().map(|&value| self.value(value))
    }
}

impl Layout for Clif<'_> {
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        let insts = self.0.layout.block_insts(Block::from_u32(block.raw()));
        insts.map(|inst| InstId::from_raw(inst.as_u32()))
    }

    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        let params = self.0.dfg.block_params(Block::from_u32(block.raw()));
        params.iter().map(|&value| self.value(value))
    }

    /// What a `try_call` itself passes has no value, so the parameter stands for it.
    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId> {
        let (dfg, call) = (&self.0.dfg, &self.calls(block)[edge]);
        let params = dfg.block_params(self.target(call));
        let pairs = call.args(&dfg.value_lists).zip(params);
        pairs.map(|(arg, &param)| match arg {
            BlockArg::Value(value) => self.value(value),
            _ => self.value(param),
        })
    }

    fn edge_weight(&self, block: BlockId, edge: usize) -> u32 {
        let target = self.target(&self.calls(block)[edge]);
        if self.0.layout.is_cold(target) {
            1
        } else {
            WARM
        }
    }
}

impl FrameStates for Clif<'_> {}

impl HasEffects for Clif<'_> {
    fn effects(&self, inst: InstId) -> Effects {
        let data = &self.0.dfg.insts[Inst::from_u32(inst.raw())];
        let (opcode, flags) = (data.opcode(), data.memflags_data(&self.0.dfg));
        let writable = Regions::ALL.without(READ_ONLY);
        if opcode.is_call() || opcode.other_side_effects() {
            Effects::ALL
        } else if opcode.can_store() {
            Effects::NONE.writing(writable).exiting()
        } else if opcode.is_terminator() || opcode.can_trap() {
            Effects::NONE.exiting()
        } else if !opcode.can_load() {
            Effects::NONE
        } else {
            match flags.filter(|flags| flags.notrap()) {
                Some(flags) if flags.readonly() => Effects::NONE.reading(Regions::only(READ_ONLY)),
                Some(_) => Effects::NONE.reading(writable),
                None => Effects::NONE.exiting(),
            }
        }
    }
}

impl Motion for Clif<'_> {
    fn value_kind(&self, _value: ValueId) -> ValueKind {
        ValueKind::Plain
    }

    /// The results of a `try_call` cannot be passed on from another block.
    fn can_split(&self, block: BlockId, _edge: usize) -> bool {
        let data = self.terminator(block);
        data.is_some_and(|data| data.exception_table().is_none())
    }
}
