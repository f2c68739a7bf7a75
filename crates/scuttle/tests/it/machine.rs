//! A client with no heap. Its functions go from `i64` to `i64`, and an exit answers with the
//! negative of its frame's first slot. The word at offset 72 of the context is the address of a
//! native function that runs the test's callback.

use scuttle::{
    Assumption, Compiler, Deoptimizer, ExitKind, Installed, Options, Policy, Runtime, Unit,
    backend::{
        self, Abi, Answers, Boxing, Code, Compiled, Condition, Emitter, Entry, Forcing, Layout,
        ObjectModel, StackState, Tagged, Width, Word,
    },
    deopt::{Heap, ObjectHeader, Place, Raw, Unboxed},
    ir::{Allocation, Field, Shape, Space, Type},
};
use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    mem::offset_of,
};

pub struct Model;

macro_rules! no_heap {
    ($(fn $name:ident($($ty:ty),*) $(-> $result:ty)?;)*) => {
        $(fn $name(&self, $(_: $ty),*) $(-> $result)? {
            panic!("the client has no heap")
        })*
    };
}

impl ObjectModel for Model {
    fn abi(&self) -> Abi {
        let limit = offset_of!(Machine, stack_limit);
        Abi::new(Width::OneWord, 0, limit as i32, deoptimize)
    }

    fn boxing(&self, _: Type) -> Boxing {
        Boxing::Inline
    }

    no_heap! {
        fn box_value(&mut Emitter<'_>, Type, Word) -> Tagged;
        fn unbox(&mut Emitter<'_>, Type, Tagged) -> Word;
        fn is_box(&mut Emitter<'_>, Type, Tagged, Answers) -> Condition;
        fn is_object(&mut Emitter<'_>, Tagged, Answers) -> Condition;
        fn field_offset(Field) -> i32;
        fn element_offset(Field) -> i32;
        fn length(&mut Emitter<'_>, Word) -> Word;
        fn shape_of(&mut Emitter<'_>, Word) -> Word;
        fn set_shape(&mut Emitter<'_>, Word, Shape);
        fn layout(Shape, bool) -> Layout;
        fn allocate(&mut Emitter<'_>, Space, Word) -> Word;
        fn initialize(&mut Emitter<'_>, Word, Allocation, Option<Word>);
    }
}

/// A box of an integer is the integer, and an object is its shape.
struct Integers;

impl Heap for Integers {
    type Value = i64;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> i64 {
        bits as i64
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [i64]) -> Result<i64, Infallible> {
        Ok(Raw::from(value).word() as i64)
    }

    fn allocate_object(&mut self, header: &ObjectHeader, _: &mut [i64]) -> Result<i64, Infallible> {
        Ok(header.shape.into())
    }

    fn store_tagged(&mut self, _: i64, _: Place, _: i64) {}

    fn store_raw(&mut self, _: i64, _: Place, _: Raw) {}
}

pub type Payload = &'static str;
type Callback = Box<dyn FnOnce(&Machine)>;

#[repr(C)]
pub struct Machine {
    pub state: StackState,
    answer: Cell<i64>,
    call_back: extern "C" fn(&Machine) -> i64,
    stack_limit: usize,
    pub runtime: Runtime<Payload>,
    pub compiler: RefCell<Compiler>,
    pub callback: Cell<Option<Callback>>,
    /// The payloads of the code that exits have retired.
    pub retired: RefCell<Vec<Payload>>,
    deoptimizer: RefCell<Deoptimizer<i64>>,
    entry: Entry,
    resume: Code,
}

const RESUME: &str = "function resume -> i64 {
    b():
      context = context
      answer = load_raw[i64 64] context
      return answer
    }";

fn compile(compiler: &mut Compiler, text: &str, options: &backend::Options) -> Compiled {
    let prepared = compiler.prepare(text.parse().unwrap(), None).unwrap();
    compiler.compile(prepared, &Model, options).unwrap()
}

impl Machine {
    pub fn new(exit_limit: u64, max_attempts: u32) -> Self {
        let mut policy = Policy::default();
        (policy.exit_limit, policy.max_attempts) = (exit_limit, max_attempts);
        let runtime = Runtime::new(policy);
        let mut compiler = Compiler::new(Options::default()).unwrap();
        let resume = compile(&mut compiler, RESUME, &backend::Options::default());
        let entry = compiler.entry(runtime.space(), Model.abi(), &[Type::I64], &[Type::I64]);
        Self {
            state: StackState::default(),
            answer: Cell::new(0),
            call_back,
            stack_limit: 0,
            resume: runtime.space().install(resume, |_| [0; 2]).unwrap(),
            entry: entry.unwrap(),
            runtime,
            compiler: RefCell::new(compiler),
            callback: Cell::new(None),
            retired: RefCell::default(),
            deoptimizer: RefCell::default(),
        }
    }

    pub fn options(&self) -> backend::Options {
        backend::Options::resuming_at(self.resume.address()).forcing(Forcing::Countdown)
    }

    pub fn compile(&self, text: &str) -> Compiled {
        compile(&mut self.compiler.borrow_mut(), text, &self.options())
    }

    /// The payload is the text, and heap constant `n` has the bits `n`.
    pub fn install(
        &self,
        unit: &Unit<Payload>,
        text: Payload,
        assumptions: &[u64],
    ) -> Installed<Payload> {
        let attempt = unit.attempt().unwrap();
        assumptions
            .iter()
            .for_each(|&it| attempt.assume(Assumption(it)));
        let installed = attempt.install(self.compile(text), text, |object| [object.0.into(), 0]);
        installed.unwrap()
    }

    /// Calls the unit's current code, without holding on to it.
    pub fn call(&self, unit: &Unit<Payload>, argument: i64) -> i64 {
        let (address, mut result) = (unit.current().unwrap().code().address(), [0]);
        let context = (&raw const *self).cast_mut().cast();
        // SAFETY: the tests' functions have the entry's signature, and the runtime keeps them.
        unsafe {
            self.entry
                .call(context, address, &[argument as u64], &mut result)
        };
        result[0] as i64
    }

    /// Frees what can be, and says how many functions have been freed in all.
    pub fn free(&self) -> u64 {
        // SAFETY: any compiled frame is in a call of `call_back`, which is declared to collect.
        self.runtime
            .free_retired(unsafe { self.runtime.stacks().all_frames(&self.state) });
        self.runtime.statistics().freed
    }
}

/// Runs the callback and reports an error.
extern "C" fn call_back(machine: &Machine) -> i64 {
    if let Some(callback) = machine.callback.take() {
        callback(machine);
    }
    -1
}

/// An exit with reason zero is a failed speculation.
unsafe extern "C" fn deoptimize(context: *mut u8) {
    // SAFETY: `Machine::call` passed the machine, and this is the handler.
    let (machine, exit) = unsafe {
        let machine = &*context.cast::<Machine>();
        (machine, machine.runtime.space().taken_exit(&machine.state))
    };
    let mut deoptimizer = machine.deoptimizer.borrow_mut();
    let Ok(rebuilt) = deoptimizer.rebuild(&machine.runtime, &exit, &mut Integers);
    machine
        .answer
        .set(-rebuilt.frames().next().unwrap().slots[0].unwrap());
    let kind = match rebuilt.translation().reason() {
        0 => ExitKind::Failed,
        _ => ExitKind::Expected,
    };
    let retired = machine.runtime.count_exit(&exit, kind);
    machine
        .retired
        .borrow_mut()
        .extend(retired.map(|code| *code.payload()));
}
