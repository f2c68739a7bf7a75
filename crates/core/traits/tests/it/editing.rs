//! Edits of the table of answers. The method that [`Answers::mistake`] names goes wrong.

use crate::answers::{Answers, Block, Inst};
use scuttle_traits::*;

impl Answers {
    /// Makes an edit, unless `method` is the one that goes wrong.
    fn unless(&mut self, method: &str, edit: impl FnOnce(&mut Self)) {
        if self.mistake != method {
            edit(self);
        }
    }

    /// One if `method` goes wrong, or else zero.
    fn error(&self, method: &str) -> u8 {
        (self.mistake == method).into()
    }

    fn add_value(&mut self, integer: Option<i64>) -> ValueId {
        self.made.push(integer);
        ValueId::new(self.value_bound() - 1)
    }

    fn add_inst(&mut self, class: ObjectOp<(), u8>, operands: &[ValueId]) -> (InstId, ValueId) {
        let result = self.add_value(None);
        self.insts.push(Inst {
            operands: indices(operands),
            results: vec![result.index()],
            class: Some(class),
            ..Inst::default()
        });
        (InstId::new(self.insts.len() - 1), result)
    }

    /// Its mistake is to lose the arguments.
    fn split(&mut self, block: BlockId, edge: usize, insts: &[InstId]) -> BlockId {
        let (middle, jump) = (self.blocks.len(), self.add_inst(ObjectOp::Other, &[]).0);
        let edge = &mut self.blocks[block.index()].edges[edge];
        let (target, mut args) = std::mem::replace(edge, (middle, vec![]));
        args.retain(|_| self.mistake != "split_edge");
        self.blocks.push(Block {
            params: vec![],
            insts: insts.iter().chain([&jump]).map(|it| it.index()).collect(),
            edges: vec![(target, args)],
        });
        middle.into()
    }
}

fn indices(values: &[ValueId]) -> Vec<usize> {
    values.iter().map(|value| value.index()).collect()
}

fn substitute(values: &mut Vec<usize>, content: impl Fn(ValueId) -> Option<Content>) {
    values.retain_mut(|value| {
        let found = content(ValueId::new(*value));
        if let Some(Content::Value(new)) = found {
            *value = new.index();
        }
        !matches!(found, Some(Content::Removed(_)))
    });
}

impl Tenure for Answers {
    fn tenure(&mut self, allocation: InstId) {
        self.unless("tenure", |ir| {
            if let Some(ObjectOp::Allocate { space, .. }) = &mut ir.insts[allocation.index()].class
            {
                *space = Space::Old;
            }
        });
    }

    fn restore_barrier(&mut self, store: InstId) {
        if self.mistake == "restore_barrier" {
            self.insts[store.index()].class = None;
        }
    }
}

impl MoveCode for Answers {
    fn duplicate(&mut self, inst: InstId) -> (InstId, ValueId) {
        let mut operands: Vec<_> = self.operands(inst).collect();
        operands.retain(|_| self.mistake != "duplicate");
        self.add_inst(self.classify(inst), &operands)
    }

    fn set_operand(&mut self, inst: InstId, index: usize, value: ValueId) {
        self.unless("set_operand", |ir| {
            ir.insts[inst.index()].operands[index] = value.index()
        });
    }

    fn set_edge_arg(&mut self, block: BlockId, edge: usize, index: usize, value: ValueId) {
        self.unless("set_edge_arg", |ir| {
            ir.blocks[block.index()].edges[edge].1[index] = value.index()
        });
    }

    fn set_insts(&mut self, block: BlockId, insts: &[InstId]) {
        let insts = insts.iter().map(|inst| inst.index()).collect();
        self.unless("set_insts", |ir| ir.blocks[block.index()].insts = insts);
    }

    fn split_edge(&mut self, block: BlockId, edge: usize, insts: &[InstId]) {
        self.split(block, edge, insts);
    }

    fn defer(&mut self, insts: &[InstId]) {
        for inst in insts {
            let data = &mut self.insts[inst.index()];
            (data.effects, data.is_deferred) = (Effects::NONE, self.mistake != "defer");
        }
    }
}

impl SinkAllocations for Answers {
    fn make_integer(&mut self, _: ValueId, value: i64) -> ValueId {
        self.add_value(Some(value + i64::from(self.error("make_integer"))))
    }

    fn make_default(&mut self, _: u8) -> ValueId {
        self.add_value(Some(self.error("make_default").into()))
    }

    fn make_allocation(&mut self, _: InstId, shape: (), length: Option<u32>) -> (InstId, ValueId) {
        let error = i64::from(self.error("make_allocation"));
        let length = length.map(|length| self.add_value(Some(i64::from(length) + error)));
        let space = Space::Young;
        self.add_inst(
            ObjectOp::Allocate {
                shape,
                length,
                space,
            },
            &[],
        )
    }

