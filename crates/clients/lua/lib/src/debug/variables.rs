//! Local variables and upvalues through the `debug` table.

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, LuaResult, Prototype, Raised, Refusal, Vm, excerpt};

use super::coroutine_arg;
use crate::arguments::{Arguments, Results};

pub(super) fn get_local(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (coroutine, first) = coroutine_arg(vm, args);
    let number = vm.integer_arg(args, first + 1)?;
    let function = vm.arg(args, first);
    if function.is_function() {
        return parameter_name(vm, function, number);
    }
    let level = vm.integer_arg(args, first)? as usize;
    match vm.local(coroutine, level, number) {
        Ok(Some((name, value))) => ret_named(vm, &name, value),
        Ok(None) => vm.ret(Value::NIL),
        Err(refusal) => Err(refuse(vm, "getlocal", first, refusal)),
    }
}

fn parameter_name(vm: &mut Vm, function: Value, number: i64) -> LuaResult<usize> {
    let name = function.as_closure().and_then(|closure| {
        let prototype = Prototype::of(closure);
        let function = prototype.function();
        let parameter = function.locals[..function.params.into()].get(index_of(number))?;
        Some(parameter.name.clone())
    });
    match name {
        Some(name) => vm.ret_bytes(name),
        None => vm.ret(Value::NIL),
    }
}

pub(super) fn set_local(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (coroutine, first) = coroutine_arg(vm, args);
    let level = vm.integer_arg(args, first)? as usize;
    let number = vm.integer_arg(args, first + 1)?;
    let value = vm.any_arg(args, first + 2)?;
    match vm.set_local(coroutine, level, number, value) {
        Ok(Some(name)) => vm.ret_bytes(name),
        Ok(None) => vm.ret(Value::NIL),
        Err(refusal) => Err(refuse(vm, "setlocal", first, refusal)),
    }
}

pub(super) fn get_upvalue(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let index = index_of(vm.integer_arg(args, 1)?);
    let function = vm.function_arg(args, 0)?;
    match vm.upvalue_of(function, index) {
        Some((name, value)) => ret_named(vm, &name, value),
        None => Ok(0),
    }
}

pub(super) fn set_upvalue(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let value = vm.any_arg(args, 2)?;
    let index = index_of(vm.integer_arg(args, 1)?);
    let function = vm.function_arg(args, 0)?;
    match vm.set_upvalue_of(function, index, value) {
        Ok(Some(name)) => vm.ret_bytes(name),
        Ok(None) => Ok(0),
        Err(refusal) => Err(refuse(vm, "setupvalue", 0, refusal)),
    }
}

/// The index of what Lua numbers from 1. That of a smaller number is out of every range.
fn index_of(number: i64) -> usize {
    number.wrapping_sub(1) as usize
}

fn ret_named(vm: &mut Vm, name: &[u8], value: Value) -> LuaResult<usize> {
    vm.push_bytes(name)?;
    vm.push(value);
    Ok(2)
}

fn refuse(vm: &mut Vm, function: &str, level_arg: usize, refusal: Refusal) -> Raised {
    let (name, why) = match &refusal {
        Refusal::NoSuchLevel => return vm.arg_error(level_arg, "level out of range"),
        Refusal::Copied(name) => (
            name,
            "the program never assigns it, so closures hold copies of it",
        ),
        Refusal::Internal(name) => (name, "a loop or a native function relies on it"),
    };
    let name = String::from_utf8_lossy(&excerpt(name)).into_owned();
    vm.error(format!(
        "debug.{function}: changing '{name}' is not supported: {why}"
    ))
}
