//! Metatables: fast look-up, and what setting one entails.

use crate::raw::{FINALIZABLE, Object};
use crate::{Heap, Metamethod, Shape, Str, Table, Value};

/// Which references of a table do not keep their objects alive.
#[derive(Clone, Copy, PartialEq, Eq, Default)]
pub(crate) struct Weakness {
    pub keys: bool,
    pub values: bool,
}

impl Weakness {
    pub fn any(self) -> bool {
        self.keys || self.values
    }
}

impl Heap {
    /// The key of a metatable's field. It lives as long as the heap.
    #[inline(always)]
    pub fn metamethod_name(&self, field: Metamethod) -> Str {
        Str(self.metamethod_names[field as usize].object())
    }

    /// A field of a metatable, or nil. Finding that it is absent usually takes no look-up.
    #[inline]
    pub fn metamethod(&self, metatable: Table, field: Metamethod) -> Value {
        match self.may_have(metatable, field.bit()) {
            true => self.get_field(metatable, self.metamethod_name(field)),
            false => Value::NIL,
        }
    }

    #[inline(always)]
    fn may_have(&self, metatable: Table, fields: u32) -> bool {
        self.shape_may_have(metatable.shape(), fields)
    }

    #[inline(always)]
    pub(crate) fn shape_may_have(&self, shape: Shape, fields: u32) -> bool {
        shape.is_dictionary() || self.shapes.list(shape).metamethods & fields != 0
    }

    /// Sets a table's metatable, whatever `__metatable` says. A `__mode` field makes the table weak
    /// and a `__gc` field registers its finalizer.
    #[inline]
    pub fn set_metatable(&mut self, table: Table, metatable: Option<Table>) {
        let special = Metamethod::Gc.bit() | Metamethod::Mode.bit();
        if !table.shape().is_shared() || metatable.is_some_and(|it| self.may_have(it, special)) {
            self.prepare_for_metatable(table, metatable);
        }
        self.write(table.0, crate::table::METATABLE, metatable.into());
        table
            .0
            .set_shape(table.shape().with_metatable(metatable.is_some()));
    }

    #[inline(never)]
    fn prepare_for_metatable(&mut self, table: Table, metatable: Option<Table>) {
        if table.shape().is_own() && table.metatable() != metatable {
            self.break_table_assumptions(table.shape());
        }
        let weak = metatable.is_some_and(|it| self.weakness(it).any());
        if weak {
            self.note_observable_collection();
        }
        if weak != table.shape().is_weak() {
            self.set_weak(table, weak);
        }
        if let Some(metatable) = metatable {
            self.register_finalizer(table.0, metatable);
        }
    }

    #[inline]
    pub(crate) fn weakness(&self, metatable: Table) -> Weakness {
        let Some(mode) = self.metamethod(metatable, Metamethod::Mode).as_string() else {
            return Weakness::default();
        };
        Weakness {
            keys: mode.as_bytes().contains(&b'k'),
            values: mode.as_bytes().contains(&b'v'),
        }
    }

    pub(crate) fn register_finalizer(&mut self, object: Object, metatable: Table) {
        if object.has_flag(FINALIZABLE) || self.metamethod(metatable, Metamethod::Gc).is_nil() {
            return;
        }
        object.set_flag(FINALIZABLE, true);
        self.finalizers.registered.push(object.value());
        self.note_observable_collection();
    }
}
