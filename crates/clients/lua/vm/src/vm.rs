//! The virtual machine's state, its safe points and its watch on the native stack.

use std::mem::offset_of;
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};
use std::time::Instant;

use scuttle_lua_heap::{
    self as heap, Collection, Heap, Liveness, Metamethod, Table, Trace, Tracer, Type, Value,
};

use crate::activity::Activity;
use crate::call::{refuse_pcall, refuse_xpcall};
use crate::coroutine::Pool;
use crate::garbage::Garbage;
use crate::profile::Names;
use crate::thread::{FrameKind, Thread};
use crate::{Compiler, Coroutine, Interrupter, Intrinsic, LuaResult, Stack};

/// The offset in [`Vm`] of the word that compiled code compares its stack pointer with. It is
/// `usize::MAX` when the code should leave for the interpreter or call [`Vm::poll`].
pub const VM_STACK_LIMIT: i32 = offset_of!(Vm, interrupter.stack_limit) as i32;
/// The offset in [`Vm`] of how many more bytes compiled code may allocate, or leave out, before it
/// exits for [`Vm::renew_allowance`]. Only code for a program that can see collections counts.
pub const VM_ALLOWANCE: i32 = offset_of!(Vm, garbage.allowance) as i32;
/// The offset in [`Vm`] of the address of the transfer buffer, which has at least 512 entries.
pub const VM_TRANSFER: i32 = offset_of!(Vm, transfer_base) as i32;
/// The offset in [`Vm`] of the heap.
pub const VM_HEAP: i32 = offset_of!(Vm, heap) as i32;

/// Native stack that a call from Rust must find: enough for any library function. Unoptimized
/// builds have much larger frames.
const RUST_RESERVE: usize = if cfg!(debug_assertions) {
    192 << 10
} else {
    48 << 10
};
/// Native stack that compiled code leaves for the interpreter and for what that calls.
const COMPILED_RESERVE: usize = 3 * RUST_RESERVE;
/// So that code which is entered gets past its own first check.
const ENTRY_SLACK: usize = 8 << 10;
/// Without a compiler, budgets only bring the interpreter to a poll now and then.
const POLL_BUDGET: u32 = 1 << 16;
const TRANSFER_ENTRIES: usize = 512;
const LARGE_STACK_BYTES: usize = 16 << 20;

/// How a virtual machine behaves.
#[derive(Clone)]
pub struct Config {
    /// The heap's settings.
    pub heap: heap::Config,
    /// How much of the calling thread's stack a run may use. More lets compiled code recurse deeper
    /// before the interpreter takes over.
    pub native_stack_bytes: usize,
    /// The compiler, if any.
    pub compiler: Option<Rc<dyn Compiler>>,
}

impl Default for Config {
    fn default() -> Config {
        Config {
            heap: heap::Config::default(),
            native_stack_bytes: 1536 << 10,
            compiler: None,
        }
    }
}

/// A value that a [`Vm`] keeps for as long as it lives; see [`Vm::new_root`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Root(usize);

/// One Lua state.
#[repr(C)]
pub struct Vm {
    compiler_words: std::cell::UnsafeCell<[usize; 8]>,
    pub(crate) interrupter: Interrupter,
    pub(crate) transfer_base: *mut Value,
    pub(crate) garbage: Garbage,
    pub(crate) thread: Thread,
    /// All its objects. Collect through [`Vm::collect`].
    pub heap: Heap,
    /// Where the values are that the interpreter's loop has left for the driver.
    pub(crate) exit_position: usize,
    pub(crate) running: Coroutine,
    pub(crate) main: Coroutine,
    pub(crate) pool: Pool,
    pub(crate) error: Value,
    pub(crate) halted: Option<i32>,
    /// How many activations of the main coroutine have given up their variables to close.
    pub(crate) closed_activations: usize,
    pub(crate) transfer: Vec<Value>,
    /// When a coroutine other than the main one first met the pending interrupt.
    pub(crate) interrupted_at: Option<Instant>,
    /// Whether one has got it as an error.
    pub(crate) has_interrupted_coroutine: bool,
    pub(crate) compiler: Option<Rc<dyn Compiler>>,
    pub(crate) default_entry: usize,
    pub(crate) type_metatables: [Value; Type::COUNT],
    pub(crate) type_metatables_assumption: Option<heap::Assumption>,
    pub(crate) out_of_memory_message: Value,
    pub(crate) pcall: Value,
    xpcall: Value,
    globals: Value,
    loaded: Value,
    roots: Vec<Value>,

