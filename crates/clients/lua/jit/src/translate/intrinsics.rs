//! Library functions that are written out in place of a call.
//!
//! Each is done only for the arguments that it has usually met; anything else stays a call.

use super::{
    Results, Translator,
    choice::{Cases, Step},
    elements::Element,
    lists::MAX_KNOWN_LIST,
    values::INTEGERS,
};
use crate::{
    fields,
    runtime::{self, Helper},
};
use scuttle::ir::{BinaryOp, Cond, Conversion, Op, Type, UnaryOp, Value};
use scuttle_lua_heap::{self as heap, Kind, Metamethod};
use scuttle_lua_vm::{
    Intrinsic,
    feedback::{Access, Count, Types},
};

impl Translator<'_, '_> {
    /// The results of calling `function`, unless that takes a call.
    pub(super) fn intrinsic(
        &mut self,
        function: heap::Value,
        args: &[Value],
        results: Results,
    ) -> Option<Step<Vec<Value>>> {
        let intrinsic = Intrinsic::of(function)?;
        let types = |index: usize| {
            args.get(index).map_or(Types::NONE, |&arg| {
                self.types(arg, self.seen.operands[index])
            })
        };
        let (first, second) = (types(0), types(1));
        let is_table = first.is_only(Types::TABLE);
        Some(match (intrinsic, args) {
            (Intrinsic::Assert, &[value, ..]) => {
                let holds = self.is_truthy(value);
                self.presume(holds, true).map(|()| args.to_vec())
            }
            (Intrinsic::Select, &[selector, ref rest @ ..]) => Ok(self.select(selector, rest)?),
            (Intrinsic::Pairs | Intrinsic::Ipairs, &[table]) if is_table => {
                let &[iterator] = self.cx.vm.native_upvalues(function) else {
                    return None;
                };
                self.start_iteration(intrinsic, iterator, table)
            }
            (Intrinsic::TableInsert, &[table, value]) if is_table => {
                self.insert(table, value).map(|()| Vec::new())
            }
            (Intrinsic::TableUnpack, &[table]) if is_table => match (results, self.seen.count) {
                (Results::Padded(count), _) => self.unpack(table, Cond::Le, count),
                (_, Count::Always(count)) if count <= MAX_KNOWN_LIST => {
                    self.unpack(table, Cond::Eq, count)
                }
                _ => return None,
            },
            _ => self
                .single_result(intrinsic, args, first, second)?
                .map(|value| vec![value]),
        })
    }

