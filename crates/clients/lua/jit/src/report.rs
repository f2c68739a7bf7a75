//! What the compiler tells its user, in terms of Lua source.

use crate::{Jit, client::Lua};
use rustc_hash::FxHashMap;
use scuttle::{
    backend::{ClientFrame, ClientStack, Code, CodeSpace, SampledMemory, Sampler, TakenExit},
    frontend::{Entry, Failure, Watcher},
    ir::{self, Position},
};
use scuttle_explain::{Compilation, Exit, Recorder, Refusal, SourceFile, SourceFunction, Span};
use scuttle_lua_heap::{Heap, Kind, Shape};
use scuttle_lua_syntax::{Function, Op};
use scuttle_lua_vm::{ProbedFrame, Prototype, StackProbe, Vm};
use std::{borrow::Cow, cell::RefCell, ops::ControlFlow, rc::Rc};

/// Hears what is compiled.
pub trait Listener {
    /// What is to watch the passes of one compilation.
    fn recorder(&self) -> Recorder;

    /// `code` is ready to run.
    fn compiled(&self, compilation: Compilation, code: &Code);

    /// Code is left to the interpreter for good.
    fn refused(&self, refusal: Refusal);

    /// Whether exits are worth describing.
    fn hears_exits(&self) -> bool;

    /// The frames of an exit of `code` have been rebuilt.
    fn exited(&self, exit: Exit, code: &Code);
}

/// A listener, and what it takes to describe compilations to it.
pub(crate) struct Reports {
    pub listener: Rc<dyn Listener>,
    /// By the address of the bytecode, which is kept so that it is not used again.
    functions: RefCell<FxHashMap<*const Function, (Rc<Function>, SourceFunction)>>,
    /// By the address of the text, which that bytecode keeps.
    files: RefCell<FxHashMap<*const u8, SourceFile>>,
}

impl Reports {
    pub fn new(listener: Rc<dyn Listener>) -> Rc<Self> {
        Rc::new(Self {
            listener,
            functions: RefCell::default(),
            files: RefCell::default(),
        })
    }

    pub fn watch(
        self: Rc<Self>,
        prototype: Prototype,
        entry: Entry,
        ir: &ir::Function,
    ) -> Watcher<Lua> {
        let recorder = self.listener.recorder();
        recorder.start(ir);
        Watcher {
            after_pass: Box::new(recorder.observer()),
            installed: Box::new(move |code, remarks| {
                let source = |id| {
                    code.payload()
                        .constants()
                        .function(id)
                        .map(|it| self.source_of(it))
                };
                let compilation = recorder.finish(&name_of(prototype, entry));
                let mut compilation = compilation.with_remarks(remarks).with_sources(source);
                if let Entry::Loop(pc) = entry {
                    compilation = compilation.with_entry(Position(pc as u32));
                }
                self.listener.compiled(compilation, code.code());
            }),
        }
    }

    pub fn refuse(&self, prototype: Prototype, entry: Entry, failure: &Failure) {
        let position = (entry != Entry::Call).then_some(Position(entry.position() as u32));
        let (name, source) = (name_of(prototype, entry), self.source_of(prototype));
        self.listener
            .refused(Refusal::new(&name, source, position, &failure.to_string()));
    }

    fn source_of(&self, prototype: Prototype) -> SourceFunction {
        let function = prototype.function();
        let mut functions = self.functions.borrow_mut();
        let (_, source) = functions
            .entry(std::ptr::from_ref(function))
            .or_insert_with(|| {
                let ops = function.code.iter().zip(&function.spans);
                let spans = ops.map(|(op, &span)| span_of(span).with_noun(noun_of(op)));
                let (name, file) = (name_of(prototype, Entry::Call), self.file_of(prototype));
                let source = SourceFunction::new(&name, &file, span_of(function.span));
                (
                    prototype.shared_function(),
                    source.with_positions(Vec::from_iter(spans)),
                )
            });
        source.clone()
    }

    fn file_of(&self, prototype: Prototype) -> SourceFile {
        let text = &prototype.function().text;
        let new = || SourceFile::new(&file_name(&prototype), text);
        let mut files = self.files.borrow_mut();
        files.entry(text.as_ptr()).or_insert_with(new).clone()
    }
}

fn file_name(prototype: &Prototype) -> Cow<'_, str> {
    let source = prototype.source();
    // The short name of a file may lack the start of its path.
    String::from_utf8_lossy(source.name().strip_prefix(b"@").unwrap_or(source.short()))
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

/// Starts to sample `vm`, whose compiler is `jit`. It names the library that is open by now, and the
/// Lua functions that are loaded later; see [`Vm::profiled_name`].
///
/// # Safety
/// The sampler ends before the machine does, and the rest is as [`Sampler::start`] asks.
///
/// # Errors
/// As [`Sampler::start`].
pub unsafe fn start_sampler(vm: &mut Vm, jit: Option<&Jit>) -> std::io::Result<Sampler> {
    let space = jit.map_or_else(CodeSpace::new, |jit| jit.tiers.runtime().space().clone());
    let frames = Box::new(InterpretedFrames(vm.start_profiling(profile_name)));
    // SAFETY: a machine stays in its box.
    unsafe { Sampler::start_with(&space, Jit::state(vm), Some(vm.activity()), Some(frames)) }
}

/// The name that the function's compiled code has in a profile.
fn profile_name(prototype: Prototype) -> String {
    let line = prototype.function().first_line.max(1);
    let name = name_of(prototype, Entry::Call);
    format!("{name} ({}:{line})", file_name(&prototype))
}

struct InterpretedFrames(StackProbe);

// SAFETY: a probe is fit for a signal handler.
unsafe impl ClientStack for InterpretedFrames {
    fn walk(
        &self,
        memory: &mut SampledMemory,
        visit: &mut dyn FnMut(ClientFrame) -> ControlFlow<()>,
    ) {
        let visit = |frame| match frame {
            ProbedFrame::Function(key) => visit(ClientFrame::Function(key.0 as u64)),
            ProbedFrame::Activation => visit(ClientFrame::Activation),
        };
        // SAFETY: only the sampler has this, which ends before the machine and has stopped it.
        unsafe { self.0.walk(|address| memory.word(address), visit) }
    }
}

pub(crate) fn describe_exit(heap: &Heap, exit: &TakenExit, reason: &str) -> Exit {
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

pub(crate) fn name_of(prototype: Prototype, entry: Entry) -> String {
    let function = prototype.function();
    let name = match (&function.name, function.first_line) {
        (Some(name), _) => String::from_utf8_lossy(name).into_owned(),
        (None, 0) => "the main chunk".to_owned(),
        (None, line) => format!("function@{line}"),
    };
    match entry {
        Entry::Call => name,
        Entry::Loop(pc) => format!("the loop at line {} of {name}", function.lines[pc]),
    }
}
