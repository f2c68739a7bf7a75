//! What a compiler offers the virtual machine. The other direction is in `bridge`.

use scuttle_lua_heap::{Closure, Event, Trace, Tracer, Value};

use crate::{Prototype, Resume, Vm};

/// How many arguments the compiled convention passes in registers.
pub const REGISTER_ARGS: usize = 4;

/// What a function returns in the compiled convention.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Outcome {
    /// The number of results, of which all but the first are at their own indices in the transfer
    /// buffer; or [`Outcome::ERROR`]; or [`Outcome::TAIL_CALL`] less the number of arguments.
    pub status: i64,
    /// The first result, or nil; for a tail call, the callee.
    pub value: Value,
}

impl Outcome {
    /// The status of an error, whose value the virtual machine holds.
    pub const ERROR: i64 = -1;
    /// The status of a call that the receiver is to make in place of the one that returned. All
    /// the arguments are in the transfer buffer, from index 0.
    pub const TAIL_CALL: i64 = -2;

    pub(crate) const FAILED: Outcome = Outcome {
        status: Outcome::ERROR,
        value: Value::NIL,
    };

    /// The number of arguments, if this is a tail call.
    pub fn tail_call_args(self) -> Option<usize> {
        usize::try_from(Outcome::TAIL_CALL - self.status).ok()
    }
}

/// The compiler's own record of a coroutine that is not running. A new coroutine's is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NativeStack(pub [usize; 2]);

/// A frame that exists only in compiled code.
#[derive(Clone, Copy, Debug)]
pub enum CompiledFrame {
    /// A Lua function, waiting in an op.
    Lua {
        /// Its prototype.
        prototype: Prototype,
        /// The op.
        pc: usize,
        /// Its closure, or nil if that is not known.
        closure: Value,
        /// Whether a tail call made it. The machine adds what it knows of an activation's first.
        is_tail_call: bool,
    },
    /// An inlined `pcall`. `xpcall` must be a real call.
    Pcall,
}

/// What a compiler keeps with a prototype. It is traced with the prototype and dropped with it; its
/// `Drop` must not look at any value.
pub trait CompiledData: Trace + std::any::Any {}

/// A compiler. Any method that gets the machine mutably may be re-entered through it.
///
/// A suspended coroutine's native stack can be discarded without unwinding, so no Rust frame of the
/// compiler may own anything that needs dropping while it runs Lua code.
pub trait Compiler {
    /// The `entry` of functions without compiled code: a stub for [`Vm::call_from_compiled`].
    fn default_entry(&self) -> usize;

    /// The first call budget of each prototype; see [`Prototype::set_call_budget`].
    fn call_threshold(&self) -> u32;

    /// The first budget of each loop; see [`Prototype::set_loop_budget`].
    fn loop_threshold(&self) -> u32;

    /// A function without compiled code has used up its budget, which has been set back to the
    /// threshold. It is about to be called, in compiled code if it has some by then. This may
    /// collect, and runs on a large stack.
    fn function_is_hot(&self, vm: &mut Vm, closure: Closure);

    /// The top frame is at the header of a loop that has used up its budget, which has been set back
    /// to the threshold. There is native stack to enter compiled code; use [`Vm::with_large_stack`]
    /// to compile. This may collect.
    ///
    /// It returns `None` to let the interpreter go on, or else how to go on after it has run code
    /// between [`Vm::enter_loop`] and [`Vm::leave_loop`] and has rebuilt frames.
    fn loop_is_hot(&self, vm: &mut Vm, prototype: Prototype, pc: usize) -> Option<Resume>;

    /// Calls `entry` in the compiled convention, as a new activation.
    fn enter(
        &self,
        vm: &mut Vm,
        entry: usize,
        callee: Value,
        count: usize,
        args: [Value; REGISTER_ARGS],
    ) -> Outcome;

    /// Appends the frames of one activation, innermost first. Activations are counted from the
    /// innermost, 0. `stack` is none for the running coroutine. Frames that have been rebuilt in the
    /// interpreter are left out.
    fn frames(
        &self,
        vm: &Vm,
        stack: Option<&NativeStack>,
        activation: usize,
        frames: &mut Vec<CompiledFrame>,
    );

    /// Traces the compiled frames of one coroutine; `stack` is none for the running one.
    fn trace_stack(&self, stack: Option<&NativeStack>, tracer: &mut Tracer);

    /// Makes `next` the state of the running coroutine, and returns the state that it replaces.
    fn switch_stack(&self, vm: &mut Vm, next: NativeStack) -> NativeStack;

    /// A coroutine's native stack is about to be given up, perhaps during a collection.
    fn discard_stack(&self, _stack: NativeStack) {}

    /// An assumption broke or a site changed. This must not collect.
    fn heap_event(&self, vm: &mut Vm, event: Event);
}