    large_stack: Option<Stack>,
    pub(crate) recent_chunks: crate::load::RecentChunks,
    native_stack_bytes: usize,
    is_finalizing: bool,
    pub(crate) activity: AtomicU8,
    pub(crate) names: Option<Box<Names>>,
    on_finalizer_error: fn(&mut Vm, Value),
    /// The library's own state. It is not traced; see [`Vm::new_root`].
    pub library_state: Option<Box<dyn std::any::Any>>,
    /// The frames of every suspended coroutine hold a `&mut Vm`. As for a future that refers to
    /// itself, not being `Unpin` tells the compiler that such references are not unique.
    aliased: std::marker::PhantomPinned,
}

impl Vm {
    /// A state with empty globals.
    ///
    /// # Safety
    /// - All code that uses the machine, native functions included, keeps the
    ///   [rooting rule](scuttle_lua_heap#the-rooting-rule), under which a [`Coroutine`] and a
    ///   [`Prototype`](crate::Prototype) are handles too. The roots are the value stack, the globals
    ///   and each [`Root`]. Whatever can run Lua code, raise an error or poll can collect.
    /// - The machine stays in its box and keeps its heap, whose events nothing else takes. Its
    ///   compiler serves no other machine.
    /// - Code that gets a [`Raised`](crate::Raised) does not use the machine again before it returns,
    ///   to the machine or to [`Vm::protect`].
    /// - After a panic has unwound out of one of its methods, it is only dropped.
    /// - The stack on which it is called has `native_stack_bytes` to spare.
    /// - On a host whose [stacks](Stack::run) are threads, its native functions and its compiler use
    ///   nothing that is tied to one thread.
    ///
    /// ```compile_fail,E0133
    /// let vm = scuttle_lua_vm::Vm::new(Default::default());
    /// ```
    pub unsafe fn new(config: Config) -> Box<Vm> {
        let Config {
            heap,
            native_stack_bytes,
            compiler,
        } = config;
        // SAFETY: the machine traces what it keeps, and the caller answers for the rest.
        let mut heap = unsafe { Heap::new(heap) };
        let main = Coroutine::main(&mut heap, compiler.clone());
        let mut transfer = vec![Value::NIL; TRANSFER_ENTRIES];
        let mut vm = Box::new(Vm {
            compiler_words: Default::default(),
            interrupter: Interrupter::default(),
            garbage: Garbage::START,
            transfer_base: transfer.as_mut_ptr(),
            thread: Thread::new(),
            exit_position: 0,
            running: main,
            main,
            pool: Pool::new(heap.max_bytes()),
            error: Value::NIL,
            halted: None,
            closed_activations: 0,
            transfer,
            interrupted_at: None,
            has_interrupted_coroutine: false,
            default_entry: compiler
                .as_ref()
                .map_or(0, |compiler| compiler.default_entry()),
            compiler,
            type_metatables: [Value::NIL; Type::COUNT],
            type_metatables_assumption: None,
            out_of_memory_message: heap.string("not enough memory").value(),
            pcall: Value::NIL,
            xpcall: Value::NIL,
            globals: heap.new_table().value(),
            loaded: heap.new_table().value(),
            heap,
            roots: Vec::new(),

            large_stack: None,
            recent_chunks: Default::default(),
            native_stack_bytes,
            is_finalizing: false,
            activity: AtomicU8::new(Activity::Library as u8),
            names: None,
            on_finalizer_error: |_, _| {},
            library_state: None,
            aliased: std::marker::PhantomPinned,
        });
        let stack_limit = NonNull::from(&vm.interrupter.stack_limit).cast();
        // SAFETY: the word and the heap are in one box, which is never moved out of.
        unsafe { vm.heap.set_interrupt_word(stack_limit) };
        vm.pcall = vm.new_intrinsic(Intrinsic::Pcall, refuse_pcall, &[]);
        vm.xpcall = vm.new_intrinsic(Intrinsic::Xpcall, refuse_xpcall, &[]);
        vm
    }

