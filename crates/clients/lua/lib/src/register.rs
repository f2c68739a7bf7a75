//! Building the library's tables.

use scuttle_lua_heap::{Table, Value};
use scuttle_lua_vm::{Intrinsic, NativeFn, Vm};

/// Sets a field of a table that the library has just made, and that is therefore small.
pub(crate) fn set(vm: &mut Vm, table: Table, name: &str, value: impl Into<Value>) {
    let name = vm.heap.string(name);
    vm.heap
        .set_field(table, name, value.into())
        .expect("a small table can grow");
}

/// Sets a field to a string.
pub(crate) fn set_text(vm: &mut Vm, table: Table, name: &str, text: impl AsRef<[u8]>) {
    let text = vm.heap.string(text);
    set(vm, table, name, text);
}

pub(crate) fn functions(vm: &mut Vm, table: Table, functions: &[(&str, NativeFn)]) {
    for &(name, function) in functions {
        let function = vm.new_native(function);
        set(vm, table, name, function);
    }
}

pub(crate) fn intrinsics(vm: &mut Vm, table: Table, functions: &[(&str, Intrinsic, NativeFn)]) {
    for &(name, intrinsic, function) in functions {
        let function = vm.new_intrinsic(intrinsic, function, &[]);
        set(vm, table, name, function);
    }
}

/// A table that is both a global and a loaded module.
pub(crate) fn module(vm: &mut Vm, name: &str, members: &[(&str, NativeFn)]) -> Table {
    let table = vm.heap.new_record(usize::MAX);
    set(vm, vm.globals(), name, table);
    set(vm, vm.loaded(), name, table);
    functions(vm, table, members);
    table
}
