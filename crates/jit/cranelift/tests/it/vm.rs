//! Running the functions of a text, and logging what they do.
//!
//! The context's words from offset 128 are the addresses of [`collect`], [`trace`],
//! [`invalidate`] and [`reenter`]; those from 160 are the text's functions. `#0` is a heap constant.

use crate::heap::{Collection, POISON, Rebuilding, show, show_raw};
use crate::model::{Model, POINTER};
use scuttle_cranelift::{
    Backend, Code, CodeSpace, Entry, Forcing, Frame, ObjectModel, Options, StackState, TaggedBits,
    Width, resume_of,
};
use scuttle_deopt::{Output, Rebuilder};
use scuttle_ir::{Builder, Function, FunctionId, Type};
use std::cell::{Cell, RefCell};

const HEAP_WORDS: usize = 1 << 12;

#[repr(C)]
pub struct Context {
    pub stack_limit: Cell<usize>,
    pub state: StackState,
    pub top: Cell<usize>,
    pub limit: Cell<usize>,
    scratch: Cell<[u64; 5]>,
    natives: [usize; 4],
    functions: [Cell<usize>; 4],

    model: Model,
    always_collect: bool,
    pub space: CodeSpace,
    /// Each function with its trampoline and result types, and the stub that its exits resume in.
    codes: Vec<(Code, Entry, Vec<Type>, Code)>,
    /// The space in use, and the one before it.
    spaces: RefCell<[Vec<u64>; 2]>,
    log: RefCell<Vec<String>>,
}

/// What the first function of `text` does for `args`, which is the same for both widths, whether
/// or not every allocation collects, and however few values are kept in registers.
pub fn run(text: &str, args: &[i64]) -> String {
    run_with(text, Forcing::Never, |context| context.run(args))
}

pub fn run_with(text: &str, forcing: Forcing, drive: impl Fn(&Context) -> String) -> String {
    let mut outcomes = [Width::OneWord, Width::TwoWords]
        .into_iter()
        .flat_map(|width| {
            let options = Options::default().with_forcing(forcing);
            let crowded = options
                .clone()
                .with_max_live_values(width.words() as u8 - 1);
            [(false, &options), (true, &options), (true, &crowded)]
                .map(|(always, options)| drive(&Context::new(text, Model(width), always, options)))
        });
    let first = outcomes.next().unwrap();
    outcomes.for_each(|other| assert_eq!(first, other, "the configurations disagree"));
    first
}

/// A function that returns defaults.
fn resume_stub(results: &[Type]) -> Function {
    let mut function = Function::new("resume", FunctionId(0), &[], results);
    let defaults: Vec<_> = results
        .iter()
        .map(|&ty| function.constant(function.default_of(ty)))
        .collect();
    let entry = function.entry();
    Builder::new(&mut function, entry).ret(&defaults);
    function
}

impl Context {
    pub fn new(text: &str, model: Model, always_collect: bool, options: &Options) -> Self {
        let natives = [
            collect as *const (),
            trace as _,
            invalidate as _,
            reenter as _,
        ];
        let mut context = Self {
            stack_limit: Cell::new(0),
            state: StackState::default(),
            top: Cell::new(0),
            limit: Cell::new(0),
            scratch: Cell::default(),
            natives: natives.map(|native| native as usize),
            functions: Default::default(),
            model,
            always_collect,
            space: CodeSpace::new(),
            codes: Vec::new(),
            spaces: RefCell::default(),
            log: RefCell::default(),
        };
        let constant = context.allocate(2, &mut []);
        // SAFETY: the two words have just been allocated.
        unsafe { *(constant as *mut [u64; 2]) = [2 << 32, 0] };
        let (mut backend, space) = (Backend::new().unwrap(), context.space.clone());
        for (at, function) in scuttle_ir::parse(text).unwrap().iter().enumerate() {
            scuttle_ir::verify(function).unwrap();
            let mut install = |function: &Function, options| {
                let compiled = backend.compile(function, &model, &options).unwrap();
                space
                    .install(compiled, |_| model.pack(POINTER, constant))
                    .unwrap()
            };
            let resume = install(&resume_stub(&function.results), Options::default());
            let code = install(function, options.clone().with_resume(resume.address()));
            let params: Vec<_> = function
                .params()
                .iter()
                .map(|&it| function.ty(it))
                .collect();
            let entry = backend.entry(&space, model.abi(), &params, &function.results);
            context.functions[at].set(code.address());
            context
                .codes
                .push((code, entry.unwrap(), function.results.clone(), resume));
        }
        context
    }

    /// The log of a call of the first function, ending in its results.
    pub fn run(&self, args: &[i64]) -> String {
        let results = self.call(0, args);
        let (mut rest, mut seen) = (&results[..], Vec::new());
        let shown = self.codes[0].2.iter().map(|&ty| {
            let words = rest.split_off(..self.model.0.words_of(ty)).unwrap();
            match ty {
                Type::Tagged => show(self.model, words, &mut seen),
                _ => show_raw(ty, words),
            }
        });
        let mut log = self.log.take();
        if !log.last().is_some_and(|line| line.contains("exit")) {
            log.push(shown.collect::<Vec<_>>().join(", "));
        }
        log.join("\n")
    }

