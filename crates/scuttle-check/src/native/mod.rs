//! Running programs as machine code, on a heap with a moving collector.

mod compare;
mod context;
mod format;
mod heap;
mod link;
mod object_model;
mod world;

pub(crate) use compare::compare;
pub(crate) use heap::Collect;

use crate::{
    Argument, Ending, Given, Outcome, Program, Scalar,
    model::HeapKind,
    snapshot::{Camera, Token},
};
use context::Context;
use format::{Format, kind};
use heap::Heap;
use object_model::SmallModel;
use rustc_hash::FxHashMap;
use scuttle::{
    Runtime, Unit,
    backend::{self, Backend, Code, Entry, Forcing, NativeStack, ObjectModel, Sampler, Width},
    deopt::ExitId,
};
use scuttle_ir::{CallConv, Function, Op, Type};
use std::{collections::hash_map, fmt, rc::Rc};
use world::{Pending, World};

/// Why a native run gives no outcome.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The program cannot be compiled.
    #[error(transparent)]
    Compile(#[from] scuttle::Error),
    /// The runtime found a stale reference, or panicked. This is a bug in the compiler.
    #[error("{0}")]
    Damage(String),
}

impl From<backend::Error> for Error {
    fn from(error: backend::Error) -> Self {
        Self::Compile(error.into())
    }
}

/// How to lower a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Lowering {
    /// Whether tagged values have two words. A program keeps to one if a native call of it gives
    /// both a status and a value.
    pub two_words: bool,
    /// Whether [`Conditions::force`] works.
    pub forcible: bool,
    /// The heap that the program has been optimized for.
    pub heap: HeapKind,
}

/// What to put one run through.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Conditions {
    /// When to collect.
    pub collect: Collect,
    /// Makes a guard or poll fail once this many have been passed.
    pub force: Option<u64>,
}

/// What a program's machine code is put through. The default is nothing unusual.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options(Conditions);

impl Options {
    /// Makes a guard or poll fail once so many have been `passed`.
    #[must_use]
    pub fn with_forced_exit(mut self, passed: Option<u64>) -> Self {
        self.0.force = passed;
        self
    }

    /// Sets whether each allocation collects.
    #[must_use]
    pub fn with_collect_always(mut self, always: bool) -> Self {
        self.0.collect = if always {
            Collect::Always
        } else {
            Collect::WhenFull
        };
        self
    }
}

/// A back end and a heap, which serve one program after another.
///
/// ```
/// use scuttle_check::{Interpreter, Program, native};
///
/// let text = "function f -> i64 {\nentry(n: i64):\nshare = div 12, n\nreturn share\n}";
/// let (program, args) = (Program::new(scuttle::ir::parse(text)?)?, [4.into()]);
/// let expected = Interpreter::default().run(&program, &args)?;
/// let found = native::Compiler::new()?.compile(&program, &native::Options::default(), |code| {
///     // SAFETY: the interpreter has run the program on these arguments.
///     unsafe { code.run(&args) }
/// })??;
/// assert!(expected.admits(&found));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Compiler {
    tools: Tools,
    runtime: Runtime<()>,
    heap: Heap,
}

/// Whether tagged values have two words, and some types.
type Signature = (bool, Vec<Type>);

struct Tools {
    backend: Backend,
    resumptions: FxHashMap<Signature, Code>,
    entries: FxHashMap<(Signature, Vec<Type>), Rc<Entry>>,
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").finish_non_exhaustive()
    }
}

