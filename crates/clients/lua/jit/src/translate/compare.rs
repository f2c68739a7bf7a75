//! Tests and comparisons.

use super::{
    Translator,
    choice::{Cases, Step},
    values::{FALSY, INTEGERS, OBJECTS},
};
use crate::{fields, runtime};
use scuttle::ir::{Cond, Type, Value};
use scuttle_lua_heap::{Kind, Metamethod, Shape};
use scuttle_lua_syntax::{Comparison, Condition, Target};
use scuttle_lua_vm::{comparison_event, feedback::Types};

/// What equals only itself, whatever metatables say.
const UNIQUE: Types = Types::NIL
    .union(Types::BOOLEAN)
    .union(Types::SHORT_STRING)
    .union(Types::FUNCTION);

impl Translator<'_, '_> {
    pub(super) fn test(&mut self, value: Value, jump_if: bool, target: Target) -> Step<()> {
        let types = self.operand_types(0, value);
        if types.is_empty() {
            return self.miss();
        }
        let go = |t: &mut Self| t.go_to(target.pc());
        if !types.is_only(OBJECTS | FALSY) || !types.intersects(OBJECTS) {
            let is_truthy = self.is_truthy(value);
            return self.branch(is_truthy, jump_if, go);
        }
        // Whoever uses the object will ask just this.
        let is_object = self.b.is_object(value);
        let exclude_others = |t: &mut Self| {
            let is_truthy = t.is_truthy(value);
            t.require_that(is_truthy, false)
        };
        if jump_if {
            self.branch(is_object, true, go)?;
            exclude_others(self)
        } else {
            self.branch(is_object, false, |t| exclude_others(t).and_then(|()| go(t)))
        }
    }

    pub(super) fn compare(
        &mut self,
        condition: Condition,
        a: Value,
        b: Value,
        target: Target,
    ) -> Step<()> {
        if self.speculates() && self.seen.operands[0].is_empty() && self.branch_counts() == (0, 0) {
            return self.miss();
        }
        let comparison = condition.comparison();
        let types = [self.operand_types(0, a), self.operand_types(1, b)];
        let (cases, others) = match comparison {
            Comparison::Eq => self.equality_cases([a, b], types),
            Comparison::Lt => order_cases(Cond::Lt, [a, b], types),
            Comparison::Le => order_cases(Cond::Le, [a, b], types),
        };
        let holds = self.with_handlers(
            cases,
            others,
            comparison_event(comparison),
            [a, b],
            |t, result| t.is_truthy(result),
            |t| {
                let comparison = t.b.i64(comparison as i64);
                t.operate(runtime::COMPARE, &[comparison, a, b])
            },
        )?;
        self.branch(holds, condition.jump_if(), |t| t.go_to(target.pc()))
    }