    fn call(&self, function: usize, args: &[i64]) -> Vec<u64> {
        let (code, entry, types, _) = &self.codes[function];
        let args: Vec<u64> = args.iter().map(|&arg| arg as u64).collect();
        let mut results = vec![0; types.iter().map(|&ty| self.model.0.words_of(ty)).sum()];
        // SAFETY: the entry was made for this code, and the tests' programs are sound.
        unsafe {
            entry.call(
                &raw const *self as *mut u8,
                code.address(),
                &args,
                &mut results,
            )
        };
        results
    }

    fn activations(&self) -> Vec<Vec<Frame>> {
        // SAFETY: only natives that are declared to collect come here.
        let activations = unsafe { self.space.activations(self.state.current()) };
        activations
            .map(|activation| activation.frames().collect())
            .collect()
    }

    fn collect(&self, roots: &mut [TaggedBits]) {
        let mut collection = Collection {
            model: self.model,
            to: vec![POISON; HEAP_WORDS],
            used: 0,
        };
        let mut forward = |value: &mut [u64]| collection.forward(value);
        roots
            .iter_mut()
            .for_each(|root| forward(&mut root[..self.model.0.words()]));
        self.activations()
            .iter()
            .flatten()
            .for_each(|frame| frame.visit_roots(&mut forward));
        self.codes
            .iter()
            .for_each(|(code, ..)| code.visit_constants(&mut forward));
        collection.scan();
        let free = collection.to[collection.used..].as_mut_ptr_range();
        self.top.set(free.start as usize);
        self.limit.set(if self.always_collect {
            0
        } else {
            free.end as usize
        });
        let mut spaces = self.spaces.borrow_mut();
        spaces[1] = std::mem::replace(&mut spaces[0], collection.to);
        spaces[1].fill(POISON);
    }

    fn allocate(&self, words: usize, roots: &mut [TaggedBits]) -> u64 {
        self.collect(roots);
        let address = self.top.replace(self.top.get() + 8 * words);
        assert!(self.top.get() <= self.spaces.borrow()[0].as_ptr_range().end as usize);
        address as u64
    }
}

pub extern "C" fn allocate(context: &Context, bytes: usize) -> u64 {
    context.allocate(bytes / 8, &mut [])
}

pub extern "C" fn collect(context: &Context, answer: i64) -> i64 {
    context.collect(&mut []);
    answer
}

/// Logs the offset of a slot that a barrier saw, if the context's word at 88 is set.
pub extern "C" fn remember(context: &Context, offset: usize) {
    if context.scratch.get()[0] != 0 {
        let slot = (offset - 16) / 8 / context.model.0.words();
        context.log.borrow_mut().push(format!("barrier {slot}"));
    }
}

/// Collects, and logs each activation's positions and observed values.
extern "C" fn trace(context: &Context) {
    context.collect(&mut []);
    for frames in context.activations() {
        let frames = frames.iter().map(|frame| {
            let positions = frame
                .positions()
                .map(|at| format!("@{}:{}", at.function, at.origin.position));
            let observed = frame
                .observed()
                .map(|value| show(context.model, &value, &mut Vec::new()));
            positions.chain(observed).collect::<Vec<_>>().join(" ")
        });
        context
            .log
            .borrow_mut()
            .push(frames.collect::<Vec<_>>().join(" < "));
    }
}

extern "C" fn invalidate(context: &Context, function: usize) {
    context.codes[function].0.invalidate();
}

extern "C" fn reenter(context: &Context, function: usize, arg: i64) -> u64 {
    context.call(function, &[arg])[0]
}

/// Collects before and while it rebuilds, and logs the frames.
pub unsafe extern "C" fn deoptimize(context: *mut u8) {
    // SAFETY: `Context::call` passed this context, and this is the handler.
    let (context, exit) = unsafe {
        let context = &*(context as *const Context);
        (context, context.space.taken_exit(&context.state))
    };
    context.collect(&mut []);
    let (translation, mut rebuilder, mut seen) = (exit.translation(), Rebuilder::new(), Vec::new());
    let mut heap = Rebuilding(context.model, |words, roots: &mut [TaggedBits]| {
        context.allocate(words, roots)
    });
    let rebuilt = rebuilder.rebuild(&translation, &exit, &mut heap).unwrap();
    let forced = if exit.is_forced() { "forced " } else { "" };
    let mut line = format!(
        "{forced}exit {} at {}:",
        translation.reason(),
        translation.origin().position
    );
    for frame in rebuilt.frames() {
        let slots = frame
            .slots
            .iter()
            .map(|slot| slot.map_or("_".into(), |value| show(context.model, &value, &mut seen)));
        let (header, slots) = (frame.header, slots.collect::<Vec<_>>().join(", "));
        line += &format!(
            " @{}:{} {:?} [{slots}]",
            header.function,
            header.position,
            resume_of(header.resume)
        );
    }
    for result in rebuilt.results() {
        line += &match result {
            Output::Tagged(value) => format!(" -> {}", show(context.model, value, &mut seen)),
            Output::Raw(raw) => format!(" -> {}", raw.word() as i64),
            Output::Dead => " -> _".into(),
        };
    }
    context.log.borrow_mut().push(line);
}
