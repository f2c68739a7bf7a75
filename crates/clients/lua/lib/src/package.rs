//! `require` and the `package` table.

use std::ffi::OsString;

use memchr::memmem;
use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, LuaResult, NativeFn, Vm, Want, excerpt};

use crate::arguments::{Arguments, Results};
use crate::buffer::Buffer;
use crate::platform::{self, SEPARATOR};
use crate::state::State;
use crate::{Environment, load_file, register};

const NO_C_MODULES: &str = "C modules are not supported";

pub(crate) fn open(vm: &mut Vm, environment: Environment) {
    let package = register::module(
        vm,
        "package",
        &[("loadlib", load_library), ("searchpath", search_path)],
    );
    let preload = vm.heap.new_table();
    register::set(vm, package, "loaded", vm.loaded());
    register::set(vm, package, "preload", preload);
    register::set_text(vm, package, "config", format!("{SEPARATOR}\n;\n?\n!\n-\n"));
    for (field, variable, default) in [
        ("path", "LUA_PATH", platform::LUA_PATH),
        ("cpath", "LUA_CPATH", platform::C_PATH),
    ] {
        let path = match environment {
            Environment::Read => configured_path(variable, default),
            Environment::Ignored => default.into(),
        };
        register::set_text(vm, package, field, path);
    }
    let (registry, libraries) = (State::registry(vm), vm.heap.new_table());
    register::set(vm, registry, "_LOADED", vm.loaded());
    register::set(vm, registry, "_PRELOAD", preload);
    register::set(vm, registry, "_CLIBS", libraries);
    if environment == Environment::Ignored {
        register::set(vm, registry, "LUA_NOENV", true);
    }
    let searchers: [NativeFn; 4] = [search_preload, search_lua, search_c, search_c_root];
    let searchers =
        searchers.map(|searcher| vm.new_native_with(searcher, &[package.value(), preload.value()]));
    let searchers = vm
        .heap
        .new_list(&searchers)
        .expect("a small table can be made");
    register::set(vm, package, "searchers", searchers);
    let require = vm.new_native_with(require, &[package.value()]);
    register::set(vm, vm.globals(), "require", require);
}

/// The path from the environment, where `;;` stands for the default.
fn configured_path(variable: &str, default: &str) -> Vec<u8> {
    let value = std::env::var_os(format!("{variable}_5_4")).or_else(|| std::env::var_os(variable));
    let Some(path) = value.map(OsString::into_encoded_bytes) else {
        return default.into();
    };
    let Some(mark) = memmem::find(&path, b";;") else {
        return path;
    };
    let mut parts = vec![&path[..mark], default.as_bytes(), &path[mark + 2..]];
    parts.retain(|part| !part.is_empty());
    parts.join(&b';')
}

fn require(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = vm.string_arg(args, 0)?.value();
    let module = vm.index(vm.loaded().value(), name)?;
    if module.is_truthy() {
        return vm.ret(module);
    }
    let loader = find_loader(vm, args)?;
    let data = loader + 1;
    let module = vm.call_value(vm.slot(loader), &[name, vm.slot(data)])?;
    if !module.is_nil() {
        vm.set_index(vm.loaded().value(), name, module)?;
    }
    let mut module = vm.index(vm.loaded().value(), name)?;
    if module.is_nil() {
        module = Value::TRUE;
        vm.set_index(vm.loaded().value(), name, module)?;
    }
    vm.ret_all(&[module, vm.slot(data)])
}

/// Asks each searcher, and returns the stack position of a loader that is followed by its data.
fn find_loader(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let searchers = vm.field(vm.upvalue(args, 0), "searchers")?;
    let searchers = vm.push(searchers);
    let name = vm.string_arg(args, 0)?;
    let mut message = Buffer::default();
    for piece in [b"module '", name.as_bytes(), b"' not found:"] {
        message.push(vm, piece)?;
    }
    for index in 1.. {
        let list = vm
            .slot(searchers)
            .as_table()
            .ok_or_else(|| vm.error("'package.searchers' must be a table"))?;
        if list.get_int(index).is_nil() {
            break;
        }
        let found = vm.push(list.get_int(index));
        vm.push(name);
        vm.call(found, Want::All)?;
        vm.set_top(found + 2);
        if vm.slot(found).is_function() {
            return Ok(found);
        }
        if let Some(reason) = vm.heap.coerce_to_string(vm.slot(found)) {
            message.push(vm, b"\n\t")?;
            message.push(vm, reason.as_bytes())?;
        }
        vm.set_top(found);
    }
    vm.push_bytes(message.as_bytes())?;
    let message = vm.pop();
    crate::base::raise_at(vm, message, 1)
}