    /// The table of globals.
    pub fn globals(&self) -> Table {
        self.globals.as_table().expect("it was made a table")
    }

    /// The table to use as `package.loaded`. Messages find the names of functions in it.
    pub fn loaded(&self) -> Table {
        self.loaded.as_table().expect("it was made a table")
    }

    /// The function to use as `pcall`.
    pub fn pcall_function(&self) -> Value {
        self.pcall
    }

    /// The function to use as `xpcall`.
    pub fn xpcall_function(&self) -> Value {
        self.xpcall
    }

    /// Keeps a value.
    pub fn new_root(&mut self, value: Value) -> Root {
        self.roots.push(value);
        Root(self.roots.len() - 1)
    }

    /// A kept value.
    pub fn root(&self, root: Root) -> Value {
        self.roots[root.0]
    }

    /// Replaces a kept value.
    pub fn set_root(&mut self, root: Root, value: Value) {
        self.roots[root.0] = value;
    }

    /// Sets what is done with the error of a finalizer, which is otherwise dropped.
    pub fn set_finalizer_error_handler(&mut self, handler: fn(&mut Vm, Value)) {
        self.on_finalizer_error = handler;
    }

    /// The compiler.
    #[inline(always)]
    pub fn compiler(&self) -> Option<&dyn Compiler> {
        self.compiler.as_deref()
    }

    /// The compiler, to call with the machine. Nothing is counted, since a reference may be on a
    /// native stack that is discarded.
    ///
    /// # Safety
    /// The result is not used after the machine is dropped.
    #[inline(always)]
    pub(crate) unsafe fn detached_compiler<'a>(&self) -> Option<&'a dyn Compiler> {
        // SAFETY: the field is never assigned, so it keeps the compiler for that long.
        self.compiler
            .as_ref()
            .map(|compiler| unsafe { &*Rc::as_ptr(compiler) })
    }

    /// The machine's first words, which start as zeros and are for the compiler's own use.
    #[inline(always)]
    pub fn compiler_words(&self) -> *mut [usize; 8] {
        self.compiler_words.get()
    }

    pub(crate) fn call_threshold(&self) -> u32 {
        self.compiler()
            .map_or(POLL_BUDGET, Compiler::call_threshold)
    }

    pub(crate) fn loop_threshold(&self) -> u32 {
        self.compiler()
            .map_or(POLL_BUDGET, Compiler::loop_threshold)
    }

    /// A safe point: does what the heap asks for. It can collect and run finalizers, and raises an
    /// error if the heap is exhausted or the program is interrupted.
    #[inline(always)]
    pub fn poll(&mut self) -> LuaResult<()> {
        if self.needs_attention() {
            self.attend()
        } else {
            Ok(())
        }
    }

    /// Whether the heap or an interrupt asks for a [poll](Vm::poll).
    #[inline(always)]
    pub(crate) fn needs_attention(&self) -> bool {
        self.interrupter.stack_limit.load(Ordering::Relaxed) == usize::MAX
    }

    #[cold]
    fn attend(&mut self) -> LuaResult<()> {
        if let Some(collection) = self.heap.wanted_collection() {
            self.collect_without_finalizing(collection);
        }
        self.drain_events();
        self.run_finalizers();
        self.reset_stack_limit();
        self.check_halt()?;
        if self.heap.take_exhausted() {
            Err(self.out_of_memory())
        } else {
            self.check_interrupt()
        }
    }

    /// Collects, and then runs the finalizers that are due.
    pub fn collect(&mut self, collection: Collection) {
        self.collect_without_finalizing(collection);
        self.drain_events();
        self.run_finalizers();
        self.reset_stack_limit();
    }

