//! The state of a [`Jit`](super::Jit) that does not move with its machine.

use super::{Frame, HeapLayout, Interpreter};
use crate::{Client, Entry, Tiers, Units, bytecode::Flow};
use rustc_hash::FxHashMap;
use scuttle_cranelift::Abi;
use scuttle_ir::{Region, Type};
use scuttle_runtime::{Code, TaggedBits};
use std::{
    any::Any,
    cell::{Cell, OnceCell, RefCell},
    marker::PhantomData,
    panic::resume_unwind,
    rc::Rc,
    sync::Arc,
};

/// The most slots that a frame of compiled code has.
pub(super) const MAX_SLOTS: usize = 4096;

/// The buffer of slots, and the words that say where functions start.
pub(super) const BUFFER: Region = Region::new(30);
pub(super) const ENTRIES: Region = Region::new(29);

pub(super) const PARAMS: &[Type] = &[Type::Ptr];
pub(super) const RESULTS: &[Type] = &[Type::I64, Type::Tagged];

/// The first result of a call. An operation that is handed back, and the code for a loop, may also give
/// the position at which the frame in the buffer goes on.
pub(super) mod status {
    /// The error is in the engine.
    pub const FAILED: i64 = -1;
    /// A function has returned the second result.
    pub const RETURNED: i64 = 1 << 40;
    /// An operation that was handed back has returned it from the frame.
    pub const FRAME_RETURNED: i64 = RETURNED + 1;
    /// The code for a loop has exited, and its frame is the engine's last.
    pub const PAUSED: i64 = RETURNED + 2;
}

type SharedUnits<V> = Rc<Units<Links<V>>>;

pub struct Engine<V: Interpreter> {
    pub(super) tiers: Tiers<Links<V>>,
    pub(super) layout: Arc<HeapLayout>,
    functions: RefCell<FxHashMap<V::Function, SharedUnits<V>>>,
    /// The functions that may have a compilation under way.
    pub(super) compiling: RefCell<Vec<SharedUnits<V>>>,
    pub(super) stubs: OnceCell<Option<Stubs>>,
    pub(super) buffer: Box<[Cell<u64>]>,
    /// How much of the buffer any code uses.
    pub(super) buffer_in_use: Cell<usize>,
    /// Rebuilt frames that wait to be run, outermost first.
    pub(super) frames: RefCell<Vec<Frame<V>>>,
    pub(super) resumption: Cell<Option<Resumption<V>>>,
    pub(super) error: Cell<Option<Fault<V>>>,
    /// While the machine allocates for compiled code or for an exit, the values that the exit holds.
    pub(super) allocating: Cell<Option<*mut [u64]>>,
    /// The innermost operation that has been handed back and has not ended.
    pub(super) stepping: Cell<Option<(V::Function, usize)>>,
    /// How many calls of compiled code from Rust have not returned.
    pub(super) depth: Cell<usize>,
}

pub(super) struct Stubs {
    pub abi: Abi,
    pub enter: scuttle_runtime::Entry,
    /// Stands in for a function without code.
    pub interpret: Code,
    pub resume: Code,
    /// Gives the status of an error.
    pub unwind: Code,
}

/// Why compiled frames are being left.
pub(super) enum Fault<V: Interpreter> {
    Error(V::Error),
    /// It cannot unwind through them, so it goes on once they are gone.
    Panic(Box<dyn Any + Send>),
}

impl<V: Interpreter> Fault<V> {
    pub(super) fn into_error(self) -> V::Error {
        match self {
            Self::Error(error) => error,
            Self::Panic(payload) => resume_unwind(payload),
        }
    }
}

/// How the frames of the exit that is being taken go on.
pub(super) struct Resumption<V: Interpreter> {
    /// How many of the engine's frames belong to earlier exits.
    pub base: usize,
    pub is_from_loop: bool,
    /// What the innermost frame waits for, if it does.
    pub result: Option<Result<V::Value, Fault<V>>>,
}

