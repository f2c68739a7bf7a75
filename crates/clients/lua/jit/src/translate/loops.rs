//! The ops of `for` loops.

use super::{
    Results, Translator, Why,
    choice::{Cases, Step},
    values::INTEGERS,
};
use crate::{compilation::Callee, convention, runtime};
use scuttle::ir::{BinaryOp, Cond, Type, UnaryOp, Value};
use scuttle_lua_heap::Kind;
use scuttle_lua_syntax::{Reg, Target};
use scuttle_lua_vm::{
    Intrinsic,
    feedback::{self, Access, Types},
};

impl Translator<'_, '_> {
    pub(super) fn for_prep(&mut self, base: Reg, exit: Target) -> Step<()> {
        let [start, limit, step] = [0, 1, 2].map(|offset| self.get(base.plus(offset)));
        let (counters, limits) = (
            self.seen.operands[0],
            self.types(limit, self.seen.operands[1]),
        );
        if counters.is_empty() {
            return self.miss();
        }
        let on_integers = |t: &mut Translator<'_, '_>| {
            let (first, by) = (
                t.require_box(Type::I64, start)?,
                t.require_box(Type::I64, step)?,
            );
            t.exclude_zero(by)?;
            let rises = t.rises(by);
            let last = t.integer_limit(limit, limits, rises)?;
            let runs = t.in_order(rises, first, last);
            Ok(vec![runs, start, t.b.boxed(last), step])
        };
        let on_floats = |t: &mut Translator<'_, '_>| {
            let (is_integer, steps_by_integer) =
                (t.b.is_box(Type::I64, start), t.b.is_box(Type::I64, step));
            let counts = t.b.binary(BinaryOp::And, is_integer, steps_by_integer);
            t.require_that(counts, false)?;
            let first = t.require_float(start, t.types(start, counters))?;
            let (last, by) = (
                t.require_float(limit, limits)?,
                t.require_float(step, t.types(step, counters))?,
            );
            // The interpreter has the rules for a step of zero and for NaN.
            let (zero, size) = (t.b.f64(0.0), t.b.unary(UnaryOp::Abs, by));
            for is_ordinary in [
                t.b.compare(Cond::Lt, zero, size),
                t.b.compare(Cond::Eq, first, first),
                t.b.compare(Cond::Eq, last, last),
            ] {
                t.guard(is_ordinary, true, Why::Finished)?;
            }
            let rises = t.rises(by);
            let runs = t.in_order(rises, first, last);
            Ok([
                vec![runs],
                [first, last, by].map(|float| t.b.boxed(float)).to_vec(),
            ]
            .concat())
        };
        let cases = Cases::new()
            .when(counters.intersects(INTEGERS), on_integers)
            .when(counters.intersects(Types::FLOAT), on_floats);
        let prepared = self.choose(cases.when(!self.speculates(), |t| t.leave(Why::Finished)))?;
        self.branch(prepared[0], false, |t| t.go_to(exit.pc()))?;
        self.registers[base.index()..][..4].copy_from_slice(&[
            prepared[1],
            prepared[2],
            prepared[3],
            prepared[1],
        ]);
        Ok(())
    }

    fn rises(&mut self, step: Value) -> Value {
        if let Some(step) = self.b.function.as_int(step) {
            return self.b.bool(step > 0);
        }
        let zero = self.b.function.default_of(self.b.function.ty(step));
        let zero = self.b.constant(zero);
        self.b.compare(Cond::Lt, zero, step)
    }

    /// Whether `from` has not passed `to` in the loop's direction.
    fn in_order(&mut self, rises: Value, from: Value, to: Value) -> Value {
        let (up, down) = (
            self.b.compare(Cond::Le, from, to),
            self.b.compare(Cond::Le, to, from),
        );
        self.b.select(rises, up, down)
    }

    fn integer_limit(&mut self, limit: Value, types: Types, rises: Value) -> Step<Value> {
        let from_float = |t: &mut Translator<'_, '_>| {
            let float = t.require_box(Type::F64, limit)?;
            let (below, above) = (
                t.b.unary(UnaryOp::Floor, float),
                t.b.unary(UnaryOp::Ceil, float),
            );
            let whole = t.b.select(rises, below, above);
            // Saturating is right only on the far side, as with `math.huge`; NaN is on neither.
            let (low, high) = (t.b.f64(i64::MIN as f64), t.b.f64(i64::MAX as f64));
            let (above_all, below_all) = (
                t.b.compare(Cond::Le, low, whole),
                t.b.compare(Cond::Lt, whole, high),
            );
            let is_reachable = t.b.select(rises, above_all, below_all);
            t.guard(is_reachable, true, Why::Finished)?;
            Ok(t.b.convert(scuttle::ir::Conversion::FloatToInt, Type::I64, whole))
        };
        let integer = Cases::new().when(types.intersects(INTEGERS), |t| {
            t.require_box(Type::I64, limit)
        });
        self.choose(integer.when(types.intersects(Types::FLOAT), from_float))
    }

    pub(super) fn for_loop(&mut self, base: Reg, header: Target) -> Step<()> {
        let [index, limit, step] = [0, 1, 2].map(|offset| self.get(base.plus(offset)));
        // The three are all integers or all floats.
        let is_integer = self.b.is_box(Type::I64, step);
        let on_integers = |t: &mut Translator<'_, '_>| {
            let [index, limit, step] =
                [index, limit, step].map(|value| t.b.unbox(Type::I64, value));
            let next = t.b.binary(BinaryOp::Add, index, step);
            Ok(vec![
                t.has_room_to_step(index, limit, step),
                t.b.boxed(next),
            ])
        };
        let on_floats = |t: &mut Translator<'_, '_>| {
            let [index, limit, step] =
                [index, limit, step].map(|value| t.b.unbox(Type::F64, value));
            let (next, rises) = (t.b.binary(BinaryOp::Add, index, step), t.rises(step));
            Ok(vec![t.in_order(rises, next, limit), t.b.boxed(next)])
        };
        let stepped = self.if_else(is_integer, on_integers, on_floats)?;
        self.fork(stepped[0], true, self.branch_counts(), |t| {
            t.registers[base.index()] = stepped[1];
            t.registers[base.index() + 3] = stepped[1];
            t.go_to(header.pc())
        })
    }

