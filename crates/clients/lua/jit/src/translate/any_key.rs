//! Reading and writing where the table's shape or the key is not known.

use super::{Results, Translator, calls::Callee, lists::Values};
use crate::{
    fields,
    key_cache::{GET_CACHED, MISSED, SET_CACHED},
    runtime,
};
use scuttle::{
    frontend::{Cases, Object, Scalar, Step, Value},
    ir::Type,
};
use scuttle_lua_heap::{Metamethod, Shape, layout};

impl Translator<'_, '_, '_> {
    fn key_cache(&self) -> Scalar {
        let address = self.heap().key_cache();
        self.address(address)
    }

    /// Requires the cache of keys to know `object[key]`.
    pub(super) fn get_cached(&self, object: Value, key: Value) -> Step<Value> {
        self.require(self.is_object(object))?;
        let operands = (self.key_cache(), object, key);
        // SAFETY: the model implements the operation.
        let value =
            unsafe { self.client_op(GET_CACHED, fields::READS_TABLES, operands, &[Type::Tagged]) }?;
        self.require_that(self.same(value, Value::immediate(MISSED)), false)?;
        Ok(value)
    }

    /// Does `object[key] = value` through the cache of keys, or else by `general`.
    pub(super) fn set_cached(
        &self,
        [object, key, value]: [Value; 3],
        general: impl FnOnce() -> Step<()>,
    ) -> Step<()> {
        self.require(self.is_object(object))?;
        let operands = (self.key_cache(), object, key, value);
        // SAFETY: the model implements the operation.
        let stored: Scalar =
            unsafe { self.client_op(SET_CACHED, fields::WRITES_SLOT, operands, &[Type::I64]) }?;
        self.if_else(self.ne(stored, 0), || Ok(()), general)
    }

    /// Requires `object[key]` to take no more than reading tables.
    pub(super) fn look_up(&self, object: Value, key: Value) -> Step<Value> {
        let (status, found) = self.help(runtime::LOOK_UP, (object, key))?;
        self.require(self.eq(status, 0)).map(|()| found)
    }

    /// The same, or no more than that and a call of its handler.
    pub(super) fn look_up_or_call(&self, object: Value, key: Value) -> Step<Value> {
        let (status, found) = self.help(runtime::LOOK_UP, (object, key))?;
        self.require(self.le(0, status))?;
        let call = || {
            let args = Values::Known(vec![object, key]);
            Ok(self
                .invoke(found, &args, Callee::Handler, Results::Padded(1))?
                .1[0])
        };
        self.if_else(self.eq(status, 0), || Ok(found), call)
    }

    /// As `look_up`, for a `table` that has a metatable and lacks `key`, naming neither that nor its class.
    pub(super) fn inherit_from_any(&self, table: Object, key: Value) -> Step<Value> {
        let from_class = || {
            let index = self.constant(self.name_of(Metamethod::Index).value());
            let metatable = self.load(fields::METATABLE, table);
            // A metatable's own metatable has no say, and the cache never follows one.
            self.get_cached(self.get_cached(metatable, index)?, key)
        };
        self.choose(
            Cases::new()
                .case(from_class)
                .case(|| self.look_up(table.value(), key)),
        )
    }

    /// Requires `key` to be that of the first node of the table's hash part, as 0 is in an array that
    /// counts from there. Gives the part, and the node's value, which is not nil.
    pub(super) fn first_node(&self, table: Object, key: Scalar) -> Step<(Object, Value)> {
        self.require(self.eq(key, 0))?;
        let part = self.load(fields::EXT, table);
        let part = self.require_fixed_bits(part, layout::KIND_MASK, Shape::HASH.bits())?;
        self.require(self.ne(self.load_scalar(fields::NODES_USED, part), 0))?;
        self.require(self.eq(self.int(self.load(fields::FIRST_KEY, part))?, 0))?;
        let value = self.load(fields::FIRST_VALUE, part);
        self.require_nil(value, false).map(|()| (part, value))
    }
}