impl<V: Interpreter> Engine<V> {
    pub(super) fn new(tiers: Tiers<Links<V>>, layout: HeapLayout) -> Self {
        Self {
            tiers,
            buffer: vec![Cell::new(layout.default); MAX_SLOTS].into(),
            buffer_in_use: Cell::new(0),
            layout: Arc::new(layout),
            functions: RefCell::default(),
            compiling: RefCell::default(),
            stubs: OnceCell::new(),
            frames: RefCell::default(),
            resumption: Cell::new(None),
            error: Cell::new(None),
            allocating: Cell::new(None),
            stepping: Cell::new(None),
            depth: Cell::new(0),
        }
    }

    pub(super) fn stubs(&self) -> &Stubs {
        let stubs = self.stubs.get().and_then(Option::as_ref);
        stubs.expect("nothing is compiled without stubs")
    }

    pub(super) fn units(&self, function: V::Function) -> SharedUnits<V> {
        let links = || Links {
            start: Cell::new(0),
            stub: Cell::new(0),
            call: Cell::new(Counter::Budget(self.tiers.threshold(Entry::Call))),
            loops: RefCell::default(),
            machine: PhantomData,
        };
        let mut functions = self.functions.borrow_mut();
        functions
            .entry(function)
            .or_insert_with(|| Units::new(links(), function))
            .clone()
    }

    /// Whether a frame at `position` may be that of an operation which has been handed back. Such a frame
    /// lacks slots, so no code may take it over.
    pub(super) fn may_be_partial(&self, function: V::Function, position: usize) -> bool {
        self.stepping.get().is_some_and(|(stepped, from)| {
            stepped == function
                && self
                    .units(function)
                    .flow()
                    .successors(from)
                    .any(|it| it == position)
        })
    }

    /// A frame at `position` with the buffer's values in the `wanted` slots.
    pub(super) fn frame_from_buffer(
        &self,
        (function, flow): (V::Function, &Flow),
        position: usize,
        wanted: impl Fn(usize) -> bool,
    ) -> Frame<V> {
        let word = |slot| {
            if wanted(slot) {
                self.buffer[slot].get()
            } else {
                self.layout.default
            }
        };
        Frame {
            function,
            position,
            slots: (0..flow.height(position))
                .map(|slot| word(slot).into())
                .collect(),
        }
    }

    pub(super) fn fill_buffer(&self, slots: &[V::Value]) {
        for (word, &value) in self.buffer.iter().zip(slots) {
            word.set(value.into());
        }
    }
}

/// Where each entry of one function goes.
pub struct Links<V> {
    /// Where compiled callers go: the function's code or the stub. It is zero until there is a caller.
    start: Cell<usize>,
    stub: Cell<usize>,
    call: Cell<Counter>,
    loops: RefCell<FxHashMap<usize, Counter>>,
    machine: PhantomData<V>,
}

#[derive(Clone, Copy)]
pub(super) enum Counter {
    Budget(u32),
    Linked(usize),
}

impl<V> Links<V> {
    /// The address of the word that says where compiled callers go.
    pub(super) fn start_word(&self, stub: usize) -> usize {
        self.stub.set(stub);
        self.set(Entry::Call, self.call.get());
        self.start.as_ptr() as usize
    }

    pub(super) fn get(&self, entry: Entry) -> Option<Counter> {
        match entry {
            Entry::Call => Some(self.call.get()),
            Entry::Loop(position) => self.loops.borrow().get(&position).copied(),
        }
    }

    pub(super) fn set(&self, entry: Entry, counter: Counter) {
        let Entry::Loop(position) = entry else {
            self.call.set(counter);
            return self.start.set(match counter {
                Counter::Linked(address) => address,
                Counter::Budget(_) => self.stub.get(),
            });
        };
        self.loops.borrow_mut().insert(position, counter);
    }
}

impl<V: Interpreter> Client for Links<V> {
    type Function = V::Function;
    type Value = u64;

    fn bits(value: u64) -> TaggedBits {
        [value, 0]
    }

    fn link(&self, _: V::Function, entry: Entry, address: usize) {
        self.set(entry, Counter::Linked(address));
    }

    fn unlink(&self, _: V::Function, entry: Entry, budget: u32) {
        self.set(entry, Counter::Budget(budget));
    }

    fn call_budget(&self, _: V::Function) -> u32 {
        match self.call.get() {
            Counter::Budget(budget) => budget,
            Counter::Linked(_) => 0,
        }
    }
}