    fn single_result(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Value],
        first: Types,
        second: Types,
    ) -> Option<Step<Value>> {
        let (is_table, is_string) = (first.is_only(Types::TABLE), first.is_only(Types::STRING));
        Some(match (intrinsic, args) {
            (Intrinsic::Type, &[value]) => self.type_name(value, first),
            (Intrinsic::SetMetatable, &[table, metatable]) => {
                self.set_metatable(table, metatable)?
            }
            (Intrinsic::GetMetatable, &[table]) if is_table => self.get_metatable(table),
            (Intrinsic::RawGet, &[table, key]) if is_table => self
                .require_kind(table, Kind::Table)
                .map(|()| self.call(runtime::RAW_GET, &[table, key])[0]),
            (Intrinsic::RawEqual, &[a, b]) => {
                let is_equal = if is_table {
                    self.require_kind(a, Kind::Table)
                        .map(|()| self.b.same(a, b))
                } else {
                    Ok(self.raw_equal(a, b))
                };
                is_equal.map(|it| self.b.boxed(it))
            }
            (Intrinsic::TableRemove, &[table]) if is_table => self
                .array_of(table)
                .and_then(|(array, count)| self.pop(array, count)),
            (Intrinsic::StringLen, &[string]) if is_string => self.string_length(string),
            (Intrinsic::StringByte, &[string]) if is_string => {
                let position = self.integer(1);
                self.byte(string, position)
            }
            (Intrinsic::StringByte, &[string, position])
                if is_string && second.is_only(INTEGERS) =>
            {
                self.byte(string, position)
            }
            (Intrinsic::StringChar, &[code]) if first.is_only(INTEGERS) => {
                self.require_box(Type::I64, code).and_then(|code| {
                    let is_byte = self.compare_with(Cond::ULt, code, 256);
                    self.require(is_byte).map(|()| self.byte_string(code))
                })
            }
            (Intrinsic::StringSub, &[string, from, ref to @ ..])
                if is_string && second.is_only(INTEGERS) && to.len() < 2 =>
            {
                self.substring(string, from, to.first().copied())
            }
            _ if first.is_only(Types::NUMBER) => self.numeric(intrinsic, args, first, second)?,
            _ => return None,
        })
    }

    fn numeric(
        &mut self,
        intrinsic: Intrinsic,
        args: &[Value],
        first: Types,
        second: Types,
    ) -> Option<Step<Value>> {
        let is_uniform = |types| first.is_only(types) && second.is_only(types);
        Some(match (intrinsic, args) {
            (Intrinsic::MathFloor, &[x]) => self.round(UnaryOp::Floor, x, first),
            (Intrinsic::MathCeil, &[x]) => self.round(UnaryOp::Ceil, x, first),
            (Intrinsic::MathAbs, &[x]) => self.by_number_type(first, |t, ty| {
                let x = t.require_box(ty, x)?;
                let size = t.b.unary(UnaryOp::Abs, x);
                Ok(t.b.boxed(size))
            }),
            (Intrinsic::MathSqrt, &[x]) => self.require_float(x, first).map(|x| {
                let root = self.b.unary(UnaryOp::Sqrt, x);
                self.b.boxed(root)
            }),
            (Intrinsic::MathSin, &[x]) => self.float_function(runtime::SIN, &[(x, first)]),
            (Intrinsic::MathCos, &[x]) => self.float_function(runtime::COS, &[(x, first)]),
            (Intrinsic::MathExp, &[x]) => self.float_function(runtime::EXP, &[(x, first)]),
            (Intrinsic::MathLog, &[x]) => self.float_function(runtime::LOG, &[(x, first)]),
            (Intrinsic::MathFmod, &[a, b])
                if first.is_only(Types::FLOAT) && second.is_only(Types::NUMBER) =>
            {
                self.float_function(runtime::FLOAT_REM, &[(a, first), (b, second)])
            }
            (Intrinsic::MathFmod, &[a, b]) if is_uniform(INTEGERS) => self.integer_remainder(a, b),
            (Intrinsic::MathMin | Intrinsic::MathMax, &[start, ref rest @ ..])
                if second.is_only(Types::NUMBER) =>
            {
                let is_min = intrinsic == Intrinsic::MathMin;
                rest.iter().try_fold(start, |best, &next| {
                    self.extreme(is_min, best, next, first | second)
                })
            }
            (Intrinsic::MathType, &[x]) => self.by_number_type(first, |t, ty| {
                t.require_box(ty, x)?;
                Ok(t.text(if ty == Type::I64 { "integer" } else { "float" }))
            }),
            (Intrinsic::MathToInteger, &[x]) if self.seen.result.is_only(INTEGERS) => {
                self.require_integer(x, first).map(|it| self.b.boxed(it))
            }
            (Intrinsic::ToNumber, &[x]) => {
                self.by_number_type(first, |t, ty| t.require_box(ty, x).map(|_| x))
            }
            _ => return None,
        })
    }

    fn by_number_type(
        &mut self,
        types: Types,
        case: impl Fn(&mut Translator<'_, '_>, Type) -> Step<Value>,
    ) -> Step<Value> {
        let integers = Cases::new().when(types.intersects(INTEGERS), |t| case(t, Type::I64));
        self.choose(integers.when(types.intersects(Types::FLOAT), |t| case(t, Type::F64)))
    }

    fn text(&mut self, text: &str) -> Value {
        let text = self.cx.vm.heap.string(text);
        self.constant(text.value())
    }

    fn round(&mut self, op: UnaryOp, x: Value, types: Types) -> Step<Value> {
        self.by_number_type(types, |t, ty| {
            let number = t.require_box(ty, x)?;
            if ty == Type::I64 {
                return Ok(x);
            }
            let whole = t.b.unary(op, number);
            t.require_whole_to_fit(whole)
                .map(|integer| t.b.boxed(integer))
        })
    }

    fn float_function(&mut self, helper: Helper, args: &[(Value, Types)]) -> Step<Value> {
        let args = args
            .iter()
            .map(|&(arg, types)| self.require_float(arg, types))
            .collect::<Step<Vec<_>>>()?;
        let result = self.call(helper, &args)[0];
        Ok(self.b.boxed(result))
    }

    fn integer_remainder(&mut self, a: Value, b: Value) -> Step<Value> {
        let (a, b) = (
            self.require_box(Type::I64, a)?,
            self.require_box(Type::I64, b)?,
        );
        self.exclude_zero(b)?;
        let remainder = self.b.binary(BinaryOp::Rem, a, b);
        Ok(self.b.boxed(remainder))
    }

    /// `next` if it is beyond `best`, and otherwise `best`.
    fn extreme(&mut self, is_min: bool, best: Value, next: Value, types: Types) -> Step<Value> {
        let is_beyond = move |t: &mut Translator<'_, '_>, best, next| {
            if is_min {
                t.b.compare(Cond::Lt, next, best)
            } else {
                t.b.compare(Cond::Lt, best, next)
            }
        };
        let uniform = |ty| {
            move |t: &mut Translator<'_, '_>| {
                let (best, next) = (t.require_box(ty, best)?, t.require_box(ty, next)?);
                let replaces = is_beyond(t, best, next);
                let result = t.b.select(replaces, next, best);
                Ok(t.b.boxed(result))
            }
        };
        let (integers, floats) = (types.intersects(INTEGERS), types.intersects(Types::FLOAT));
        self.choose(
            Cases::new()
                .when(integers, uniform(Type::I64))
                .when(floats, uniform(Type::F64))
                .when(integers && floats, |t| {
                    let (old, new) = (
                        t.require_exact_float(best, t.types(best, types))?,
                        t.require_exact_float(next, t.types(next, types))?,
                    );
                    let replaces = is_beyond(t, old, new);
                    Ok(t.b.select(replaces, next, best))
                }),
        )
    }

    fn type_name(&mut self, value: Value, types: Types) -> Step<Value> {
        type Check = fn(&mut Translator<'_, '_>, Value) -> Step<()>;
        let tests: [(Types, &str, Check); 10] = [
            (Types::TABLE, "table", |t, it| {
                t.require_kind(it, Kind::Table)
            }),
            (Types::STRING, "string", |t, it| {
                t.require_kind(it, Kind::String)
            }),
            (INTEGERS, "number", |t, it| {
                t.require_box(Type::I64, it).map(drop)
            }),
            (Types::FLOAT, "number", |t, it| {
                t.require_box(Type::F64, it).map(drop)
            }),
            (Types::NIL, "nil", |t, it| t.require_nil(it, true)),
            (Types::BOOLEAN, "boolean", |t, it| {
                t.require_box(Type::Bool, it).map(drop)
            }),
            (Types::CLOSURE, "function", |t, it| {
                t.require_kind(it, Kind::Closure)
            }),
            (Types::NATIVE_FUNCTION, "function", |t, it| {
                t.require_kind(it, Kind::NativeFunction)
            }),
            (Types::OTHER, "userdata", |t, it| {
                t.require_kind(it, Kind::Userdata)
            }),
            (Types::OTHER, "thread", |t, it| {
                t.require_kind(it, Kind::Thread)
            }),
        ];
        self.choose(
            tests
                .into_iter()
                .fold(Cases::new(), |cases, (kind, name, check)| {
                    cases.when(types.intersects(kind), move |t| {
                        check(t, value).map(|()| t.text(name))
                    })
                }),
        )
    }

    /// Requires a table whose metatable, if it has one, lacks `field`, and gives that metatable.
    fn metatable_without(&mut self, table: Value, field: Metamethod) -> Step<Value> {
        self.require_kind(table, Kind::Table)?;
        let metatable = self.b.load(fields::METATABLE, table);
        let has_none = self.is_nil(metatable);
        self.if_else(has_none, |_| Ok(()), |t| t.require_absent(metatable, field))
            .map(|()| metatable)
    }

    fn get_metatable(&mut self, table: Value) -> Step<Value> {
        self.metatable_without(table, Metamethod::Metatable)
    }

    fn start_iteration(
        &mut self,
        intrinsic: Intrinsic,
        iterator: heap::Value,
        table: Value,
    ) -> Step<Vec<Value>> {
        let control = if intrinsic == Intrinsic::Pairs {
            self.metatable_without(table, Metamethod::Pairs)
                .map(|_| self.nil)?
        } else {
            self.require_object(table).map(|()| self.integer(0))?
        };
        Ok(vec![self.constant(iterator), table, control])
    }

    fn select(&mut self, selector: Value, rest: &[Value]) -> Option<Vec<Value>> {
        if self
            .known_object(selector)
            .and_then(heap::Value::as_string)
            .is_some_and(|text| text.as_bytes() == b"#")
        {
            return Some(vec![self.integer(rest.len() as i64)]);
        }
        let start = match self.known_integer(selector)? {
            0 => return None,
            from_end @ ..0 => rest
                .len()
                .checked_sub(usize::try_from(from_end.unsigned_abs()).ok()?)?,
            position => rest.len().min(position as usize - 1),
        };
        Some(rest[start..].to_vec())
    }

    /// The array part and the length of a table without a metatable.
    fn array_of(&mut self, table: Value) -> Step<(Value, Value)> {
        self.require_plain_table(table)?;
        let array = self.b.load(fields::ARRAY, table);
        Ok((array, self.b.load(fields::COUNT, array)))
    }

    fn insert(&mut self, table: Value, value: Value) -> Step<()> {
        let (_, count) = self.array_of(table)?;
        let key = self.plus(count, 1);
        self.set_raw_element(table, key, value, Access::APPEND_GREW)
    }

    /// The first `expected` elements, a number that must stand in `relation` to the length.
    fn unpack(&mut self, table: Value, relation: Cond, expected: usize) -> Step<Vec<Value>> {
        let (array, count) = self.array_of(table)?;
        let wanted = self.b.i64(expected as i64);
        let as_expected = self.b.compare(relation, wanted, count);
        self.require(as_expected)?;
        let load = |index| {
            let index = self.b.i64(index);
            self.load_element(Element { array, index })
        };
        Ok((0..expected as i64).map(load).collect())
    }

    fn byte_at(&mut self, string: Value, index: Value) -> Value {
        let byte = self.b.load_element(fields::BYTE, string, index);
        self.b.convert(Conversion::ZeroExtend, Type::I64, byte)
    }

    fn byte_string(&mut self, byte: Value) -> Value {
        let (machine, stride) = (self.b.value(Op::Context, &[]), self.b.i64(3));
        let offset = self.b.binary(BinaryOp::Shl, byte, stride);
        let entry = self.b.value(Op::Offset, &[machine, offset]);
        self.b.value(Op::LoadRaw(fields::BYTE_STRING), &[entry])
    }

    fn byte(&mut self, string: Value, position: Value) -> Step<Value> {
        self.require_kind(string, Kind::String)?;
        let position = self.require_box(Type::I64, position)?;
        let (index, length) = (self.plus(position, -1), self.b.value(Op::Length, &[string]));
        let is_within = self.b.compare(Cond::ULt, index, length);
        self.require(is_within)?;
        let byte = self.byte_at(string, index);
        Ok(self.b.boxed(byte))
    }

    fn substring(&mut self, string: Value, from: Value, to: Option<Value>) -> Step<Value> {
        self.require_kind(string, Kind::String)?;
        let (length, zero) = (self.b.value(Op::Length, &[string]), self.b.i64(0));
        let from = self.require_box(Type::I64, from)?;
        let to = to.map_or(Ok(length), |to| self.require_box(Type::I64, to))?;
        let (index, is_single) = (self.plus(from, -1), self.b.compare(Cond::Eq, from, to));
        let single = |t: &mut Translator<'_, '_>| {
            t.require(is_single)?;
            let is_within = t.b.compare(Cond::ULt, index, length);
            t.require(is_within)?;
            let byte = t.byte_at(string, index);
            Ok(t.byte_string(byte))
        };
        self.choose(Cases::new().case(single).case(|t| {
            let sorted = |t: &mut Translator<'_, '_>, a, b| {
                let is_less = t.b.compare(Cond::Lt, a, b);
                (t.b.select(is_less, a, b), t.b.select(is_less, b, a))
            };
            // How many bytes come before a position, which counts from the end if it is negative.
            let offset = |t: &mut Translator<'_, '_>, position, adjustment| {
                let (is_negative, from_end) = (
                    t.compare_with(Cond::Lt, position, 0),
                    t.b.binary(BinaryOp::Add, position, length),
                );
                let from_end = t.plus(from_end, 1);
                let position = t.b.select(is_negative, from_end, position);
                let offset = t.plus(position, adjustment);
                let offset = sorted(t, offset, length).0;
                sorted(t, offset, zero).1
            };
            let (start, end) = (offset(t, from, -1), offset(t, to, 0));
            let end = sorted(t, start, end).1;
            t.count_garbage(super::garbage::STRING_BYTES);
            let part = t.call(runtime::SUBSTRING, &[string, start, end])[0];
            t.require_object(part).map(|()| part)
        }))
    }
}
