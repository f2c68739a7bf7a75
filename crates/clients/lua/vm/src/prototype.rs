//! A function's code at run time, with its constants, its feedback and its compiled code.

use std::cell::{Cell, RefCell, RefMut};
use std::collections::hash_map::Entry;
use std::mem::offset_of;
use std::rc::Rc;

use scuttle_lua_heap::{
    self as heap, Assumption, Closure, Heap, Host, HostKind, Liveness, OutOfMemory, Shape, Slot,
    Trace, Tracer, Value,
};
use scuttle_lua_syntax::{Const, Constant, Function, Op};

use crate::feedback::{Feedback, Site};
use crate::instr::{Code, Instr};
use crate::{CompiledData, Source, Vm};

/// The offset of the `entry` word in what a closure or a native function points at.
pub const FUNCTION_ENTRY: i32 = offset_of!(PrototypeData, entry) as i32;
/// The offset in a prototype of its [`FunctionKey`](crate::FunctionKey).
pub(crate) const PROTOTYPE_KEY: usize = offset_of!(PrototypeData, profile_key);

/// The strings of a chunk by the address of their text, which equal literals share. So even a long
/// one is made only once.
pub(crate) type ChunkStrings = rustc_hash::FxHashMap<*const u8, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Closures {
    None,
    /// Nil once it has died.
    One(Value, Option<Assumption>),
    Many,
}

#[repr(C)]
pub(crate) struct PrototypeData {
    entry: Cell<usize>,
    has_compiled_code: Cell<bool>,
    /// These three repeat the function's, to save calls a load.
    pub(crate) params: u8,
    pub(crate) frame_size: u8,
    pub(crate) is_vararg: bool,
    most_extra_arguments: Cell<u8>,
    /// Zero while there is compiled code, so that a call tests one word.
    call_budget: Cell<u32>,
    /// How many frames there were when that last ran out, and when a loop's budget did.
    depth_when_hot: [Cell<u32>; 2],
    pub(crate) code: Box<[Instr]>,
    shape: Shape,
    closures: Cell<Closures>,
    function: Rc<Function>,
    source: Rc<Source>,
    constants: Vec<Value>,
    children: Vec<Prototype>,
    compiled: RefCell<Option<Box<dyn CompiledData>>>,
    /// Zero unless the machine is profiled.
    profile_key: Cell<usize>,
}

/// What the closures of one function share. It never moves, and a handle stays valid while a closure,
/// its parent or a traced [`Prototype::value`] is alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prototype(Host<PrototypeData>);

impl std::hash::Hash for Prototype {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.value().hash(state);
    }
}

impl Prototype {
    /// The prototype of a closure.
    #[inline(always)]
    pub fn of(closure: Closure) -> Prototype {
        // SAFETY: closures are made only from prototypes, and keep them alive.
        Prototype(unsafe { Host::from_payload(closure.prototype()) })
    }

    /// # Safety
    /// `value` is the [`Prototype::value`] of a live prototype.
    #[inline(always)]
    pub(crate) unsafe fn from_value_unchecked(value: Value) -> Prototype {
        // SAFETY: the caller's promise.
        Prototype(unsafe { Host::from_value_unchecked(value) })
    }

    /// The heap object, for tracing.
    pub fn value(self) -> Value {
        self.0.value()
    }

    /// The raw word that its closures hold.
    pub fn address(self) -> usize {
        self.0.as_ptr().addr()
    }

    #[inline(always)]
    pub(crate) fn data(&self) -> &PrototypeData {
        // SAFETY: the object is alive by the rooting rule, and what changes is in cells.
        unsafe { &*self.0.as_ptr() }
    }

    /// The bytecode.
    ///
    /// ```compile_fail,E0515
    /// fn forever(prototype: scuttle_lua_vm::Prototype) -> &'static [scuttle_lua_vm::Op] {
    ///     &prototype.function().code
    /// }
    /// ```
    #[inline(always)]
    pub fn function(&self) -> &Function {
        &self.data().function
    }

    /// The bytecode, to keep beyond the prototype's life.
    pub fn shared_function(self) -> Rc<Function> {
        self.data().function.clone()
    }

    /// The chunk that it comes from.
    pub fn source(&self) -> &Source {
        &self.data().source
    }

    /// The shape of its closures, and of no others.
    pub fn closure_shape(self) -> Shape {
        self.data().shape
    }

