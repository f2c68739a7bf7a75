//! Reading and writing under computed keys.

use super::{
    Translator,
    choice::{Cases, Step},
    values::INTEGERS,
};
use crate::{fields, runtime};
use scuttle::ir::{BinaryOp, Cond, Op, Type, Value};
use scuttle_lua_heap::{Kind, Metamethod, Site};
use scuttle_lua_vm::feedback::{Access, Entry, Types};

/// The capacity of an array part that compiled code starts.
const FIRST_CAPACITY: usize = 4;

/// A place in a table's array part, perhaps beyond it.
#[derive(Clone, Copy)]
pub struct Element {
    pub array: Value,
    /// Counted from zero.
    pub index: Value,
}

impl Translator<'_, '_> {
    /// The place of the integer `key` in `table`.
    pub(super) fn element(&mut self, table: Value, key: Value) -> Element {
        Element {
            array: self.b.load(fields::ARRAY, table),
            index: self.plus(key, -1),
        }
    }

    /// Whether the array part has room for `element`. Those beyond the count are nil.
    pub(super) fn is_within(&mut self, element: Element) -> Value {
        let capacity = self.b.value(Op::Length, &[element.array]);
        self.b.compare(Cond::ULt, element.index, capacity)
    }

    pub(super) fn load_element(&mut self, element: Element) -> Value {
        self.b
            .load_element(fields::ELEMENT, element.array, element.index)
    }

    fn store_element(&mut self, element: Element, value: Value) {
        self.b
            .store_element(fields::ELEMENT, element.array, element.index, value);
        self.effect();
    }

    /// The raw value of the integer `key` in `table`.
    pub(super) fn raw_element(&mut self, table: Value, key: Value, access: Access) -> Step<Value> {
        let element = self.element(table, key);
        let beyond = access.intersects(Access::BEYOND_COUNT);
        self.choose(
            Cases::new()
                .case(|t| {
                    let is_within = t.is_within(element);
                    t.require(is_within).map(|()| t.load_element(element))
                })
                .when(beyond, |t| {
                    let rest = t.b.load(fields::EXT, table);
                    t.require_nil(rest, true).map(|()| t.nil)
                })
                // A table with overflow slots fails that test even if it has no hash part.
                .when(
                    beyond && (access.intersects(Access::HASH_PART) || self.has_failed()),
                    |t| {
                        let key = t.b.boxed(key);
                        Ok(t.call(runtime::RAW_GET, &[table, key])[0])
                    },
                ),
        )
    }

    pub(super) fn get_index(&mut self, object: Value, key: Value) -> Step<Value> {
        let (types, keys) = (self.operand_types(0, object), self.operand_types(1, key));
        let access = if self.speculates() {
            self.seen.access
        } else {
            Access::ARRAY_HIT | Access::METAMETHOD
        };
        let (by_integer, is_table) = (keys.intersects(INTEGERS), types.intersects(Types::TABLE));
        let is_raw = !access.intersects(Access::HAD_METATABLE | Access::METAMETHOD);
        let seen = self.seen.result;
        let needs_general =
            !types.without(Types::TABLE).is_empty() || access.intersects(Access::METAMETHOD);

        let expects_nil = is_raw && seen.intersects(Types::NIL);
        let entries = self.site().entries;
        let from_array = |t: &mut Translator<'_, '_>| {
            // A value that is there is the answer, whatever the metatable says.
            if expects_nil {
                t.require_plain_table(object)
            } else {
                t.require_kind(object, Kind::Table)
            }?;
            let key = t.require_box(Type::I64, key)?;
            let value = t.raw_element(object, key, access)?;
            if !expects_nil {
                t.require_present(value, if is_raw { seen } else { Types::NONE })?;
            }
            Ok(value)
        };
        let is_unusual = !is_raw || !keys.is_only(INTEGERS) || (expects_nil && self.has_failed());
        let mut cases = Cases::new().when(is_table && by_integer, from_array).when(
            is_table && is_unusual && !access.intersects(Access::METAMETHOD),
            |t| t.look_up(object, key),
        );
        if access.intersects(Access::METAMETHOD) && self.speculates() {
            if entries
                .iter()
                .all(|entry| entry.meta.is_some_and(|meta| !meta.handler.is_function()))
            {
                cases = cases.case(|t| t.look_up(object, key));
            }
            for entry in entries.into_iter().filter(calls_function) {
                cases = cases
                    .case(move |t| t.index_by_handler(entry, Metamethod::Index, &[object, key]));
            }
        }
        self.choose(cases.rarely(needs_general, |t| {
            Ok(t.operate(runtime::INDEX, &[object, key]))
        }))
    }

