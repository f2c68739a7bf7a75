//! `debug.sethook` and `debug.gethook`.

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, DebugHook, LuaResult, Vm};

use super::coroutine_arg;
use crate::arguments::{Arguments, Results};

pub(super) fn set_hook(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (coroutine, first) = coroutine_arg(vm, args);
    if vm.arg(args, first).is_nil() {
        vm.set_debug_hook(coroutine, None);
        return Ok(0);
    }
    let mask = &*vm.string_arg(args, first + 1)?;
    let [on_call, on_return, on_line] = b"crl".map(|letter| mask.contains(&letter));
    let function = vm.function_arg(args, first)?;
    let count = (vm.integer_arg_or(args, first + 2, 0)? as i32).max(0) as u32;
    let hook = DebugHook {
        function,
        on_call,
        on_return,
        on_line,
        count,
    };
    let has_events = on_call || on_return || on_line || count > 0;
    vm.set_debug_hook(coroutine, has_events.then_some(hook));
    Ok(0)
}

pub(super) fn get_hook(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let Some(hook) = vm.debug_hook(coroutine_arg(vm, args).0) else {
        return vm.ret(Value::NIL);
    };
    let letters = [
        (b'c', hook.on_call),
        (b'r', hook.on_return),
        (b'l', hook.on_line),
    ];
    let mask = letters.iter().filter(|it| it.1).map(|it| it.0);
    vm.push(hook.function);
    vm.push_bytes(&mask.collect::<Vec<_>>())?;
    vm.push_integer(hook.count.into());
    Ok(3)
}
