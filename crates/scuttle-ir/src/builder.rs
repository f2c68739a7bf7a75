//! Appending instructions to a function.

use crate::{
    Allocation, BinaryOp, Block, Cond, Const, Conversion, Edge, Exit, Field, FrameState, Function,
    Inst, Op, Origin, Reason, Shape, Type, UnaryOp, Value,
};

/// Appends instructions to one block at a time.
///
/// It answers tests and unboxing of a value whose kind is plain from its definition, and drops
/// guards that hold. So a client can box every result and check every operand at little cost.
#[derive(Debug)]
#[non_exhaustive]
pub struct Builder<'f> {
    /// The function being built.
    pub function: &'f mut Function,
    /// The block that instructions go to.
    pub block: Block,
    /// The origin that they get.
    pub origin: Origin,
}

impl Function {
    /// The type that `op` gives for `args`, where it has exactly one result and that follows from
    /// the operation. `None` also if an operand that it depends on is missing or unfit.
    pub fn result_type(&self, op: Op, args: &[Value]) -> Option<Type> {
        let arg = |at: usize| args.get(at).map(|&arg| self.ty(arg));
        match op {
            Op::Unary(_) | Op::Binary(_) | Op::Checked(..) | Op::InsertLane(_) => arg(0),
            Op::Select => arg(1),
            Op::ExtractLane(_) => Some(arg(0)?.lanes()?.1),
            Op::Convert(_, ty) | Op::Splat(ty) | Op::Unbox(ty) => Some(ty),
            Op::Compare(_) | Op::IsBox(_) | Op::IsObject | Op::Same => Some(Type::Bool),
            Op::Box | Op::Alloc(_) => Some(Type::Tagged),
            Op::Load(field) | Op::LoadRaw(field) => Some(field.ty),
            Op::Length => Some(Type::I64),
            Op::ShapeOf { .. } => Some(Type::I32),
            Op::AddressOf | Op::Context | Op::Offset => Some(Type::Ptr),
            _ => None,
        }
    }

    /// The answer to [`Op::IsBox`] or [`Op::IsObject`] on `value`, if its definition gives it.
    pub fn known_test(&self, test: Op, value: Value) -> Option<bool> {
        if let Some(inner) = self.boxed(value) {
            return Some(test == Op::IsBox(self.ty(inner)));
        }
        let is_object = match self.as_const(value) {
            Some(constant) => matches!(constant, Const::Heap(_)),
            None => matches!(self.producer(value)?.op, Op::Alloc(_)).then_some(true)?,
        };
        Some(is_object && test == Op::IsObject)
    }
}

impl<'f> Builder<'f> {
    /// A builder at the end of `block`.
    pub fn new(function: &'f mut Function, block: Block) -> Self {
        Self {
            function,
            block,
            origin: Origin::default(),
        }
    }

    /// Appends any instruction, exactly as given.
    pub fn push(&mut self, op: Op, args: &[Value], results: &[Type], exit: Option<Exit>) -> Inst {
        let inst = self.function.add_inst(op, args, results, self.origin);
        self.function[inst].exit = exit;
        self.function[self.block].insts.push(inst);
        inst
    }

    /// Appends an operation that has one result and no exit.
    ///
    /// # Panics
    /// If [`Function::result_type`] gives none.
    pub fn value(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = self
            .function
            .result_type(op, args)
            .expect("the operation has one result");
        let inst = self.push(op, args, &[ty], None);
        self.function[inst].result()
    }

