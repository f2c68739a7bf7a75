//! Finding what is needed.

use scuttle_ir::{Block, FrameState, Function, Inst, Op, Slot, Value, ValueDef, pass::Cfg};

/// The instructions, values and frame states that are needed.
pub(crate) struct Marks {
    insts: Vec<bool>,
    values: Vec<bool>,
    states: Vec<bool>,
    /// Marked values whose definitions have yet to be.
    work: Vec<Value>,
}

impl Marks {
    pub fn new(function: &Function, cfg: &Cfg) -> Self {
        let mut marks = Self {
            insts: vec![false; function.inst_count()],
            values: vec![false; function.value_count()],
            states: vec![false; function.state_count()],
            work: Vec::new(),
        };
        let mut positions = vec![0_u32; function.value_count()];
        for &block in cfg.order() {
            for (param, position) in function[block].params.iter().zip(0..) {
                positions[param.index()] = position;
            }
            marks.mark_roots(function, block);
        }
        while let Some(value) = marks.work.pop() {
            match function.def(value) {
                ValueDef::Result(inst) => marks.mark_inst(function, inst),
                ValueDef::Param(block) => {
                    for &(source, edge) in cfg.incoming(block) {
                        marks.mark_value(
                            function[source].edges[edge].args[positions[value.index()] as usize],
                        );
                    }
                }
                ValueDef::Alias(other) => marks.mark_value(other),
                ValueDef::Const(_) => {}
            }
        }
        marks
    }

    pub fn has_inst(&self, inst: Inst) -> bool {
        self.insts[inst.index()]
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    pub fn has_state(&self, state: FrameState) -> bool {
        self.states[state.index()]
    }

    fn mark_roots(&mut self, function: &Function, block: Block) {
        let mut makes_room = None;
        for &inst in &function[block].insts {
            match (function[inst].op, makes_room) {
                (Op::Alloc(made), Some(leader)) if made.folded => self.mark_inst(function, leader),
                (Op::Alloc(_), _) => makes_room = Some(inst),
                // It is pinned only so that it does not move across a collection.
                (Op::AddressOf, _) => {}
                (op, _) if !op.effects().is_removable() => self.mark_inst(function, inst),
                _ => {}
            }
        }
    }

    fn mark_value(&mut self, value: Value) {
        if !std::mem::replace(&mut self.values[value.index()], true) {
            self.work.push(value);
        }
    }

    fn mark_inst(&mut self, function: &Function, inst: Inst) {
        if std::mem::replace(&mut self.insts[inst.index()], true) {
            return;
        }
        let data = &function[inst];
        data.args.iter().for_each(|&arg| self.mark_value(arg));
        let Some(exit) = &data.exit else { return };
        exit.described()
            .filter_map(Slot::value)
            .for_each(|value| self.mark_value(value));
        for state in function.frames(exit.state) {
            if std::mem::replace(&mut self.states[state.index()], true) {
                break;
            }
            function[state]
                .slots
                .iter()
                .filter_map(|slot| slot.value())
                .for_each(|value| self.mark_value(value));
        }
    }
}
