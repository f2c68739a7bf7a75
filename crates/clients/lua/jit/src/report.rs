//! What the compiler tells its user, in terms of Lua source.

use crate::{Jit, translate::Why, unit::Entrance};
use rustc_hash::FxHashMap;
use scuttle::{
    Optimizer, Pass,
    backend::{Code, CodeSpace, Sampler, TakenExit},
    ir::{FunctionId, Position},
};
use scuttle_explain::{Compilation, Exit, Recorder, SourceFile, SourceFunction, Span};
use scuttle_lua_heap::{Heap, Kind, Shape};
use scuttle_lua_syntax::{Function, Op};
use scuttle_lua_vm::{Prototype, Vm};
use std::{cell::RefCell, rc::Rc, time::Duration};

/// Hears what is compiled.
pub trait Listener {
    /// What is to watch the passes.
    fn recorder(&self) -> Recorder;

    /// `code` is ready to run.
    fn compiled(&self, compilation: Compilation, code: &Code);

    /// Whether exits are worth describing.
    fn hears_exits(&self) -> bool;

    /// The frames of an exit of `code` have been rebuilt.
    fn exited(&self, exit: Exit, code: &Code);
}

/// A listener, and what it takes to describe compilations to it.
pub(crate) struct Audience {
    pub listener: Rc<dyn Listener>,
    pub recorder: Recorder,
    /// By the address of the bytecode, which is kept so that it is not used again.
    functions: RefCell<FxHashMap<*const Function, (Rc<Function>, SourceFunction)>>,
    /// By the address of the text, which that bytecode keeps.
    files: RefCell<FxHashMap<*const u8, SourceFile>>,
}

impl Audience {
    pub fn new(listener: Rc<dyn Listener>, optimizer: &mut Optimizer) -> Self {
        let recorder = listener.recorder();
        optimizer.observe(recorder.observer());
        Self {
            listener,
            recorder,
            functions: RefCell::default(),
            files: RefCell::default(),
        }
    }

    /// The compilation that has just ended. `prototype_of` knows the functions that its IR names.
    pub fn describe(
        &self,
        prototype: Prototype,
        entrance: Entrance,
        optimizer: &mut Optimizer,
        prototype_of: impl Fn(FunctionId) -> Option<Prototype>,
    ) -> Compilation {
        let compilation = self
            .recorder
            .finish(&name_of_entrance(prototype, entrance))
            .with_remarks(optimizer.take_remarks())
            .with_sources(|id| prototype_of(id).map(|it| self.source_of(it)));
        match entrance {
            Entrance::Call => compilation,
            Entrance::Loop(pc) => compilation.with_entry(Position(pc as u32)),
        }
    }

    fn source_of(&self, prototype: Prototype) -> SourceFunction {
        let function = prototype.function();
        let mut functions = self.functions.borrow_mut();
        let (_, source) = functions
            .entry(std::ptr::from_ref(function))
            .or_insert_with(|| {
                let ops = function.code.iter().zip(&function.spans);
                let spans = ops.map(|(op, &span)| span_of(span).with_noun(noun_of(op)));
                let (name, file) = (name_of(prototype), self.file_of(prototype));
                let source = SourceFunction::new(&name, &file, span_of(function.span));
                (
                    prototype.shared_function(),
                    source.with_positions(Vec::from_iter(spans)),
                )
            });
        source.clone()
    }

    fn file_of(&self, prototype: Prototype) -> SourceFile {
        let (text, source) = (&prototype.function().text, prototype.source());
        // The short name of a file may lack the start of its path.
        let name = source.name().strip_prefix(b"@").unwrap_or(source.short());
        let new = || SourceFile::new(&String::from_utf8_lossy(name), text);
        let mut files = self.files.borrow_mut();
        files.entry(text.as_ptr()).or_insert_with(new).clone()
    }
}

fn span_of(span: scuttle_lua_syntax::Span) -> Span {
    Span::bytes(span.start as usize..span.end as usize)
}

/// What `op` makes, if it allocates.
fn noun_of(op: &Op) -> &'static str {
    match op {
        Op::NewTable { .. } => "table",
        Op::Closure { .. } => "closure",
        Op::NewCell { .. } => "captured variable",
        Op::SetList { .. } | Op::SetIndex { .. } | Op::SetElement { .. } => {
            "array for new elements"
        }
        _ => "allocation",
    }
}

