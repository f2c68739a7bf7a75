//! Reading and writing under constant string keys.

use super::{
    Translator,
    choice::{Carried, Cases, Step},
};
use crate::{fields, runtime};
use scuttle::ir::{Cond, Field, Op, Value};
use scuttle_lua_heap::{self as heap, Kind, Metamethod, Shape, Slot, SlotPlace, Str, Table};
use scuttle_lua_syntax::Const;
use scuttle_lua_vm::feedback::{Entry, Types};

/// How many constant `__index` tables are followed at compile time.
const MAX_CHAIN: usize = 8;

impl Translator<'_, '_> {
    /// The object and the field that hold a `slot` of `table`.
    pub(super) fn place(&mut self, table: Value, slot: Slot) -> (Value, Field) {
        match slot.place() {
            SlotPlace::Inline(offset) => (table, fields::slot(offset)),
            SlotPlace::Overflow(offset) => (self.b.load(fields::EXT, table), fields::slot(offset)),
        }
    }

    /// What `table`, of `shape`, itself holds under `key`; `None` if that is sure to be nothing.
    pub(super) fn raw_field(&mut self, table: Value, shape: Shape, key: Str) -> Option<Value> {
        let heap = &self.cx.vm.heap;
        let slot = heap.find_slot(shape, key);
        if let Some(watched) = shape.is_own().then(|| heap.watched_table(shape)).flatten()
            && let Some(value) = self.cx.constant_field(watched, key)
        {
            return (!value.is_nil()).then(|| self.constant(value));
        }
        if slot.is_none() && shape.is_shared() {
            return None;
        }
        Some(match slot {
            Some(slot) => {
                let (holder, field) = self.place(table, slot);
                self.b.load(field, holder)
            }
            None => {
                let key = self.constant(key.value());
                self.call(runtime::RAW_GET, &[table, key])[0]
            }
        })
    }

