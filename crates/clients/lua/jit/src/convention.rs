//! How compiled functions call each other.
//!
//! `(callee, call, a0, a1, a2, a3) -> (status, r0)`, where `call` is a [`CallWord`]. Missing arguments and a missing result are
//! nil; further ones are at their own indices in the transfer buffer. See
//! [`Outcome`](scuttle_lua_vm::Outcome) for the status.

use crate::{fields, model::ENTRY_OF, translate::Results};
use scuttle::ir::{
    Accept, BinaryOp, Builder, Call, CallConv, Cond, Const, Effects, Exit, Op, Type, Value,
};
use scuttle_lua_heap::layout;
use scuttle_lua_vm::{CallWord, REGISTER_ARGS};
use std::ops::Range;

pub const PARAMS: [Type; 2 + REGISTER_ARGS] = [
    Type::Tagged,
    Type::I64,
    Type::Tagged,
    Type::Tagged,
    Type::Tagged,
    Type::Tagged,
];
pub const RESULTS: [Type; 2] = [Type::I64, Type::Tagged];

/// What running Lua code may do.
pub const RUNS_LUA: Effects = Effects::NONE
    .reading(scuttle::ir::Regions::ALL)
    .writing(fields::ANY_WRITE)
    .exiting()
    .collecting()
    .pinned();

pub fn nil(b: &mut Builder<'_>) -> Value {
    b.constant(Const::Immediate(layout::NIL))
}

fn transfer_base(b: &mut Builder<'_>) -> Value {
    let context = b.value(Op::Context, &[]);
    b.value(Op::LoadRaw(fields::TRANSFER_BASE), &[context])
}

/// Writes `values` from the index `first` on.
pub fn store_transfer(b: &mut Builder<'_>, first: usize, values: &[Value]) {
    if !values.is_empty() {
        let base = transfer_base(b);
        for (index, &value) in (first..).zip(values) {
            b.effect(Op::StoreRaw(fields::transfer(index)), &[base, value]);
        }
    }
}

pub fn load_transfer(b: &mut Builder<'_>, indices: Range<usize>) -> Vec<Value> {
    if indices.is_empty() {
        return Vec::new();
    }
    let base = transfer_base(b);
    indices
        .map(|index| b.value(Op::LoadRaw(fields::transfer(index)), &[base]))
        .collect()
}

/// The entries at `indices` of a list of `count` values, or nil where it is too short.
pub fn load_padded(b: &mut Builder<'_>, indices: Range<usize>, count: Value) -> Vec<Value> {
    let (loaded, nil) = (load_transfer(b, indices.clone()), nil(b));
    let pad = |(index, value): (usize, Value)| {
        let index = b.i64(index as i64);
        let present = b.compare(Cond::Lt, index, count);
        b.select(present, value, nil)
    };
    indices.zip(loaded).map(pad).collect()
}

/// The count of `values` and the first `in_registers` of them, having transferred the others.
fn pass(b: &mut Builder<'_>, values: &[Value], in_registers: usize) -> Vec<Value> {
    let (near, far) = values.split_at(values.len().min(in_registers));
    store_transfer(b, in_registers, far);
    let mut passed = [&[b.i64(values.len() as i64)], near].concat();
    passed.resize(1 + in_registers, nil(b));
    passed
}

/// What a function returns in order to give `values`.
pub fn returned(b: &mut Builder<'_>, values: &[Value]) -> Vec<Value> {
    pass(b, values, 1)
}

/// What follows the callee in order to pass `values`.
pub fn arguments(b: &mut Builder<'_>, values: &[Value]) -> Vec<Value> {
    pass(b, values, REGISTER_ARGS)
}

/// The same for `count` values in the transfer buffer, which are padded with nil.
pub fn transferred_arguments(b: &mut Builder<'_>, count: Value) -> Vec<Value> {
    [vec![count], load_transfer(b, 0..REGISTER_ARGS)].concat()
}

/// Makes `arguments` those of a call that replaces its caller.
pub fn mark_as_tail(b: &mut Builder<'_>, arguments: &mut [Value]) {
    let tail = b.i64(CallWord::TAIL as i64);
    arguments[0] = b.binary(BinaryOp::Or, arguments[0], tail);
}

/// How many arguments there are in a call with the word `call`.
pub fn count_of(b: &mut Builder<'_>, call: Value) -> Value {
    let mask = b.i64(CallWord::COUNT as i64);
    b.binary(BinaryOp::And, call, mask)
}

/// Where a call of `callee` starts.
pub fn entry_of(b: &mut Builder<'_>, callee: Value) -> Value {
    let inst = b.push(
        Op::Client(ENTRY_OF, Effects::NONE.reading(fields::ENTRIES)),
        &[callee],
        &[Type::Ptr],
        None,
    );
    b.function[inst].result()
}

/// Makes a call that may run Lua code, and gives values of the types of `results`. `operands` are
/// the address and the arguments.
pub fn call(
    b: &mut Builder<'_>,
    conv: CallConv,
    operands: &[Value],
    results: Results,
    exit: Exit,
) -> Vec<Value> {
    let accept = match results {
        Results::Exactly(count) => Accept::Exactly(count as u16),
        Results::Padded(_) | Results::Returned => Accept::NonNegative,
    };
    let call = Call::new(conv, RUNS_LUA)
        .with_accept(accept)
        .with_may_invalidate(true);
    let inst = b.push(Op::Call(call), operands, &RESULTS, Some(exit));
    let (status, first) = (b.function[inst].results[0], b.function[inst].results[1]);
    match results {
        Results::Returned => vec![status, first],
        Results::Padded(0) | Results::Exactly(0) => Vec::new(),
        Results::Padded(count) => [vec![first], load_padded(b, 1..count, status)].concat(),
        Results::Exactly(count) => [vec![first], load_transfer(b, 1..count)].concat(),
    }
}

/// Ends the block by calling `callee`, at `entry`, in place of the running function.
pub fn tail_call(b: &mut Builder<'_>, entry: Value, callee: Value, mut arguments: Vec<Value>) {
    mark_as_tail(b, &mut arguments);
    b.terminate(Op::TailCall, &[vec![entry, callee], arguments].concat(), []);
}
