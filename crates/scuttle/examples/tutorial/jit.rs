//! Compiling hot functions, calling their code, and going back to the interpreter.

use crate::translate::{FIRST_JUMP, translate};
use crate::{heap::Value, model::Model, vm::Vm};
use scuttle::backend::{self, Code, Entry, ObjectModel};
use scuttle::inline::{CallSite, Callees, Target, Test};
use scuttle::ir::{self, Builder, Call, CallConv, Const, Effects, Function, HeapRef, Type::Tagged};
use scuttle::{Compiler, Deoptimizer, Error, ExitKind, Installed, Options, Policy, Runtime, Unit};
use std::cell::{Cell, RefCell};

pub struct Jit {
    pub runtime: Runtime<()>,
    /// For each function, its code and how often it has been interpreted since it was compiled.
    units: Vec<(Unit<()>, Cell<u32>)>,
    threshold: u32,
    compiler: RefCell<Compiler>,
    entry: Entry,
    resume: Code,
    /// The function, position and first slot of each frame of the last exit, outermost first.
    rebuilt: RefCell<Vec<[usize; 3]>>,
}

impl Jit {
    /// Compiles each of `functions` once it has been interpreted `threshold` times.
    pub fn new(functions: usize, threshold: u32, options: Options) -> Result<Self, Error> {
        let runtime = Runtime::new(Policy::default().with_exit_limit(1));
        let mut compiler = Compiler::new(options)?;
        let (backend, space, abi) = (compiler.backend_mut(), runtime.space(), Model.abi());
        let unit = |_| (runtime.unit(), Cell::new(0));
        Ok(Self {
            units: (0..functions).map(unit).collect(),
            threshold,
            entry: backend.entry(space, abi, &[Tagged], &[Tagged])?,
            resume: backend.callback(space, abi, resume as *const () as usize, &[], &[Tagged])?,
            compiler: RefCell::new(compiler),
            runtime,
            rebuilt: RefCell::default(),
        })
    }
}

impl Vm {
    /// Runs the machine code of `function`, if it has some or is hot.
    pub fn call_compiled(&self, function: usize, argument: Value) -> Option<Value> {
        let installed =
            (self.jit.units[function].0.current()).or_else(|| self.compile(function))?;
        let (context, address) = (&raw const *self as *mut u8, installed.code().address());
        let mut result = [0];
        // SAFETY: the code has the entry's signature, expects a `Vm`, and is kept by `installed`.
        unsafe { (self.jit.entry).call(context, address, &[argument.0], &mut result) };
        Some(Value(result[0]))
    }

    fn compile(&self, id: usize) -> Option<Installed<()>> {
        let (unit, calls) = &self.jit.units[id];
        let is_hot = calls.get() == self.jit.threshold;
        calls.set(if is_hot { 0 } else { calls.get() + 1 });
        let attempt = is_hot.then(|| unit.attempt())??;

        let mut compiler = self.jit.compiler.borrow_mut();
        let function = translate(&self.functions[id], id as u32, &[Tagged]);
        let options = backend::Options::default().with_resume(self.jit.resume.address());
        let prepared = compiler.prepare(function, Some(&mut &*self));
        match prepared.and_then(|prepared| compiler.compile(prepared, &Model, &options)) {
            // Only calls name a constant, and inlining or expanding them drops it.
            Ok(compiled) => return attempt.install(compiled, (), |_| unreachable!()).ok(),
            Err(error) => attempt.fail(error.name()),
        }
        None
    }
}

/// The constant `HeapRef(n)` stands for function `n`.
impl Callees for &Vm {
    fn target_of(&mut self, test: Test) -> Option<Target> {
        Some(Target::new(ir::FunctionId(test.constant()?.0)))
    }

    fn size(&mut self, target: Target) -> Option<usize> {
        Some(self.functions[target.function.0 as usize].len())
    }

    fn body(&mut self, to: Target, site: CallSite<'_>, _: Option<HeapRef>) -> Option<Function> {
        let (id, params) = (to.function.0, site.param_types());
        Some(translate(&self.functions[id as usize], id, &params))
    }

    fn expand(&mut self, b: &mut Builder<'_>, invoke: &ir::InstData) -> Vec<ir::Value> {
        let Some(Const::Heap(HeapRef(function))) = b.function.as_const(invoke.args[0]) else {
            unreachable!("every callee is a constant")
        };
        let address = b.address(Vm::call as *const () as usize);
        let args = [b.context(), b.i64(function.into()), invoke.args[1]];
        let call = Call::new(CallConv::Native, Effects::ALL);
        b.call(call, address, &args, &[Tagged], None)
    }
}

/// The first half of an exit: copies its frames to the interpreter's stack.
///
/// # Safety
/// Only an exit may call it.
pub unsafe extern "C" fn deoptimize(context: *mut u8) {
    // SAFETY: `call_compiled` passed a `Vm`.
    let mut vm = unsafe { &*context.cast::<Vm>() };
    let (runtime, mut deoptimizer) = (&vm.jit.runtime, Deoptimizer::default());
    // SAFETY: this is the handler of the code in that space.
    let exit = unsafe { runtime.space().taken_exit(&vm.state) };
    let Ok(rebuilt) = deoptimizer.rebuild(runtime, &exit, &mut vm);
    for frame in rebuilt.frames() {
        let is_waiting = backend::resume_of(frame.header.resume) == ir::Resume::AfterCall;
        let pc = frame.header.position as usize + usize::from(is_waiting);
        let (function, base) = (frame.header.function as usize, vm.stack.borrow().len());
        vm.jit.rebuilt.borrow_mut().push([function, pc, base]);
        vm.stack.borrow_mut().extend(frame.slots.iter().flatten());
    }
    // New code would have the branch, but would guard the types just the same.
    let kind = match ir::Reason(rebuilt.translation().reason()) {
        FIRST_JUMP => ExitKind::Failed,
        _ => ExitKind::Expected,
    };
    // Every call asks the unit for its code, so there is no pointer to retired code to clear.
    let _retired = runtime.count_exit(&exit, kind);
}

/// The second half, once the compiled frame is gone: finishes each frame, innermost first.
extern "C" fn resume(vm: &Vm) -> Value {
    for [function, pc, base] in vm.jit.rebuilt.take().into_iter().rev() {
        vm.push(vm.interpret(function, pc, base));
    }
    vm.pop()
}
