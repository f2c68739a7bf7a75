//! An interpreter as a language of the front end.

use super::{
    Interpreter, Translator, bridge,
    engine::{BUFFER, Engine, Links, MAX_SLOTS, PARAMS, RESULTS},
    layout::Decoded,
    model::Model,
};
use crate::{
    Builder, Bytecode, Cases, Constants, Entry, Failure, Language, Scalar, Signature, Step, Units,
    Value, builder::slot_field,
};
use scuttle_cranelift::ObjectModel;
use scuttle_ir::{Member, Regions, Shape, Type};
use std::rc::Rc;

/// An [`Interpreter`] as one compilation sees it.
pub struct Machine<V: Interpreter> {
    /// A pointer spares every signature a lifetime. This never outlives the call that made it.
    machine: *const V,
    pub(super) engine: Rc<Engine<V>>,
}

impl<V: Interpreter> Machine<V> {
    pub(super) fn new(machine: &V) -> Self {
        let engine = machine.jit().engine();
        Self { machine, engine }
    }

    fn machine(&self) -> &V {
        // SAFETY: it is borrowed throughout the compilation.
        unsafe { &*self.machine }
    }

    /// The address of the buffer, which from now on has room for a frame of `slots`.
    pub(super) fn buffer(&self, b: &Builder<'_, Self>, slots: usize) -> Step<Scalar> {
        if slots > MAX_SLOTS {
            return Err(b.fail(Failure::Declined("too many slots")));
        }
        self.engine.buffer_in_use.update(|used| used.max(slots));
        Ok(b.address(self.engine.buffer.as_ptr() as usize))
    }
}

impl<V: Interpreter> Language for Machine<V> {
    type Client = Links<V>;
    type Context = ();

    const SCRATCH: Regions = Regions::only(BUFFER);

    fn default_value(&self) -> u64 {
        self.engine.layout.default
    }

    fn can_box(&self, ty: Type) -> bool {
        self.engine.layout.has_boxes_of(ty)
    }

    fn is_immediate(&self, bits: u64) -> bool {
        matches!(self.engine.layout.decode(bits), Decoded::Immediate)
    }

    fn units(&self, function: V::Function) -> Rc<Units<Links<V>>> {
        self.engine.units(function)
    }

    fn name(&self, function: V::Function, entry: Entry) -> String {
        match entry {
            Entry::Call => format!("{function:?}"),
            Entry::Loop(position) => format!("the loop at {position} of {function:?}"),
        }
    }

    fn describe(&self, function: V::Function) -> Bytecode {
        self.machine().describe(function)
    }

    fn members(&self, shape: Shape) -> Vec<Member> {
        self.engine.layout.members(shape)
    }

    fn signature(&self, entry: Entry) -> Signature {
        let stubs = self.engine.stubs();
        Signature {
            params: PARAMS,
            results: RESULTS,
            resume: stubs.resume.address(),
            unwind: stubs.unwind.address(),
            detour: (entry == Entry::Call).then(|| stubs.interpret.address()),
        }
    }

    fn enter(&self, b: &Builder<'_, Self>, _: Entry) -> Step<()> {
        let buffer = self.buffer(b, b.flow().highest())?;
        // SAFETY: whoever enters code has put the live slots in the buffer.
        unsafe { b.load_slots(buffer, BUFFER) };
        Ok(())
    }

    fn end_loop(
        &self,
        b: &Builder<'_, Self>,
        position: usize,
        slots: &[(usize, Value)],
    ) -> Step<()> {
        let buffer = self.buffer(b, b.flow().highest())?;
        for &(slot, value) in slots {
            // SAFETY: the buffer has room for the frame.
            unsafe { b.store_raw(slot_field(slot, BUFFER), buffer, value) };
        }
        b.ret((position as i64, Value::immediate(self.default_value())))
    }

    fn translate(&self, b: &Builder<'_, Self>) -> Step<()> {
        let t = &Translator::new(b, self);
        let specialized = || self.machine().translate(t);
        if b.speculates() {
            specialized()
        } else if b.is_hopeless() {
            t.interpret()
        } else {
            b.choose(
                Cases::new()
                    .case(specialized)
                    .rarely(true, || t.interpret()),
            )
        }
    }

    /// Only an exit shows a handler that has not been described.
    fn handles_errors(&self, _: &Builder<'_, Self>) -> bool {
        self.engine.tiers.forces_exits()
    }

    fn model(&self, _: &Constants<Links<V>>) -> Box<dyn ObjectModel + Send> {
        Box::new(Model {
            layout: self.engine.layout.clone(),
            abi: self.engine.stubs().abi,
            allocate: bridge::allocate::<V> as *const () as usize,
        })
    }
}
