//! Arithmetic, length and concatenation.

use super::{
    Translator,
    choice::{Cases, Step},
    values::INTEGERS,
};
use crate::{convention, fields, runtime};
use scuttle::ir::{self, BinaryOp, Cond, Op, Type, Value};
use scuttle_lua_heap::{Kind, Metamethod};
use scuttle_lua_syntax::{ArithOp, Reg, UnaryOp};
use scuttle_lua_vm::{arith_event, feedback::Types, unary_event};

impl Translator<'_, '_> {
    pub(super) fn arith(&mut self, op: ArithOp, a: Value, b: Value) -> Step<Value> {
        let (left, right) = (self.operand_types(0, a), self.operand_types(1, b));
        let both = |types| left.intersects(types) && right.intersects(types);
        let keeps_integers = !matches!(op, ArithOp::Div | ArithOp::Pow);
        let on_integers = |t: &mut Translator<'_, '_>| {
            let (a, b) = match op.is_bitwise() {
                true => (t.require_integer(a, left)?, t.require_integer(b, right)?),
                false => (t.require_box(Type::I64, a)?, t.require_box(Type::I64, b)?),
            };
            let result = t.integer_arith(op, a, b)?;
            Ok(t.b.boxed(result))
        };
        // Two integers never get here: the case before takes them or leaves compiled code.
        let on_floats = |t: &mut Translator<'_, '_>| {
            let (a, b) = (t.require_float(a, left)?, t.require_float(b, right)?);
            let result = t.float_arith(op, a, b);
            Ok(t.b.boxed(result))
        };
        let cases = match op.is_bitwise() {
            true => Cases::new().when(both(Types::NUMBER), on_integers),
            false => Cases::new()
                .when(keeps_integers && both(INTEGERS), on_integers)
                .when(
                    both(Types::NUMBER)
                        && (!keeps_integers || (left | right).intersects(Types::FLOAT)),
                    on_floats,
                ),
        };
        let others = (left | right).without(Types::NUMBER);
        self.with_handlers(
            cases,
            others,
            arith_event(op),
            [a, b],
            |_, result| result,
            |t| {
                let op = t.b.i64(op as i64);
                t.operate(runtime::ARITH, &[op, a, b])
            },
        )
    }

    fn integer_arith(&mut self, op: ArithOp, a: Value, b: Value) -> Step<Value> {
        let op = match op {
            ArithOp::Add => BinaryOp::Add,
            ArithOp::Sub => BinaryOp::Sub,
            ArithOp::Mul => BinaryOp::Mul,
            ArithOp::Mod => BinaryOp::FloorMod,
            ArithOp::FloorDiv => BinaryOp::FloorDiv,
            ArithOp::BitAnd => BinaryOp::And,
            ArithOp::BitOr => BinaryOp::Or,
            ArithOp::BitXor => BinaryOp::Xor,
            ArithOp::Shl => return Ok(self.shift(BinaryOp::Shl, BinaryOp::UShr, a, b)),
            ArithOp::Shr => return Ok(self.shift(BinaryOp::UShr, BinaryOp::Shl, a, b)),
            ArithOp::Div | ArithOp::Pow => unreachable!("these work on floats"),
        };
        if op.divides() {
            self.exclude_zero(b)?;
        }
        Ok(self.b.binary(op, a, b))
    }

    /// Leaves the error of dividing by zero to the interpreter.
    pub(super) fn exclude_zero(&mut self, divisor: Value) -> Step<()> {
        let is_zero = self.compare_with(Cond::Eq, divisor, 0);
        self.guard(is_zero, false, super::Why::Finished)
    }

    /// A negative amount shifts the other way, and 64 or more leaves zero.
    fn shift(
        &mut self,
        forward: BinaryOp,
        backward: BinaryOp,
        value: Value,
        amount: Value,
    ) -> Value {
        let opposite = self.b.unary(ir::UnaryOp::Neg, amount);
        let mut result = self.b.i64(0);
        for (op, amount) in [(backward, opposite), (forward, amount)] {
            let (in_range, shifted) = (
                self.compare_with(Cond::ULt, amount, 64),
                self.b.binary(op, value, amount),
            );
            result = self.b.select(in_range, shifted, result);
        }
        result
    }

    fn float_arith(&mut self, op: ArithOp, a: Value, b: Value) -> Value {
        match op {
            ArithOp::Add => self.b.binary(BinaryOp::Add, a, b),
            ArithOp::Sub => self.b.binary(BinaryOp::Sub, a, b),
            ArithOp::Mul => self.b.binary(BinaryOp::Mul, a, b),
            ArithOp::Div => self.b.binary(BinaryOp::Div, a, b),
            ArithOp::FloorDiv => {
                let quotient = self.b.binary(BinaryOp::Div, a, b);
                self.b.unary(ir::UnaryOp::Floor, quotient)
            }
            ArithOp::Mod => self.call(runtime::FLOAT_MOD, &[a, b])[0],
            ArithOp::Pow if self.is_two(b) => self.b.binary(BinaryOp::Mul, a, a),
            ArithOp::Pow => self.call(runtime::POW, &[a, b])[0],
            _ => unreachable!("bitwise operators work on integers"),
        }
    }

