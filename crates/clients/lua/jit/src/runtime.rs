//! The Rust functions that compiled code calls. Each takes the machine first.

use crate::{convention::RUNS_LUA, fields, objects};
use scuttle::ir::{Effects, Regions, Type};
use scuttle_lua_heap::{self as heap, Cursor, Metamethod, Space, Table, Value};
use scuttle_lua_syntax::{ArithOp, Comparison, UnaryOp};
use scuttle_lua_vm::{CallWord, Outcome, REGISTER_ARGS, Vm};

/// A function below, as the IR sees it.
#[derive(Clone, Copy)]
pub struct Helper {
    pub function: *const (),
    pub effects: Effects,
    pub results: &'static [Type],
    pub takes_machine: bool,
}

impl Helper {
    const fn new(function: *const (), effects: Effects, results: &'static [Type]) -> Self {
        Self {
            function,
            effects,
            results,
            takes_machine: true,
        }
    }

    /// One that may run Lua code and raise errors.
    const fn generic(function: *const ()) -> Self {
        Self::new(function, RUNS_LUA, OUTCOME)
    }

    const fn on_floats(function: *const ()) -> Self {
        Self {
            function,
            effects: Effects::NONE,
            results: &[Type::F64],
            takes_machine: false,
        }
    }
}

const OUTCOME: &[Type] = &crate::convention::RESULTS;
const VALUE: &[Type] = &[Type::Tagged];
const WORD: &[Type] = &[Type::I64];

const fn reading(regions: Regions) -> Effects {
    Effects::NONE.reading(regions)
}

const fn changing(regions: Regions) -> Effects {
    reading(regions).writing(regions)
}

/// Two words, returned in registers.
#[repr(C)]
pub struct Pair(i64, Value);

/// The collection that an allocation from Rust may have made due, keeping `result`.
#[inline]
fn collect_after(vm: &mut Vm, result: Value) -> Value {
    if !vm.heap.needs_attention() {
        return result;
    }
    vm.push(result);
    vm.collect_in_compiled_code();
    vm.pop()
}

fn table(value: Value) -> Table {
    value
        .as_table()
        .expect("compiled code has checked that it is a table")
}

pub extern "C" fn box_integer(vm: &mut Vm, value: i64) -> Value {
    vm.heap.integer(value)
}

pub extern "C" fn allocate_young(vm: &mut Vm, bytes: usize) -> *mut u8 {
    allocate(vm, Space::Young, bytes)
}

pub extern "C" fn allocate_old(vm: &mut Vm, bytes: usize) -> *mut u8 {
    allocate(vm, Space::Old, bytes)
}

fn allocate(vm: &mut Vm, space: Space, bytes: usize) -> *mut u8 {
    vm.collect_in_compiled_code();
    // SAFETY: compiled code covers the memory with objects before it can collect again.
    unsafe { vm.heap.allocate_raw(space, bytes) }.as_ptr()
}

pub extern "C" fn flush_slot_log(vm: &mut Vm) {
    vm.heap.flush_slot_log();
}

/// Calls anything that has no compiled code.
pub const CALL: Helper = Helper::generic(call as _);
extern "C" fn call(
    vm: &mut Vm,
    callee: Value,
    call: CallWord,
    a0: Value,
    a1: Value,
    a2: Value,
    a3: Value,
) -> Outcome {
    // SAFETY: only compiled code has this helper's address.
    let outcome = unsafe { vm.call_from_compiled(callee, call, [a0, a1, a2, a3]) };
    pad_tail_call(vm, outcome)
}

/// Sets the register arguments that a tail call does not pass to nil.
#[inline]
pub fn pad_tail_call(vm: &mut Vm, outcome: Outcome) -> Outcome {
    if let Some(count) = outcome
        .tail_call_args()
        .filter(|&count| count < REGISTER_ARGS)
    {
        vm.transfer()[count..REGISTER_ARGS].fill(Value::NIL);
    }
    outcome
}

/// Runs the frames that an exit has rebuilt.
pub const RESUME: Helper = Helper::generic(crate::deopt::resume as _);

/// Whether a call of a value runs a Lua function, through any `__call` handlers.
pub const CALLS_CLOSURE: Helper = Helper::new(calls_closure as _, reading(Regions::ALL), WORD);
extern "C" fn calls_closure(vm: &mut Vm, callee: Value) -> i64 {
    let handler = |&value: &Value| {
        let handler = (!value.is_function()).then(|| vm.metamethod(value, Metamethod::Call));
        handler.filter(|handler| !handler.is_nil())
    };
    let chain = std::iter::successors(Some(callee), handler);
    let last = chain.take(scuttle_lua_vm::limits::META_CHAIN).last();
    last.and_then(Value::as_closure).is_some().into()
}

/// Moves a returned list up by `gap`, pads it with nil to `pad` values, and gives its new end.
pub const SHIFT_LIST: Helper =
    Helper::new(shift_list as _, changing(fields::TRANSFER_BUFFER), WORD);
