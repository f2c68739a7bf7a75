//! Metatables, and indexing with its metamethods.

use scuttle_lua_heap::{Kind, Metamethod, StoreError, Table, Value};

use crate::operators::Resolved;
use crate::{LuaResult, Vm, limits};

impl Vm {
    /// The metatable of any value, whatever `__metatable` says.
    #[inline]
    pub fn metatable(&self, value: Value) -> Option<Table> {
        match value.kind() {
            Some(Kind::Table | Kind::Userdata) => value.own_metatable(),
            _ => self.type_metatables[value.type_of() as usize].as_table(),
        }
    }

    /// Sets the metatable of a table or of userdata, or else that of the value's whole type.
    #[inline]
    pub fn set_metatable(&mut self, value: Value, metatable: Option<Table>) {
        if let Some(table) = value.as_table() {
            self.heap.set_metatable(table, metatable);
        } else if value.is_kind(Kind::Userdata) {
            self.heap.set_userdata_metatable(value, metatable);
        } else {
            self.type_metatables[value.type_of() as usize] = metatable.into();
            if let Some(assumption) = self.type_metatables_assumption.take() {
                self.heap.break_assumption(assumption);
            }
        }
    }

    /// The assumption that the metatables which whole types share, that of strings among them, are
    /// not set or replaced.
    pub fn assume_type_metatables(&mut self) -> scuttle_lua_heap::Assumption {
        *self
            .type_metatables_assumption
            .get_or_insert_with(|| self.heap.new_assumption())
    }

    /// A field of the value's metatable, or nil.
    #[inline]
    pub fn metamethod(&self, value: Value, event: Metamethod) -> Value {
        self.metatable(value).map_or(Value::NIL, |metatable| {
            self.heap.metamethod(metatable, event)
        })
    }

    /// `object[key]`. It can run Lua code.
    #[inline]
    pub fn index(&mut self, object: Value, key: Value) -> LuaResult<Value> {
        let resolved = self.resolve_index(object, key)?;
        self.complete(resolved)
    }

    /// `object[key] = value`. It can run Lua code.
    #[inline]
    pub fn set_index(&mut self, object: Value, key: Value, value: Value) -> LuaResult<()> {
        let resolved = self.resolve_store(object, key, value)?;
        self.complete(resolved).map(drop)
    }

    /// `object[key] = value` where the key is a constant of the program, as `Op::SetField` does it.
    /// It can run Lua code.
    pub fn set_field(
        &mut self,
        object: Value,
        key: scuttle_lua_heap::Str,
        value: Value,
    ) -> LuaResult<()> {
        let resolved = self.resolve_field_store(object, key, value)?;
        self.complete(resolved).map(drop)
    }

    /// `rawset`.
    #[inline]
    pub fn raw_set(&mut self, table: Table, key: Value, value: Value) -> LuaResult<()> {
        self.heap
            .set(table, key, value)
            .map_err(|error| match error {
                StoreError::OutOfMemory => self.out_of_memory(),
                _ => self.runtime_error(error.to_string()),
            })
    }

    #[inline]
    pub(crate) fn resolve_index(&mut self, mut object: Value, key: Value) -> LuaResult<Resolved> {
        for link in 0..limits::META_CHAIN {
            let own = object.as_table().map(|table| self.heap.get(table, key));
            if let Some(value) = own.filter(|value| !value.is_nil()) {
                return Ok(Resolved::Value(value));
            }
            let handler = self.metamethod(object, Metamethod::Index);
            if handler.is_nil() {
                return own
                    .map(Resolved::Value)
                    .ok_or_else(|| self.operand_error("index", object, (link == 0).then_some(0)));
            }
            if handler.is_function() {
                return Ok(Resolved::Binary(handler, [object, key]));
            }
            object = handler;
        }
        Err(self.runtime_error("'__index' chain too long; possible loop"))
    }

    #[inline]
    pub(crate) fn resolve_store(
        &mut self,
        object: Value,
        key: Value,
        value: Value,
    ) -> LuaResult<Resolved> {
        self.resolve_store_with(object, key, value, |vm, table| {
            vm.raw_set(table, key, value)
        })
    }

    pub(crate) fn resolve_field_store(
        &mut self,
        object: Value,
        key: scuttle_lua_heap::Str,
        value: Value,
    ) -> LuaResult<Resolved> {
        self.resolve_store_with(object, key.value(), value, |vm, table| {
            let shape = table.shape();
            if vm.heap.find_slot(shape, key).is_none()
                && let Some(transition) = vm.heap.transition(shape, key)
            {
                // SAFETY: the transition is from the table's shape.
                unsafe { vm.heap.add_field(table, transition, value) };
                return Ok(());
            }
            let result = vm.heap.set_field(table, key, value);
            vm.allocated(result)
        })
    }

    #[inline(always)]
    fn resolve_store_with(
        &mut self,
        mut object: Value,
        key: Value,
        value: Value,
        store: impl FnOnce(&mut Vm, Table) -> LuaResult<()>,
    ) -> LuaResult<Resolved> {
        for link in 0..limits::META_CHAIN {
            let handler = self.metamethod(object, Metamethod::NewIndex);
            if let Some(table) = object.as_table()
                && (handler.is_nil() || !self.heap.get(table, key).is_nil())
            {
                return store(self, table).map(|()| Resolved::Value(Value::NIL));
            }
            if handler.is_nil() {
                return Err(self.operand_error("index", object, (link == 0).then_some(0)));
            }
            if handler.is_function() {
                return Ok(Resolved::Ternary(handler, [object, key, value]));
            }
            object = handler;
        }
        Err(self.runtime_error("'__newindex' chain too long; possible loop"))
    }
}