    fn make_store(&mut self, made: InstId, field: u8, _: Option<u32>, value: ValueId) -> InstId {
        let object = self.insts[made.index()].results[0].into();
        let store = ObjectOp::Store {
            object,
            field: field + self.error("make_store"),
            index: None,
            value,
        };
        self.add_inst(store, &[object, value]).0
    }

    fn append_param(&mut self, block: BlockId, _: Option<u8>) -> ValueId {
        let param = self.add_value(None);
        self.unless("append_param", |ir| {
            ir.blocks[block.index()].params.push(param.index())
        });
        param
    }

    fn retain_params(&mut self, block: BlockId, mut keep: impl FnMut(ValueId) -> bool) {
        let keep = |&param: &usize| keep(param.into());
        self.unless("retain_params", |ir| {
            ir.blocks[block.index()].params.retain(keep)
        });
    }

    /// Its mistake is that of phis: every edge to the target gets the arguments.
    fn set_edge_args(&mut self, block: BlockId, edge: usize, args: &[ValueId]) {
        let edges = &mut self.blocks[block.index()].edges;
        let target = edges[edge].0;
        for (at, other) in edges.iter_mut().enumerate() {
            if at == edge || (other.0 == target && self.mistake == "set_edge_args") {
                other.1 = indices(args);
            }
        }
    }

    fn split_edge(&mut self, block: BlockId, edge: usize) -> BlockId {
        self.split(block, edge, &[])
    }

    fn keep_only_edge(&mut self, block: BlockId, edge: usize) {
        let edge = edge - usize::from(self.error("keep_only_edge"));
        let edges = &mut self.blocks[block.index()].edges;
        *edges = vec![edges.swap_remove(edge)];
    }

    fn replace_operand(&mut self, inst: InstId, old: ValueId, new: ValueId) {
        let content = |value| (value == old).then_some(Content::Value(new));
        self.unless("replace_operand", |ir| {
            substitute(&mut ir.insts[inst.index()].operands, content)
        });
    }

    /// Its mistake is to insert after the given instruction.
    fn splice(&mut self, block: BlockId, inserted: &[(InstId, InstId)], removed: &[InstId]) {
        let error = usize::from(self.error("splice"));
        let insts = &mut self.blocks[block.index()].insts;
        for (before, new) in inserted {
            let at = insts.iter().position(|&inst| inst == before.index());
            insts.insert(at.unwrap() + error, new.index());
        }
        insts.retain(|&inst| !removed.contains(&inst.into()));
    }

    /// Its mistake is to forget frame states.
    fn replace_values(&mut self, replacements: &[(ValueId, ValueId)]) {
        let content = |value| {
            Some(Content::Value(
                replacements.iter().find(|it| it.0 == value)?.1,
            ))
        };
        let states = self.states.iter_mut().map(|state| &mut state.1);
        let insts = (self.insts.iter_mut()).flat_map(|it| [&mut it.operands, &mut it.described]);
        let edges = self.blocks.iter_mut().flat_map(|block| &mut block.edges);
        let lists = states.filter(|_| self.mistake != "replace_values");
        for list in lists.chain(insts).chain(edges.map(|edge| &mut edge.1)) {
            substitute(list, content);
        }
    }

    fn make_object_id(&mut self) -> ObjectId {
        self.unless("make_object_id", |ir| ir.objects += 1);
        ObjectId(self.objects)
    }

    /// Its mistake is to change the original.
    fn copy_state(
        &mut self,
        state: StateId,
        parent: Option<StateId>,
        content: impl Fn(ValueId) -> Option<Content>,
    ) -> StateId {
        let mut copy = state.index();
        self.unless("copy_state", |ir| {
            ir.states
                .push((parent.map(StateId::index), ir.states[copy].1.clone()));
            copy = ir.states.len() - 1;
        });
        substitute(&mut self.states[copy].1, content);
        copy.into()
    }

    /// Its mistake is to drop the new descriptions.
    fn rewrite_exit<'a>(
        &mut self,
        inst: InstId,
        state: StateId,
        content: impl Fn(ValueId) -> Option<Content>,
        objects: impl Iterator<Item = Description<'a, (), u8>>,
    ) {
        let exit = &mut self.insts[inst.index()];
        exit.state = Some(state.index());
        substitute(&mut exit.described, content);
        for field in objects.flat_map(|object| object.fields) {
            if let (Content::Value(value), false) = (field.2, self.mistake == "rewrite_exit") {
                exit.described.push(value.index());
            }
        }
    }
}
