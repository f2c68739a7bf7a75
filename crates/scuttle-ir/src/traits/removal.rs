//! The questions and edits of allocation sinking.

use crate::{
    Allocation, BinaryOp, Block, Const, Conversion, Field, FrameState, Function, Inst, Kinds, Op,
    Place, Shape, Slot, Type, UnaryOp, Value, VirtualId, VirtualObject, derived::DerivedPointers,
    pass::Cfg,
};
use scuttle_traits::{
    BlockId, Content, Description, Evaluation, InstId, Known, ObjectId, RemovableObjects,
    SinkAllocations, StateId, ValueId,
};
use std::{convert::Infallible, ops::ControlFlow};

impl RemovableObjects for Function {
    fn integer(&self, value: ValueId) -> Option<i64> {
        integer(self.as_const(value.into())?)
    }

    fn default_integer(&self, field: Field) -> Option<i64> {
        integer(self.default_of(field.ty))
    }

    fn shape_integer(&self, shape: Shape) -> Option<i64> {
        integer(shape.into())
    }

    fn same_representation(&self, a: ValueId, b: ValueId) -> bool {
        self.ty(a.into()) == self.ty(b.into())
    }

    fn evaluate(&self, inst: InstId, operand: impl Fn(ValueId) -> Known<Field>) -> Evaluation {
        self.evaluate_with(inst.into(), |value| operand(value.into()))
            .unwrap_or(Evaluation::Unknown)
    }

    fn allocation_barred(&self) -> impl Iterator<Item = InstId> {
        let (mut barred, mut has_address) = (Vec::new(), false);
        for block in self.blocks() {
            let mut has_folded = false;
            for &inst in &self[block].insts {
                has_address |= self[inst].op == Op::AddressOf;
                has_folded |= matches!(self[inst].op, Op::Alloc(made) if made.folded);
            }
            if has_folded {
                barred.extend(&self[block].insts);
            }
        }
        if has_address {
            self.bar_where_pointers_live(&mut barred);
        }
        barred.into_iter().map(InstId::from)
    }
}

fn integer(constant: Const) -> Option<i64> {
    match constant {
        Const::Int(_, value) => Some(value),
        Const::Bool(value) => Some(value.into()),
        _ => None,
    }
}

fn typed(ty: Type, value: i64) -> Const {
    match ty {
        Type::Bool => Const::Bool(value & 1 != 0),
        _ => Const::int(ty, value),
    }
}

fn slot(content: Content) -> Slot {
    match content {
        Content::Value(value) => Slot::Value(value.into()),
        Content::Removed(name) => Slot::Virtual(VirtualId::from_u32(name.0)),
    }
}

fn substitute(old: &mut Slot, content: impl Fn(ValueId) -> Option<Content>) {
    if let Some(new) = old.value().and_then(|value| content(value.into())) {
        *old = slot(new);
    }
}