impl Compiler {
    /// A compiler for this processor.
    ///
    /// # Errors
    /// If there is no back end for it.
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            tools: Tools {
                backend: Backend::new()?,
                resumptions: FxHashMap::default(),
                entries: FxHashMap::default(),
            },
            runtime: Runtime::default(),
            heap: Heap::new(),
        })
    }

    /// What has been compiled, and what exits have done.
    pub(crate) fn statistics(&self) -> scuttle::Statistics {
        self.runtime.statistics()
    }

    /// Lowers `program` as it is, and lends the code to `work`.
    ///
    /// # Errors
    /// If the back end refuses the program.
    pub fn compile<T>(
        &mut self,
        program: &Program,
        options: &Options,
        work: impl FnOnce(&mut Executable<'_>) -> T,
    ) -> Result<T, Error> {
        let lowering = Lowering {
            forcible: options.0.force.is_some(),
            ..Lowering::default()
        };
        self.lower(program, lowering, |code| {
            code.conditions = options.0;
            work(code)
        })
    }

    fn lower<T>(
        &mut self,
        program: &Program,
        lowering: Lowering,
        work: impl FnOnce(&mut Executable<'_>) -> T,
    ) -> Result<T, Error> {
        let is_wide = lowering.two_words && !program.functions.iter().any(returns_native_pair);
        let format = Format::new(
            program,
            lowering.heap,
            if is_wide {
                Width::TwoWords
            } else {
                Width::OneWord
            },
        );
        let linked =
            (0..program.functions.len()).map(|index| link::link(&program.functions, index));
        let linked = linked.collect::<Result<Vec<_>, _>>()?;
        let model = SmallModel {
            program,
            format: &format,
        };
        let entry = self
            .tools
            .entry(&self.runtime, &model, &linked[0].results)?;
        self.runtime.free_retired([]);
        let context = Context::new(World {
            program,
            format: &format,
            runtime: &self.runtime,
            heap: &mut self.heap,
            stack: NativeStack::default(),
            constants: Vec::new(),
            pending: Vec::new(),
            output: Vec::new(),
            camera: Camera::default(),
            exit: None,
            taken: Vec::new(),
            fault: None,
        });
        context.enter(|world| world.reset(Collect::WhenFull));
        let mut executable = Executable {
            tools: &mut self.tools,
            runtime: &self.runtime,
            context,
            model,
            linked,
            forcing: if lowering.forcible {
                Forcing::Countdown
            } else {
                Forcing::Never
            },
            conditions: Conditions::default(),
            entry,
            units: Vec::new(),
            addresses: Vec::new(),
        };
        executable.compile()?;
        Ok(work(&mut executable))
    }
}

fn returns_native_pair(function: &Function) -> bool {
    let mut insts = function.blocks().flat_map(|block| &function[block].insts);
    insts.any(|&inst| {
        let data = &function[inst];
        matches!(data.op, Op::Call(call) if call.conv == CallConv::Native) && data.results.len() > 1
    })
}

impl Tools {
    fn entry(
        &mut self,
        runtime: &Runtime<()>,
        model: &SmallModel<'_>,
        results: &[Type],
    ) -> Result<Rc<Entry>, Error> {
        let (abi, params) = (model.abi(), model.program.params());
        let key = (
            (abi.width() == Width::TwoWords, results.to_vec()),
            params.clone(),
        );
        Ok(Rc::clone(match self.entries.entry(key) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(place) => place.insert(Rc::new(self.backend.entry(
                runtime.space(),
                abi,
                &params,
                results,
            )?)),
        }))
    }

    fn resumption(
        &mut self,
        runtime: &Runtime<()>,
        model: &SmallModel<'_>,
        results: &[Type],
    ) -> Result<usize, Error> {
        let key = (model.format.width == Width::TwoWords, results.to_vec());
        let code = match self.resumptions.entry(key) {
            hash_map::Entry::Occupied(known) => known.into_mut(),
            hash_map::Entry::Vacant(place) => {
                let options = backend::Options::default();
                let compiled = self
                    .backend
                    .compile(&link::resumption(results), model, &options)?;
                place.insert(
                    runtime
                        .space()
                        .install(compiled, |_| unreachable!("it has no constants"))?,
                )
            }
        };
        Ok(code.address())
    }
}

/// The machine code of a program.
pub struct Executable<'a> {
    tools: &'a mut Tools,
    runtime: &'a Runtime<()>,
    context: Context<'a>,
    model: SmallModel<'a>,
    linked: Vec<Function>,
    forcing: Forcing,
    conditions: Conditions,
    entry: Rc<Entry>,
    units: Vec<Unit<()>>,
    addresses: Vec<usize>,
}

impl fmt::Debug for Executable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Executable").finish_non_exhaustive()
    }
}

