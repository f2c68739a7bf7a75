//! What the bodies of one compilation share: names for the heap's contents, and assumptions.

use crate::{
    flow::Flow,
    translate::Results,
    unit::{Constants, Payload},
};
use rustc_hash::FxHashMap;
use scuttle::{
    Attempt,
    ir::{self, Allocation, FunctionId, HeapRef},
};
use scuttle_lua_heap::{Assumption, Closure, Shape, Site, Space, Str, Table, Value};
use scuttle_lua_vm::{Prototype, Vm};
use std::rc::Rc;

/// The toolkit's name for a fact about the heap.
pub fn fact(assumption: Assumption) -> scuttle::Assumption {
    scuttle::Assumption(assumption.bits() << 1)
}

/// The toolkit's name for the fact that a site allocates as it does.
pub fn site_fact(site: Site) -> scuttle::Assumption {
    scuttle::Assumption(u64::from(site.bits()) << 1 | 1)
}

/// What an `invoke` calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    /// The operand of a call or the iterator of a loop.
    Operand,
    /// The function that is passed to `pcall`.
    Protected,
    /// A metamethod. There is no feedback on it, as it is known.
    Handler,
}

/// What the number of an `invoke`'s site stands for.
#[derive(Clone, Copy)]
pub struct CallSite {
    pub prototype: Prototype,
    pub pc: usize,
    pub callee: Callee,
    pub results: Results,
    pub is_tail_call: bool,
}

/// One compilation. The nursery is empty when it starts and nothing collects until it ends.
pub struct Compilation<'v> {
    pub vm: &'v mut Vm,
    pub constants: Constants,
    pub call_sites: Vec<CallSite>,
    /// Whether the program can see collections, and so may make garbage in order to wait for one.
    pub counts_garbage: bool,
    /// Whether this is the last attempt, so that its code must do without new feedback.
    pub is_final: bool,
    attempt: &'v Attempt<Payload>,
    objects: FxHashMap<u64, HeapRef>,
    flows: FxHashMap<Prototype, Rc<Flow>>,
}

impl<'v> Compilation<'v> {
    pub fn new(vm: &'v mut Vm, attempt: &'v Attempt<Payload>, is_final: bool) -> Self {
        let unobserved = vm.heap.assume_collection_unobservable();
        if let Some(assumption) = unobserved {
            attempt.assume(fact(assumption));
        }
        Self {
            counts_garbage: unobserved.is_none(),
            vm,
            constants: Constants::default(),
            call_sites: Vec::new(),
            is_final,
            attempt,
            objects: FxHashMap::default(),
            flows: FxHashMap::default(),
        }
    }

    pub fn assume(&self, assumption: Assumption) {
        self.attempt.assume(fact(assumption));
    }

    pub fn object(&mut self, object: Value) -> HeapRef {
        assert!(
            !self.vm.heap.is_young(object),
            "code may only name objects that no longer move"
        );
        let values = &mut self.constants.values;
        *self.objects.entry(object.bits()).or_insert_with(|| {
            values.push(object);
            HeapRef(values.len() as u32 - 1)
        })
    }

    /// The name of a Lua function or, for `None`, of `pcall`.
    pub fn function(&mut self, prototype: Option<Prototype>) -> FunctionId {
        FunctionId(intern(&mut self.constants.functions, prototype) as u32)
    }

    pub fn shape(&mut self, shape: Shape) -> ir::Shape {
        intern(&mut self.constants.shapes, shape);
        ir::Shape(shape.bits())
    }

    /// An allocation where `site` makes them at present.
    pub fn allocation(&mut self, shape: Shape, site: Site) -> Allocation {
        intern(&mut self.constants.sites, site);
        self.attempt.assume(site_fact(site));
        let space = if self.vm.heap.site_space(site) == Space::Old {
            ir::Space::Old
        } else {
            ir::Space::Young
        };
        Allocation::new(self.shape(shape), ir::Site(site.bits()), space)
    }

    pub fn call_site(&mut self, site: CallSite) -> ir::Site {
        self.call_sites.push(site);
        ir::Site(self.call_sites.len() as u32 - 1)
    }

    pub fn flow(&mut self, prototype: Prototype) -> Rc<Flow> {
        self.flows
            .entry(prototype)
            .or_insert_with(|| Rc::new(Flow::new(prototype.function())))
            .clone()
    }

    /// The only closure of `prototype`, which the code then relies on.
    pub fn only_closure(&mut self, prototype: Prototype) -> Option<Closure> {
        let (closure, assumption) = prototype
            .assume_only_closure(&mut self.vm.heap)
            .filter(|_| !self.is_final)?;
        self.assume(assumption);
        Some(closure)
    }

    /// The raw value of `key` in `table`, if the code can rely on it and on the table's metatable.
    pub fn constant_field(&mut self, table: Table, key: Str) -> Option<Value> {
        if self.is_final {
            return None;
        }
        let (value, assumption) = self.vm.heap.assume_constant(table, key)?;
        self.assume(assumption);
        Some(value)
    }

    /// Whether the code can rely on `table` keeping its shape and its metatable.
    pub fn has_constant_shape(&mut self, table: Table) -> bool {
        let assumption = (!self.is_final)
            .then(|| self.vm.heap.assume_metatable(table))
            .flatten();
        assumption.inspect(|&it| self.assume(it)).is_some()
    }
}

/// The position of `item` in `list`, which is short, after adding it if it is new.
fn intern<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter()
        .position(|known| *known == item)
        .unwrap_or_else(|| {
            list.push(item);
            list.len() - 1
        })
}
