//! The standard library of Scuttle's Lua client.
//!
//! It follows Lua 5.4.4, messages included. C modules, binary chunks, debug hooks, and access to
//! locals and upvalues through `debug` are left out; using one raises an error that says so.

mod arguments;
mod base;
mod buffer;
mod coroutine;
mod debug;
mod io;
mod load;
mod math;
mod os;
mod package;
mod pattern;
mod random;
mod register;
mod state;
mod string;
mod table;
mod utf8;

use scuttle_lua_vm::Vm;

pub use load::load_file;

/// Adds the whole library to a new virtual machine.
pub fn open(vm: &mut Vm) {
    state::State::install(vm);
    base::open(vm);
    package::open(vm);
    coroutine::open(vm);
    table::open(vm);
    io::open(vm);
    os::open(vm);
    string::open(vm);
    math::open(vm);
    utf8::open(vm);
    debug::open(vm);
}

/// Flushes standard output. A failure is kept for [`close`] to report.
pub fn flush_output(vm: &mut Vm) {
    if let Err(error) = io::Stream::standard_output().flush() {
        state::State::of(vm).output_error.get_or_insert(error);
    }
}

/// Ends a run: calls every finalizer, unless the program has asked to exit without that, and flushes
/// standard output. Fails if any of the output could not be written.
pub fn close(vm: &mut Vm) -> std::io::Result<()> {
    if vm.halted().is_none() || state::State::of(vm).close_on_exit {
        vm.clear_halt();
        vm.finalize_all();
    }
    flush_output(vm);
    state::State::of(vm).output_error.take().map_or(Ok(()), Err)
}