    /// A case for each shape among `entries`, which gets the entries of that shape.
    fn shape_cases<'c, T>(
        object: Value,
        entries: &[Entry],
        case: impl Fn(&mut Translator<'_, '_>, &[Entry]) -> Step<T> + Copy + 'c,
    ) -> Cases<'c, T> {
        let mut cases = Cases::new();
        for (index, shape) in entries.iter().map(|entry| entry.receiver).enumerate() {
            if shape.is_table()
                && entries[..index]
                    .iter()
                    .all(|earlier| earlier.receiver != shape)
            {
                let alike: Vec<_> = entries
                    .iter()
                    .copied()
                    .filter(|entry| entry.receiver == shape)
                    .collect();
                cases = cases.case(move |t| {
                    t.require_shape(object, shape)
                        .and_then(|()| case(t, &alike))
                });
            }
        }
        cases
    }

    /// Chooses by the shape of `object`, which is known to be one.
    pub(super) fn by_shape<T: Carried>(
        &mut self,
        object: Value,
        entries: &[Entry],
        case: impl Fn(&mut Translator<'_, '_>, &[Entry]) -> Step<T> + Copy,
    ) -> Step<T> {
        self.choose(Self::shape_cases(object, entries, case))
    }

    /// Whether `table`, a constant, is a class, a module or the like, whose keys seldom change.
    pub(super) fn is_worth_watching(&self, table: Table) -> bool {
        table.shape().is_own()
            || self
                .cx
                .vm
                .heap
                .entries(table)
                .take(64)
                .any(|(_, value)| value.is_function() || value == table.value())
    }

    pub(super) fn get_field(&mut self, object: Value, key: Const) -> Step<Value> {
        let key = self.key(key);
        if !self.speculates() {
            return Ok(self.general_get(object, key));
        }
        if let Some(table) = self.known_object(object).and_then(heap::Value::as_table)
            && self.is_worth_watching(table)
            && self.cx.has_constant_shape(table)
        {
            return self.get_from_constant(table, key, 0);
        }
        let (site, types) = (self.site(), self.operand_types(0, object));
        let from_string = |t: &mut Translator<'_, '_>| {
            t.require_kind(object, Kind::String)
                .and_then(|()| t.string_field(object, key))
        };
        let from_table = |t: &mut Translator<'_, '_>| {
            if site.is_megamorphic {
                let key = t.constant(key.value());
                return t.look_up(object, key);
            }
            t.require_object(object)?;
            t.by_shape(object, &site.entries, |t, entries| {
                t.get_from_shape(object, entries, key)
            })
        };
        self.choose(
            Cases::new()
                .when(types.intersects(Types::TABLE), from_table)
                .when(types.intersects(Types::STRING), from_string)
                .rarely(
                    !types.without(Types::TABLE | Types::STRING).is_empty(),
                    |t| Ok(t.general_get(object, key)),
                ),
        )
    }

    fn general_get(&mut self, object: Value, key: Str) -> Value {
        let key = self.constant(key.value());
        self.operate(runtime::INDEX, &[object, key])
    }

    /// Requires `object[key]` to take no more than reading tables.
    pub(super) fn look_up(&mut self, object: Value, key: Value) -> Step<Value> {
        let found = self.call(runtime::LOOK_UP, &[object, key]);
        let is_found = self.compare_with(Cond::Eq, found[0], 0);
        self.require(is_found).map(|()| found[1])
    }

    fn string_field(&mut self, string: Value, key: Str) -> Step<Value> {
        let assumption = self.cx.vm.assume_type_metatables();
        self.cx.assume(assumption);
        let (metatable, index) = (
            self.cx.vm.metatable(key.value()),
            self.cx.vm.heap.metamethod_name(Metamethod::Index),
        );
        match metatable
            .and_then(|metatable| self.cx.constant_field(metatable, index))
            .filter(|handler| !handler.is_nil())
        {
            Some(handler) => self.get_by_handler(string, handler, key, 0),
            None => Ok(self.general_get(string, key)),
        }
    }

    fn get_from_shape(&mut self, table: Value, entries: &[Entry], key: Str) -> Step<Value> {
        let shape = entries[0].receiver;
        let own = self.raw_field(table, shape, key);
        if !shape.has_metatable() {
            return Ok(own.unwrap_or(self.nil));
        }
        let inherits = entries.iter().any(|entry| entry.meta.is_some());
        let inherit = |t: &mut Translator<'_, '_>| {
            let inherit = |entry| {
                move |t: &mut Translator<'_, '_>| {
                    let handler = t.handler_of(table, entry, Metamethod::Index)?;
                    t.get_by_handler(table, handler, key, 0)
                }
            };
            t.choose(
                entries
                    .iter()
                    .fold(Cases::new(), |cases, &entry| cases.case(inherit(entry))),
            )
        };
        match own {
            None => inherit(self),
            Some(own) if !inherits => self.require_present(own, self.seen.result).map(|()| own),
            Some(own) => {
                let is_absent = self.is_nil(own);
                self.if_else(is_absent, inherit, |_| Ok(own))
            }
        }
    }

    /// The value of `key`, which `receiver` lacks and leaves to `handler`.
    fn get_by_handler(
        &mut self,
        receiver: Value,
        handler: heap::Value,
        key: Str,
        depth: usize,
    ) -> Step<Value> {
        if handler.is_nil() {
            return Ok(self.nil);
        }
        if handler.is_function() {
            let key = self.constant(key.value());
            return Ok(self.call_handler(handler, &[receiver, key]));
        }
        match handler.as_table() {
            Some(table) if depth < MAX_CHAIN && self.cx.has_constant_shape(table) => {
                self.get_from_constant(table, key, depth + 1)
            }
            _ => Ok(self.general_get(receiver, key)),
        }
    }

    /// The value of `key` in `table`, whose shape and metatable the code relies on.
    fn get_from_constant(&mut self, table: Table, key: Str, depth: usize) -> Step<Value> {
        let object = self.constant(table.value());
        let own = self.raw_field(object, table.shape(), key);
        let Some(metatable) = table.metatable() else {
            return Ok(own.unwrap_or(self.nil));
        };
        let inherit = |t: &mut Translator<'_, '_>| {
            let index = t.cx.vm.heap.metamethod_name(Metamethod::Index);
            match t.cx.constant_field(metatable, index) {
                Some(handler) => t.get_by_handler(object, handler, key, depth),
                None => Ok(t.general_get(object, key)),
            }
        };
        match own {
            None => inherit(self),
            Some(own)
                if !self.seen.result.intersects(Types::NIL)
                    && !self.cx.vm.heap.get_field(table, key).is_nil() =>
            {
                self.require_nil(own, false).map(|()| own)
            }
            Some(own) => {
                let is_absent = self.is_nil(own);
                self.if_else(is_absent, inherit, |_| Ok(own))
            }
        }
    }

    pub(super) fn set_field(&mut self, object: Value, key: Const, value: Value) -> Step<()> {
        let (key, site, types) = (self.key(key), self.site(), self.operand_types(0, object));
        let needs_general =
            !self.speculates() || site.is_megamorphic || !types.without(Types::TABLE).is_empty();
        let by_shape = |t: &mut Translator<'_, '_>| {
            t.require_object(object)?;
            t.by_shape(object, &site.entries, |t, entries| {
                t.set_in_shape(object, entries, key, value)
            })
        };
        let cases = Cases::new().when(self.speculates() && !site.entries.is_empty(), by_shape);
        self.choose(cases.rarely(needs_general, |t| t.general_set(object, key, value)))
    }

    pub(super) fn general_set(&mut self, object: Value, key: Str, value: Value) -> Step<()> {
        let key = self.constant(key.value());
        self.operate(runtime::SET_FIELD, &[object, key, value]);
        Ok(())
    }

    fn set_in_shape(
        &mut self,
        table: Value,
        entries: &[Entry],
        key: Str,
        value: Value,
    ) -> Step<()> {
        let (shape, heap) = (entries[0].receiver, &self.cx.vm.heap);
        let slot = heap.find_slot(shape, key);
        let is_direct = slot.map_or(shape.is_shared(), |slot| heap.may_cache_store(shape, slot));
        if !is_direct {
            return self.general_set(table, key, value);
        }
        let place = slot.map(|slot| self.place(table, slot));
        let store = move |t: &mut Translator<'_, '_>, (holder, field)| {
            t.b.store(field, holder, value);
            t.effect();
        };
        let mut cases = Cases::new();
        if let Some((holder, field)) = place
            .filter(|_| !shape.has_metatable() || entries.iter().all(|entry| entry.meta.is_none()))
        {
            if shape.has_metatable() {
                let old = self.b.load(field, holder);
                self.require_nil(old, false)?;
            }
            store(self, (holder, field));
            return Ok(());
        }
        for &entry in entries {
            cases = cases.case(move |t| {
                let handler = t.handler_of(table, entry, Metamethod::NewIndex)?;
                match place {
                    Some(place) if handler.is_nil() => store(t, place),
                    None if handler.is_nil() => t.add_field(table, shape, key, value)?,
                    None if handler.is_function() => {
                        let key = t.constant(key.value());
                        t.call_handler(handler, &[table, key, value]);
                    }
                    _ => t.general_set(table, key, value)?,
                }
                Ok(())
            });
        }
        self.choose(cases)
    }

    /// Adds `key` to `table`, which has the shared `shape`.
    fn add_field(&mut self, table: Value, shape: Shape, key: Str, value: Value) -> Step<()> {
        let transition = self
            .cx
            .vm
            .heap
            .transition(shape, key)
            .filter(|transition| !transition.grows);
        let Some(transition) = transition else {
            let key = self.constant(key.value());
            let stored = self.call(runtime::ADD_FIELD, &[table, key, value])[0];
            self.presume_stored(stored);
            return Ok(());
        };
        let (holder, field) = self.place(table, transition.slot);
        self.b.store(field, holder, value);
        let shape = self.cx.shape(transition.shape);
        self.b.effect(Op::SetShape(shape), &[table]);
        self.effect();
        Ok(())
    }
}