    /// The value of a constant. It never moves.
    pub fn constant(self, constant: impl Into<Const>) -> Value {
        self.data().constants[constant.into().index()]
    }

    /// The prototype that `Op::Closure` names.
    pub fn child(self, index: u32) -> Prototype {
        self.data().children[index as usize]
    }

    /// The allocation site of a `NewTable`, a `NewCell` or a `Closure`.
    pub fn allocation_site(self, pc: usize) -> heap::Site {
        self.data().code[pc]
            .allocation_site()
            .unwrap_or(heap::Site::NONE)
    }

    /// What the op at `pc` has counted.
    pub fn feedback(self, pc: usize) -> Feedback {
        self.data().code[pc].feedback(self.function().code[pc])
    }

    /// The rest of that op's feedback. The copy is not traced.
    pub fn site(self, pc: usize) -> Site {
        self.data().code[pc]
            .existing_site()
            .cloned()
            .unwrap_or_default()
    }

    /// The Lua functions that it has been seen to call, directly or through `pcall`, some of them twice.
    pub fn callees(&self) -> impl Iterator<Item = Prototype> {
        let sites = self.data().code.iter().filter_map(Instr::existing_site);
        sites
            .flat_map(|site| site.targets.seen.iter().chain(&site.protected_targets.seen))
            .filter_map(|target| target.prototype())
    }

    /// The most extra arguments that an interpreted frame has had. Counting stops at 255.
    pub fn most_extra_arguments(self) -> usize {
        self.data().most_extra_arguments.get().into()
    }

    #[inline]
    pub(crate) fn saw_extra_arguments(self, count: usize) {
        let count = count.try_into().unwrap_or(u8::MAX);
        self.data().most_extra_arguments.update(|it| it.max(count));
    }

    pub(crate) fn replace_depth_when_hot(self, in_loop: bool, frames: usize) -> usize {
        self.data().depth_when_hot[usize::from(in_loop)].replace(frames as u32) as usize
    }

    /// Its `entry` word.
    #[inline(always)]
    pub fn entry(self) -> usize {
        self.data().entry.get()
    }

    /// Whether `entry` is its compiled code.
    #[inline(always)]
    pub fn has_compiled_code(self) -> bool {
        self.data().has_compiled_code.get()
    }

    /// Makes calls go to compiled code.
    ///
    /// # Safety
    /// `entry` is this function's code, as the machine's [`Compiler::enter`](crate::Compiler::enter)
    /// takes it, and stays so until it is cleared.
    ///
    /// ```compile_fail,E0133
    /// fn redirect(prototype: scuttle_lua_vm::Prototype) {
    ///     prototype.set_compiled_entry(0x1000);
    /// }
    /// ```
    pub unsafe fn set_compiled_entry(self, entry: usize) {
        self.data().entry.set(entry);
        self.data().has_compiled_code.set(true);
        self.data().call_budget.set(0);
    }

    /// Makes calls go to the interpreter again, with a fresh budget.
    ///
    /// # Safety
    /// `default_entry` is that of the machine's compiler.
    pub unsafe fn clear_compiled_entry(self, default_entry: usize, call_budget: u32) {
        self.data().entry.set(default_entry);
        self.data().has_compiled_code.set(false);
        self.set_call_budget(call_budget);
    }

    /// How many more calls are interpreted before the function is hot.
    pub fn call_budget(self) -> u32 {
        self.data().call_budget.get()
    }

    /// Sets that, unless there is compiled code.
    pub fn set_call_budget(self, calls: u32) {
        if !self.has_compiled_code() {
            self.data().call_budget.set(calls);
        }
    }

    /// Sets how many more times the `Loop` at `pc` is passed before it is hot.
    pub fn set_loop_budget(self, pc: usize, iterations: u32) {
        let instr = &self.data().code[pc];
        assert_eq!(instr.code, Code::Loop);
        instr.d.set(iterations);
    }

