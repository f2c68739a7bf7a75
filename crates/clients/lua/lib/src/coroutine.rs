//! The `coroutine` table.

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, Coroutine, CoroutineStatus, LuaResult, Vm};

use crate::arguments::{Arguments, Results};
use crate::register;

pub(crate) fn open(vm: &mut Vm) {
    let table = register::module(
        vm,
        "coroutine",
        &[
            ("close", close),
            ("create", create),
            ("isyieldable", is_yieldable),
            ("resume", resume),
            ("running", running),
            ("status", status),
            ("wrap", wrap),
        ],
    );
    let function = vm.new_yield_function();
    register::set(vm, table, "yield", function);
}

#[inline]
fn coroutine_arg(vm: &mut Vm, args: Args) -> LuaResult<Coroutine> {
    Coroutine::from_value(vm.arg(args, 0)).ok_or_else(|| vm.type_error(args, 0, "thread"))
}

fn create(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let function = vm.function_arg(args, 0)?;
    let coroutine = vm.new_coroutine(function);
    vm.ret(coroutine.value())
}

fn resume(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = coroutine_arg(vm, args)?;
    match vm.resume(coroutine, args.len() - 1) {
        Ok(count) => {
            vm.set_slot(args.position(0), Value::TRUE);
            Ok(count + 1)
        }
        Err(error) => failure(vm, error),
    }
}

fn failure(vm: &mut Vm, error: Value) -> LuaResult<usize> {
    vm.check_halt()?;
    vm.ret_all(&[Value::FALSE, error])
}

fn wrap(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    create(vm, args)?;
    let coroutine = vm.pop();
    let function = vm.new_native_with(resume_wrapped, &[coroutine]);
    vm.ret(function)
}

fn resume_wrapped(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = Coroutine::from_value(vm.upvalue(args, 0)).expect("`wrap` stored a coroutine");
    let was_suspended = coroutine.status() == CoroutineStatus::Suspended;
    vm.resume(coroutine, args.len())
        .or_else(|error| propagate(vm, coroutine, was_suspended, error))
}

/// Raises the error that resuming a wrapped coroutine gave, and closes it if that killed it.
#[cold]
fn propagate(
    vm: &mut Vm,
    coroutine: Coroutine,
    was_suspended: bool,
    error: Value,
) -> LuaResult<usize> {
    let error = vm.push(error);
    vm.check_halt()?;
    if was_suspended
        && coroutine.status() == CoroutineStatus::Dead
        && let Err(replacement) = vm.close_coroutine(coroutine)
    {
        vm.check_halt()?;
        vm.set_slot(error, replacement);
    }
    vm.note_propagated_error();
    let error = vm.slot(error);
    match error.as_string() {
        Some(message) if message.as_bytes() == b"not enough memory" => Err(vm.raise(error)),
        _ => crate::base::raise_at(vm, error, 1),
    }
}

fn status_name(coroutine: Coroutine) -> &'static str {
    match coroutine.status() {
        CoroutineStatus::Suspended => "suspended",
        CoroutineStatus::Running => "running",
        CoroutineStatus::Normal => "normal",
        CoroutineStatus::Dead => "dead",
    }
}

fn status(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = coroutine_arg(vm, args)?;
    vm.ret_bytes(status_name(coroutine))
}

fn is_yieldable(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = if args.is_empty() {
        vm.running()
    } else {
        coroutine_arg(vm, args)?
    };
    vm.ret(vm.is_yieldable(coroutine))
}

fn running(vm: &mut Vm, _: Args) -> LuaResult<usize> {
    vm.ret_all(&[
        vm.running().value(),
        Value::boolean(vm.running() == vm.main_coroutine()),
    ])
}

fn close(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = coroutine_arg(vm, args)?;
    if matches!(
        coroutine.status(),
        CoroutineStatus::Running | CoroutineStatus::Normal
    ) {
        return Err(vm.error(format!(
            "cannot close a {} coroutine",
            status_name(coroutine)
        )));
    }
    match vm.close_coroutine(coroutine) {
        Ok(()) => vm.ret(true),
        Err(error) => failure(vm, error),
    }
}
