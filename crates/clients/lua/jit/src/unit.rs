//! What compiled code refers to, and what a prototype keeps of its compiled code.

use rustc_hash::FxHashMap;
use scuttle::{
    Installed, Runtime, Unit,
    ir::{FunctionId, HeapRef},
};
use scuttle_lua_heap::{Kind, Liveness, Shape, Site, Trace, Tracer, Value};
use scuttle_lua_syntax::{Function, Op};
use scuttle_lua_vm::{CompiledData, Prototype};
use std::{any::Any, cell::RefMut, collections::BTreeMap, ops::RangeInclusive, rc::Rc};

/// Everything in the heap that one piece of code names. None of it is young, so none of it moves.
#[derive(Default)]
pub struct Constants {
    /// By [`HeapRef`].
    pub values: Vec<Value>,
    /// By [`FunctionId`], the compiled function first. `None` stands for `pcall`.
    pub functions: Vec<Option<Prototype>>,
    pub shapes: Vec<Shape>,
    pub sites: Vec<Site>,
    /// Whether it calls Lua functions that it has not inlined.
    pub makes_calls: bool,
}

impl Constants {
    pub fn value(&self, object: HeapRef) -> Value {
        self.values[object.0 as usize]
    }

    pub fn prototype(&self, function: FunctionId) -> Option<Prototype> {
        self.functions[function.0 as usize]
    }

    fn prototypes(&self) -> impl Iterator<Item = Prototype> {
        self.functions.iter().flatten().copied()
    }

    /// The prototype whose closures have `shape`, if the code names it.
    pub fn prototype_of(&self, shape: Shape) -> Option<Prototype> {
        self.prototypes()
            .find(|prototype| prototype.closure_shape() == shape)
    }

    /// The address in closures of `shape`, which the code allocates.
    pub fn record_of(&self, shape: Shape) -> usize {
        self.prototype_of(shape)
            .expect("code names each prototype that it makes closures of")
            .address()
    }

    /// Keeps alive what an exit needs in order to rebuild frames. No program can see any of it die.
    pub fn trace_descriptions(&self, tracer: &mut Tracer<'_>) {
        self.prototypes()
            .for_each(|prototype| tracer.fixed(prototype.value()));
        self.shapes.iter().for_each(|&shape| tracer.shape(shape));
        self.sites.iter().for_each(|&site| tracer.site(site));
    }

    /// The same, and the strings. Any other object is held weakly, or code that has specialized on
    /// it would hold back its finalizer for as long as the function lives.
    fn trace_unobservable(&self, tracer: &mut Tracer<'_>) {
        if tracer.is_marking() {
            let strings = self.values.iter().filter(|it| it.is_kind(Kind::String));
            strings.for_each(|&string| tracer.fixed(string));
            self.trace_descriptions(tracer);
        }
    }
}

/// Where code is entered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entrance {
    Call,
    /// At the header of the loop at this pc.
    Loop(usize),
}

impl Entrance {
    /// The ops that its code covers.
    pub fn ops(self, function: &Function) -> RangeInclusive<usize> {
        match self {
            Self::Call => 0..=function.code.len() - 1,
            Self::Loop(header) => match function.code[header] {
                Op::Loop { last } => header..=last.pc(),
                op => unreachable!("{op:?} starts no loop"),
            },
        }
    }
}

/// What goes with each piece of code.
pub struct Payload {
    pub constants: Constants,
    pub entrance: Entrance,
    /// How many compilations were started before this one.
    pub serial: u64,
    /// The entry of functions without code.
    pub default_entry: usize,
    /// How many calls or iterations are interpreted once this code has been given up.
    pub cooling_off: u32,
}

impl Payload {
    pub fn prototype(&self) -> Prototype {
        self.constants
            .prototype(FunctionId(0))
            .expect("only Lua functions are compiled")
    }

    /// Stops entering the code, which has been retired while it was current.
    pub fn unlink(&self) {
        match self.entrance {
            // SAFETY: the payload was made with the compiler's default entry.
            Entrance::Call => unsafe {
                self.prototype()
                    .clear_compiled_entry(self.default_entry, self.cooling_off)
            },
            Entrance::Loop(pc) => self.prototype().set_loop_budget(pc, self.cooling_off),
        }
    }
}

pub type Code = Installed<Payload>;

/// How many times an op may cost its code before it is compiled without speculation. Feedback
/// ends most speculation sooner; this ends the rest.
const MAX_STRIKES: u8 = 3;

