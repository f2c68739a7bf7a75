//! Running what the command line names, in the order of `lua5.4`.

use std::ffi::OsString;

use scuttle_lua_heap::{Metamethod, Value};
use scuttle_lua_lib::Environment;
use scuttle_lua_vm::{Args, LuaResult, Vm, Want};

use super::interrupt::interruptible;
use super::options::{Options, Script};
use super::prelude::Action;

/// Fails with the error message. Calls `on_load` once the script has loaded, or else a chunk.
pub fn run(vm: &mut Vm, options: &Options, on_load: impl Fn()) -> Result<(), Value> {
    let script = options.script();
    define_arg(vm, options);
    if options.environment() == Environment::Read {
        run_init(vm)?;
    }
    for action in &options.prelude.0 {
        match action {
            Action::Run(chunk) => {
                let (chunk, globals) = (chunk.as_encoded_bytes(), vm.globals().value());
                let function = vm.load(chunk, b"=(command line)", globals)?;
                if script.is_none() {
                    on_load();
                }
                call(vm, function, |_| Ok(()))?;
            }
            Action::Require(module) => require(vm, module)?,
            Action::EnableWarnings => scuttle_lua_lib::enable_warnings(vm),
        }
    }
    let path = match script {
        Some(Script::File(path)) => Some(path.as_os_str().as_encoded_bytes()),
        Some(Script::StandardInput) => None,
        None => return Ok(()),
    };
    let function = scuttle_lua_lib::load_file(vm, path)?;
    on_load();
    match options.script_and_args.is_empty() {
        true => call(vm, function, |_| Ok(())),
        false => call(vm, function, push_script_args),
    }
}

/// Makes the global `arg`: the script at 0, its arguments after it, and the rest of the command
/// line before it. Without a script, the command is at 0, and the options of `lua5.4` follow it.
fn define_arg(vm: &mut Vm, options: &Options) {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut script = words.len() - options.script_and_args.len();
    if options.script_and_args.is_empty() {
        words = super::words::standard(words);
        script = 0;
    }
    let (table, name) = (vm.heap.new_table(), vm.heap.string("arg"));
    for (key, word) in (-(script as i64)..).zip(&words) {
        let word = vm.heap.string(word.as_encoded_bytes());
        // Only a limit too small for the command line refuses this, and the first poll reports that.
        vm.heap.set_int(table, key, word.value()).ok();
    }
    vm.heap.set_field(vm.globals(), name, table.value()).ok();
}

/// The script gets what `arg` holds by now, which earlier chunks may have changed.
fn push_script_args(vm: &mut Vm) -> LuaResult<()> {
    let Some(list) = global(vm, "arg")?.as_table() else {
        let message = vm.heap.string("'arg' is not a table");
        return Err(vm.raise(message.value()));
    };
    if !vm.has_room(list.length()) {
        return Err(vm.error("stack overflow (too many arguments to script)"));
    }
    for key in 1..=list.length() {
        vm.push(list.get_int(key as i64));
    }
    Ok(())
}

fn global(vm: &mut Vm, name: &str) -> LuaResult<Value> {
    let name = vm.heap.string(name);
    vm.index(vm.globals().value(), name.value())
}

/// Runs the chunk in `LUA_INIT_5_4` or `LUA_INIT`, or the file that it names after an `@`.
fn run_init(vm: &mut Vm) -> Result<(), Value> {
    let found = ["LUA_INIT_5_4", "LUA_INIT"]
        .into_iter()
        .find_map(|name| Some((name, std::env::var_os(name)?)));
    let Some((name, init)) = found else {
        return Ok(());
    };
    let function = match init.as_encoded_bytes() {
        [b'@', path @ ..] => scuttle_lua_lib::load_file(vm, Some(path))?,
        chunk => vm.load(chunk, format!("={name}").as_bytes(), vm.globals().value())?,
    };
    call(vm, function, |_| Ok(()))
}

/// Does `global = require(module)`, for the value of `-l`.
fn require(vm: &mut Vm, value: &OsString) -> Result<(), Value> {
    let mut parts = value.as_encoded_bytes().splitn(2, |&byte| byte == b'=');
    let name = parts.next().unwrap_or_default();
    let module = parts.next().unwrap_or(name);
    let handler = vm.new_native(describe_error);
    vm.protect(handler, |vm| {
        let function = global(vm, "require")?;
        let (launcher, module) = (vm.new_native(launch), vm.heap.string(module));
        let result = vm.call_value(launcher, &[function, module.value()])?;
        let name = vm.heap.string(name);
        vm.set_index(vm.globals().value(), name.value(), result)
    })
}

fn call(
    vm: &mut Vm,
    function: Value,
    push_args: fn(&mut Vm) -> LuaResult<()>,
) -> Result<(), Value> {
    let (handler, launcher) = (vm.new_native(describe_error), vm.new_native(launch));
    vm.protect(handler, |vm| {
        let first = vm.push(launcher);
        vm.push(function);
        push_args(vm)?;
        interruptible(vm, |vm| vm.call(first, Want::Exactly(0))).map(drop)
    })
}

/// Calls its first argument. Programs that inspect the stack expect a native function at its bottom.
fn launch(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.call(args.position(0), Want::Exactly(1))
}

/// The message handler: the error as text, with a traceback unless it describes itself.
fn describe_error(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let error = vm.arg(args, 0);
    let message = match vm.heap.coerce_to_string(error) {
        Some(text) => text,
        None => {
            let fallback = format!("(error object is a {} value)", error.type_name());
            let describe = vm.metamethod(error, Metamethod::ToString);
            if !describe.is_nil()
                && let Some(text) = vm.call_value(describe, &[error])?.as_string()
            {
                return vm.ret(text);
            }
            vm.heap.string(fallback)
        }
    };
    let traceback = [&b"\n"[..], &vm.traceback(None, 1)].concat();
    let traceback = vm.heap.string(traceback);
    let text = vm.heap.concat(&[message.value(), traceback.value()]);
    // A message that is too long to copy goes without its traceback.
    vm.ret(text.ok().flatten().unwrap_or(message))
}
