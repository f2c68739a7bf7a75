//! What the compiler tells its user, in terms of Lua source.

use crate::{Jit, translate::Why, unit::Entrance};
use scuttle::{
    Optimizer, Pass,
    backend::{Code, TakenExit},
};
use scuttle_explain::{Compilation, Exit, History, SourceFunction};
use scuttle_lua_heap::{Heap, Kind, Shape};
use scuttle_lua_vm::Prototype;
use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

/// Hears what is compiled.
pub trait Listener {
    /// `code` is ready to run.
    fn compiled(&self, _compilation: Compilation, _code: &Code) {}

    /// Whether the IR after each pass is worth keeping.
    fn wants_history(&self) -> bool {
        false
    }

    /// Whether exits are worth describing.
    fn hears_exits(&self) -> bool {
        false
    }

    /// The frames of `taken` have been rebuilt.
    fn exited(&self, _exit: Exit, _taken: &TakenExit) {}
}

/// The history of the compilation in progress, which the optimizer's observer adds to.
#[derive(Clone, Default)]
pub(crate) struct Recorder(Arc<Mutex<History>>);

impl Recorder {
    pub fn observing(optimizer: &mut Optimizer) -> Self {
        let recorder = Self::default();
        let shared = recorder.clone();
        optimizer.observe(move |pass, function| shared.history().record(pass.name(), function));
        recorder
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().expect("a panic in a pass ends the run")
    }
}

pub(crate) fn describe_exit(heap: &Heap, exit: &TakenExit, why: Why) -> Exit {
    let reason = match why {
        _ if exit.is_forced() => "forced by --stress deopt",
        _ if exit.code().is_invalidated() => "an assumption of the code has broken",
        Why::Feedback => "a type, shape or branch that had not been seen",
        Why::Presumption => "a rare case that the code leaves out",
        Why::Callee => "another callee, or another number of results",
        Why::Finished => "the code ends here, or an error is passing",
        Why::Interrupt => "an interrupt, or a low stack",
        Why::Patience => "the loop may be waiting for a collection",
    };
    Exit::new(reason, &exit.translation(), |object| {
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

pub(crate) fn source_of(prototype: Prototype) -> SourceFunction {
    let (function, source) = (prototype.function(), prototype.source());
    // The short name of a file may lack the start of its path.
    let file = source.name().strip_prefix(b"@").unwrap_or(source.short());
    SourceFunction::new(
        name_of(prototype),
        String::from_utf8_lossy(file),
        function.first_line,
        function.lines.clone(),
    )
}

pub(crate) fn name_of(prototype: Prototype) -> String {
    let function = prototype.function();
    match (&function.name, function.first_line) {
        (Some(name), _) => String::from_utf8_lossy(name).into_owned(),
        (None, 0) => "the main chunk".to_owned(),
        (None, line) => format!("the function at line {line}"),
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