    /// Collects, and never runs Lua code. After any collection, no live object is young.
    pub fn collect_without_finalizing(&mut self, collection: Collection) {
        self.transfer.truncate(TRANSFER_ENTRIES);
        self.transfer.fill(Value::NIL);
        self.collect_from_roots(collection);
    }

    pub(crate) fn collect_from_roots(&mut self, collection: Collection) {
        self.during(Activity::Collector, |vm| vm.run_collector(collection));
    }

    fn run_collector(&mut self, collection: Collection) {
        let full_collections = self.heap.stats().full_collections;
        let Vm {
            heap,
            thread,
            compiler,
            ..
        } = self;
        let singles = [
            &mut self.error,
            &mut self.out_of_memory_message,
            &mut self.pcall,
            &mut self.xpcall,
            &mut self.globals,
            &mut self.loaded,
        ];
        let lists = [
            &mut self.roots[..],
            &mut self.type_metatables,
            &mut self.transfer,
        ];
        let coroutines = [self.main, self.running];
        let mut roots = Roots {
            singles,
            lists,
            coroutines,
            thread,
            compiler: compiler.as_deref(),
        };
        // SAFETY: the machine keeps values only in these roots and in host objects, which it touches
        // when it writes to them. The caller of `new` answers for all others.
        unsafe { heap.collect(collection, &mut roots) };
        // SAFETY: it is this machine's compiler, and the collection has just ended.
        if (compiler.as_deref()).is_some_and(|it| unsafe { it.build_weak_tables(heap) }) {
            return self.run_collector(Collection::Full);
        }
        if self.heap.stats().full_collections != full_collections {
            self.reset_garbage();
            self.pool.trim();
        }
        self.reset_stack_limit();
    }

    /// Whether a finalizer is running.
    pub fn is_finalizing(&self) -> bool {
        self.is_finalizing
    }

    /// Ends the state's life as a program sees it: runs every finalizer, due or not.
    pub fn finalize_all(&mut self) {
        self.collect_without_finalizing(Collection::Minor);
        self.drain_events();
        self.heap.queue_all_finalizers();
        self.run_finalizers();
    }

    fn run_finalizers(&mut self) {
        if self.is_finalizing {
            return;
        }
        self.is_finalizing = true;
        let hook_was_suspended = self.thread.suspend_hook(true);
        // An error may be on its way, if this poll is in a closing method or in a deoptimization.
        let pending = self.push(self.error);
        while self.halted.is_none()
            && let Some(object) = self.heap.next_finalizer()
        {
            let finalizer = self.metamethod(object, Metamethod::Gc);
            let call = |vm: &mut Vm| vm.call_value(finalizer, &[object]);
            if !finalizer.is_nil()
                && let Err(error) = self.protect_as(FrameKind::Finalizer, Value::NIL, call)
                && self.halted.is_none()
            {
                // The handler gets a frame of its own, so that it cannot change the interrupted one.
                let handler = self.on_finalizer_error;
                let report = |vm: &mut Vm| {
                    handler(vm, error);
                    Ok(())
                };
                self.protect(Value::NIL, report).ok();
            }
        }
        self.error = self.slot(pending);
        self.thread.top = pending;
        self.thread.suspend_hook(hook_was_suspended);
        self.is_finalizing = false;
    }

    /// Tells the compiler what has changed in the heap. It must have been told before compiled code
    /// goes on, or is entered.
    #[inline(always)]
    pub fn drain_events(&mut self) {
        if self.heap.has_events() {
            self.deliver_events();
        }
    }

    #[cold]
    fn deliver_events(&mut self) {
        for event in self.heap.take_events() {
            // SAFETY: the machine outlives the call, and the event is its heap's.
            unsafe {
                if let Some(compiler) = self.detached_compiler() {
                    compiler.heap_event(self, event);
                }
            }
        }
        self.reset_stack_limit();
    }

