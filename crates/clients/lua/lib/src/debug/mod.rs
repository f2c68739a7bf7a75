//! The `debug` table: tracebacks, information about functions and frames, and raw metatable access.

mod hooks;
mod variables;

use scuttle_lua_heap::{Kind, Table, Value};
use scuttle_lua_vm::{Args, Coroutine, FrameInfo, FrameQuery, LuaResult, Op, Prototype, Vm};

use crate::arguments::{Arguments, Results};
use crate::buffer::Buffer;
use crate::register;
use crate::state::State;

/// The functions that are left out, and what they would need.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("debug", "the interactive debugger is"),
    ("upvalueid", "the identity of upvalues is"),
    ("upvaluejoin", "the identity of upvalues is"),
];

pub(crate) fn open(vm: &mut Vm) {
    let debug = register::module(
        vm,
        "debug",
        &[
            ("gethook", hooks::get_hook),
            ("getinfo", get_info),
            ("getlocal", variables::get_local),
            ("getmetatable", get_metatable),
            ("getregistry", |vm, _| {
                let registry = State::registry(vm);
                vm.ret(registry)
            }),
            ("getupvalue", variables::get_upvalue),
            ("getuservalue", get_user_value),
            ("setcstacklimit", |vm, _| {
                vm.ret(Value::length(scuttle_lua_vm::limits::NATIVE_DEPTH))
            }),
            ("sethook", hooks::set_hook),
            ("setlocal", variables::set_local),
            ("setmetatable", set_metatable),
            ("setupvalue", variables::set_upvalue),
            ("setuservalue", set_user_value),
            ("traceback", traceback),
        ],
    );
    for (name, need) in UNSUPPORTED {
        let message = vm
            .heap
            .string(format!("debug.{name}: {need} not supported"))
            .value();
        let function = vm.new_native_with(refuse, &[message]);
        register::set(vm, debug, name, function);
    }
}

fn refuse(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let message = vm.upvalue(args, 0).as_string();
    Err(vm.error(message.as_deref().unwrap_or_default()))
}

/// The optional first argument that names a coroutine, and the index of the argument after it.
fn coroutine_arg(vm: &Vm, args: Args) -> (Option<Coroutine>, usize) {
    let coroutine = Coroutine::from_value(vm.arg(args, 0));
    (coroutine, usize::from(coroutine.is_some()))
}

/// Files, the only userdata, have no user values.
fn set_user_value(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.integer_arg_or(args, 2, 1)?;
    if !vm.arg(args, 0).is_kind(Kind::Userdata) {
        return Err(vm.type_error(args, 0, "userdata"));
    }
    vm.any_arg(args, 1)?;
    vm.ret(Value::NIL)
}

fn get_user_value(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.integer_arg_or(args, 1, 1)?;
    vm.ret(Value::NIL)
}

fn get_metatable(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let value = vm.any_arg(args, 0)?;
    vm.ret(vm.metatable(value))
}

fn set_metatable(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let metatable = vm.metatable_arg(args, 1)?;
    vm.set_metatable(vm.arg(args, 0), metatable);
    vm.ret(vm.arg(args, 0))
}

fn traceback(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (coroutine, first) = coroutine_arg(vm, args);
    let message = vm.arg(args, first);
    let mut text = Buffer::default();
    match vm.heap.coerce_to_string(message) {
        Some(message) => {
            text.push(vm, &message)?;
            text.push(vm, b"\n")?;
        }
        None if message.is_nil() => {}
        None => return vm.ret(message),
    }
    let is_running = coroutine.is_none_or(|coroutine| coroutine == vm.running());
    let level = vm.integer_arg_or(args, first + 1, is_running.into())?;
    let frames = vm.traceback(coroutine, level as usize);
    text.push(vm, &frames)?;
    vm.ret_bytes(text)
}

/// What `getinfo` is asked about.
struct Subject {
    function: Value,
    prototype: Option<Prototype>,
    frame: Option<FrameInfo>,
}

