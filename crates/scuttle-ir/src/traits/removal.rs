//! The questions and edits of allocation sinking.

use crate::{
    Allocation, BinaryOp, Block, Cfg, Cond, Const, Conversion, Edge, Field, FrameState, Function,
    Inst, Kinds, Op, Place, Shape, Slot, Type, UnaryOp, Value, ValueDef, VirtualId, VirtualObject,
};
use rustc_hash::FxHashSet;
use scuttle_traits::{
    BlockId, Content, Description, Evaluation, InstId, Known, ObjectId, RemovableObjects,
    SinkAllocations, StateId, ValueId,
};

impl RemovableObjects for Function {
    fn integer(&self, value: ValueId) -> Option<i64> {
        integer(self.as_const(value.into())?)
    }

    fn default_integer(&self, field: Field) -> Option<i64> {
        integer(self.default_of(field.ty))
    }

    fn shape_integer(&self, shape: Shape) -> Option<i64> {
        integer(Const::int(Type::I32, shape.0.into()))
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
        let data = &self[inst];
        let constant = |at: usize| match operand(data.args[at]) {
            Known::Integer(value) => Some(typed(self.ty(data.args[at]), value)),
            Known::Value(value) => self.as_const(value.into()),
            Known::Default(field) => Some(self.default_of(field.ty)),
            _ => None,
        };
        let int = |at: usize| integer(constant(at)?);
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
            Op::Binary(BinaryOp::Add) => int(0)?.wrapping_add(int(1)?),
            Op::Binary(BinaryOp::Sub) => int(0)?.wrapping_sub(int(1)?),
            Op::Binary(BinaryOp::Mul) => int(0)?.wrapping_mul(int(1)?),
            Op::Binary(BinaryOp::And) if is_bool_with(0) => 0,
            Op::Binary(BinaryOp::Or) if is_bool_with(1) => 1,
            Op::Binary(BinaryOp::And) => int(0)? & int(1)?,
            Op::Binary(BinaryOp::Or) => int(0)? | int(1)?,
            Op::Binary(BinaryOp::Xor) => int(0)? ^ int(1)?,
            Op::Unary(UnaryOp::Not) => !int(0)?,
            Op::Convert(Conversion::SignExtend | Conversion::Truncate, _) => int(0)?,
            Op::Checked(op, _) => {
                let exact = match op {
                    BinaryOp::Add => int(0)?.checked_add(int(1)?),
                    BinaryOp::Sub => int(0)?.checked_sub(int(1)?),
                    _ => int(0)?.checked_mul(int(1)?),
                };
                exact.filter(|&sum| integer(typed(self.ty(data.result()), sum)) == Some(sum))?
            }
            Op::Compare(cond) => {
                // Extending the sign keeps the unsigned order too.
                let (a, b) = (int(0)?, int(1)?);
                i64::from(match cond {
                    Cond::Eq => a == b,
                    Cond::Ne => a != b,
                    Cond::Lt => a < b,
                    Cond::Le => a <= b,
                    Cond::ULt => a.cast_unsigned() < b.cast_unsigned(),
                    Cond::ULe => a.cast_unsigned() <= b.cast_unsigned(),
                })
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

    /// Lists the instructions before which a pointer that may lead into an object is live.
    fn bar_where_pointers_live(&self, barred: &mut Vec<Inst>) {
        let cfg = Cfg::new(self);
        let derived = self.derived_pointers(&cfg);
        let mut live_in = vec![FxHashSet::<Value>::default(); self.block_count()];
        let mut is_barred = vec![false; self.inst_count()];
        let mut work = cfg.order().to_vec();
        while let Some(block) = work.pop() {
            let mut live = FxHashSet::default();
            for edge in &self[block].edges {
                let through = live_in[edge.target.index()].iter();
                live.extend(
                    through.filter(|&&value| self.def(value) != ValueDef::Param(edge.target)),
                );
                live.extend(edge.args.iter().filter(|arg| derived[arg.index()]));
            }
            for &inst in self[block].insts.iter().rev() {
                for result in &self[inst].results {
                    live.remove(result);
                }
                live.extend(self[inst].args.iter().filter(|arg| derived[arg.index()]));
                if !live.is_empty() && !std::mem::replace(&mut is_barred[inst.index()], true) {
                    barred.push(inst);
                }
            }
            if live.len() > live_in[block.index()].len() {
                live_in[block.index()] = live;
                work.extend(cfg.incoming(block).iter().map(|edge| edge.0));
            }
        }
    }

    /// For each value, whether it is a pointer that was computed from an object's address.
    fn derived_pointers(&self, cfg: &Cfg) -> Vec<bool> {
        let (mut flows, mut work) = (Vec::new(), Vec::new());
        for &block in cfg.order() {
            for &inst in &self[block].insts {
                let data = &self[inst];
                match data.op {
                    Op::AddressOf => work.push(data.result()),
                    Op::Offset | Op::Select => {
                        flows.extend(data.args.iter().map(|&arg| (arg, data.result())));
                    }
                    _ => {}
                }
            }
            for edge in &self[block].edges {
                let params = self[edge.target].params.iter().copied();
                flows.extend(edge.args.iter().copied().zip(params));
            }
        }
        flows.retain(|&(from, _)| self.ty(from) == Type::Ptr);
        flows.sort_unstable();
        let mut derived = vec![false; self.value_count()];
        while let Some(value) = work.pop() {
            if !std::mem::replace(&mut derived[value.index()], true) {
                let onward = &flows[flows.partition_point(|flow| flow.0 < value)..];
                work.extend(
                    onward
                        .iter()
                        .map_while(|&(from, to)| (from == value).then_some(to)),
                );
            }
        }
        derived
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
        let barrier = field.ty == Type::Tagged;
        let inst = self.add_inst(Op::Store { field, barrier }, &[object], &[], origin);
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
        let (block, middle) = (Block::from(block), self.add_block());
        let jump = self.add_inst(Op::Jump, &[], &[], self[self.terminator(block)].origin);
        let edge = &mut self[block].edges[edge];
        let target = std::mem::replace(&mut edge.target, middle);
        let onward = Edge::new(target, std::mem::take(&mut edge.args));
        self[middle].insts.push(jump);
        self[middle].edges.push(onward);
        middle.into()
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