impl Function {
    /// Folds what decides indices and paths: integer arithmetic, tests, guards and branches.
    fn evaluate_with(
        &self,
        inst: Inst,
        operand: impl Fn(Value) -> Known<Field>,
    ) -> Option<Evaluation> {
        use BinaryOp::{Add, And, Mul, Or, Sub, Xor};
        let data = &self[inst];
        let constant = |at: usize| match operand(data.args[at]) {
            Known::Integer(value) => Some(typed(self.ty(data.args[at]), value)),
            Known::Value(value) => self.as_const(value.into()),
            Known::Default(field) => Some(self.default_of(field.ty)),
            _ => None,
        };
        let int = |at: usize| integer(constant(at)?);
        let integral = |at: usize| Some(typed(self.ty(data.args[at]), int(at)?));
        let kinds = |at: usize| match operand(data.args[at]) {
            Known::Value(value) => Some(Kinds::of(self, value.into())),
            Known::Default(_) => Some(Kinds::IMMEDIATE),
            _ => None,
        };
        let boxed_constant = |at: usize| match operand(data.args[at]) {
            Known::Value(value) => self.as_const(self.boxed(value.into())?),
            _ => None,
        };
        let is_bool_with = |truth: i64| {
            self.ty(data.result()) == Type::Bool && [int(0), int(1)].contains(&Some(truth))
        };
        let value = match data.op {
            Op::Guard { expect, .. } => {
                return (int(0)? == i64::from(expect)).then_some(Evaluation::Nothing);
            }
            Op::Branch => return Some(Evaluation::Edge(usize::from(int(0)? == 0))),
            Op::Binary(And) if is_bool_with(0) => 0,
            Op::Binary(Or) if is_bool_with(1) => 1,
            Op::Binary(Add | Sub | Mul | And | Or | Xor) | Op::Checked(..) | Op::Compare(_) => {
                integer(data.op.evaluate(&[integral(0)?, integral(1)?])?)?
            }
            Op::Unary(UnaryOp::Not)
            | Op::Convert(Conversion::SignExtend | Conversion::Truncate, _) => {
                integer(data.op.evaluate(&[integral(0)?])?)?
            }
            Op::IsObject | Op::IsBox(_) => kinds(0)?.decide(Kinds::tested_by(data.op)?)?.into(),
            Op::Same if !kinds(0)?.may_be_same(kinds(1)?) => 0,
            Op::Same => {
                let content = |at: usize| constant(at).or_else(|| boxed_constant(at));
                (content(0)? == content(1)?).into()
            }
            _ => return None,
        };
        integer(typed(self.ty(data.result()), value)).map(Evaluation::Integer)
    }

    /// Lists the instructions before which a derived pointer is live.
    fn bar_where_pointers_live(&self, barred: &mut Vec<Inst>) {
        let cfg = Cfg::new(self);
        let derived = DerivedPointers::new(self, &cfg);
        let mut is_barred = vec![false; self.inst_count()];
        let ControlFlow::<Infallible>::Continue(()) =
            derived.visit_live(self, &cfg, |_, inst, live| {
                let uses_one = || self[inst].args.iter().any(|&arg| derived.contains(arg));
                if (!live.is_empty() || uses_one())
                    && !std::mem::replace(&mut is_barred[inst.index()], true)
                {
                    barred.push(inst);
                }
                ControlFlow::Continue(())
            });
    }

    /// An unfolded allocation of `shape` with the site and space of `like`.
    fn allocation_like(&self, like: InstId, shape: Shape) -> Allocation {
        let Op::Alloc(made) = self[Inst::from(like)].op else {
            panic!("{like} in {} is not an allocation", self.name);
        };
        Allocation::new(shape, made.site, made.space)
    }

    fn index_constant(&mut self, index: Option<u32>) -> Option<Value> {
        index.map(|index| self.constant(Const::Int(Type::I64, index.into())))
    }
}

impl SinkAllocations for Function {
    fn make_integer(&mut self, like: ValueId, value: i64) -> ValueId {
        self.constant(typed(self.ty(like.into()), value)).into()
    }

    fn make_default(&mut self, field: Field) -> ValueId {
        self.constant(self.default_of(field.ty)).into()
    }

    fn make_allocation(
        &mut self,
        like: InstId,
        shape: Shape,
        length: Option<u32>,
    ) -> (InstId, ValueId) {
        let op = Op::Alloc(self.allocation_like(like, shape));
        let (length, origin) = (self.index_constant(length), self[Inst::from(like)].origin);
        let inst = self.add_inst(op, length.as_slice(), &[Type::Tagged], origin);
        (inst.into(), self[inst].result().into())
    }

    fn make_store(
        &mut self,
        allocation: InstId,
        field: Field,
        index: Option<u32>,
        value: ValueId,
    ) -> InstId {
        let index = self.index_constant(index);
        let made = &self[Inst::from(allocation)];
        let (object, origin) = (made.result(), made.origin);
        let inst = self.add_inst(Op::store(field), &[object], &[], origin);
        self[inst]
            .args
            .extend(index.into_iter().chain([value.into()]));
        inst.into()
    }