    /// The cases of `==` that call no metamethod, and the types that they leave.
    fn equality_cases<'c>(
        &mut self,
        operands: [Value; 2],
        types: [Types; 2],
    ) -> (Cases<'c, Value>, Types) {
        // Equality is symmetric, so it is decided by whichever operand is simpler.
        let is_known = |index: usize| self.types(operands[index], Types::NONE).is_only(UNIQUE);
        let by_right = is_known(1) || (!is_known(0) && types[1].is_only(UNIQUE));
        let (subject, other) = if by_right { (1, 0) } else { (0, 1) };
        let ([a, b], kinds, other_kinds) = (
            [operands[subject], operands[other]],
            types[subject],
            types[other],
        );

        let site = self.site();
        let has_run_handlers = site
            .entries
            .iter()
            .any(|entry| entry.meta.is_some_and(|meta| !meta.handler.is_nil()));
        let tables_are_raw =
            !other_kinds.intersects(Types::TABLE) || (self.speculates() && !has_run_handlers);
        let same = move |t: &mut Translator<'_, '_>| t.b.same(a, b);
        let raw = move |t: &mut Translator<'_, '_>| t.raw_equal(a, b);
        let is_mixed = kinds.intersects(Types::NUMBER) && !other_kinds.is_only(Types::NUMBER);
        let is_wide = (kinds | other_kinds).intersects(Types::WIDE_INTEGER)
            && (kinds | other_kinds).intersects(Types::FLOAT);
        let cases = number_cases(Cond::Eq, operands, types)
            .when(kinds.intersects(Types::NIL), move |t| {
                t.require_nil(a, true).map(|()| t.is_nil(b))
            })
            .when(kinds.intersects(Types::BOOLEAN), move |t| {
                t.require_box(Type::Bool, a).map(|_| same(t))
            })
            .when(kinds.intersects(Types::SHORT_STRING), move |t| {
                t.require_object(a)?;
                t.require_shape(a, Shape::SHORT_STRING).map(|()| same(t))
            })
            .when(kinds.intersects(Types::TABLE) && tables_are_raw, move |t| {
                t.tables_equal(a, b)
            })
            .when(kinds.intersects(Types::CLOSURE), move |t| {
                t.require_kind(a, Kind::Closure).map(|()| same(t))
            })
            .when(kinds.intersects(Types::NATIVE_FUNCTION), move |t| {
                t.require_kind(a, Kind::NativeFunction).map(|()| same(t))
            })
            .when(kinds.intersects(Types::LONG_STRING), move |t| {
                t.require_kind(a, Kind::String).map(|()| raw(t))
            })
            .when(is_mixed || is_wide, move |t| {
                let is_object = t.b.is_object(a);
                t.require_that(is_object, false).map(|()| raw(t))
            });
        let left = kinds.without(UNIQUE | Types::NUMBER | Types::STRING);
        (
            cases,
            if tables_are_raw {
                left.without(Types::TABLE)
            } else {
                left
            },
        )
    }

    pub(super) fn raw_equal(&mut self, a: Value, b: Value) -> Value {
        let answer = self.call(runtime::RAW_EQUAL, &[a, b])[0];
        self.compare_with(Cond::Ne, answer, 0)
    }

    /// Requires `a` to be a table that `__eq` does not compare with `b`.
    fn tables_equal(&mut self, a: Value, b: Value) -> Step<Value> {
        self.require_kind(a, Kind::Table)?;
        let is_same = self.b.same(a, b);
        if let Some(assumption) = self
            .cx
            .vm
            .heap
            .assume_no_eq_key()
            .filter(|_| !self.cx.is_final)
        {
            self.cx.assume(assumption);
            return Ok(is_same);
        }
        let exclude_handlers = |t: &mut Translator<'_, '_>| {
            let is_table = Cases::new()
                .case(|t| t.require_kind(b, Kind::Table).map(|()| t.b.bool(true)))
                .case(|t| Ok(t.b.bool(false)));
            let is_table = t.choose(is_table)?;
            t.if_else(
                is_table,
                |t| {
                    [a, b]
                        .into_iter()
                        .try_for_each(|table| t.require_no_eq(table))
                },
                |_| Ok(()),
            )
        };
        self.if_else(is_same, |_| Ok(()), exclude_handlers)
            .map(|()| is_same)
    }

    fn require_no_eq(&mut self, table: Value) -> Step<()> {
        let metatable = self.b.load(fields::METATABLE, table);
        let has_none = self.is_nil(metatable);
        self.if_else(
            has_none,
            |_| Ok(()),
            |t| t.require_absent(metatable, Metamethod::Eq),
        )
    }
}

fn number_cases<'c>(cond: Cond, [a, b]: [Value; 2], [left, right]: [Types; 2]) -> Cases<'c, Value> {
    let both = |types| left.intersects(types) && right.intersects(types);
    Cases::new()
        .when(both(INTEGERS), move |t| {
            let (a, b) = (t.require_box(Type::I64, a)?, t.require_box(Type::I64, b)?);
            Ok(t.b.compare(cond, a, b))
        })
        .when(
            both(Types::NUMBER) && (left | right).intersects(Types::FLOAT),
            move |t| {
                let (a, b) = (
                    t.require_exact_float(a, left)?,
                    t.require_exact_float(b, right)?,
                );
                Ok(t.b.compare(cond, a, b))
            },
        )
}

/// The cases of `<` and `<=` that call no metamethod, and the types that they leave.
fn order_cases<'c>(cond: Cond, [a, b]: [Value; 2], types: [Types; 2]) -> (Cases<'c, Value>, Types) {
    let cases = number_cases(cond, [a, b], types).when(
        types.iter().all(|it| it.intersects(Types::STRING)),
        move |t| {
            t.require_kind(a, Kind::String)?;
            t.require_kind(b, Kind::String)?;
            let order = t.call(runtime::ORDER_STRINGS, &[a, b])[0];
            Ok(t.compare_with(cond, order, 0))
        },
    );
    let all = types[0] | types[1];
    let is_inexact = all.intersects(Types::WIDE_INTEGER) && all.intersects(Types::FLOAT);
    (
        cases,
        if is_inexact {
            all
        } else {
            all.without(Types::NUMBER | Types::STRING)
        },
    )
}
