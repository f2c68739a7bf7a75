//! Constants, and telling and requiring the types of values.

use super::{
    Translator,
    choice::{Cases, Step},
    frame::Why,
};
use scuttle::ir::{BinaryOp, Cond, Const, Conversion, Edge, Op, Type, UnaryOp, Value};
use scuttle_lua_heap::{self as heap, Kind, Shape, Str, layout};
use scuttle_lua_syntax as syntax;
use scuttle_lua_vm::feedback::Types;

pub const INTEGERS: Types = Types::INTEGER.union(Types::WIDE_INTEGER);
pub const FALSY: Types = Types::NIL.union(Types::FALSE);
pub const OBJECTS: Types = Types::STRING
    .union(Types::TABLE)
    .union(Types::FUNCTION)
    .union(Types::OTHER);
pub const ANY: Types = OBJECTS
    .union(Types::NUMBER)
    .union(Types::BOOLEAN)
    .union(Types::NIL);

/// 2^63, the first float above every integer.
const INTEGER_LIMIT: f64 = 9_223_372_036_854_775_808.0;
/// Integers up to this size convert to floats exactly.
const EXACT_LIMIT: i64 = 1 << 53;

impl Translator<'_, '_> {
    pub(super) fn constant(&mut self, value: heap::Value) -> Value {
        let unboxed = if let Some(integer) = value.as_integer() {
            self.b.i64(integer)
        } else if let Some(float) = value.as_float() {
            self.b.f64(float)
        } else if let Some(truth) = value.as_boolean() {
            self.b.bool(truth)
        } else if value.is_nil() {
            return self.nil;
        } else {
            let object = self.cx.object(value);
            return self.b.constant(Const::Heap(object));
        };
        self.b.boxed(unboxed)
    }

    pub(super) fn literal(&mut self, constant: impl Into<syntax::Const>) -> Value {
        self.constant(self.prototype.constant(constant))
    }

    pub(super) fn key(&self, key: syntax::Const) -> Str {
        self.prototype
            .constant(key)
            .as_string()
            .expect("constant keys are strings")
    }

    pub(super) fn integer(&mut self, integer: i64) -> Value {
        let integer = self.b.i64(integer);
        self.b.boxed(integer)
    }

    /// The object that `value` is, if it is a constant one.
    pub(super) fn known_object(&self, value: Value) -> Option<heap::Value> {
        match self.b.function.as_const(value)? {
            Const::Heap(object) => Some(self.cx.constants.value(object)),
            _ => None,
        }
    }

    pub(super) fn known_integer(&self, value: Value) -> Option<i64> {
        self.b.function.as_int(self.b.function.boxed(value)?)
    }

    /// The types to expect of `value`: those that its definition shows, or else those `seen`.
    pub(super) fn types(&self, value: Value, seen: Types) -> Types {
        match self
            .b
            .function
            .boxed(value)
            .map(|inner| self.b.function.ty(inner))
        {
            Some(Type::I64) => Types::INTEGER,
            Some(Type::F64) => Types::FLOAT,
            Some(_) => Types::BOOLEAN,
            None if value == self.nil => Types::NIL,
            None => self.known_object(value).map_or(seen, Types::of),
        }
    }

    /// The types to expect of the current op's operand with this index.
    pub(super) fn operand_types(&self, index: usize, value: Value) -> Types {
        self.types(
            value,
            if self.speculates() {
                self.seen.operands[index]
            } else {
                ANY
            },
        )
    }

    /// What `if_true` or `if_false` gives. Their requirements are those of the current case.
    pub(super) fn if_else<T: super::choice::Carried>(
        &mut self,
        condition: Value,
        if_true: impl FnOnce(&mut Translator<'_, '_>) -> Step<T>,
        if_false: impl FnOnce(&mut Translator<'_, '_>) -> Step<T>,
    ) -> Step<T> {
        if let Some(truth) = self.truth_of(condition) {
            return if truth { if_true(self) } else { if_false(self) };
        }
        let blocks = [(); 2].map(|()| self.b.function.add_block());
        self.b.branch(
            condition,
            scuttle::ir::Edge::new(blocks[0], []),
            scuttle::ir::Edge::new(blocks[1], []),
        );
        self.b.block = blocks[0];
        let first = if_true(self).map(|result| (self.b.block, result));
        self.b.block = blocks[1];
        let second = if_false(self).map(|result| (self.b.block, result));
        self.join([first, second].into_iter().flatten().collect())
    }