    /// Calls the handler of a table like that of `entry`, which does not have the key.
    fn index_by_handler(&mut self, entry: Entry, event: Metamethod, args: &[Value]) -> Step<Value> {
        self.require_object(args[0])?;
        self.require_shape(args[0], entry.receiver)?;
        let own = self.call(runtime::RAW_GET, &args[..2])[0];
        self.require_nil(own, true)?;
        let handler = self.handler_of(args[0], entry, event)?;
        if handler.is_function() {
            Ok(self.call_handler(handler, args))
        } else {
            self.miss()
        }
    }

    pub(super) fn set_index(&mut self, object: Value, key: Value, value: Value) -> Step<()> {
        let (types, keys) = (self.operand_types(0, object), self.operand_types(1, key));
        let access = if self.speculates() {
            self.seen.access
        } else {
            Access::ARRAY_HIT | Access::METAMETHOD
        };
        let by_integer = types.intersects(Types::TABLE) && keys.intersects(INTEGERS);
        let only_overwrites = access
            .without(Access::METAMETHOD)
            .is_only(Access::ARRAY_HIT);
        let site = self.site();

        let mut cases = Cases::new()
            .when(by_integer && (only_overwrites || self.has_failed()), |t| {
                t.overwrite(object, key, value)
            })
            .when(by_integer && !only_overwrites, |t| {
                let mut receivers = Cases::new().case(|t| t.require_plain_table(object));
                for &entry in site
                    .entries
                    .iter()
                    .filter(|entry| entry.receiver.is_table() && !entry.receiver.is_weak())
                {
                    receivers = receivers.case(move |t| {
                        t.require_object(object)?;
                        t.require_shape(object, entry.receiver)?;
                        t.require_no_handler(object, entry, Metamethod::NewIndex)
                    });
                }
                t.choose(receivers)?;
                let key = t.require_box(Type::I64, key)?;
                t.set_raw_element(object, key, value, access)
            });
        for entry in site.entries.iter().copied().filter(calls_function) {
            cases = cases.case(move |t| {
                t.index_by_handler(entry, Metamethod::NewIndex, &[object, key, value])
                    .map(drop)
            });
        }
        let needs_general = !types.without(Types::TABLE).is_empty()
            || !keys.without(INTEGERS).is_empty()
            || access.intersects(Access::METAMETHOD)
            || site.is_megamorphic
            || site.entries.iter().any(|entry| entry.receiver.is_weak());
        self.choose(cases.rarely(needs_general, |t| {
            t.operate(runtime::SET_INDEX, &[object, key, value]);
            Ok(())
        }))
    }

    /// Replaces an element that is there, so that no metatable has a say.
    fn overwrite(&mut self, table: Value, key: Value, value: Value) -> Step<()> {
        self.require_kind(table, Kind::Table)?;
        let key = self.require_box(Type::I64, key)?;
        let element = self.element(table, key);
        let is_within = self.is_within(element);
        self.require(is_within)?;
        let old = self.load_element(element);
        self.require_nil(old, false)?;
        self.require_nil(value, false)?;
        self.store_element(element, value);
        Ok(())
    }

