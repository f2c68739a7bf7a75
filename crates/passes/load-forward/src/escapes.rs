//! Until when a new object is private.
//!
//! An object is *private* while only its allocation's result and fields of other private objects
//! refer to it. Until then no call can reach it, and no other value can be it. It escapes when it is
//! passed to a call, a parameter or an unknown operation, when it is stored in an object that is not
//! private, and when its holder escapes or is read by a load that stays.
//!
//! A debugger can read the frames of a waiting call and then change the objects that they name, so
//! those escape too. Other exits do not come back. At a loop header every earlier object escapes,
//! since what the loop does with it is not known yet.

use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl, packed_option::PackedOption};
use rustc_hash::FxHashMap;
use scuttle_ir::{
    Exit, FrameState, Inst, Op, Slot, Type, Value,
    emit::{Scope, Time},
};

#[derive(Clone, Copy, PartialEq, Eq)]
struct ObjectId(u32);
entity_impl!(ObjectId);

#[derive(Clone, Copy, PartialEq, Eq)]
struct LinkId(u32);
entity_impl!(LinkId);

struct Object {
    escape: Time,
    /// How many loop headers came before it.
    headers: u32,
    /// The private objects that have been stored in it.
    held: PackedOption<LinkId>,
}

#[derive(Default)]
pub(crate) struct Escapes {
    ids: SecondaryMap<Value, PackedOption<ObjectId>>,
    objects: PrimaryMap<ObjectId, Object>,
    links: PrimaryMap<LinkId, (ObjectId, PackedOption<LinkId>)>,
    headers: Vec<Time>,
    /// How many objects since the last loop header are still private.
    private: usize,
    /// The frame states whose objects have escaped.
    exposed_states: SecondaryMap<FrameState, bool>,
    /// When each parameter that stands for a load was added, which is later than its birth.
    late_params: FxHashMap<Value, Time>,
    work: Vec<ObjectId>,
}

impl Escapes {
    pub fn reserve(&mut self, values: usize) {
        self.ids.resize(values);
    }

    #[inline]
    pub fn is_allocation(&self, value: Value) -> bool {
        self.ids[value].is_some()
    }

    /// Whether `object` is allocated here and still private at `time`.
    #[inline]
    pub fn is_private_at(&self, object: Value, time: Time) -> bool {
        self.ids[object].expand().is_some_and(|id| {
            let object = &self.objects[id];
            let header = self.headers.get(object.headers as usize);
            time < object.escape && header.is_none_or(|&header| time < header)
        })
    }

    /// Whether `object` is allocated here, and `other` was defined too early to be it.
    pub fn excludes(&self, scope: &Scope<'_>, object: Value, other: Value) -> bool {
        if !self.is_allocation(object) {
            return false;
        }
        let birth = scope.birth(other);
        birth < scope.birth(object)
            || self.is_private_at(object, *self.late_params.get(&other).unwrap_or(&birth))
    }

    pub fn enter_loop(&mut self, scope: &Scope<'_>) {
        self.headers.push(scope.now());
        self.private = 0;
    }

    /// Notes the arguments of the current block, all of whose edges are known.
    pub fn enter_merge(&mut self, scope: &Scope<'_>) {
        let (function, block) = (&scope.function, scope.block());
        if self.private == 0 || function[block].params.is_empty() {
            return;
        }
        for (source, index) in scope.incoming(block) {
            let args = &function[source].edges[index].args;
            for (&arg, &param) in args.iter().zip(&function[block].params) {
                if function.resolve(param) == param {
                    self.escape(arg, scope.now());
                }
            }
        }
    }

    /// Notes a parameter that has just been added to an earlier block. Its arguments must escape.
    pub fn add_param(&mut self, param: Value, now: Time) {
        self.late_params.insert(param, now);
    }

    /// Notes an instruction that stays.
    #[inline(always)]
    pub fn record(&mut self, scope: &Scope<'_>, inst: Inst) {
        match scope.function[inst].op {
            Op::Guard { .. } | Op::Compare(_) | Op::IsObject | Op::IsBox(_) | Op::Same => {}
            Op::Length | Op::ShapeOf { .. } | Op::SetShape(_) => {}
            Op::Alloc(_) => self.allocate(scope.function[inst].result()),
            _ if self.private == 0 => {}
            _ => self.note_uses(scope, inst),
        }
    }

    fn allocate(&mut self, result: Value) {
        let id = self.objects.push(Object {
            escape: Time::MAX,
            headers: self.headers.len() as u32,
            held: None.into(),
        });
        self.ids[result] = id.into();
        self.private += 1;
    }

    fn note_uses(&mut self, scope: &Scope<'_>, inst: Inst) {
        let (data, now) = (&scope.function[inst], scope.now());
        match data.op {
            Op::Load(field) if field.ty == Type::Tagged => {
                if let Some(holder) = self.ids[data.args[0]].expand() {
                    self.release_held(holder);
                    self.drain(now);
                }
            }
            Op::Store { .. } => self.store(data.args[0], data.args[data.args.len() - 1], now),
            Op::Load(_) => {}
            // Nothing runs after these, whatever is emitted next.
            Op::Return | Op::TailCall | Op::TailInvoke(_) | Op::Deopt(_) => {}
            op => {
                for &arg in &data.args {
                    self.escape(arg, now);
                }
                let can_be_inspected = match op {
                    Op::Call(call) => call.effects.may_collect,
                    _ => matches!(op, Op::Invoke(_)),
                };
                if let Some(exit) = data.exit.as_ref().filter(|_| can_be_inspected) {
                    self.expose(scope, exit);
                }
            }
        }
    }

    fn store(&mut self, holder: Value, stored: Value, now: Time) {
        let Some(id) = self.ids[stored].expand() else {
            return;
        };
        match self.ids[holder].expand() {
            Some(holder_id) if self.is_private_at(holder, now) => {
                let held = &mut self.objects[holder_id].held;
                *held = self.links.push((id, *held)).into();
            }
            _ => self.escape(stored, now),
        }
    }

    fn expose(&mut self, scope: &Scope<'_>, exit: &Exit) {
        let (function, now) = (&scope.function, scope.now());
        for value in exit.described().filter_map(Slot::value) {
            self.escape(value, now);
        }
        for state in function.frames(exit.state) {
            if std::mem::replace(&mut self.exposed_states[state], true) {
                break;
            }
            for value in function[state].slots.iter().filter_map(|slot| slot.value()) {
                self.escape(value, now);
            }
        }
    }

    #[inline]
    pub fn escape(&mut self, value: Value, now: Time) {
        if let Some(id) = self.ids[value].expand() {
            self.work.push(id);
            self.drain(now);
        }
    }

    fn release_held(&mut self, holder: ObjectId) {
        let mut next = self.objects[holder].held.take();
        while let Some(link) = next {
            let (id, earlier) = self.links[link];
            self.work.push(id);
            next = earlier.expand();
        }
    }

    fn drain(&mut self, now: Time) {
        while let Some(id) = self.work.pop() {
            let object = &mut self.objects[id];
            if object.escape == Time::MAX {
                object.escape = now;
                self.private -= usize::from(object.headers as usize == self.headers.len());
                self.release_held(id);
            }
        }
    }
}