extern "C" fn shift_list(vm: &mut Vm, gap: usize, count: usize, first: Value, pad: usize) -> usize {
    let total = gap + count;
    vm.reserve_transfer(total.max(pad));
    let transfer = vm.transfer();
    transfer[0] = first;
    transfer.copy_within(..count, gap);
    transfer[total..total.max(pad)].fill(Value::NIL);
    total
}

/// The array of a function's arguments beyond its `params`. It leaves collecting to the function's
/// first poll.
pub const PACK_VARARGS: Helper =
    Helper::new(pack_varargs as _, reading(fields::TRANSFER_BUFFER), VALUE);
extern "C" fn pack_varargs(vm: &mut Vm, params: usize, count: usize) -> Value {
    let (heap, transfer) = vm.heap_and_transfer();
    objects::pack(heap, transfer.get(params..count).unwrap_or_default())
}

/// Returns the extra arguments in `array` as a function would, but for their count.
pub const SPREAD_VARARGS: Helper = Helper::new(
    spread_varargs as _,
    changing(fields::TRANSFER_BUFFER),
    VALUE,
);
extern "C" fn spread_varargs(vm: &mut Vm, array: Value) -> Value {
    // SAFETY: the array is from `pack`, and nothing collects here.
    let values = unsafe { objects::unpack(array) };
    vm.reserve_transfer(values.len());
    vm.transfer()[..values.len()].copy_from_slice(values);
    values.first().copied().unwrap_or(Value::NIL)
}

pub const RAW_GET: Helper = Helper::new(raw_get as _, reading(fields::TABLES), VALUE);
extern "C" fn raw_get(vm: &mut Vm, object: Value, key: Value) -> Value {
    vm.heap.get(table(object), key)
}

/// How long a chain of `__index` tables is followed without the general operation.
const MAX_CHAIN: usize = 16;

/// `object[key]`, after a status that is negative if that takes more than reading tables.
pub const LOOK_UP: Helper = Helper::new(
    look_up as _,
    reading(fields::TABLES_AND_METATABLES),
    OUTCOME,
);
extern "C" fn look_up(vm: &mut Vm, mut object: Value, key: Value) -> Pair {
    for _ in 0..MAX_CHAIN {
        let Some(table) = object.as_table() else {
            break;
        };
        let value = vm.heap.get(table, key);
        object = match table.metatable() {
            Some(metatable) if value.is_nil() => vm.heap.metamethod(metatable, Metamethod::Index),
            _ => Value::NIL,
        };
        if object.is_nil() {
            return Pair(0, value);
        }
    }
    Pair(-1, Value::NIL)
}

/// Stores under an integer key, and gives whether there was room.
pub const RAW_SET_INTEGER: Helper = Helper::new(
    raw_set_integer as _,
    changing(fields::TABLES).collecting(),
    WORD,
);
extern "C" fn raw_set_integer(vm: &mut Vm, object: Value, key: i64, value: Value) -> i64 {
    let stored = vm.heap.set_int(table(object), key, value).is_ok();
    collect_after(vm, Value::NIL);
    stored.into()
}

/// Gives a new table its constructor's capacity, and gives whether there was room.
pub const RESERVE_ARRAY: Helper = Helper::new(
    reserve_array as _,
    changing(fields::TABLES).collecting(),
    WORD,
);
extern "C" fn reserve_array(vm: &mut Vm, object: Value, capacity: usize) -> i64 {
    let reserved = vm.heap.reserve_array(table(object), capacity).is_ok();
    collect_after(vm, Value::NIL);
    reserved.into()
}

/// Adds a constant key to a table of a shared shape, and gives whether there was room.
pub const ADD_FIELD: Helper =
    Helper::new(add_field as _, changing(fields::TABLES).collecting(), WORD);
extern "C" fn add_field(vm: &mut Vm, object: Value, key: Value, value: Value) -> i64 {
    let key = key.as_string().expect("constant keys are strings");
    let stored = vm.heap.set_field(table(object), key, value).is_ok();
    collect_after(vm, Value::NIL);
    stored.into()
}

/// Stores the transferred items of a constructor after `skipped` others.
pub const SET_LIST: Helper = Helper::generic(set_list as _);
extern "C" fn set_list(vm: &mut Vm, object: Value, skipped: usize, count: usize) -> Outcome {
    let (heap, transfer) = vm.heap_and_transfer();
    let stored = heap.set_list(table(object), skipped, &transfer[..count]);
    vm.operate_for_compiled(|vm| vm.allocated(stored).map(|()| Value::NIL))
}

/// The cursor and the key of a table's next entry, with its value in the transfer buffer. The key
/// is nil at the end, and the cursor is negative if the loop did not start at the first key.
pub const NEXT: Helper = Helper::new(
    next as _,
    reading(fields::TABLES).writing(fields::TRANSFER_BUFFER),
    OUTCOME,
);
extern "C" fn next(vm: &mut Vm, object: Value, cursor: Value, key: Value) -> Pair {
    let table = table(object);
    let cursor = Cursor::from_value(cursor);
    if cursor == Cursor::START && !key.is_nil() {
        return Pair(-1, Value::NIL);
    }
    let (cursor, key, value) =
        vm.heap
            .next(table, cursor)
            .unwrap_or((cursor, Value::NIL, Value::NIL));
    vm.transfer()[0] = value;
    Pair(
        cursor
            .to_value()
            .as_small_integer()
            .expect("a cursor is a small integer"),
        key,
    )
}