/// Starts to sample `vm`, whose compiler is `jit`.
///
/// # Safety
/// The sampler ends before the machine does, and the rest is as [`Sampler::start`] asks.
///
/// # Errors
/// As [`Sampler::start`].
pub unsafe fn start_sampler(vm: &Vm, jit: Option<&Jit>) -> std::io::Result<Sampler> {
    let space = jit.map_or_else(CodeSpace::new, |jit| jit.runtime.space().clone());
    // SAFETY: a machine stays in its box.
    unsafe { Sampler::start(&space, Jit::state(vm), Some(vm.activity())) }
}

pub(crate) fn describe_exit(heap: &Heap, exit: &TakenExit, why: Why) -> Exit {
    let reason = match why {
        _ if exit.is_forced() => "forced by --stress deopt",
        _ if exit.code().is_invalidated() => "an assumption of the code has broken",
        _ if exit.is_requested() => "the debug library or the collector has asked for the frame",
        Why::Feedback => "a type, shape or branch that had not been seen",
        Why::Presumption => "a rare case that the code leaves out",
        Why::Callee => "another callee, or another number of results",
        Why::Finished => "the code ends here, or an error is passing",
        Why::Interrupt => "an interrupt, or a low stack",
        Why::Garbage => "the program may be waiting for a collection",
    };
    Exit::new(exit.id(), &exit.translation(), reason, |object| {
        describe_object(heap, Shape::from_bits(object.shape))
    })
}

fn describe_object(heap: &Heap, shape: Shape) -> String {
    match shape.kind() {
        Kind::Table if shape.is_shared() => {
            let keys = heap
                .shape_keys(shape)
                .iter()
                .filter_map(|key| key.as_string());
            let keys: Vec<_> = keys
                .map(|key| key.as_bytes().escape_ascii().to_string())
                .collect();
            format!("a table {{{}}}", keys.join(", "))
        }
        Kind::Table => "a table".to_owned(),
        Kind::Closure => "a closure".to_owned(),
        Kind::Cell => "a captured variable".to_owned(),
        Kind::Array => "an array of elements".to_owned(),
        _ => "a part of a table".to_owned(),
    }
}

pub(crate) fn name_of(prototype: Prototype) -> String {
    let function = prototype.function();
    match (&function.name, function.first_line) {
        (Some(name), _) => String::from_utf8_lossy(name).into_owned(),
        (None, 0) => "the main chunk".to_owned(),
        (None, line) => format!("function@{line}"),
    }
}

pub(crate) fn name_of_entrance(prototype: Prototype, entrance: Entrance) -> String {
    let (name, function) = (name_of(prototype), prototype.function());
    match entrance {
        Entrance::Call => name,
        Entrance::Loop(pc) => format!("the loop at line {} of {name}", function.lines[pc]),
    }
}

/// What a [`Jit`] has done so far.
#[derive(Clone, Debug, Default)]
pub struct Statistics {
    /// Counts of compilations, exits and bytes.
    pub counts: scuttle::Statistics,
    /// The failed compilations that are a bug, and not a limit.
    pub faults: u64,
    /// Time before lowering.
    pub midtier_time: Duration,
    /// Time in lowering and in Cranelift.
    pub backend_time: Duration,
    /// The parts of the first that each pass took.
    pub pass_times: Vec<(Pass, Duration)>,
    /// How many optional rewrites were made.
    pub fuel_used: u64,
    /// How many of each kind, if the optimizer counts them.
    pub rewrites: Vec<(&'static str, u64)>,
}

impl Jit {
    /// The totals so far.
    pub fn statistics(&self) -> Statistics {
        let compiler = self.compiler.borrow();
        Statistics {
            counts: self.runtime.statistics(),
            faults: self.faults.get(),
            midtier_time: compiler.midtier_time(),
            backend_time: compiler.backend_time(),
            fuel_used: compiler.optimizer().fuel_used(),
            rewrites: compiler.optimizer().rewrite_counts().collect(),
            pass_times: Pass::ALL
                .iter()
                .map(|&pass| (pass, compiler.optimizer().time_in(pass)))
                .collect(),
        }
    }
}