    /// Appends an operation that has no result and no exit.
    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.push(op, args, &[], None);
    }

    /// A constant.
    pub fn constant(&mut self, constant: Const) -> Value {
        self.function.constant(constant)
    }

    /// A constant `i64`.
    pub fn i64(&mut self, value: i64) -> Value {
        self.constant(Const::Int(Type::I64, value))
    }

    /// A constant `f64`.
    pub fn f64(&mut self, value: f64) -> Value {
        self.constant(Const::f64(value))
    }

    /// A constant `bool`.
    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Const::Bool(value))
    }

    /// A constant `ptr`.
    pub fn address(&mut self, address: usize) -> Value {
        self.constant(Const::Int(Type::Ptr, address as i64))
    }

    /// The constant that [`Op::ShapeOf`] gives for `shape`.
    pub fn shape(&mut self, shape: Shape) -> Value {
        self.constant(Const::int(Type::I32, shape.0.into()))
    }

    /// Appends [`Op::Unary`].
    pub fn unary(&mut self, op: UnaryOp, a: Value) -> Value {
        self.value(Op::Unary(op), &[a])
    }

    /// Appends [`Op::Binary`].
    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        self.value(Op::Binary(op), &[a, b])
    }

    /// Appends [`Op::Checked`].
    pub fn checked(
        &mut self,
        op: BinaryOp,
        a: Value,
        b: Value,
        reason: Reason,
        state: FrameState,
    ) -> Value {
        let ty = self.function.ty(a);
        let inst = self.push(
            Op::Checked(op, reason),
            &[a, b],
            &[ty],
            Some(Exit::new(state)),
        );
        self.function[inst].result()
    }

    /// Appends [`Op::Compare`].
    pub fn compare(&mut self, cond: Cond, a: Value, b: Value) -> Value {
        self.value(Op::Compare(cond), &[a, b])
    }

    /// Appends [`Op::Convert`].
    pub fn convert(&mut self, conversion: Conversion, to: Type, a: Value) -> Value {
        self.value(Op::Convert(conversion, to), &[a])
    }

    /// Appends [`Op::Select`].
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.value(Op::Select, &[condition, if_true, if_false])
    }

    /// Appends [`Op::Box`].
    pub fn boxed(&mut self, value: Value) -> Value {
        self.value(Op::Box, &[value])
    }

    /// What is inside `value`, a box of `ty`.
    pub fn unbox(&mut self, ty: Type, value: Value) -> Value {
        match self.function.boxed(value) {
            Some(inner) if self.function.ty(inner) == ty => inner,
            _ => self.value(Op::Unbox(ty), &[value]),
        }
    }

    /// Whether `value` is a box of `ty`.
    pub fn is_box(&mut self, ty: Type, value: Value) -> Value {
        self.test(Op::IsBox(ty), value)
    }

    /// Whether `value` is an object.
    pub fn is_object(&mut self, value: Value) -> Value {
        self.test(Op::IsObject, value)
    }

    fn test(&mut self, test: Op, value: Value) -> Value {
        match self.function.known_test(test, value) {
            Some(answer) => self.bool(answer),
            None => self.value(test, &[value]),
        }
    }

    /// Appends [`Op::Same`].
    pub fn same(&mut self, a: Value, b: Value) -> Value {
        self.value(Op::Same, &[a, b])
    }

    /// Allocates an object.
    pub fn alloc(&mut self, allocation: Allocation) -> Value {
        self.value(Op::Alloc(allocation), &[])
    }

    /// Allocates an array.
    pub fn alloc_array(&mut self, allocation: Allocation, length: Value) -> Value {
        self.value(Op::Alloc(allocation), &[length])
    }

    /// Reads a field.
    pub fn load(&mut self, field: Field, object: Value) -> Value {
        self.value(Op::Load(field), &[object])
    }

    /// Reads an element.
    pub fn load_element(&mut self, field: Field, array: Value, index: Value) -> Value {
        self.value(Op::Load(field), &[array, index])
    }

    /// Writes a field, with a barrier if it is tagged.
    pub fn store(&mut self, field: Field, object: Value, value: Value) {
        self.effect(
            Op::Store {
                field,
                barrier: field.ty == Type::Tagged,
            },
            &[object, value],
        );
    }

    /// Writes an element, with a barrier if it is tagged.
    pub fn store_element(&mut self, field: Field, array: Value, index: Value, value: Value) {
        self.effect(
            Op::Store {
                field,
                barrier: field.ty == Type::Tagged,
            },
            &[array, index, value],
        );
    }

    /// Exits to `state` unless `condition` equals `expect`.
    pub fn guard(&mut self, condition: Value, expect: bool, reason: Reason, state: FrameState) {
        if self.function.as_const(condition) != Some(Const::Bool(expect)) {
            self.push(
                Op::Guard { expect, reason },
                &[condition],
                &[],
                Some(Exit::new(state)),
            );
        }
    }

    /// Ends the block with a terminator that has no exit.
    pub fn terminate(&mut self, op: Op, args: &[Value], edges: impl IntoIterator<Item = Edge>) {
        self.effect(op, args);
        self.function[self.block].edges = edges.into_iter().collect();
    }

    /// Ends the block with [`Op::Jump`].
    pub fn jump(&mut self, target: Block, args: &[Value]) {
        self.terminate(Op::Jump, &[], [Edge::new(target, args)]);
    }

    /// Ends the block with [`Op::Branch`].
    pub fn branch(&mut self, condition: Value, if_true: Edge, if_false: Edge) {
        self.terminate(Op::Branch, &[condition], [if_true, if_false]);
    }

    /// Ends the block with [`Op::Return`].
    pub fn ret(&mut self, results: &[Value]) {
        self.terminate(Op::Return, results, []);
    }

    /// Ends the block with [`Op::Deopt`].
    pub fn deopt(&mut self, reason: Reason, state: FrameState) {
        self.push(Op::Deopt(reason), &[], &[], Some(Exit::new(state)));
    }
}
