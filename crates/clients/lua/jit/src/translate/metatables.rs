//! Finding what a metatable says, and calling its handlers.

use super::{
    Results, Translator,
    choice::{Cases, Step},
};
use crate::{compilation::Callee, fields, runtime};
use scuttle::ir::{Cond, Op, Value};
use scuttle_lua_heap::{self as heap, Kind, Metamethod, Shape, Table};
use scuttle_lua_vm::feedback::{Entry, Meta, Site, Types};

impl Translator<'_, '_> {
    /// Requires `metatable` to be as `meta` describes, and gives its field for `event`.
    pub(super) fn handler_in(
        &mut self,
        metatable: Value,
        meta: Meta,
        event: Metamethod,
    ) -> Step<heap::Value> {
        let name = self.cx.vm.heap.metamethod_name(event);
        let known = self.known_metatable(metatable, meta);
        if let Some(table) = known
            && let Some(handler) = self.cx.constant_field(table, name)
        {
            return self.require_same(metatable, table.value()).map(|_| handler);
        }
        let shape = known.map_or(meta.shape, Table::shape);
        let handler = known.map_or(meta.handler, |table| self.cx.vm.heap.get_field(table, name));
        if !handler.is_nil() && !handler.is_object() {
            return self.miss();
        }
        // Only an object is ever the metatable of a shape that has one.
        self.require_shape(metatable, shape)?;
        if let Some(actual) = self.raw_field(metatable, shape, name) {
            self.require_same(actual, handler)?;
        }
        Ok(handler)
    }

    /// The one table to expect as `metatable`. A bare `{ __index = Class }` is often made for each
    /// object, so having met only one says nothing, and watching it would set it apart from the rest.
    fn known_metatable(&self, metatable: Value, meta: Meta) -> Option<Table> {
        let constant = self.known_object(metatable).and_then(heap::Value::as_table);
        constant.or(meta.exact.filter(|&table| self.is_worth_watching(table)))
    }

    /// The handler for `event` of `table`, which has the shape of `entry`.
    pub(super) fn handler_of(
        &mut self,
        table: Value,
        entry: Entry,
        event: Metamethod,
    ) -> Step<heap::Value> {
        if !entry.receiver.has_metatable() {
            return Ok(heap::Value::NIL);
        }
        let Some(meta) = entry.meta else {
            return self.miss();
        };
        let metatable = self.b.load(fields::METATABLE, table);
        self.handler_in(metatable, meta, event)
    }

    pub(super) fn require_no_handler(
        &mut self,
        table: Value,
        entry: Entry,
        event: Metamethod,
    ) -> Step<()> {
        if self.handler_of(table, entry, event)?.is_nil() {
            Ok(())
        } else {
            self.miss()
        }
    }

    /// Requires a metatable, about which nothing is known, not to have a field for `event`.
    pub(super) fn require_absent(&mut self, metatable: Value, event: Metamethod) -> Step<()> {
        let event = self.b.i64(event as i64);
        let answer = self.call(runtime::HAS_METAMETHOD, &[metatable, event])[0];
        let is_absent = self.compare_with(Cond::Eq, answer, 0);
        self.require(is_absent)
    }

    /// Calls `handler` for the current op, and gives its first result.
    pub(super) fn call_handler(&mut self, handler: heap::Value, args: &[Value]) -> Value {
        let handler = self.constant(handler);
        self.invoke(handler, args, Callee::Handler, Results::Padded(1))[0]
    }

