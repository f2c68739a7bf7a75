//! From bytecode and its profile to IR, by running the bytecode on a stack of IR values.

use crate::heap;
use crate::vm::{Function, Op, Profile};
use scuttle::ir::{
    self, Allocation, BinaryOp, Block, Builder, Cond, Const, Conversion, Edge, Exit, Field,
    FrameState, FrameStateData, FunctionId, HeapRef, Invoke, Origin, Position, Reason, Region,
    Resume, Shape, Site, Space, Type, Value,
};
use std::collections::BTreeMap;

const MISTYPED: Reason = Reason(0);
const FIRST_JUMP: Reason = Reason(1);

/// The IR of function `id`. The last of `params` is its argument.
pub fn translate(source: &Function, id: usize, params: &[Type]) -> ir::Function {
    let id = FunctionId(id as u32);
    let mut function = ir::Function::new(format!("f{}", id.0), id, params, &[Type::Tagged]);
    function.default_tagged = heap::Value::EMPTY.0;
    let (entry, argument) = (function.entry(), function.params()[params.len() - 1]);
    let mut translator = Translator {
        b: Builder::new(&mut function, entry),
        source,
        id,
        stack: vec![argument],
        blocks: BTreeMap::new(),
        pending: Vec::new(),
    };
    translator.jump(0);
    while let Some((pc, block)) = translator.pending.pop() {
        translator.b.block = block;
        translator.stack = translator.b.function[block].params.to_vec();
        translator.operation(pc);
    }
    function
}

/// Each operation gets a block whose parameters are the whole stack, boxed. The optimizer merges
/// the blocks and removes the boxes.
struct Translator<'a> {
    b: Builder<'a>,
    source: &'a Function,
    id: FunctionId,
    stack: Vec<Value>,
    blocks: BTreeMap<usize, Block>,
    pending: Vec<(usize, Block)>,
}

impl Translator<'_> {
    fn operation(&mut self, pc: usize) {
        self.b.origin = Origin::root(Position(pc as u32));
        let (profile, retry) = (&self.source.profile[pc], self.state(Resume::Retry));
        match self.source.code[pc] {
            Op::Int(n) => {
                let n = self.b.i64(n.into());
                self.stack.push(self.b.boxed(n));
            }
            Op::Get(slot) => self.stack.push(self.stack[slot]),
            Op::Set(slot) => self.stack[slot] = self.pop(),
            Op::Add => {
                let [a, b] = [(); 2].map(|()| self.number(profile, retry));
                let sum = self.b.binary(BinaryOp::Add, a, b);
                let sum = self.b.convert(Conversion::Truncate, Type::I32, sum);
                let sum = self.b.convert(Conversion::SignExtend, Type::I64, sum);
                self.stack.push(self.b.boxed(sum));
            }
            Op::Pair => {
                let pair = (self.b).alloc(Allocation::new(Shape(0), Site(0), Space::Young));
                for part in [1, 0] {
                    let value = self.pop();
                    self.b.store(field(part), pair, value);
                }
                self.stack.push(pair);
            }
            Op::Part(part) => {
                let value = self.pop();
                let is_pair = self.b.is_object(value);
                let part = self.speculate(is_pair, profile, retry, value, |b| {
                    b.load(field(part), value)
                });
                self.stack.push(part);
            }
            Op::Call(callee) => {
                let args = [
                    self.b.constant(Const::Heap(HeapRef(callee as u32))),
                    self.pop(),
                ];
                let exit = Exit::new(self.state(Resume::AfterCall));
                let invoke = ir::Op::Invoke(Invoke::default());
                let call = self.b.push(invoke, &args, &[Type::Tagged], Some(exit));
                self.stack.push(self.b.function[call].result());
            }
            Op::Jump(target) => return self.jump(target),
            Op::JumpIfZero(target) => {
                let (number, zero) = (self.number(profile, retry), self.b.i64(0));
                let is_zero = self.b.compare(Cond::Eq, number, zero);
                let [went_on, jumped] = profile.edges.each_ref().map(|count| count.get());
                if jumped > 0 {
                    let taken = self.edge(target).with_weight(jumped);
                    let onward = self.edge(pc + 1).with_weight(went_on.max(1));
                    return self.b.branch(is_zero, taken, onward);
                }
                self.b.guard(is_zero, false, FIRST_JUMP, retry);
            }
            Op::Return => return self.b.ret(&self.stack[self.stack.len() - 1..]),
        }
        self.jump(pc + 1);
    }

    /// Pops an `i64`.
    fn number(&mut self, profile: &Profile, retry: FrameState) -> Value {
        let (value, zero) = (self.pop(), self.b.i64(0));
        let is_int = self.b.is_box(Type::I64, value);
        self.speculate(is_int, profile, retry, zero, |b| b.unbox(Type::I64, value))
    }

    /// What `usual` gives if the type `test` holds, and else `otherwise`. Until the interpreter has
    /// seen the test fail, that case is left to it.
    fn speculate(
        &mut self,
        test: Value,
        profile: &Profile,
        retry: FrameState,
        otherwise: Value,
        usual: impl FnOnce(&mut Builder<'_>) -> Value,
    ) -> Value {
        let b = &mut self.b;
        if !profile.was_mistyped.get() {
            b.guard(test, true, MISTYPED, retry);
            return usual(b);
        }
        let [holds, done] = [(); 2].map(|()| b.function.add_block());
        b.branch(test, Edge::new(holds, []), Edge::new(done, [otherwise]));
        b.block = holds;
        let value = usual(b);
        b.jump(done, &[value]);
        b.block = done;
        b.function.add_param(done, b.function.ty(value))
    }

    /// The interpreter's frame at the present operation, with the present stack.
    fn state(&mut self, resume: Resume) -> FrameState {
        self.b.function.add_state(FrameStateData::new(
            self.id,
            self.b.origin.position,
            resume,
            self.stack.iter().copied(),
        ))
    }

    fn edge(&mut self, pc: usize) -> Edge {
        let block = *self.blocks.entry(pc).or_insert_with(|| {
            let block = self.b.function.add_block();
            for _ in &self.stack {
                self.b.function.add_param(block, Type::Tagged);
            }
            self.pending.push((pc, block));
            block
        });
        Edge::new(block, self.stack.clone())
    }

    fn jump(&mut self, pc: usize) {
        let edge = self.edge(pc);
        self.b.terminate(ir::Op::Jump, &[], [edge]);
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("an operand")
    }
}

fn field(part: usize) -> Field {
    Field::new(part as u32, Type::Tagged, Region::new(0))
}
