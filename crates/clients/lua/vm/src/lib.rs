//! The Lua client's interpreter, with feedback and a hook for a compiler.
//!
//! A library sees a [`Vm`], and adds [native functions](NativeFn) to it. A compiler implements
//! [`Compiler`], reads bytecode and [`feedback`] from [`Prototype`]s, and hands frames back with
//! [`Vm::push_rebuilt_frame`]. The crate knows neither.
//!
//! Values are plain words that a collection can leave dangling, so [`Vm::new`] is `unsafe`: its
//! caller promises that all the code which uses the machine keeps the heap's
//! [rooting rule](scuttle_lua_heap#the-rooting-rule).

mod activity;
mod bridge;
mod call;
mod closing;
mod coroutine;
mod debug_hook;
mod error;
pub mod feedback;
mod fiber;
mod garbage;
mod hook;
mod index;
mod instr;
mod interpreter;
mod interrupt;
mod introspect;
mod last_frames;
mod levels;
mod load;
mod messages;
mod native;
mod operators;
mod platform;
mod profile;
mod prototype;
mod rebuild;
mod thread;
mod variables;
mod vm;

pub use activity::ACTIVITIES;
pub use bridge::Floor;
pub use coroutine::{Coroutine, CoroutineStatus};
pub use debug_hook::DebugHook;
pub use error::{LuaResult, Raised, excerpt};
pub use hook::{
    CallWord, CompiledData, CompiledFrame, Compiler, NativeFrame, NativeStack, Outcome,
    REGISTER_ARGS, SavedStack, Variable,
};
pub use interrupt::Interrupter;
pub use introspect::{FrameInfo, FrameQuery};
pub use load::Source;
pub use native::{Args, Intrinsic, NativeFn};
pub use operators::{arith_event, comparison_event, unary_event};
pub use platform::Stack;
pub use profile::{FunctionKey, ProbedFrame, StackProbe};
pub use prototype::{FUNCTION_ENTRY, Prototype};
pub use rebuild::{RebuiltFrame, Resume};
pub use scuttle_lua_syntax::{ArithOp, Comparison, Op, UnaryOp, Want, skip_file_prefix};
pub use variables::Refusal;
pub use vm::{Config, Root, VM_ALLOWANCE, VM_HEAP, VM_STACK_LIMIT, VM_TRANSFER, Vm};

/// What a run may use. Past any of these, it gets an error that `pcall` catches.
pub mod limits {
    /// Values on the stack of one coroutine.
    pub const STACK_SLOTS: usize = 1_000_000;
    /// Nested calls from Rust into Lua, and nested resumptions.
    pub const NATIVE_DEPTH: usize = 200;
    /// Nested calls of `pcall` and `xpcall` in one coroutine, other than those that a compiler inlines.
    pub const PROTECTED_DEPTH: usize = 200;
    /// Links in a chain of `__index`, `__newindex` or `__call` values.
    pub const META_CHAIN: usize = 2000;
    /// The address space of a coroutine's native stack. Only the pages that it touches take memory.
    pub const COROUTINE_STACK_BYTES: usize = if cfg!(debug_assertions) {
        2 << 20
    } else {
        384 << 10
    };
}