    /// Stores under the integer `key` of a table that is not weak.
    pub(super) fn set_raw_element(
        &mut self,
        table: Value,
        key: Value,
        value: Value,
        access: Access,
    ) -> Step<()> {
        let element = self.element(table, key);
        let count = self.b.load(fields::COUNT, element.array);
        let stores_nil = access.intersects(Access::STORED_NIL);
        let inside = Access::ARRAY_HIT | Access::NIL_INSIDE;
        let needs_runtime = access
            .intersects(Access::APPEND_GREW | Access::BEYOND_COUNT | Access::HASH_PART)
            || (stores_nil && self.has_failed());
        // As in a queue, whose keys have all left the array part.
        let is_hashed = access.intersects(Access::HASH_PART)
            && (stores_nil || !access.intersects(Access::ARRAY_HIT));
        let by_runtime = |t: &mut Translator<'_, '_>| {
            let stored = t.call(runtime::RAW_SET_INTEGER, &[table, key, value])[0];
            t.presume_stored(stored);
            Ok(())
        };
        self.choose(
            Cases::new()
                .when(access.intersects(inside), |t| {
                    let is_inside = t.b.compare(Cond::ULt, element.index, count);
                    t.require(is_inside)?;
                    let is_nil = t.is_nil(value);
                    let is_last = t.b.compare(Cond::Eq, key, count);
                    let shortens = if stores_nil {
                        t.b.binary(BinaryOp::And, is_nil, is_last)
                    } else {
                        is_nil
                    };
                    t.require_that(shortens, false)
                        .map(|()| t.store_element(element, value))
                })
                .when(
                    access.intersects(Access::APPEND | Access::APPEND_GREW),
                    |t| t.append(element, count, value),
                )
                .when(stores_nil && access.intersects(inside), |t| {
                    let is_last = t.b.compare(Cond::Eq, key, count);
                    t.require(is_last)?;
                    t.require_nil(value, true)?;
                    t.pop(element.array, count).map(drop)
                })
                .rarely(access.intersects(Access::APPEND_GREW), |t| {
                    t.start_array(table, element, value)
                })
                .when(is_hashed, by_runtime)
                .rarely(needs_runtime && !is_hashed, by_runtime),
        )
    }

    fn append(&mut self, element: Element, count: Value, value: Value) -> Step<()> {
        let is_next = self.b.compare(Cond::Eq, element.index, count);
        self.require(is_next)?;
        let is_within = self.is_within(element);
        self.require(is_within)?;
        self.require_nil(value, false)?;
        self.store_element(element, value);
        let count = self.plus(element.index, 1);
        self.b.store(fields::COUNT, element.array, count);
        Ok(())
    }

    /// Gives a table its first element without a call, through which both would escape.
    fn start_array(&mut self, table: Value, element: Element, value: Value) -> Step<()> {
        let capacity = self.b.value(Op::Length, &[element.array]);
        let both = self.b.binary(BinaryOp::Or, capacity, element.index);
        let is_first = self.compare_with(Cond::Eq, both, 0);
        self.require(is_first)?;
        // A hash part may hold keys that belong in the new array.
        let rest = self.b.load(fields::EXT, table);
        self.require_nil(rest, true)?;
        self.require_nil(value, false)?;
        let [index, count] = [0, 1].map(|number| self.b.i64(number));
        let array = self.new_array(Site::NONE, FIRST_CAPACITY);
        self.store_element(Element { array, index }, value);
        self.b.store(fields::COUNT, array, count);
        self.b.store(fields::ARRAY, table, array);
        Ok(())
    }

    /// Removes and gives the last of `count` elements, if there is one and no hole is before it.
    pub(super) fn pop(&mut self, array: Value, count: Value) -> Step<Value> {
        let is_empty = self.compare_with(Cond::Eq, count, 0);
        self.require_that(is_empty, false)?;
        let last = Element {
            array,
            index: self.plus(count, -1),
        };
        let is_only = self.compare_with(Cond::Eq, count, 1);
        self.if_else(
            is_only,
            |_| Ok(()),
            |t| {
                let index = t.plus(count, -2);
                let before = t.load_element(Element { array, index });
                t.require_nil(before, false)
            },
        )?;
        let value = self.load_element(last);
        self.store_element(last, self.nil);
        self.b.store(fields::COUNT, array, last.index);
        Ok(value)
    }
}

fn calls_function(entry: &Entry) -> bool {
    entry.receiver.is_table() && entry.meta.is_some_and(|meta| meta.handler.is_function())
}