fn search_preload(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = vm.string_arg(args, 0)?;
    let loader = vm.index(vm.upvalue(args, 1), name.value())?;
    if loader.is_nil() {
        return vm.ret_bytes([b"no field package.preload['", &*excerpt(&name), b"']"].concat());
    }
    vm.push(loader);
    vm.push_bytes(b":preload:").map(|()| 2)
}

fn search_lua(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = &*vm.string_arg(args, 0)?;
    search_with(vm, args, name, "path", |vm, file| load_file(vm, Some(file)))
}

fn search_c(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = &*vm.string_arg(args, 0)?;
    search_with(vm, args, name, "cpath", refuse_c_module)
}

fn search_c_root(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = &*vm.string_arg(args, 0)?;
    match memchr::memchr(b'.', name) {
        Some(dot) => search_with(vm, args, &name[..dot], "cpath", refuse_c_module),
        None => Ok(0),
    }
}

fn refuse_c_module(vm: &mut Vm, _: &[u8]) -> Result<Value, Value> {
    Err(vm.heap.string(NO_C_MODULES).value())
}

/// A searcher that looks for `stem` along `package[field]`.
fn search_with(
    vm: &mut Vm,
    args: Args,
    stem: &[u8],
    field: &str,
    load: fn(&mut Vm, &[u8]) -> Result<Value, Value>,
) -> LuaResult<usize> {
    let path = vm.field(vm.upvalue(args, 0), field)?;
    let path = vm.heap.coerce_to_string(path);
    let path = path.ok_or_else(|| vm.error(format!("'package.{field}' must be a string")))?;
    let file = match find_file(vm, stem, path.as_bytes(), b".", SEPARATOR.as_bytes())? {
        Ok(file) => file,
        Err(tried) => return vm.ret_bytes(tried),
    };
    match load(vm, &file) {
        Ok(loader) => {
            vm.push(loader);
            vm.push_bytes(&file).map(|()| 2)
        }
        Err(reason) => {
            let reason = reason.as_string();
            let reason = reason.as_deref().unwrap_or_default();
            let name = &*vm.string_arg(args, 0)?;
            Err(vm.error(
                [
                    b"error loading module '",
                    &*excerpt(name),
                    b"' from file '",
                    &file,
                    b"':\n\t",
                    &excerpt(reason),
                ]
                .concat(),
            ))
        }
    }
}

/// The first readable file that a template of `path` gives for `name`, or the list of those tried.
fn find_file(
    vm: &mut Vm,
    name: &[u8],
    path: &[u8],
    separator: &[u8],
    replacement: &[u8],
) -> LuaResult<Result<Vec<u8>, Buffer>> {
    let (mut stem, mut files, mut tried) = <(Buffer, Buffer, Buffer)>::default();
    push_replaced(vm, &mut stem, name, separator, replacement)?;
    push_replaced(vm, &mut files, path, b"?", stem.as_bytes())?;
    let readable = |file: &&[u8]| platform::os_str(file).and_then(std::fs::File::open).is_ok();
    if let Some(file) = files.as_bytes().split(|&byte| byte == b';').find(readable) {
        return Ok(Ok(file.to_vec()));
    }
    tried.push(vm, b"no file '")?;
    push_replaced(vm, &mut tried, files.as_bytes(), b";", b"'\n\tno file '")?;
    tried.push(vm, b"'")?;
    Ok(Err(tried))
}

fn push_replaced(
    vm: &mut Vm,
    result: &mut Buffer,
    text: &[u8],
    from: &[u8],
    to: &[u8],
) -> LuaResult<()> {
    let mut done = 0;
    for found in memmem::find_iter(text, from).filter(|_| !from.is_empty()) {
        result.push(vm, &text[done..found])?;
        result.push(vm, to)?;
        done = found + from.len();
    }
    result.push(vm, &text[done..])
}

fn search_path(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (name, path) = (&*vm.string_arg(args, 0)?, &*vm.string_arg(args, 1)?);
    let separator = vm.optional_string_arg(args, 2)?;
    let separator = separator.as_deref().unwrap_or(b".");
    let replacement = vm.optional_string_arg(args, 3)?;
    let replacement = replacement.as_deref().unwrap_or(SEPARATOR.as_bytes());
    match find_file(vm, name, path, separator, replacement)? {
        Ok(file) => vm.ret_bytes(file),
        Err(tried) => {
            vm.push(Value::NIL);
            vm.push_bytes(tried.as_bytes()).map(|()| 2)
        }
    }
}

fn load_library(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.string_arg(args, 0)?;
    vm.string_arg(args, 1)?;
    vm.push(Value::NIL);
    vm.push_bytes(NO_C_MODULES.as_bytes())?;
    vm.push_bytes(b"absent").map(|()| 3)
}