/// In bytes; see [`Units::is_large`].
const LARGE_CODE: usize = 1500;
const LARGE_ALLOCATING_CODE: usize = 4000;

#[derive(Clone, Copy, Default)]
struct Strikes {
    count: u8,
    /// Code older than this could not have known better.
    known_since: u64,
}

/// The compiler's state for one prototype.
#[derive(Default)]
pub struct Units {
    units: BTreeMap<Entrance, Rc<Unit<Payload>>>,
    /// For each entrance that has been hot, how much running has been asked of it.
    demands: BTreeMap<Entrance, u32>,
    strikes: FxHashMap<usize, Strikes>,
}

impl Units {
    /// The borrow must end before anything can collect.
    pub fn of(prototype: &Prototype) -> RefMut<'_, Self> {
        // SAFETY: this crate is the machine's compiler.
        RefMut::map(unsafe { prototype.compiled_data() }, |data| {
            let data: &mut dyn Any = data.get_or_insert_with(|| Box::<Self>::default()).as_mut();
            data.downcast_mut().expect("a machine has one compiler")
        })
    }

    /// Whether the function's own code, with all that it inlines, is too large to be worth copying.
    /// The bound is higher if it allocates, since a caller might remove what it returns, and
    /// there is none if it also leaves no call through which that could escape.
    pub fn is_large(&self) -> bool {
        let code = self
            .units
            .get(&Entrance::Call)
            .and_then(|unit| unit.current());
        code.is_some_and(|code| {
            let constants = &code.payload().constants;
            let bound = match (constants.sites.is_empty(), constants.makes_calls) {
                (true, _) => LARGE_CODE,
                (false, true) => LARGE_ALLOCATING_CODE,
                (false, false) => usize::MAX,
            };
            code.code().bytes().len() > bound
        })
    }

    /// Notes that `entrance` is asked to have run `demand` times, and gives what it was asked before.
    pub fn raise_demand(&mut self, entrance: Entrance, demand: u32) -> Option<u32> {
        self.demands.insert(entrance, demand)
    }

    pub fn has_been_hot(&self, entrance: Entrance) -> bool {
        self.demands.contains_key(&entrance)
    }

    /// Where the current code for `entrance` starts.
    pub fn address(&self, entrance: Entrance) -> Option<usize> {
        Some(self.units.get(&entrance)?.current()?.code().address())
    }

    pub fn unit(&mut self, runtime: &Runtime<Payload>, entrance: Entrance) -> Rc<Unit<Payload>> {
        self.units
            .entry(entrance)
            .or_insert_with(|| Rc::new(runtime.unit()))
            .clone()
    }

    /// Notes that the op at `pc` has cost the code with number `serial`, when `now` compilations
    /// have been started. A `decisive` failure ends speculation on the op at once.
    pub fn strike(&mut self, pc: usize, serial: u64, now: u64, decisive: bool) {
        let strikes = self.strikes.entry(pc).or_default();
        if decisive {
            strikes.count = MAX_STRIKES;
        } else if serial >= strikes.known_since {
            *strikes = Strikes {
                count: strikes.count.saturating_add(1),
                known_since: now,
            };
        }
    }

    pub fn has_failed(&self, pc: usize) -> bool {
        self.strikes.contains_key(&pc)
    }

    /// Whether speculating on the op at `pc` has failed too often.
    pub fn is_distrusted(&self, pc: usize) -> bool {
        self.strikes
            .get(&pc)
            .is_some_and(|strikes| strikes.count >= MAX_STRIKES)
    }
}

impl Trace for Units {
    fn trace(&mut self, tracer: &mut Tracer<'_>) {
        for code in self.units.values().filter_map(|unit| unit.current()) {
            code.payload().constants.trace_unobservable(tracer);
        }
    }

    fn clear_dead(&mut self, liveness: &Liveness<'_>) {
        for unit in self.units.values() {
            let outlived = |code: &Code| {
                !code
                    .payload()
                    .constants
                    .values
                    .iter()
                    .all(|&value| liveness.value(value))
            };
            if let Some(code) = unit.current().filter(outlived) {
                unit.retire();
                code.payload().unlink();
            }
        }
    }

    fn owned_bytes(&self) -> usize {
        self.units
            .values()
            .filter_map(|unit| unit.current())
            .map(|code| code.code().bytes().len())
            .sum()
    }
}

impl CompiledData for Units {}