    /// The compiler's data. A collection panics while it is borrowed. Call [`Prototype::touch`] after
    /// putting a young value in it.
    ///
    /// # Safety
    /// The caller is the machine's compiler, whose code lives as long as the data does.
    pub unsafe fn compiled_data(&self) -> RefMut<'_, Option<Box<dyn CompiledData>>> {
        self.data().compiled.borrow_mut()
    }

    /// Has the next minor collection trace this prototype.
    #[inline]
    pub fn touch(self, heap: &mut Heap) {
        heap.touch(self.0);
    }

    /// The only closure that it has had, and the assumption that no other is made.
    pub fn assume_only_closure(self, heap: &mut Heap) -> Option<(Closure, Assumption)> {
        let Closures::One(value, assumption) = self.data().closures.get() else {
            return None;
        };
        let closure = value.as_closure()?;
        let assumption = assumption.unwrap_or_else(|| heap.new_assumption());
        self.data()
            .closures
            .set(Closures::One(value, Some(assumption)));
        Some((closure, assumption))
    }

    /// Whether nothing can rely on it having only one closure any more.
    pub fn has_many_closures(self) -> bool {
        matches!(self.data().closures.get(), Closures::Many)
    }

    /// Gives up on there being only one closure. Code that makes closures inline needs this first.
    pub fn expect_many_closures(self, heap: &mut Heap) {
        if let Closures::One(_, Some(assumption)) = self.data().closures.replace(Closures::Many) {
            heap.break_assumption(assumption);
        }
    }

    /// A closure whose captures are all nil. It may break an assumption.
    ///
    /// # Safety
    /// Before it is used, each capture that is a cell in the bytecode is set to a cell.
    #[inline]
    pub unsafe fn new_closure(self, heap: &mut Heap, site: heap::Site) -> Closure {
        // SAFETY: a prototype traces its shape, and the caller sets the captures.
        let closure = unsafe { heap.new_closure(self.closure_shape(), self.0, site) };
        match self.data().closures.get() {
            Closures::Many => {}
            Closures::One(..) => self.expect_many_closures(heap),
            Closures::None => {
                self.data()
                    .closures
                    .set(Closures::One(closure.value(), None));
                self.touch(heap);
            }
        }
        closure
    }

    /// Takes one call from the budget, and tells whether there was none left.
    #[inline(always)]
    pub(crate) fn spend_call(self) -> bool {
        let budget = &self.data().call_budget;
        budget
            .get()
            .checked_sub(1)
            .map(|left| budget.set(left))
            .is_none()
    }

    #[inline(always)]
    pub(crate) fn instr(self, pc: usize) -> *const Instr {
        assert!(pc < self.data().code.len());
        self.data().code.as_ptr().wrapping_add(pc)
    }

    #[inline(always)]
    pub(crate) fn pc_of(self, ip: *const Instr) -> usize {
        (ip.addr() - self.data().code.as_ptr().addr()) / size_of::<Instr>()
    }

    /// Makes the prototypes of a function and of those in it. The parser limits their depth.
    pub(crate) fn new(
        vm: &mut Vm,
        function: &Rc<Function>,
        source: &Rc<Source>,
        strings: &mut ChunkStrings,
    ) -> Result<Prototype, OutOfMemory> {
        let children = function
            .children
            .iter()
            .map(|child| Prototype::new(vm, child, source, strings));
        let children = children.collect::<Result<Vec<_>, _>>()?;
        vm.heap.check_series(code_bytes(function))?;
        let constants = function
            .constants
            .iter()
            .map(|constant| constant_value(&mut vm.heap, constant, strings));
        let constants = constants.collect::<Result<Vec<_>, _>>()?;
        let data = PrototypeData {
            entry: Cell::new(vm.default_entry),
            has_compiled_code: Cell::new(false),
            params: function.params,
            frame_size: function.frame_size,
            is_vararg: function.is_vararg,
            most_extra_arguments: Cell::new(0),
            depth_when_hot: Default::default(),
            call_budget: Cell::new(vm.call_threshold()),
            code: decode(vm, function, &constants, &children)?,
            shape: vm
                .heap
                .new_closure_shape(function.captures.len() as u8)
                .ok_or(OutOfMemory)?,
            closures: Cell::new(Closures::None),
            function: function.clone(),
            source: source.clone(),
            constants,
            children,
            compiled: RefCell::new(None),
            profile_key: Cell::new(0),
        };
        let prototype = Prototype(vm.heap.new_host(HostKind::Internal, data));
        if let Some(names) = &mut vm.names {
            prototype.data().profile_key.set(names.key_of(prototype).0);
        }
        Ok(prototype)
    }
}

