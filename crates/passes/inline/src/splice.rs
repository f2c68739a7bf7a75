//! Copying a body into its caller.

use crate::{CallSite, Refusal};
use scuttle_ir::{
    Block, Builder, Call, Const, Edge, Exit, FrameState, Function, HeapRef, InlineId, Inlined,
    Inst, Invoke, Op, Origin, Slot, Type, Value, VirtualId,
};

/// The call that bodies replace.
pub(crate) struct Host {
    /// The callee and the arguments.
    pub operands: Vec<Value>,
    pub observed: Vec<Value>,
    pub results: Vec<Type>,
    /// The frames that wait for the call; none if it is a tail call of the compiled function.
    pub exit: Option<Exit>,
    /// The instruction's origin, which is that of the innermost frame that waits.
    pub origin: Origin,
    /// Where the call was written.
    pub written: Origin,
    pub written_as_tail: bool,
}

/// An open block at whose end the call has given `values`.
pub(crate) struct Return {
    pub block: Block,
    pub values: Vec<Value>,
    pub origin: Origin,
}

/// A call that came with a body.
pub(crate) struct CopiedCall {
    pub inst: Inst,
    /// Its block in the body.
    pub body_block: Block,
    /// Where it was written.
    pub origin: Origin,
    /// It was written as a tail call.
    pub tail: bool,
}

/// What keeps `body` from being copied to `site`, if anything does.
pub(crate) fn obstacle(body: &Function, site: CallSite<'_>) -> Option<Refusal> {
    let room = u16::MAX - site.invoke().observed;
    let blocks = body.reverse_postorder();
    let mut insts = blocks.iter().flat_map(|&block| &body[block].insts);
    insts.find_map(|&inst| match body[inst].op {
        Op::Invoke(Invoke { observed, .. })
        | Op::TailInvoke(Invoke { observed, .. })
        | Op::Call(Call { observed, .. })
            if observed > room =>
        {
            Some(Refusal::TooManyObserved)
        }
        Op::Jump
        | Op::Branch
        | Op::Switch
        | Op::Return
        | Op::TailInvoke(_)
        | Op::Deopt(_)
        | Op::Unreachable => None,
        // Any other way to end the body would also end the frame that waits for it.
        op => (op.is_terminator() && !site.is_tail()).then_some(Refusal::TailCallInBody),
    })
}

/// Appends a copy of `body` to the block `entry`, and adds the ways that it ends to `returns`.
pub(crate) fn splice(
    function: &mut Function,
    host: &Host,
    body: &Function,
    callee: Option<HeapRef>,
    entry: Block,
    returns: &mut Vec<Return>,
) -> Vec<CopiedCall> {
    function.shapes.include(&body.shapes);
    let mut copier = Copier {
        function,
        host,
        body,
        blocks: vec![entry; body.block_count()],
        values: vec![None; body.value_count()],
        states: vec![None; body.state_count()],
        virtuals: vec![None; body.virtual_count()],
        inline_ids: Vec::new(),
        operands: Vec::new(),
        types: Vec::new(),
        calls: Vec::new(),
    };
    let order = body.reverse_postorder();
    copier.copy_caller_table();
    copier.bind_params(callee);
    copier.make_blocks(&order[1..]);
    for block in order {
        returns.extend(copier.copy_block(block));
    }
    copier.calls
}

/// The tables map the body's entities to the caller's.
struct Copier<'a> {
    function: &'a mut Function,
    host: &'a Host,
    body: &'a Function,
    blocks: Vec<Block>,
    values: Vec<Option<Value>>,
    states: Vec<Option<FrameState>>,
    virtuals: Vec<Option<VirtualId>>,
    inline_ids: Vec<InlineId>,
    /// The operands and result types of the instruction being copied.
    operands: Vec<Value>,
    types: Vec<Type>,
    calls: Vec<CopiedCall>,
}

