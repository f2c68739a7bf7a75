//! What pretenuring asks of a function and does to it.

use crate::{Const, Function, Inst, Kinds, Op, Space, Type, Value};
use scuttle_traits::{InstId, Tenure, ValueGraph, ValueId};

impl Function {
    fn may_be_object(&self, value: Value) -> bool {
        self.ty(value) == Type::Tagged && Kinds::OBJECT.is_within(Kinds::of(self, value))
    }

    /// The allocations among `insts` that are folded, or that make room for a folded one.
    fn sharing_room<'a>(&'a self, insts: &'a [Inst]) -> impl Iterator<Item = Inst> + 'a {
        let mut next_is_folded = false;
        insts.iter().rev().copied().filter(move |&inst| {
            let Op::Alloc(made) = self[inst].op else {
                return false;
            };
            std::mem::replace(&mut next_is_folded, made.folded) || made.folded
        })
    }
}

impl ValueGraph for Function {
    fn instructions(&self) -> impl Iterator<Item = InstId> {
        let blocks = self.reverse_postorder().into_iter();
        blocks.flat_map(|block| self[block].insts.iter().map(|&inst| inst.into()))
    }

    fn merge_inputs(&self) -> impl Iterator<Item = (ValueId, ValueId)> {
        let of_block = |block| {
            let data: &crate::BlockData = &self[block];
            let passed = data.edges.iter().flat_map(|edge| {
                let params = self[edge.target].params.iter().copied();
                params.zip(edge.args.iter().copied())
            });
            let insts = data.insts.iter().map(|&inst| &self[inst]);
            let selected = insts
                .filter(|data| matches!(data.op, Op::Select))
                .flat_map(|data| [1, 2].map(|at| (data.result(), data.args[at])));
            passed.chain(selected)
        };
        let pairs = self.reverse_postorder().into_iter().flat_map(of_block);
        pairs
            .filter(|&(_, input)| self.may_be_object(input))
            .map(|(merge, input)| (merge.into(), input.into()))
    }

    fn fixed_allocations(&self) -> impl Iterator<Item = InstId> {
        self.blocks()
            .flat_map(|block| self.sharing_room(&self[block].insts))
            .map(InstId::from)
    }
}

impl Tenure for Function {
    fn tenure(&mut self, allocation: InstId) {
        if let Op::Alloc(made) = &mut self[Inst::from(allocation)].op {
            made.space = Space::Old;
        }
    }

    fn restore_barrier(&mut self, store: InstId) {
        let store = Inst::from(store);
        let stored = self[store].args.last().and_then(|&v| self.as_const(v));
        if let Op::Store { field, barrier } = &mut self[store].op {
            *barrier |= field.ty == Type::Tagged && !matches!(stored, Some(Const::Immediate(_)));
        }
    }
}