impl Executable<'_> {
    fn compile(&mut self) -> Result<(), Error> {
        self.units.clear();
        self.addresses.clear();
        let (names, world) = (&self.model.program.constants, self.context.world.borrow());
        for function in &self.linked {
            let resume = self
                .tools
                .resumption(self.runtime, &self.model, &function.results)?;
            let options = backend::Options::default()
                .with_resume(resume)
                .with_forcing(self.forcing);
            let unit = self.runtime.unit();
            let attempt = unit.attempt().expect("a new unit has attempts left");
            attempt.assume(context::VALID);
            let compiled = self
                .tools
                .backend
                .compile(function, &self.model, &options)?;
            let resolve = |name| {
                world.constants[names
                    .binary_search(&name)
                    .expect("the optimizer adds no constants")]
            };
            self.addresses
                .push(attempt.install(compiled, (), resolve)?.code().address());
            self.units.push(unit);
        }
        self.context.entries.set(self.addresses.as_ptr() as usize);
        Ok(())
    }

    /// The code of each function, unless a run has invalidated it.
    pub fn code(&self) -> impl Iterator<Item = Code> {
        self.units
            .iter()
            .filter_map(|unit| Some(unit.current()?.code().clone()))
    }

    /// Starts to sample its runs.
    ///
    /// # Safety
    /// The sampler ends before this does, and the rest is as [`Sampler::start`] asks.
    ///
    /// # Errors
    /// As [`Sampler::start`].
    pub unsafe fn start_sampler(&self) -> std::io::Result<Sampler> {
        // SAFETY: an executable is only ever lent, so its context stays where it is.
        unsafe { Sampler::start(self.runtime.space(), &self.context.state, None) }
    }

    /// The exits that the last run took: its own, and then that of each call that waited for it.
    pub fn taken_exits(&self) -> Vec<(Code, ExitId)> {
        self.context.world.borrow().taken.clone()
    }

    /// Runs the first function on a new heap.
    ///
    /// # Safety
    /// The [`Interpreter`](crate::Interpreter) runs the program on `args` without a trap, at least
    /// as far as a forced exit lets it go, or would if it had no limit on steps and memory.
    ///
    /// # Errors
    /// If the heap is found damaged, or invalidated code cannot be compiled again.
    pub unsafe fn run(&mut self, args: &[Argument]) -> Result<Outcome, Error> {
        let conditions = self.conditions;
        if self.units[0].current().is_none() {
            self.compile()?;
        }
        let (context, width) = (&self.context, self.model.format.width);
        let params = self.model.program.params();
        let words = context.enter(|world| {
            world.reset(conditions.collect);
            world.taken.clear();
            argument_words(world, args, &params)
        });
        let types = &self.linked[0].results;
        let mut results = vec![0; types.iter().map(|&ty| width.words_of(ty)).sum()];
        context.scratch.take();
        context.state.force_exit_at(
            conditions
                .force
                .map_or(0, |passed| passed.saturating_add(1)),
        );
        let pointer = std::ptr::from_ref(context).cast_mut().cast();
        // SAFETY: the code is installed and was compiled for this entry and context, of which it
        // writes only cells. The caller vouches for its preconditions, and `enter` stops panics.
        unsafe {
            self.entry
                .call(pointer, self.addresses[0], &words, &mut results)
        };
        let last = context.enter(|world| {
            if world.exit.is_none() {
                list_results(world, &types[1..], &results[1..]);
            }
            Some(world.snapshot(0, context.scratch.get()))
        });
        let mut world = context.world.borrow_mut();
        let ending = world.exit.take().map_or(Ending::Returned, Ending::Exited);
        let output = std::mem::take(&mut world.output);
        match (
            world
                .fault
                .take()
                .or(world.heap.damage.map(|stale| stale.to_string())),
            last,
        ) {
            (None, Some(last)) => Ok(Outcome {
                output,
                ending,
                last,
            }),
            (fault, _) => Err(Error::Damage(fault.unwrap_or_default())),
        }
    }
}

fn argument_words(world: &mut World<'_>, args: &[Argument], params: &[Type]) -> Vec<u64> {
    let width = world.format.width;
    let mut boxes = Vec::new();
    for (arg, _) in args
        .iter()
        .zip(params)
        .filter(|&(_, &ty)| ty == Type::Tagged)
    {
        let tagged = match arg.0 {
            Given::Scalar(content) => world.new_box(content, &mut boxes),
            Given::Immediate(bits) => format::bits(width, bits, kind::IMMEDIATE),
        };
        boxes.push(tagged);
    }
    let mut boxes = boxes.into_iter();
    let words = args.iter().zip(params).flat_map(|(arg, &ty)| {
        let words = match arg.0 {
            Given::Scalar(raw) if ty != Type::Tagged => {
                [raw.bits() as u64, (raw.bits() >> 64) as u64]
            }
            _ => boxes.next().expect("each tagged argument has been made"),
        };
        words.into_iter().take(width.words_of(ty))
    });
    words.collect()
}

fn list_results(world: &mut World<'_>, types: &[Type], mut words: &[u64]) {
    world.pending.push(Pending::Token(Token::Label("return")));
    for &ty in types {
        let (mut bits, count) = ([0; 2], world.format.width.words_of(ty));
        bits[..count].copy_from_slice(&words[..count]);
        words = &words[count..];
        world.pending.push(match ty {
            Type::Tagged => Pending::Tagged(bits),
            _ => context::raw(Scalar::from_bits(ty, world::join(bits))),
        });
    }
}
