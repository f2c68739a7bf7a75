//! What code motion asks of a function and does to it.

use crate::{Block, Function, Inst, Op, Type, Value, ValueDef};
use scuttle_traits::{BlockId, InstId, Motion, MoveCode, Safepoints, ValueId, ValueKind};

impl Motion for Function {
    fn value_kind(&self, value: ValueId) -> ValueKind {
        let value = Value::from(value);
        if matches!(self.def(value), ValueDef::Const(_)) {
            return ValueKind::Free;
        }
        match self.ty(value) {
            Type::Tagged => ValueKind::Traced,
            Type::Ptr => match self.producer(value).map(|data| data.op) {
                Some(Op::Context) => ValueKind::Free,
                Some(Op::AddressOf) => ValueKind::Derived,
                _ => ValueKind::Pointer,
            },
            _ => ValueKind::Plain,
        }
    }

    fn safepoints(&self, inst: InstId) -> Safepoints {
        let data = &self[Inst::from(inst)];
        let is_constant = |value: &Value| self.as_const(*value).is_some();
        match data.op {
            Op::Box => Safepoints::Boxes,
            Op::LoadRaw(_) => Safepoints::Disturbed,
            Op::Call(_) | Op::Client(..) if !data.op.effects().reads.is_empty() => {
                Safepoints::Disturbed
            }
            Op::Alloc(made) if made.folded => Safepoints::Reliant,
            Op::Store {
                field,
                barrier: false,
            } if field.ty == Type::Tagged && !data.args.last().is_some_and(is_constant) => {
                Safepoints::Reliant
            }
            _ => Safepoints::Indifferent,
        }
    }

    fn can_defer(&self, inst: InstId) -> bool {
        let data = &self[Inst::from(inst)];
        let is_number = |&value: &Value| !matches!(self.ty(value), Type::Tagged | Type::Ptr);
        match data.op {
            Op::Box => true,
            op if op.is_arithmetic() => data.args.iter().chain(&data.results).all(is_number),
            _ => false,
        }
    }

    fn is_deferred(&self, inst: InstId) -> bool {
        self[Inst::from(inst)].deferred
    }
}

impl MoveCode for Function {
    fn duplicate(&mut self, inst: InstId) -> (InstId, ValueId) {
        let data = self[Inst::from(inst)].clone();
        let copy = self.add_inst(data.op, &data.args, &[self.ty(data.result())], data.origin);
        (copy.into(), self[copy].result().into())
    }

    fn set_operand(&mut self, inst: InstId, index: usize, value: ValueId) {
        self[Inst::from(inst)].args[index] = value.into();
    }

    fn set_edge_arg(&mut self, block: BlockId, edge: usize, index: usize, value: ValueId) {
        self[Block::from(block)].edges[edge].args[index] = value.into();
    }

    fn set_insts(&mut self, block: BlockId, insts: &[InstId]) {
        let list = &mut self[Block::from(block)].insts;
        list.clear();
        list.extend(insts.iter().map(|&inst| Inst::from(inst)));
    }

    fn split_edge(&mut self, block: BlockId, edge: usize, insts: &[InstId]) {
        let middle = Function::split_edge(self, block.into(), edge);
        self[middle]
            .insts
            .splice(..0, insts.iter().map(|&inst| Inst::from(inst)));
    }

    /// A box needs no instruction at all: an exit boxes whatever it finds unboxed in a slot.
    fn defer(&mut self, insts: &[InstId]) {
        let mut has_boxes = false;
        for &inst in insts {
            let data = &mut self[Inst::from(inst)];
            data.deferred = true;
            if data.op == Op::Box {
                let (boxed, content) = (data.result(), data.args[0]);
                self.replace(boxed, content);
                has_boxes = true;
            }
        }
        if !has_boxes {
            return;
        }
        for block in self.blocks() {
            let mut list = std::mem::take(&mut self[block].insts);
            list.retain(|&inst| !(self[inst].deferred && self[inst].op == Op::Box));
            self[block].insts = list;
        }
        self.resolve_aliases();
    }
}