    /// Whether another step stays within `limit`, which `index` has not passed, without overflowing.
    fn has_room_to_step(&mut self, index: Value, limit: Value, step: Value) -> Value {
        match self.b.function.as_int(step) {
            Some(1) => self.b.compare(Cond::Lt, index, limit),
            Some(-1) => self.b.compare(Cond::Lt, limit, index),
            _ => {
                let (up, down) = (
                    self.b.binary(BinaryOp::Sub, limit, index),
                    self.b.binary(BinaryOp::Sub, index, limit),
                );
                let (rises, stride) = (self.rises(step), self.b.unary(UnaryOp::Abs, step));
                let distance = self.b.select(rises, up, down);
                self.b.compare(Cond::ULe, stride, distance)
            }
        }
    }

    pub(super) fn for_in_prep(&mut self, base: Reg) -> Step<()> {
        self.close_nothing(base.plus(3))?;
        self.assign(base.plus(4), |t| Ok(t.integer(0)))
    }

    pub(super) fn for_in_call(&mut self, base: Reg, count: u8) -> Step<()> {
        let [iterator, state, control, _, cursor] =
            [0, 1, 2, 3, 4].map(|offset| self.get(base.plus(offset)));
        let targets = self.site().targets;
        if targets.types.is_empty() && self.speculates() {
            return self.miss();
        }
        let count = usize::from(count);
        let pad = move |t: &mut Translator<'_, '_>, mut values: Vec<Value>| {
            values.resize(1 + count, t.nil);
            values
        };
        let walks_tables = self.speculates() && self.seen.operands[0].is_only(Types::TABLE);
        let mut cases = Cases::new();
        let mut needs_call = targets.is_megamorphic
            || !targets.types.is_only(Types::NATIVE_FUNCTION)
            || !walks_tables;
        for target in targets.seen.into_iter().filter(|_| walks_tables) {
            let feedback::Target::Native(function) = target else {
                continue;
            };
            let is_next = match Intrinsic::of(function) {
                Some(Intrinsic::Next) => true,
                Some(Intrinsic::IpairsIterator)
                    if !self.seen.access.intersects(Access::HAD_METATABLE) =>
                {
                    false
                }
                _ => {
                    needs_call = true;
                    continue;
                }
            };
            cases = cases.case(move |t| {
                t.require_same(iterator, function)?;
                let found = if is_next {
                    t.next_entry(state, control, cursor)
                } else {
                    t.next_element(state, control, cursor)
                }?;
                Ok(pad(t, found))
            });
        }
        let found = self.choose(cases.when(needs_call, |t| {
            Ok([
                vec![cursor],
                t.invoke(
                    iterator,
                    &[state, control],
                    Callee::Operand,
                    Results::Padded(count),
                ),
            ]
            .concat())
        }))?;
        self.registers[base.index() + 4..][..found.len()].copy_from_slice(&found);
        Ok(())
    }

    /// The cursor, the key and the value that `next` finds.
    fn next_entry(&mut self, table: Value, key: Value, cursor: Value) -> Step<Vec<Value>> {
        self.require_kind(table, Kind::Table)?;
        let in_array = |t: &mut Translator<'_, '_>| {
            // In the array part the cursor is the last key, unless the loop was started at some key.
            let last = t.b.unbox(Type::I64, cursor);
            let (has_started, is_first) = (t.compare_with(Cond::Ne, last, 0), t.is_nil(key));
            let is_valid = t.b.binary(BinaryOp::Or, has_started, is_first);
            t.require(is_valid)?;
            let next = t.plus(last, 1);
            let value = t.raw_element(table, next, Access::NONE)?;
            t.require_nil(value, false)?;
            let next = t.b.boxed(next);
            Ok(vec![next, next, value])
        };
        self.choose(
            Cases::new()
                .when(self.seen.access.intersects(Access::ARRAY_HIT), in_array)
                .case(|t| {
                    let found = t.call(runtime::NEXT, &[table, cursor, key]);
                    let is_lost = t.compare_with(Cond::Lt, found[0], 0);
                    t.presume(is_lost, false)?;
                    Ok(vec![
                        t.b.boxed(found[0]),
                        found[1],
                        convention::load_transfer(&mut t.b, 0..1)[0],
                    ])
                }),
        )
    }

    /// The same for the iterator of `ipairs`.
    fn next_element(&mut self, table: Value, key: Value, cursor: Value) -> Step<Vec<Value>> {
        self.require_plain_table(table)?;
        let last = self.require_box(Type::I64, key)?;
        let next = self.plus(last, 1);
        let value = self.raw_element(table, next, self.seen.access | Access::BEYOND_COUNT)?;
        let has_ended = self.is_nil(value);
        self.if_else(
            has_ended,
            |t| Ok(vec![cursor, t.nil, t.nil]),
            |t| Ok(vec![cursor, t.b.boxed(next), value]),
        )
    }

    pub(super) fn for_in_test(&mut self, base: Reg, exit: Target) -> Step<()> {
        let first = self.get(base.plus(5));
        let has_ended = self.is_nil(first);
        self.fork(has_ended, true, self.branch_counts(), |t| {
            t.go_to(exit.pc())
        })?;
        self.assign(base.plus(2), |_| Ok(first))
    }
}
