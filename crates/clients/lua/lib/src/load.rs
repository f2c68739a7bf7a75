//! Loading chunks from strings, reader functions and files.

use scuttle_lua_heap::{Collection, Value};
use scuttle_lua_vm::{Args, LuaResult, Vm, Want, excerpt, skip_file_prefix};

use crate::arguments::Arguments;
use crate::buffer::Buffer;
use crate::io::{Stream, describe_error, read_up_to};

/// The first byte of every binary chunk.
const BINARY_MARK: u8 = 0x1B;
/// A longer source file is refused, so that naming an endless one does not fill the memory.
const MAX_SOURCE_BYTES: usize = 256 << 20;

/// The function that a file compiles to, with the globals as its environment, or an error message.
/// Without a path, it reads standard input. It can collect.
pub fn load_file(vm: &mut Vm, path: Option<&[u8]>) -> Result<Value, Value> {
    load_file_with(vm, path, b"bt", vm.globals().value())
}

fn load_file_with(
    vm: &mut Vm,
    path: Option<&[u8]>,
    mode: &[u8],
    env: Value,
) -> Result<Value, Value> {
    let text = read_source(vm, path)?;
    let name = path.map_or(b"=stdin".to_vec(), |path| [b"@", path].concat());
    compile(vm, skip_file_prefix(text.as_bytes()), &name, mode, env)
}

fn read_source(vm: &mut Vm, path: Option<&[u8]>) -> Result<Buffer, Value> {
    let complain = |vm: &mut Vm, action: &str, error: std::io::Error| {
        let (path, cause) = (path.unwrap_or(b"stdin"), describe_error(&error));
        let parts = [
            b"cannot ",
            action.as_bytes(),
            b" ",
            &excerpt(path),
            b": ",
            cause.as_bytes(),
        ];
        vm.heap.string(parts.concat()).value()
    };
    let stream = match path {
        Some(path) => Stream::open(path, b"rb").map_err(|error| complain(vm, "open", error))?,
        None => Stream::standard_input(),
    };
    stream
        .start_reading()
        .map_err(|error| complain(vm, "read", error))?;
    let text = vm.protect(Value::NIL, |vm| {
        read_up_to(vm, &stream, MAX_SOURCE_BYTES + 1)
    })?;
    stream
        .status()
        .map_err(|error| complain(vm, "read", error))?;
    if text.as_bytes().len() > MAX_SOURCE_BYTES {
        let cause = format!("larger than {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(complain(vm, "read", std::io::Error::other(cause)));
    }
    Ok(text)
}

fn compile(vm: &mut Vm, text: &[u8], name: &[u8], mode: &[u8], env: Value) -> Result<Value, Value> {
    let is_binary = text.first() == Some(&BINARY_MARK);
    let kind = if is_binary { "binary" } else { "text" };
    let refusal = if !mode.contains(&kind.as_bytes()[0]) {
        format!(
            "attempt to load a {kind} chunk (mode is '{}')",
            String::from_utf8_lossy(&excerpt(mode))
        )
    } else if is_binary {
        "attempt to load a binary chunk (binary chunks are not supported)".to_owned()
    } else {
        return load_text(vm, text, name, env);
    };
    Err(vm.heap.string(refusal).value())
}

/// If memory is refused and a collection frees a fair part of it, this tries again.
fn load_text(vm: &mut Vm, text: &[u8], name: &[u8], env: Value) -> Result<Value, Value> {
    let in_use = vm.heap.bytes_in_use();
    let loaded = vm.load(text, name, env);
    let message = loaded.err().and_then(Value::as_string);
    if message.is_none_or(|it| it.as_bytes() != b"not enough memory") {
        return loaded;
    }
    vm.push(env);
    vm.collect_without_finalizing(Collection::Full);
    let env = vm.pop();
    if vm.heap.bytes_in_use() < in_use - in_use / 8 {
        return vm.load(text, name, env);
    }
    loaded
}

fn environment(vm: &Vm, args: Args, index: usize) -> Value {
    if index < args.len() {
        vm.arg(args, index)
    } else {
        vm.globals().value()
    }
}

fn function_or_message(vm: &mut Vm, loaded: Result<Value, Value>) -> LuaResult<usize> {
    vm.check_halt()?;
    match loaded {
        Ok(function) => vm.ret(function),
        Err(message) => vm.ret_all(&[Value::NIL, message]),
    }
}

pub(crate) fn load(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let mode = vm.optional_string_arg(args, 2)?;
    let mode = mode.as_deref().unwrap_or(b"bt");
    let name = vm.optional_string_arg(args, 1)?;
    let name = name.as_deref();
    let loaded = if vm.arg(args, 0).as_string().is_some() || vm.arg(args, 0).is_number() {
        let text = &*vm.string_arg(args, 0)?;
        compile(
            vm,
            text,
            name.unwrap_or(text),
            mode,
            environment(vm, args, 3),
        )
    } else {
        vm.function_arg(args, 0)?;
        vm.protect(Value::NIL, |vm| read_pieces(vm, args))
            .and_then(|text| {
                compile(
                    vm,
                    text.as_bytes(),
                    name.unwrap_or(b"=(load)"),
                    mode,
                    environment(vm, args, 3),
                )
            })
    };
    function_or_message(vm, loaded)
}

fn read_pieces(vm: &mut Vm, args: Args) -> LuaResult<Buffer> {
    let mut text = Buffer::default();
    loop {
        let piece = vm.call_value(vm.arg(args, 0), &[])?;
        match vm.heap.coerce_to_string(piece) {
            Some(piece) if !piece.is_empty() => text.push(vm, piece.as_bytes())?,
            None if !piece.is_nil() => return Err(vm.error("reader function must return a string")),
            _ => return Ok(text),
        }
    }
}

pub(crate) fn load_named_file(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let path = vm.optional_string_arg(args, 0)?;
    let path = path.as_deref();
    let mode = vm.optional_string_arg(args, 1)?;
    let mode = mode.as_deref().unwrap_or(b"bt");
    let loaded = load_file_with(vm, path, mode, environment(vm, args, 2));
    function_or_message(vm, loaded)
}

pub(crate) fn do_file(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let path = vm.optional_string_arg(args, 0)?;
    let path = path.as_deref();
    let function = load_file(vm, path).map_err(|message| vm.raise(message))?;
    let function = vm.push(function);
    // SAFETY: nothing here needs dropping.
    unsafe { vm.call_yieldable(function, Want::All) }
}