    pub(super) fn is_nil(&mut self, value: Value) -> Value {
        match self.types(value, ANY) {
            ANY => self.b.same(value, self.nil),
            known => self.b.bool(known == Types::NIL),
        }
    }

    pub(super) fn is_truthy(&mut self, value: Value) -> Value {
        match self.types(value, ANY) {
            Types::BOOLEAN => self.b.unbox(Type::Bool, value),
            ANY => {
                let no = self.constant(heap::Value::FALSE);
                let (is_nil, is_false) = (self.b.same(value, self.nil), self.b.same(value, no));
                let is_falsy = self.b.binary(BinaryOp::Or, is_nil, is_false);
                self.not(is_falsy)
            }
            known => self.b.bool(known != Types::NIL),
        }
    }

    pub(super) fn require_nil(&mut self, value: Value, expect: bool) -> Step<()> {
        let is_nil = self.is_nil(value);
        self.require_that(is_nil, expect)
    }

    /// Requires `value` not to be nil, where possible by the test that its users will make anyway.
    pub(super) fn require_present(&mut self, value: Value, seen: Types) -> Step<()> {
        if !self.speculates() {
            self.require_nil(value, false)
        } else if seen.is_only(INTEGERS) {
            self.require_box(Type::I64, value).map(drop)
        } else if seen.is_only(Types::FLOAT) {
            self.require_box(Type::F64, value).map(drop)
        } else if seen.is_only(OBJECTS) {
            self.require_object(value)
        } else {
            self.require_nil(value, false)
        }
    }

    /// Requires `value` to be `expected`, which is not a number, and gives it as a constant.
    pub(super) fn require_same(&mut self, value: Value, expected: heap::Value) -> Step<Value> {
        let expected = self.constant(expected);
        let is_same = match self.b.function.as_const(value) {
            Some(_) => self.b.bool(value == expected),
            None => self.b.same(value, expected),
        };
        self.require(is_same).map(|()| expected)
    }

    pub(super) fn require_box(&mut self, ty: Type, value: Value) -> Step<Value> {
        let is_box = self.b.is_box(ty, value);
        self.require(is_box)?;
        Ok(self.b.unbox(ty, value))
    }

    pub(super) fn require_object(&mut self, value: Value) -> Step<()> {
        let is_object = self.b.is_object(value);
        self.require(is_object)
    }

    /// Whether the bits of `object`'s shape under `mask` are `bits`.
    pub(super) fn shape_matches(&mut self, object: Value, mask: u32, bits: u32) -> Value {
        // Only tables change their shape, and never their kind.
        let stable = mask == layout::KIND_MASK || bits & layout::KIND_MASK != Kind::Table as u32;
        if let Some(shape) = self
            .known_object(object)
            .and_then(heap::Value::shape)
            .filter(|_| stable)
        {
            return self.b.bool(shape.bits() & mask == bits);
        }
        let mut shape = self.b.value(Op::ShapeOf { stable }, &[object]);
        let [mask_value, bits] =
            [mask, bits].map(|word| self.b.constant(Const::int(Type::I32, word.into())));
        if mask != u32::MAX {
            shape = self.b.binary(BinaryOp::And, shape, mask_value);
        }
        self.b.compare(Cond::Eq, shape, bits)
    }

    fn require_shape_bits(&mut self, value: Value, mask: u32, bits: u32) -> Step<()> {
        self.require_object(value)?;
        let matches = self.shape_matches(value, mask, bits);
        self.require(matches)
    }

    /// Requires `object`, which is known to be one, to have `shape`.
    pub(super) fn require_shape(&mut self, object: Value, shape: Shape) -> Step<()> {
        let shape = self.cx.shape(shape);
        let matches = self.shape_matches(object, u32::MAX, shape.0);
        self.require(matches)
    }