/// Whether a metatable, or nil, has the metamethod with this index.
pub const HAS_METAMETHOD: Helper = Helper::new(has_metamethod as _, reading(fields::TABLES), WORD);
extern "C" fn has_metamethod(vm: &mut Vm, metatable: Value, which: usize) -> i64 {
    metatable
        .as_table()
        .is_some_and(|table| !vm.heap.metamethod(table, Metamethod::ALL[which]).is_nil())
        .into()
}

pub const RAW_EQUAL: Helper = Helper::new(raw_equal as _, Effects::NONE, WORD);
extern "C" fn raw_equal(_: &mut Vm, a: Value, b: Value) -> i64 {
    a.raw_equals(b).into()
}

/// -1, 0 or 1.
pub const ORDER_STRINGS: Helper = Helper::new(order_strings as _, Effects::NONE, WORD);
extern "C" fn order_strings(_: &mut Vm, a: Value, b: Value) -> i64 {
    let (a, b) = (a.as_string(), b.as_string());
    a.as_deref().cmp(&b.as_deref()) as i64
}

/// Joins the transferred strings and numbers. It gives nil for anything else, or if they are too long.
pub const JOIN: Helper = Helper::new(
    join as _,
    reading(fields::TRANSFER_BUFFER).collecting(),
    VALUE,
);
extern "C" fn join(vm: &mut Vm, count: usize) -> Value {
    let (heap, transfer) = vm.heap_and_transfer();
    let joined = heap.concat(&transfer[..count]).ok().flatten();
    collect_after(vm, joined.into())
}

/// The bytes of a string from `start` up to `end`, which are in order and in range; nil if there is no room.
pub const SUBSTRING: Helper = Helper::new(substring as _, Effects::NONE.collecting(), VALUE);
extern "C" fn substring(vm: &mut Vm, string: Value, start: usize, end: usize) -> Value {
    let bytes = string
        .as_string()
        .expect("compiled code has checked that it is a string");
    let part = vm.heap.try_string(&bytes[start..end]).ok();
    collect_after(vm, part.into())
}

pub const INDEX: Helper = Helper::generic(index as _);
extern "C" fn index(vm: &mut Vm, object: Value, key: Value) -> Outcome {
    vm.operate_for_compiled(|vm| vm.index(object, key))
}

pub const SET_INDEX: Helper = Helper::generic(set_index as _);
extern "C" fn set_index(vm: &mut Vm, object: Value, key: Value, value: Value) -> Outcome {
    vm.operate_for_compiled(|vm| vm.set_index(object, key, value).map(|()| Value::NIL))
}

pub const SET_FIELD: Helper = Helper::generic(set_field as _);
extern "C" fn set_field(vm: &mut Vm, object: Value, key: Value, value: Value) -> Outcome {
    let key = key.as_string().expect("constant keys are strings");
    vm.operate_for_compiled(|vm| vm.set_field(object, key, value).map(|()| Value::NIL))
}

pub const ARITH: Helper = Helper::generic(arith as _);
extern "C" fn arith(vm: &mut Vm, op: ArithOp, a: Value, b: Value) -> Outcome {
    vm.operate_for_compiled(|vm| vm.arith(op, a, b))
}

pub const UNARY: Helper = Helper::generic(unary as _);
extern "C" fn unary(vm: &mut Vm, op: UnaryOp, a: Value) -> Outcome {
    vm.operate_for_compiled(|vm| vm.unary(op, a))
}

pub const COMPARE: Helper = Helper::generic(compare as _);
extern "C" fn compare(vm: &mut Vm, comparison: Comparison, a: Value, b: Value) -> Outcome {
    vm.operate_for_compiled(|vm| vm.compare(comparison, a, b).map(Value::boolean))
}

/// Concatenates the transferred values, with metamethods.
pub const CONCAT: Helper = Helper::generic(concat as _);
extern "C" fn concat(vm: &mut Vm, count: usize) -> Outcome {
    vm.operate_for_compiled(|vm| {
        let first = vm.top();
        for index in 0..count {
            let part = vm.transfer()[index];
            vm.push(part);
        }
        vm.concat(first)
    })
}

macro_rules! float_helpers {
    ($($name:ident = |$($arg:ident),*| $body:expr;)*) => {$(
        pub const $name: Helper = {
            extern "C" fn function($($arg: f64),*) -> f64 {
                $body
            }
            Helper::on_floats(function as _)
        };
    )*};
}

float_helpers! {
    POW = |a, b| heap::number::power(a, b);
    FLOAT_MOD = |a, b| heap::number::float_modulo(a, b);
    FLOAT_REM = |a, b| a % b;
    SIN = |a| heap::elementary::sin(a);
    COS = |a| heap::elementary::cos(a);
    EXP = |a| heap::elementary::exp(a);
    LOG = |a| heap::elementary::log(a);
}
