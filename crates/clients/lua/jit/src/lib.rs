//! The Lua client's compiler: it translates bytecode and feedback to Scuttle IR, and hands frames
//! back to the interpreter. It optimizes nothing itself, and uses only the toolkit's public API.

mod callees;
mod compilation;
mod compile;
mod convention;
mod deopt;
mod fields;
mod flow;
mod frames;
mod hook;
mod model;
mod objects;
mod report;
mod runtime;
mod shapes;
mod stubs;
mod tiering;
mod translate;
mod unit;
mod weak;

pub use report::{Listener, Statistics, start_sampler};

use scuttle::{Compiler, Deoptimizer, Error, FrameMarking, Runtime, backend::StackState};
use scuttle_lua_heap::Value;
use scuttle_lua_vm::Vm;
use std::{
    cell::{Cell, RefCell},
    rc::Rc,
};

/// How a [`Jit`] behaves.
#[derive(Default)]
pub struct Options {
    /// The optimizer's switches.
    pub optimizer: scuttle::Options,
    /// Compile after one interpreted call or iteration.
    pub stress_compile: bool,
    /// Fail guards at points that follow from this seed.
    pub stress_deopt: Option<u64>,
    /// Who hears what is compiled.
    pub listener: Option<Rc<dyn Listener>>,
}

/// The compiler of one [`Vm`].
pub struct Jit {
    compiler: RefCell<Compiler>,
    runtime: Runtime<unit::Payload>,
    stubs: stubs::Stubs,
    /// In the machine, once it has compiled something.
    state: Cell<*const StackState>,
    stress_compile: bool,
    forced_exits: Option<RefCell<fastrand::Rng>>,
    audience: Option<report::Audience>,
    /// How many compilations have been started.
    attempts: Cell<u64>,
    /// How many have failed by this crate's own fault.
    faults: Cell<u64>,
    /// The frames that the full collection in progress has met.
    marking: RefCell<FrameMarking>,
    /// The frames in which a collection has found a [hidden weak table](weak), until it is repeated.
    hiding_frames: RefCell<Vec<scuttle::backend::Frame>>,
    deoptimizer: RefCell<Deoptimizer<Value>>,
    scratch: RefCell<Vec<Value>>,
    pending: Cell<Option<deopt::Pending>>,
}

impl Jit {
    /// A compiler to put in a machine's [`Config`](scuttle_lua_vm::Config).
    ///
    /// # Errors
    /// If the processor is not supported, or there is no executable memory.
    pub fn new(options: Options) -> Result<Self, Error> {
        let optimizer = options
            .optimizer
            .with_heap(model::heap_facts())
            .with_inlining(tiering::inlining_limits());
        let mut compiler = Compiler::new(optimizer)?;
        let runtime = Runtime::new(tiering::exit_policy());
        let stubs = stubs::Stubs::new(&mut compiler, runtime.space())?;
        let audience = options
            .listener
            .map(|it| report::Audience::new(it, compiler.optimizer_mut()));
        Ok(Self {
            compiler: RefCell::new(compiler),
            runtime,
            stubs,
            state: Cell::new(std::ptr::null()),
            stress_compile: options.stress_compile,
            forced_exits: options
                .stress_deopt
                .map(|seed| RefCell::new(fastrand::Rng::with_seed(seed))),
            audience,
            attempts: Cell::new(0),
            faults: Cell::new(0),
            marking: RefCell::default(),
            hiding_frames: RefCell::default(),
            deoptimizer: RefCell::default(),
            scratch: RefCell::default(),
            pending: Cell::new(None),
        })
    }

    /// The compiler of a machine that runs compiled code.
    ///
    /// # Safety
    /// The machine's compiler is a `Jit`, and the result is not used after the machine is dropped.
    unsafe fn of<'a>(vm: &Vm) -> &'a Self {
        let compiler: *const dyn scuttle_lua_vm::Compiler =
            vm.compiler().expect("its code is running");
        // SAFETY: the caller's promise; the machine keeps its compiler.
        unsafe { &*compiler.cast::<Self>() }
    }

    /// The toolkit's words in the machine.
    fn state(vm: &Vm) -> &StackState {
        const { assert!(size_of::<StackState>() == size_of::<[usize; 8]>()) };
        // SAFETY: the words are left to the compiler, are in a cell, start as zeros and never move.
        unsafe { &*vm.compiler_words().cast::<StackState>() }
    }
}