fn get_info(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (coroutine, first) = coroutine_arg(vm, args);
    let options = vm.optional_string_arg(args, first + 1)?;
    let options = options.as_deref().unwrap_or(b"flnSrtu");
    vm.check_arg(!options.starts_with(b">"), first + 1, "invalid option '>'")?;
    let function = vm.arg(args, first);
    let subject = if function.is_function() {
        Subject {
            function,
            prototype: function.as_closure().map(Prototype::of),
            frame: None,
        }
    } else {
        let level = vm.integer_arg(args, first)? as usize;
        let query = FrameQuery {
            function: options.contains(&b'f'),
            name: options.contains(&b'n'),
            is_tail_call: options.contains(&b't'),
        };
        let Some(frame) = vm.frame_info(coroutine, level, query) else {
            return vm.ret(Value::NIL);
        };
        Subject {
            function: frame.function.into(),
            prototype: frame.position.map(|(prototype, _)| prototype),
            frame: Some(frame),
        }
    };
    let info = vm.heap.new_record(16);
    for option in options {
        let frame = subject.frame.as_ref();
        match option {
            b'S' => describe_source(vm, info, subject.prototype),
            b'u' => describe_signature(vm, info, &subject),
            b'n' => describe_name(vm, info, &subject),
            b'L' => describe_lines(vm, info, subject.prototype)?,
            b'f' => register::set(vm, info, "func", subject.function),
            b'l' => set_number(
                vm,
                info,
                "currentline",
                frame.and_then(|frame| frame.line()).map_or(-1, i64::from),
            ),
            b't' => register::set(
                vm,
                info,
                "istailcall",
                frame.is_some_and(|frame| frame.is_tail_call),
            ),
            b'r' => {
                let (first, count) = frame.map_or((0, 0), |frame| frame.transfer);
                set_number(vm, info, "ftransfer", first as i64);
                set_number(vm, info, "ntransfer", count as i64);
            }
            _ => return Err(vm.arg_error(first + 1, "invalid option")),
        }
    }
    vm.ret(info)
}

fn set_number(vm: &mut Vm, info: Table, name: &str, number: i64) {
    let number = vm.heap.integer(number);
    register::set(vm, info, name, number);
}

fn describe_source(vm: &mut Vm, info: Table, prototype: Option<Prototype>) {
    let (source, short, what, first, last) = match &prototype {
        None => (&b"=[C]"[..], &b"[C]"[..], "C", -1, -1),
        Some(prototype) => {
            let (source, function) = (prototype.source(), prototype.function());
            let what = if function.first_line == 0 {
                "main"
            } else {
                "Lua"
            };
            (
                source.name(),
                source.short(),
                what,
                function.first_line.into(),
                function.last_line.into(),
            )
        }
    };
    register::set_text(vm, info, "source", source);
    register::set_text(vm, info, "short_src", short);
    register::set_text(vm, info, "what", what);
    set_number(vm, info, "linedefined", first);
    set_number(vm, info, "lastlinedefined", last);
}

fn describe_signature(vm: &mut Vm, info: Table, subject: &Subject) {
    let (captures, parameters, is_vararg) = match subject.prototype.as_ref().map(|it| it.function())
    {
        Some(function) => (
            function.upvalues.len(),
            function.params.into(),
            function.is_vararg,
        ),
        None => (vm.native_upvalues(subject.function).len(), 0, true),
    };
    set_number(vm, info, "nups", captures as i64);
    set_number(vm, info, "nparams", parameters);
    register::set(vm, info, "isvararg", is_vararg);
}

fn describe_name(vm: &mut Vm, info: Table, subject: &Subject) {
    let name = subject.frame.as_ref().and_then(|it| it.name.as_ref());
    register::set_text(vm, info, "namewhat", name.map_or("", |(kind, _)| kind));
    if let Some((_, name)) = name {
        register::set_text(vm, info, "name", name);
    }
}

fn describe_lines(vm: &mut Vm, info: Table, prototype: Option<Prototype>) -> LuaResult<()> {
    let Some(prototype) = prototype else {
        return Ok(());
    };
    let lines = vm.heap.new_table();
    let function = prototype.function();
    for (op, &line) in function.code.iter().zip(&function.lines) {
        // A loop's header starts no line.
        if matches!(op, Op::Loop { .. }) {
            continue;
        }
        let stored = vm.heap.set_int(lines, line.into(), Value::TRUE);
        vm.allocated(stored)?;
    }
    register::set(vm, info, "activelines", lines);
    Ok(())
}
