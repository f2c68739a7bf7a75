//! What the command does when the system has little memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

use anyhow::{Context, Result, ensure};
use scuttle_lua_heap::{check_addresses, system_has_room};
use scuttle_lua_vm::Stack;

/// The program gets a native stack of its own, so that how deep it can go does not depend on
/// `ulimit -s`. A smaller one only leaves more of a deep recursion to the interpreter.
const MAX_STACK_BYTES: usize = 64 << 20;
const MIN_STACK_BYTES: usize = if cfg!(debug_assertions) {
    8 << 20
} else {
    2 << 20
};
/// What a machine takes before it runs anything: its nursery, a chunk and the stack for compiling.
const START_BYTES: usize = 28 << 20;

/// The program's native stack, and its size: a small part of the heap's limit and of what the system has.
pub fn program_stack(max_heap: usize) -> Result<(Stack, usize)> {
    let mut bytes = (max_heap / 4).clamp(MIN_STACK_BYTES, MAX_STACK_BYTES);
    while bytes > MIN_STACK_BYTES && !system_has_room(16 * bytes) {
        bytes = (bytes / 2).max(MIN_STACK_BYTES);
    }
    ensure!(
        system_has_room(bytes + START_BYTES),
        "not enough memory to start"
    );
    check_addresses()?;
    let stack = Stack::new(bytes).context("not enough memory for the program's stack")?;
    Ok((stack, bytes))
}

/// The system's allocator, but a failure ends the run with a message where Rust would abort. The heap
/// keeps headroom so that a program gets an error first; this is for what overruns even that.
struct ExitOnFailure;

#[global_allocator]
static ALLOCATOR: ExitOnFailure = ExitOnFailure;

#[inline]
fn or_exit(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        exit_for_lack_of_memory();
    }
    memory
}

/// It allocates nothing. Exiting flushes the program's files.
#[cold]
fn exit_for_lack_of_memory() -> ! {
    std::io::stderr()
        .write_all(b"scuttle: not enough memory\n")
        .ok();
    std::process::exit(1)
}

// SAFETY: each method is that of `System`, but for not returning when that fails.
unsafe impl GlobalAlloc for ExitOnFailure {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        or_exit(unsafe { System.realloc(memory, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