    /// Completes the `cases` of an operator for operands of the `others` types: by the handlers that
    /// it has met, or else by the `general` operation. `finish` makes their result a case's.
    pub(super) fn with_handlers<'c>(
        &mut self,
        mut cases: Cases<'c, Value>,
        others: Types,
        event: Metamethod,
        operands: [Value; 2],
        finish: fn(&mut Translator<'_, '_>, Value) -> Value,
        general: impl FnOnce(&mut Translator<'_, '_>) -> Value + 'c,
    ) -> Step<Value> {
        let site = if others.intersects(Types::TABLE) && self.speculates() {
            self.site()
        } else {
            Site::default()
        };
        let is_inlinable = |entry: &Entry| {
            entry.receiver.is_table() && entry.meta.is_some_and(|meta| meta.handler.is_function())
        };
        for entry in site.entries.iter().copied().filter(is_inlinable) {
            cases = cases.case(move |t| {
                t.call_operator(entry, event, operands)
                    .map(|result| finish(t, result))
            });
        }
        let is_covered = others.is_empty()
            || (!site.is_megamorphic
                && !site.entries.is_empty()
                && site.entries.iter().all(is_inlinable));
        self.choose(cases.rarely(!is_covered || !self.speculates(), move |t| {
            let result = general(t);
            Ok(finish(t, result))
        }))
    }

    fn call_operator(
        &mut self,
        entry: Entry,
        event: Metamethod,
        operands: [Value; 2],
    ) -> Step<Value> {
        let receiver = operands[usize::from(entry.operand)];
        self.require_object(receiver)?;
        self.require_shape(receiver, entry.receiver)?;
        if event == Metamethod::Eq {
            self.require_kind(operands[1], Kind::Table)?;
            let is_same = self.b.same(operands[0], operands[1]);
            return self.if_else(
                is_same,
                |t| Ok(t.constant(heap::Value::TRUE)),
                |t| t.call_handler_of(entry, event, operands),
            );
        }
        self.call_handler_of(entry, event, operands)
    }

    fn call_handler_of(
        &mut self,
        entry: Entry,
        event: Metamethod,
        operands: [Value; 2],
    ) -> Step<Value> {
        if entry.operand == 1 {
            self.require_no_say(operands[0], event)?;
        }
        let handler = self.handler_of(operands[usize::from(entry.operand)], entry, event)?;
        if handler.is_function() {
            Ok(self.call_handler(handler, &operands))
        } else {
            self.miss()
        }
    }

    /// Requires a left operand that leaves `event` to the right one.
    fn require_no_say(&mut self, operand: Value, event: Metamethod) -> Step<()> {
        let samples = [heap::Value::NIL, heap::Value::TRUE, heap::Value::int(0)];
        let types_have_none = samples
            .iter()
            .all(|&sample| self.cx.vm.metatable(sample).is_none());
        let assumption = self.cx.vm.assume_type_metatables();
        self.cx.assume(assumption);
        self.choose(
            Cases::new()
                .when(types_have_none && event != Metamethod::Eq, |t| {
                    let is_object = t.b.is_object(operand);
                    t.require_that(is_object, false)
                })
                .when(self.seen.operands[0].intersects(Types::TABLE), |t| {
                    t.require_kind(operand, Kind::Table)?;
                    let metatable = t.b.load(fields::METATABLE, operand);
                    t.require_absent(metatable, event)
                }),
        )
    }

    /// `setmetatable(table, metatable)`, if it has only met tables that had none and metatables that
    /// ask nothing of the collector.
    pub(super) fn set_metatable(&mut self, table: Value, metatable: Value) -> Option<Step<Value>> {
        let site = self.site();
        let is_simple = |entry: &Entry| {
            let is_ordinary = |meta: Meta| {
                COLLECTOR_FIELDS
                    .iter()
                    .all(|&field| self.lacks(meta.exact.map_or(meta.shape, Table::shape), field))
            };
            entry.receiver.is_table()
                && entry.receiver.is_shared()
                && !entry.receiver.has_metatable()
                && entry.meta.is_some_and(is_ordinary)
        };
        if site.entries.is_empty() || !site.entries.iter().all(is_simple) {
            return None;
        }
        let mut metatables = Cases::new();
        let mut tested = Vec::new();
        for meta in site.entries.iter().filter_map(|entry| entry.meta) {
            if !tested.contains(&(meta.exact, meta.shape)) {
                tested.push((meta.exact, meta.shape));
                metatables = metatables.case(move |t| t.require_ordinary(metatable, Some(meta)));
            }
        }
        let metatables =
            metatables.when(site.is_megamorphic, |t| t.require_ordinary(metatable, None));
        Some(self.choose(metatables).and_then(|()| {
            self.require_object(table)?;
            self.by_shape(table, &site.entries, |t, entries| {
                let shape: Shape = entries[0].receiver.with_metatable(true);
                t.b.store(fields::METATABLE, table, metatable);
                let shape = t.cx.shape(shape);
                t.b.effect(Op::SetShape(shape), &[table]);
                t.effect();
                Ok(table)
            })
        }))
    }

    /// Whether tables of `shape` have no slot for `field` at present.
    fn lacks(&self, shape: Shape, field: Metamethod) -> bool {
        let heap = &self.cx.vm.heap;
        heap.find_slot(shape, heap.metamethod_name(field)).is_none()
    }

    fn require_ordinary(&mut self, metatable: Value, meta: Option<Meta>) -> Step<()> {
        match meta {
            Some(mut meta) => {
                meta.handler = heap::Value::NIL;
                if self
                    .known_metatable(metatable, meta)
                    .is_none_or(|table| !self.cx.has_constant_shape(table))
                {
                    self.require_object(metatable)?;
                }
                COLLECTOR_FIELDS.iter().try_for_each(|&field| {
                    let handler = self.handler_in(metatable, meta, field)?;
                    if handler.is_nil() {
                        Ok(())
                    } else {
                        self.miss()
                    }
                })
            }
            None => {
                self.require_kind(metatable, Kind::Table)?;
                COLLECTOR_FIELDS
                    .iter()
                    .try_for_each(|&field| self.require_absent(metatable, field))
            }
        }
    }
}

/// The fields that make `setmetatable` more than a store.
const COLLECTOR_FIELDS: [Metamethod; 2] = [Metamethod::Gc, Metamethod::Mode];