    /// Runs `work`, which compiles, on a native stack of many megabytes.
    ///
    /// # Safety
    /// `work` runs no Lua code, which would go by the limits of another stack.
    pub unsafe fn with_large_stack<T>(&mut self, work: impl FnOnce(&mut Vm) -> T) -> T {
        // SAFETY: the caller makes the same promise.
        unsafe { self.on_large_stack(|vm| vm.run_compiler(work)) }
    }

    /// `cargo xtask bench` counts the instructions of compiling below this symbol.
    #[inline(never)]
    fn run_compiler<T>(&mut self, work: impl FnOnce(&mut Vm) -> T) -> T {
        self.during(Activity::Compiler, work)
    }

    /// # Safety
    /// As for [`Vm::with_large_stack`].
    pub(crate) unsafe fn on_large_stack<T>(&mut self, work: impl FnOnce(&mut Vm) -> T) -> T {
        let stack = self
            .large_stack
            .take()
            .or_else(|| Stack::new(LARGE_STACK_BYTES).ok());
        let Some(mut stack) = stack else {
            return work(self);
        };
        // SAFETY: the machine is tied to no thread, by the contract of `new`.
        let result = unsafe { stack.run(|| work(self)) };
        self.large_stack = Some(stack);
        result
    }

    /// Notes where the native stack is, at an outermost call.
    pub(crate) fn adopt_native_stack(&mut self) {
        if self.running == self.main {
            self.thread.native_floor = stack_pointer().saturating_sub(self.native_stack_bytes);
            self.reset_stack_limit();
        }
    }

    #[inline]
    pub(crate) fn reset_stack_limit(&mut self) {
        // Finalizers that wait for the running one are no reason to interrupt it.
        let interrupts = match self.is_finalizing {
            true => self.heap.needs_more_than_finalizing(),
            false => self.heap.needs_attention(),
        };
        let limit = if interrupts {
            usize::MAX
        } else {
            self.thread.native_floor + COMPILED_RESERVE
        };
        let word = &self.interrupter.stack_limit;
        word.store(limit, Ordering::Relaxed);
        // An interrupt that came just before that store has lost its own.
        compiler_fence(Ordering::SeqCst);
        if self.is_interrupted() {
            word.store(usize::MAX, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    pub(crate) fn has_stack_for_compiled_code(&self) -> bool {
        !self.thread.must_interpret
            && !self.thread.is_hooked
            && stack_pointer() > self.thread.native_floor + COMPILED_RESERVE + ENTRY_SLACK
    }

    #[inline(always)]
    pub(crate) fn has_stack_for_rust(&self) -> bool {
        let margin = match self.thread.running_handlers {
            // Each closing method takes half of what is left.
            0 => (RUST_RESERVE / 2) >> self.thread.reserves(),
            _ => 0,
        };
        stack_pointer() > self.thread.native_floor + RUST_RESERVE + margin
    }
}

#[inline(always)]
fn stack_pointer() -> usize {
    let marker = 0u8;
    (&raw const marker).addr()
}

struct Roots<'a> {
    singles: [&'a mut Value; 6],
    lists: [&'a mut [Value]; 3],
    coroutines: [Coroutine; 2],
    thread: &'a mut Thread,
    compiler: Option<&'a dyn Compiler>,
}

impl Trace for Roots<'_> {
    fn trace(&mut self, tracer: &mut Tracer) {
        self.singles
            .iter_mut()
            .for_each(|value| tracer.value(value));
        self.lists.iter_mut().for_each(|list| tracer.values(list));
        self.coroutines
            .iter()
            .for_each(|coroutine| coroutine.trace(tracer));
        self.thread.trace(tracer);
        if let Some(compiler) = self.compiler {
            // SAFETY: the machine is collecting.
            unsafe { compiler.trace_stack(None, tracer) };
        }
    }

    fn clear_dead(&mut self, liveness: &Liveness) {
        if let Some(compiler) = self.compiler {
            // SAFETY: the machine is collecting, and has traced its stacks.
            unsafe { compiler.clear_dead(liveness) };
        }
    }
}
