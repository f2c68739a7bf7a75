//! Compiling hot functions, calling their code, and going back to the interpreter.

use crate::vm::{Frame, Vm};
use crate::{heap::Value, model::Model, translate::translate};
use scuttle::backend::{self, Code, Compiled, Entry, ObjectModel};
use scuttle::inline::{CallSite, Callees, Target, Test};
use scuttle::ir::{self, Builder, CallConv, Const, Effects, FunctionId, HeapRef, InstData, Type};
use scuttle::{Compiler, Deoptimizer, Error, ExitKind, Options, Policy, Runtime, Unit};
use std::cell::{Cell, RefCell};

pub struct Jit {
    pub runtime: Runtime<()>,
    /// For each function, its code and the calls that it has left until it is compiled.
    units: Vec<(Unit<()>, Cell<u32>)>,
    threshold: u32,
    compiler: RefCell<Compiler>,
    entry: Entry,
    resume: Code,
    /// What the last exit rebuilt, outermost first.
    rebuilt: RefCell<Vec<Frame>>,
}

impl Jit {
    /// Compiles each of `functions` once it has been interpreted `threshold` times.
    pub fn new(functions: usize, threshold: u32, options: Options) -> Result<Self, Error> {
        let policy = Policy::default().with_exit_limit(1);
        let (runtime, mut compiler) = (Runtime::new(policy), Compiler::new(options)?);

        let mut stub = ir::Function::new("resume", FunctionId(0), &[], &[Type::Tagged]);
        let block = stub.entry();
        let mut b = Builder::new(&mut stub, block);
        let result = call_runtime(&mut b, resume as *const (), &[]);
        b.ret(&[result]);
        let stub = (compiler.backend_mut()).compile(&stub, &Model, &backend::Options::default())?;

        let unit = |_| (runtime.unit(), Cell::new(threshold));
        Ok(Self {
            units: (0..functions).map(unit).collect(),
            threshold,
            entry: compiler.backend_mut().entry(
                runtime.space(),
                Model.abi(),
                &[Type::Tagged],
                &[Type::Tagged],
            )?,
            resume: runtime.space().install(stub, no_constants)?,
            compiler: RefCell::new(compiler),
            runtime,
            rebuilt: RefCell::default(),
        })
    }
}

fn no_constants(_: HeapRef) -> backend::TaggedBits {
    unreachable!("only calls name a constant, and inlining or expanding them drops it")
}

impl Vm {
    /// Runs the machine code of `function`, if it has some or is hot.
    pub fn call_compiled(&self, function: usize, argument: Value) -> Option<Value> {
        let (unit, countdown) = &self.jit.units[function];
        let installed = unit.current().or_else(|| {
            let left = countdown.get().checked_sub(1);
            countdown.set(left.unwrap_or(self.jit.threshold));
            let attempt = left.is_none().then(|| unit.attempt())??;
            match self.compile(function) {
                Ok(compiled) => attempt.install(compiled, (), no_constants).ok(),
                Err(error) => {
                    attempt.fail(error.name());
                    None
                }
            }
        })?;
        let (context, address) = (&raw const *self as *mut u8, installed.code().address());
        let mut result = [0];
        // SAFETY: the code has the entry's signature, expects a `Vm`, and is kept by `installed`.
        unsafe { (self.jit.entry).call(context, address, &[argument.0], &mut result) };
        Some(Value(result[0]))
    }

    fn compile(&self, function: usize) -> Result<Compiled, Error> {
        let mut compiler = self.jit.compiler.borrow_mut();
        let function = translate(&self.functions[function], function, &[Type::Tagged]);
        let prepared = compiler.prepare(function, Some(&mut &*self))?;
        let options = backend::Options::default().with_resume(self.jit.resume.address());
        compiler.compile(prepared, &Model, &options)
    }
}

/// The constant `HeapRef(n)` stands for function `n`.
impl Callees for &Vm {
    fn target_of(&mut self, test: Test) -> Option<Target> {
        match test {
            Test::Constant(HeapRef(function)) => Some(FunctionId(function).into()),
            _ => None,
        }
    }

    fn size(&mut self, target: Target) -> Option<usize> {
        Some(self.functions[target.function.0 as usize].code.len())
    }

    fn body(
        &mut self,
        target: Target,
        site: CallSite<'_>,
        _: Option<HeapRef>,
    ) -> Option<ir::Function> {
        let id = target.function.0 as usize;
        Some(translate(&self.functions[id], id, &site.param_types()))
    }

    fn expand(&mut self, b: &mut Builder<'_>, invoke: &InstData) -> Vec<ir::Value> {
        extern "C" fn call(vm: &Vm, function: usize, argument: Value) -> Value {
            vm.call(function, argument)
        }
        let Some(Const::Heap(HeapRef(function))) = b.function.as_const(invoke.args[0]) else {
            unreachable!("every callee is a constant")
        };
        let args = [b.i64(function.into()), invoke.args[1]];
        vec![call_runtime(b, call as *const (), &args)]
    }
}

/// Calls an `extern "C" fn(&Vm, args..) -> Value` that may do anything.
fn call_runtime(b: &mut Builder<'_>, function: *const (), args: &[ir::Value]) -> ir::Value {
    let first = [b.address(function as usize), b.value(ir::Op::Context, &[])];
    let op = ir::Op::Call(ir::Call::new(CallConv::Native, Effects::ALL));
    let call = b.push(op, &[&first, args].concat(), &[Type::Tagged], None);
    b.function[call].result()
}

/// The first half of an exit: copies its frames to the interpreter's stack.
///
/// # Safety
/// Only an exit may call it.
pub unsafe extern "C" fn deoptimize(context: *mut u8) {
    // SAFETY: `call_compiled` passed a `Vm`.
    let mut vm = unsafe { &*context.cast::<Vm>() };
    let runtime = &vm.jit.runtime;
    // SAFETY: this is the handler of the code in that space.
    let exit = unsafe { runtime.space().taken_exit(&vm.state) };
    let mut deoptimizer = Deoptimizer::default();
    let Ok(rebuilt) = deoptimizer.rebuild(runtime, &exit, &mut vm);
    for frame in rebuilt.frames() {
        let is_waiting = backend::resume_of(frame.header.resume) == ir::Resume::AfterCall;
        vm.jit.rebuilt.borrow_mut().push(Frame {
            function: frame.header.function as usize,
            pc: frame.header.position as usize + usize::from(is_waiting),
            base: vm.stack.borrow().len(),
        });
        for slot in frame.slots {
            vm.push(slot.expect("no slot is dead"));
        }
    }
    // Every call asks the unit for its code, so there is no pointer to retired code to clear.
    let _retired = runtime.count_exit(&exit, ExitKind::Failed);
}

/// The second half, once the compiled frame is gone: finishes each frame, innermost first.
extern "C" fn resume(vm: &Vm) -> Value {
    let mut frames = vm.jit.rebuilt.take().into_iter().rev();
    let innermost = vm.interpret(frames.next().expect("an exit has a frame"));
    frames.fold(innermost, |result, caller| {
        vm.push(result);
        vm.interpret(caller)
    })
}
