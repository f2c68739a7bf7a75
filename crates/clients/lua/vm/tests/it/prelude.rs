//! As much of a library as the tests need.

use scuttle_lua_heap::{Collection, Cursor, Value};
use scuttle_lua_vm::{Args, Config, Coroutine, Intrinsic, LuaResult, NativeFn, Vm};

/// `failure(f, ...)` gives the error of a call that must fail; `same` compares two lists.
const HELPERS: &str = r#"
function failure(f, ...) local ok, e = pcall(f, ...) assert(not ok, "no error") return e end
function pack(...) return { n = count(...), ... } end
function same(got, ...)
  local expected = pack(...)
  if (got.n or #got) ~= expected.n then error("wrong length: " .. (got.n or #got), 2) end
  for i = 1, expected.n do if got[i] ~= expected[i] then error("differs at " .. i, 2) end end
end
"#;

pub fn machine(config: Config) -> Box<Vm> {
    let is_stressed = config.heap.stress.is_some();
    // SAFETY: the tests read their values again after whatever can collect, and leave the machine
    // in its box.
    let mut vm = unsafe { Vm::new(config) };
    let natives: [(&str, NativeFn); 11] = [
        ("assert", assert),
        ("error", error),
        ("count", |vm, args| vm.ret(Value::length(args.len()))),
        ("setmetatable", setmetatable),
        ("collect", collect),
        ("traceback", traceback),
        ("callback", callback),
        ("create", create),
        ("resume", resume),
        ("close", close),
        ("yield", |vm, args| {
            // SAFETY: the function does nothing else.
            unsafe { vm.yield_values(args.len()) }
        }),
    ];
    let mut globals = natives
        .map(|(name, function)| (name, vm.new_native(function)))
        .to_vec();
    globals.push(("next", vm.new_intrinsic(Intrinsic::Next, next, &[])));
    globals.extend([
        ("pcall", vm.pcall_function()),
        ("xpcall", vm.xpcall_function()),
    ]);
    globals.push(("STRESSED", is_stressed.into()));
    for (name, value) in globals {
        let key = vm.heap.string(name);
        vm.heap.set_field(vm.globals(), key, value).unwrap();
    }
    run(&mut vm, HELPERS);
    vm
}

/// Runs a chunk named "test" and returns its first result.
pub fn run(vm: &mut Vm, text: &str) -> Value {
    let chunk = vm
        .load(text.as_bytes(), b"=test", vm.globals().value())
        .unwrap();
    vm.protect(Value::NIL, |vm| vm.call_value(chunk, &[]))
        .unwrap()
}

fn assert(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    match vm.arg(args, 0).is_truthy() {
        true => Ok(args.len()),
        false => Err(vm.error(format!("assertion failed: {:?}", vm.arg(args, 1)))),
    }
}

fn error(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let mut value = vm.arg(args, 0);
    if let (Some(text), Some(level)) = (value.as_string(), vm.arg(args, 1).as_integer()) {
        value = vm
            .heap
            .string([&vm.location(level as usize), text.as_bytes()].concat())
            .value();
    }
    Err(vm.raise(value))
}

fn setmetatable(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.set_metatable(vm.arg(args, 0), vm.arg(args, 1).as_table());
    vm.ret(vm.arg(args, 0))
}

fn collect(vm: &mut Vm, _: Args) -> LuaResult<usize> {
    vm.collect(Collection::Full);
    vm.ret(Value::length(vm.heap.bytes_in_use()))
}

fn traceback(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = vm
        .heap
        .string(vm.traceback(Coroutine::from_value(vm.arg(args, 0)), 1));
    vm.ret(text)
}

fn callback(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let result = vm.call_value(vm.arg(args, 0), &[])?;
    vm.ret(result)
}

fn next(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let table = vm
        .arg(args, 0)
        .as_table()
        .ok_or_else(|| vm.type_error(args, 0, "table"))?;
    let cursor: Cursor = vm.heap.cursor_after(table, vm.arg(args, 1)).unwrap();
    match vm.heap.next(table, cursor) {
        Some((_, key, value)) => vm.ret_all(&[key, value]),
        None => vm.ret(Value::NIL),
    }
}

fn create(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = vm.new_coroutine(vm.arg(args, 0));
    vm.ret(coroutine)
}

fn resume(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let coroutine = Coroutine::from_value(vm.arg(args, 0)).unwrap();
    match vm.resume(coroutine, args.len() - 1) {
        Ok(count) => {
            vm.set_slot(args.position(0), Value::TRUE);
            Ok(count + 1)
        }
        Err(error) => vm.ret_all(&[Value::FALSE, error]),
    }
}

fn close(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    match vm.close_coroutine(Coroutine::from_value(vm.arg(args, 0)).unwrap()) {
        Ok(()) => vm.ret(true),
        Err(error) => vm.ret_all(&[Value::FALSE, error]),
    }
}