impl Copier<'_> {
    fn copy_caller_table(&mut self) {
        for id in self.body.inline_ids() {
            let row = self.body[id];
            let (caller, tail) = match row.caller {
                Some(caller) => (self.origin(caller), row.tail),
                None => (self.host.written, self.host.written_as_tail),
            };
            let copy = Inlined::new(row.function, caller).with_tail(tail);
            self.inline_ids.push(self.function.add_inlined(copy));
        }
    }

    fn bind_params(&mut self, callee: Option<HeapRef>) {
        for (param, &operand) in self.body.params().iter().zip(&self.host.operands) {
            self.values[param.index()] = Some(operand);
        }
        if let Some(callee) = callee {
            let constant = self.function.constant(Const::Heap(callee));
            self.values[self.body.params()[0].index()] = Some(constant);
        }
    }

    fn make_blocks(&mut self, blocks: &[Block]) {
        for &block in blocks {
            let copy = self.function.add_block();
            self.blocks[block.index()] = copy;
            for &param in &self.body[block].params {
                let new = self.function.add_param(copy, self.body.ty(param));
                self.values[param.index()] = Some(new);
            }
        }
    }

    fn copy_block(&mut self, block: Block) -> Option<Return> {
        let (body, copy) = (self.body, self.blocks[block.index()]);
        self.function[copy].insts.reserve(body[block].insts.len());
        for &inst in &body[block].insts {
            let data = &body[inst];
            let origin = self.origin(data.origin);
            self.operands.clear();
            for &arg in &data.args {
                let arg = self.value(arg);
                self.operands.push(arg);
            }
            let values = match data.op {
                Op::Return if self.host.exit.is_some() => self.operands.clone(),
                Op::TailInvoke(_) if self.host.exit.is_some() => {
                    let call = self.copy_inst(block, inst, origin);
                    self.function[call].results.to_vec()
                }
                _ => {
                    self.copy_inst(block, inst, origin);
                    continue;
                }
            };
            return Some(Return {
                block: copy,
                values,
                origin: self.host.origin,
            });
        }
        for edge in &body[block].edges {
            let args: Vec<Value> = edge.args.iter().map(|&arg| self.value(arg)).collect();
            let edge = Edge::new(self.blocks[edge.target.index()], args).with_weight(edge.weight);
            self.function[copy].edges.push(edge);
        }
        None
    }

    /// Appends a copy of `inst`, whose operands have been mapped, to the copy of `block`.
    fn copy_inst(&mut self, block: Block, inst: Inst, origin: Origin) -> Inst {
        let (body, host) = (self.body, self.host);
        let data = &body[inst];
        let mut op = self.hand_on_observed(data.op);
        let mut exit = data.exit.as_ref().map(|exit| self.exit(exit));
        self.types.clear();
        self.types
            .extend(data.results.iter().map(|&it| body.ty(it)));

        let mut builder = Builder::new(self.function, self.blocks[block.index()]);
        builder.origin = origin;
        if let (Op::TailInvoke(invoke), Some(waiting)) = (op, &host.exit) {
            // The body's frame is gone, so the call answers straight to the host's.
            (op, exit, builder.origin) = (Op::Invoke(invoke), Some(waiting.clone()), host.origin);
            self.types.extend(&host.results);
        }
        let copy = builder.push(op, &self.operands, &self.types, exit);
        self.function[copy].deferred = data.deferred;
        self.function[copy].small = data.small;
        for (old, &new) in data.results.iter().zip(&self.function[copy].results) {
            self.values[old.index()] = Some(new);
        }
        if matches!(op, Op::Invoke(_) | Op::TailInvoke(_)) {
            self.calls.push(CopiedCall {
                inst: copy,
                body_block: block,
                origin,
                tail: data.op.is_terminator(),
            });
        }
        copy
    }

    /// Gives a call during which the stack can be walked the host's observed values, before its own.
    fn hand_on_observed(&mut self, mut op: Op) -> Op {
        let count = match &mut op {
            Op::Invoke(invoke) | Op::TailInvoke(invoke) => &mut invoke.observed,
            Op::Call(call) if call.effects.may_collect => &mut call.observed,
            _ => return op,
        };
        let at = self.operands.len() - usize::from(*count);
        self.operands
            .splice(at..at, self.host.observed.iter().copied());
        *count = u16::try_from(self.operands.len() - at).expect("the inliner checked the count");
        op
    }

    fn origin(&self, origin: Origin) -> Origin {
        Origin {
            inline: self.inline_ids[origin.inline.index()],
            ..origin
        }
    }

    fn value(&mut self, value: Value) -> Value {
        *self.values[value.index()].get_or_insert_with(|| {
            let constant = self.body.as_const(value);
            self.function
                .constant(constant.expect("definitions precede their uses"))
        })
    }

    fn object(&mut self, id: VirtualId) -> VirtualId {
        *self.virtuals[id.index()].get_or_insert_with(|| self.function.add_virtual())
    }

    fn slot(&mut self, slot: Slot) -> Slot {
        match slot {
            Slot::Dead => Slot::Dead,
            Slot::Value(value) => Slot::Value(self.value(value)),
            Slot::Virtual(id) => Slot::Virtual(self.object(id)),
        }
    }

    fn exit(&mut self, exit: &Exit) -> Exit {
        let mut copy = exit.clone();
        copy.state = self.state(exit.state);
        for object in &mut copy.objects {
            object.id = self.object(object.id);
        }
        for slot in copy.described_mut() {
            *slot = self.slot(*slot);
        }
        // The callee cannot reach the waiting frames' removed objects, so they stay as they were.
        if let Some(waiting) = &self.host.exit {
            copy.objects.extend_from_slice(&waiting.objects);
        }
        copy
    }

    fn state(&mut self, innermost: FrameState) -> FrameState {
        let body = self.body;
        let missing: Vec<FrameState> = body
            .frames(innermost)
            .take_while(|state| self.states[state.index()].is_none())
            .collect();
        for state in missing.into_iter().rev() {
            let mut copy = body[state].clone();
            copy.parent = match copy.parent {
                Some(parent) => self.states[parent.index()],
                None => self.host.exit.as_ref().map(|exit| exit.state),
            };
            for slot in &mut copy.slots {
                *slot = self.slot(*slot);
            }
            self.states[state.index()] = Some(self.function.add_state(copy));
        }
        self.states[innermost.index()].expect("it has been copied")
    }
}