    /// Lua defines a square as a product.
    fn is_two(&self, float: Value) -> bool {
        let function = &*self.b.function;
        let converted = function
            .producer(float)
            .filter(|data| matches!(data.op, Op::Convert(ir::Conversion::IntToFloat, _)));
        function.as_const(float) == Some(ir::Const::f64(2.0))
            || converted.is_some_and(|data| function.as_int(data.args[0]) == Some(2))
    }

    pub(super) fn unary(&mut self, op: UnaryOp, a: Value) -> Step<Value> {
        let Some(event) = unary_event(op) else {
            let is_truthy = self.is_truthy(a);
            let result = self.not(is_truthy);
            return Ok(self.b.boxed(result));
        };
        let types = self.operand_types(0, a);
        let apply = |t: &mut Translator<'_, '_>, op, operand| {
            let result = t.b.unary(op, operand);
            t.b.boxed(result)
        };
        let negate = |ty| {
            move |t: &mut Translator<'_, '_>| {
                t.require_box(ty, a).map(|a| apply(t, ir::UnaryOp::Neg, a))
            }
        };
        let (cases, others) = match op {
            UnaryOp::Neg => {
                let integers = Cases::new().when(types.intersects(INTEGERS), negate(Type::I64));
                (
                    integers.when(types.intersects(Types::FLOAT), negate(Type::F64)),
                    types.without(Types::NUMBER),
                )
            }
            UnaryOp::BitNot => {
                let complement = |t: &mut Translator<'_, '_>| {
                    t.require_integer(a, types)
                        .map(|a| apply(t, ir::UnaryOp::Not, a))
                };
                (
                    Cases::new().when(types.intersects(Types::NUMBER), complement),
                    types.without(Types::NUMBER),
                )
            }
            _ => self.length_cases(a, types),
        };
        self.with_handlers(
            cases,
            others,
            event,
            [a, a],
            |_, result| result,
            |t| {
                let op = t.b.i64(op as i64);
                t.operate(runtime::UNARY, &[op, a])
            },
        )
    }

    /// The cases of `#` that call nothing, and the types that they leave.
    fn length_cases<'c>(&mut self, a: Value, types: Types) -> (Cases<'c, Value>, Types) {
        let site = self.site();
        let is_raw = |entry: &scuttle_lua_vm::feedback::Entry| {
            entry.receiver.is_table()
                && !entry.receiver.is_weak()
                && entry.meta.is_none_or(|meta| meta.handler.is_nil())
        };
        let count = move |t: &mut Translator<'_, '_>| {
            let array = t.b.load(fields::ARRAY, a);
            let count = t.b.load(fields::COUNT, array);
            t.b.boxed(count)
        };
        let mut cases = Cases::new()
            .when(types.intersects(Types::STRING), move |t| t.string_length(a))
            .when(types.intersects(Types::TABLE), move |t| {
                t.require_plain_table(a).map(|()| count(t))
            });
        for entry in site.entries.iter().copied().filter(is_raw) {
            cases = cases.case(move |t| {
                t.require_object(a)?;
                t.require_shape(a, entry.receiver)?;
                t.require_no_handler(a, entry, Metamethod::Len)?;
                Ok(count(t))
            });
        }
        let all_raw = self.speculates() && !site.is_megamorphic && site.entries.iter().all(is_raw);
        (
            cases,
            types.without(if all_raw {
                Types::STRING | Types::TABLE
            } else {
                Types::STRING
            }),
        )
    }

    pub(super) fn string_length(&mut self, string: Value) -> Step<Value> {
        self.require_kind(string, Kind::String)?;
        let length = self.b.value(Op::Length, &[string]);
        Ok(self.b.boxed(length))
    }

    pub(super) fn concat(&mut self, first: Reg, count: u8) -> Step<Value> {
        let seen = self
            .site()
            .parts
            .iter()
            .fold(Types::NONE, |all, &part| all | part);
        if seen.is_empty() && self.speculates() {
            return self.miss();
        }
        convention::store_transfer(
            &mut self.b,
            0,
            &self.registers[first.index()..][..count.into()],
        );
        let count = self.b.i64(count.into());
        if !self.speculates() || !seen.is_only(Types::STRING | Types::NUMBER) {
            return Ok(self.operate(runtime::CONCAT, &[count]));
        }
        self.count_garbage(super::garbage::STRING_BYTES);
        let joined = self.call(runtime::JOIN, &[count])[0];
        self.require_object(joined).map(|()| joined)
    }
}