/// The memory of a function's bytecode and of what is made from it.
fn code_bytes(function: &Function) -> usize {
    // An op's share of the allocation sites, and of the feedback that it gets when it runs.
    const SITE_BYTES: usize = 40;
    function.bytes()
        + (size_of::<Instr>() + SITE_BYTES) * function.code.len()
        + size_of::<Value>() * (function.constants.len() + function.children.len())
}

fn constant_value(
    heap: &mut Heap,
    constant: &Constant,
    strings: &mut ChunkStrings,
) -> Result<Value, OutOfMemory> {
    Ok(match constant {
        Constant::Nil => Value::NIL,
        Constant::Bool(value) => Value::boolean(*value),
        Constant::Int(value) => heap.integer(*value),
        Constant::Float(value) => Value::float(*value),
        Constant::String(text) => match strings.entry(text.as_ptr()) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => *new.insert(heap.try_string(text)?.value()),
        },
    })
}

fn decode(
    vm: &mut Vm,
    function: &Function,
    constants: &[Value],
    children: &[Prototype],
) -> Result<Box<[Instr]>, OutOfMemory> {
    let code: Box<[Instr]> = (0..function.code.len())
        .map(|pc| Instr::decode(function, pc, constants))
        .collect();
    for (instr, op) in code.iter().zip(&function.code) {
        match *op {
            Op::Loop { .. } => instr.d.set(vm.loop_threshold()),
            Op::NewCell { .. } => instr.d.set(vm.heap.new_site().bits()),
            Op::Closure { child, .. } => {
                instr.d.set(vm.heap.new_site().bits());
                instr.value.set(children[child as usize].value());
            }
            Op::NewTable { template, .. } => {
                let template = &function.templates[template as usize];
                let keys = template
                    .keys
                    .iter()
                    .filter_map(|key| constants[key.index()].as_string());
                instr.d.set(
                    table_site(&mut vm.heap, &keys.collect::<Vec<_>>(), template.items)?.bits(),
                );
            }
            _ => {}
        }
    }
    Ok(code)
}

/// A site whose tables have `keys` in their first slots, as `InitField` requires. That fails only
/// when the heap has run out of shapes.
fn table_site(heap: &mut Heap, keys: &[heap::Str], items: u32) -> Result<heap::Site, OutOfMemory> {
    heap.check_series(0)?;
    let site = heap.new_table_site(keys, items as usize);
    let shape = heap.table_template(site).shape;
    let in_place = |(position, &key)| heap.find_slot(shape, key) == Some(Slot::inline(position));
    keys.iter()
        .enumerate()
        .all(in_place)
        .then_some(site)
        .ok_or(OutOfMemory)
}

impl Instr {
    fn allocation_site(&self) -> Option<heap::Site> {
        matches!(self.code, Code::NewTable | Code::NewCell | Code::Closure)
            .then(|| heap::Site::from_bits(self.d.get()))
    }
}

impl Trace for PrototypeData {
    fn trace(&mut self, tracer: &mut Tracer) {
        if tracer.is_marking() {
            tracer.values(&mut self.constants);
            self.children
                .iter()
                .for_each(|child| tracer.fixed(child.value()));
            self.code
                .iter()
                .filter_map(Instr::allocation_site)
                .for_each(|site| tracer.site(site));
            tracer.shape(self.shape);
        }
        self.code.iter().for_each(|instr| instr.trace(tracer));
        if let Closures::One(closure, _) = self.closures.get_mut() {
            tracer.weak_value(closure);
        }
        if let Some(compiled) = &mut *self.compiled.borrow_mut() {
            compiled.trace(tracer);
        }
    }

    fn clear_dead(&mut self, liveness: &Liveness) {
        self.code
            .iter()
            .for_each(|instr| instr.clear_dead(liveness));
        if let Closures::One(closure, _) = self.closures.get_mut()
            && !liveness.value(*closure)
        {
            *closure = Value::NIL;
        }
        if let Some(compiled) = &mut *self.compiled.borrow_mut() {
            compiled.clear_dead(liveness);
        }
    }

    fn owned_bytes(&self) -> usize {
        let compiled = self
            .compiled
            .borrow()
            .as_ref()
            .map_or(0, |data| data.owned_bytes());
        let chunk = &self.function.text;
        let text = self.source.name().len() / Rc::strong_count(&self.source)
            + chunk.len() / Rc::strong_count(chunk);
        code_bytes(&self.function) + text + compiled
    }
}