    fn append_param(&mut self, block: BlockId, field: Option<Field>) -> ValueId {
        let ty = field.map_or(Type::Tagged, |field| field.ty);
        self.add_param(block.into(), ty).into()
    }

    fn retain_params(&mut self, block: BlockId, mut keep: impl FnMut(ValueId) -> bool) {
        let params = &mut self[Block::from(block)].params;
        params.retain(|&param| keep(param.into()));
    }

    fn set_edge_args(&mut self, block: BlockId, edge: usize, args: &[ValueId]) {
        let old = &mut self[Block::from(block)].edges[edge].args;
        old.clear();
        old.extend(args.iter().map(|&arg| Value::from(arg)));
    }

    fn split_edge(&mut self, block: BlockId, edge: usize) -> BlockId {
        Function::split_edge(self, block.into(), edge).into()
    }

    fn keep_only_edge(&mut self, block: BlockId, edge: usize) {
        let block = Block::from(block);
        Function::keep_only_edge(self, block, self.terminator(block), edge);
    }

    fn replace_operand(&mut self, inst: InstId, old: ValueId, new: ValueId) {
        let data = &mut self[Inst::from(inst)];
        for arg in data.args.iter_mut().filter(|arg| **arg == old.into()) {
            *arg = new.into();
        }
        // A missing barrier may have rested on when the object was allocated.
        if let Op::Store { field, barrier } = &mut data.op {
            *barrier |= field.ty == Type::Tagged;
        }
    }

    fn splice(&mut self, block: BlockId, inserted: &[(InstId, InstId)], removed: &[InstId]) {
        let insts = &mut self[Block::from(block)].insts;
        let mut spliced = Vec::with_capacity(insts.len() + inserted.len() - removed.len());
        let (mut inserted, mut removed) = (inserted.iter().peekable(), removed.iter().peekable());
        for &inst in insts.iter() {
            while let Some(&(_, new)) = inserted.next_if(|pair| pair.0 == InstId::from(inst)) {
                spliced.push(new.into());
            }
            if removed
                .next_if(|&&gone| gone == InstId::from(inst))
                .is_none()
            {
                spliced.push(inst);
            }
        }
        *insts = spliced;
    }

    fn replace_values(&mut self, replacements: &[(ValueId, ValueId)]) {
        for &(old, new) in replacements {
            self.replace(old.into(), new.into());
        }
        self.resolve_aliases();
    }

    fn make_object_id(&mut self) -> ObjectId {
        ObjectId(self.add_virtual().as_u32())
    }

    fn copy_state(
        &mut self,
        state: StateId,
        parent: Option<StateId>,
        content: impl Fn(ValueId) -> Option<Content>,
    ) -> StateId {
        let mut copy = self[FrameState::from(state)].clone();
        copy.parent = parent.map(FrameState::from);
        for slot in &mut copy.slots {
            substitute(slot, &content);
        }
        self.add_state(copy).into()
    }

    fn rewrite_exit<'a>(
        &mut self,
        inst: InstId,
        state: StateId,
        content: impl Fn(ValueId) -> Option<Content>,
        objects: impl Iterator<Item = Description<'a, Shape, Field>>,
    ) {
        let inst = Inst::from(inst);
        let mut exit = self[inst].exit.take().expect("the instruction is an exit");
        exit.state = state.into();
        for slot in exit.described_mut() {
            substitute(slot, &content);
        }
        exit.objects.extend(objects.map(|object| {
            VirtualObject {
                id: VirtualId::from_u32(object.id.0),
                allocation: self.allocation_like(object.allocation, object.shape),
                length: object.length,
                fields: (object.fields.iter())
                    .map(|&(field, index, held)| (Place { field, index }, slot(held)))
                    .collect(),
            }
        }));
        self[inst].exit = Some(exit);
    }
}