    pub(super) fn require_kind(&mut self, value: Value, kind: Kind) -> Step<()> {
        self.require_shape_bits(value, layout::KIND_MASK, kind as u32)
    }

    /// Requires a table without a metatable.
    pub(super) fn require_plain_table(&mut self, value: Value) -> Step<()> {
        self.require_shape_bits(
            value,
            layout::KIND_MASK | layout::HAS_METATABLE,
            Kind::Table as u32,
        )
    }

    /// Requires a number of one of `types`, and gives it as a float.
    pub(super) fn require_float(&mut self, value: Value, types: Types) -> Step<Value> {
        self.float_by(value, types, |_, _| Ok(()))
    }

    /// The same, presuming that the conversion of an integer loses nothing.
    pub(super) fn require_exact_float(&mut self, value: Value, types: Types) -> Step<Value> {
        self.float_by(value, types, |t, integer| {
            let (bias, span) = (t.b.i64(EXACT_LIMIT), t.b.i64(2 * EXACT_LIMIT));
            let biased = t.b.binary(BinaryOp::Add, integer, bias);
            let is_exact = t.b.compare(Cond::ULe, biased, span);
            t.require(is_exact)
        })
    }

    fn float_by(
        &mut self,
        value: Value,
        types: Types,
        check: fn(&mut Translator<'_, '_>, Value) -> Step<()>,
    ) -> Step<Value> {
        let from_integer = |t: &mut Translator<'_, '_>| {
            let integer = t.require_box(Type::I64, value)?;
            check(t, integer)?;
            Ok(t.b.convert(Conversion::IntToFloat, Type::F64, integer))
        };
        let float = Cases::new().when(types.intersects(Types::FLOAT), |t| {
            t.require_box(Type::F64, value)
        });
        self.choose(float.when(types.intersects(INTEGERS), from_integer))
    }

    /// Requires an integer or, if floats are among `types`, a float that has an integer's value.
    pub(super) fn require_integer(&mut self, value: Value, types: Types) -> Step<Value> {
        let from_float = |t: &mut Translator<'_, '_>| {
            let float = t.require_box(Type::F64, value)?;
            let whole = t.b.unary(UnaryOp::Floor, float);
            let is_whole = t.b.compare(Cond::Eq, whole, float);
            t.require(is_whole)?;
            t.require_whole_to_fit(float)
        };
        let integer = Cases::new().when(types.intersects(INTEGERS), |t| {
            t.require_box(Type::I64, value)
        });
        self.choose(integer.when(types.intersects(Types::FLOAT), from_float))
    }

    /// Requires a float without a fraction to be well within the integers, and converts it.
    pub(super) fn require_whole_to_fit(&mut self, whole: Value) -> Step<Value> {
        let (size, limit) = (self.b.unary(UnaryOp::Abs, whole), self.b.f64(INTEGER_LIMIT));
        let fits = self.b.compare(Cond::Lt, size, limit);
        self.require(fits)?;
        Ok(self.b.convert(Conversion::FloatToInt, Type::I64, whole))
    }

    /// `value` plus a constant.
    pub(super) fn plus(&mut self, value: Value, constant: i64) -> Value {
        let constant = self.b.i64(constant);
        self.b.binary(BinaryOp::Add, value, constant)
    }

    /// Compares `value` with a constant.
    pub(super) fn compare_with(&mut self, cond: Cond, value: Value, constant: i64) -> Value {
        let constant = self.b.i64(constant);
        self.b.compare(cond, value, constant)
    }

    /// Goes on if a helper answers that it has made its store, and otherwise leaves compiled code.
    /// A guard would not do: one may fail needlessly, and the store would then be repeated.
    pub(super) fn presume_stored(&mut self, answer: Value) {
        let is_refused = self.compare_with(Cond::Eq, answer, 0);
        let [refused, stored] = [(); 2].map(|()| self.b.function.add_block());
        self.b.branch(
            is_refused,
            Edge::new(refused, []).with_weight(0),
            Edge::new(stored, []),
        );
        self.b.block = refused;
        _ = self.leave::<()>(Why::Presumption);
        self.b.block = stored;
        self.effect();
    }
}
