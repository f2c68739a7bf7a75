//! The operators, with their metamethods.
//!
//! Each is first resolved, to a value or to a call that gives the value. The interpreter makes that
//! call as one more step; the public methods make it from Rust.

use scuttle_lua_heap::number::{
    float_modulo, floor_divide, modulo, power, shift_left, shift_right,
};
use scuttle_lua_heap::{Kind, Metamethod, Number, Value};

use crate::{ArithOp, Comparison, LuaResult, UnaryOp, Vm};

pub(crate) enum Resolved {
    Value(Value),
    Binary(Value, [Value; 2]),
    Ternary(Value, [Value; 3]),
}

/// The metamethod of a binary operator.
pub fn arith_event(op: ArithOp) -> Metamethod {
    match op {
        ArithOp::Add => Metamethod::Add,
        ArithOp::Sub => Metamethod::Sub,
        ArithOp::Mul => Metamethod::Mul,
        ArithOp::Div => Metamethod::Div,
        ArithOp::Mod => Metamethod::Mod,
        ArithOp::FloorDiv => Metamethod::IDiv,
        ArithOp::Pow => Metamethod::Pow,
        ArithOp::BitAnd => Metamethod::BAnd,
        ArithOp::BitOr => Metamethod::BOr,
        ArithOp::BitXor => Metamethod::BXor,
        ArithOp::Shl => Metamethod::Shl,
        ArithOp::Shr => Metamethod::Shr,
    }
}

/// The metamethod of a unary operator; `not` has none.
pub fn unary_event(op: UnaryOp) -> Option<Metamethod> {
    match op {
        UnaryOp::Neg => Some(Metamethod::Unm),
        UnaryOp::BitNot => Some(Metamethod::BNot),
        UnaryOp::Len => Some(Metamethod::Len),
        UnaryOp::Not => None,
    }
}

/// The metamethod of a comparison.
pub fn comparison_event(comparison: Comparison) -> Metamethod {
    match comparison {
        Comparison::Eq => Metamethod::Eq,
        Comparison::Lt => Metamethod::Lt,
        Comparison::Le => Metamethod::Le,
    }
}

/// `None` for a zero divisor, and for the operators that give floats.
#[inline(always)]
pub(crate) fn integer_arith(op: ArithOp, a: i64, b: i64) -> Option<i64> {
    match op {
        ArithOp::Add => Some(a.wrapping_add(b)),
        ArithOp::Sub => Some(a.wrapping_sub(b)),
        ArithOp::Mul => Some(a.wrapping_mul(b)),
        ArithOp::Mod => modulo(a, b),
        ArithOp::FloorDiv => floor_divide(a, b),
        ArithOp::BitAnd => Some(a & b),
        ArithOp::BitOr => Some(a | b),
        ArithOp::BitXor => Some(a ^ b),
        ArithOp::Shl => Some(shift_left(a, b)),
        ArithOp::Shr => Some(shift_right(a, b)),
        ArithOp::Div | ArithOp::Pow => None,
    }
}

/// An operator on floats; `None` for the bitwise ones.
#[inline(always)]
pub(crate) fn float_arith(op: ArithOp, a: f64, b: f64) -> Option<f64> {
    match op {
        ArithOp::Add => Some(a + b),
        ArithOp::Sub => Some(a - b),
        ArithOp::Mul => Some(a * b),
        ArithOp::Div => Some(a / b),
        ArithOp::Mod => Some(float_modulo(a, b)),
        ArithOp::FloorDiv => Some((a / b).floor()),
        ArithOp::Pow => Some(power(a, b)),
        _ => None,
    }
}

/// An operator on numbers; `None` if it fails on these.
#[inline(always)]
pub(crate) fn number_arith(op: ArithOp, a: Number, b: Number) -> Option<Number> {
    match (a, b) {
        (Number::Integer(a), Number::Integer(b)) if !matches!(op, ArithOp::Div | ArithOp::Pow) => {
            integer_arith(op, a, b).map(Number::Integer)
        }
        _ if op.is_bitwise() => {
            integer_arith(op, a.to_integer()?, b.to_integer()?).map(Number::Integer)
        }
        _ => float_arith(op, a.to_float(), b.to_float()).map(Number::Float),
    }
}

/// A comparison that needs no metamethod and raises no error.
#[inline]
pub(crate) fn plain_compare(comparison: Comparison, a: Value, b: Value) -> Option<bool> {
    if comparison == Comparison::Eq {
        let may_differ = a != b
            && a.kind() == b.kind()
            && (a.own_metatable().is_some() || b.own_metatable().is_some());
        return (!may_differ).then(|| a.raw_equals(b));
    }
    let order = match a.as_number().zip(b.as_number()) {
        Some((a, b)) => a.partial_cmp(&b),
        None => Some(a.as_string()?.as_bytes().cmp(b.as_string()?.as_bytes())),
    };
    Some(order.is_some_and(|order| {
        if comparison == Comparison::Lt {
            order.is_lt()
        } else {
            order.is_le()
        }
    }))
}

fn is_text(value: Value) -> bool {
    value.is_number() || value.is_kind(Kind::String)
}

impl Vm {
    /// `a op b`. It can run Lua code.
    pub fn arith(&mut self, op: ArithOp, a: Value, b: Value) -> LuaResult<Value> {
        let resolved = self.resolve_arith(op, a, b)?;
        self.complete(resolved)
    }

    /// `op value`. It can run Lua code.
    #[inline]
    pub fn unary(&mut self, op: UnaryOp, value: Value) -> LuaResult<Value> {
        let resolved = self.resolve_unary(op, value)?;
        self.complete(resolved)
    }

    /// `a == b`, `a < b` or `a <= b`. It can run Lua code.
    #[inline]
    pub fn compare(&mut self, comparison: Comparison, a: Value, b: Value) -> LuaResult<bool> {
        let resolved = self.resolve_compare(comparison, a, b)?;
        self.complete(resolved).map(Value::is_truthy)
    }

    /// Pops the values from the stack position `first` on, at least one, and concatenates them. It
    /// can run Lua code.
    pub fn concat(&mut self, first: usize) -> LuaResult<Value> {
        self.thread.assert_in_frame(first);
        assert!(first < self.top(), "there is nothing to concatenate");
        let count = self.top() - first;
        while self.top() - first > 1 {
            let parts = &self.thread.slots[first..self.thread.top];
            let texts = parts
                .iter()
                .rev()
                .take_while(|&&part| is_text(part))
                .count();
            let start = self.top() - texts.max(2);
            let joined = if texts >= 2 {
                let result = self.heap.concat(&parts[parts.len() - texts..]);
                self.allocated(result)?.into()
            } else {
                let is_first_step = parts.len() == count;
                self.concat_pair(start, (start - first) as u8, is_first_step)?
            };
            self.thread.top = start;
            self.push(joined);
        }
        Ok(self.thread.pop())
    }

    /// Joins the two values at `position` by their metamethod. The first is operand `operand`, and
    /// the second is the next one if nothing has been joined yet.
    fn concat_pair(
        &mut self,
        position: usize,
        operand: u8,
        is_first_step: bool,
    ) -> LuaResult<Value> {
        let (a, b) = (self.slot(position), self.slot(position + 1));
        match self.binary_handler(Metamethod::Concat, a, b) {
            // This call counts towards the limit on nesting, as it does in the interpreter.
            Some(handler) => self.call_value(handler, &[a, b]),
            None if is_text(a) => {
                Err(self.operand_error("concatenate", b, is_first_step.then_some(operand + 1)))
            }
            None => Err(self.operand_error("concatenate", a, Some(operand))),
        }
    }

    /// What `Op::ForPrep` makes of a start, a limit and a step; `None` if the loop runs no times. It
    /// never runs Lua code, but for a message handler.
    pub(crate) fn for_prep(
        &mut self,
        [start, limit, step]: [Value; 3],
    ) -> LuaResult<Option<[Value; 3]>> {
        if let (Some(first), Some(by)) = (start.as_integer(), step.as_integer()) {
            if by == 0 {
                return Err(self.runtime_error("'for' step is zero"));
            }
            let bound = limit
                .to_number()
                .ok_or_else(|| self.for_error("limit", limit))?;
            let last = integer_limit(bound, by)
                .filter(|&last| if by > 0 { first <= last } else { first >= last });
            return Ok(last.map(|last| [start, self.heap.integer(last), step]));
        }
        let last = limit
            .to_float()
            .ok_or_else(|| self.for_error("limit", limit))?;
        let by = step
            .to_float()
            .ok_or_else(|| self.for_error("step", step))?;
        let first = start
            .to_float()
            .ok_or_else(|| self.for_error("initial value", start))?;
        if by == 0.0 {
            return Err(self.runtime_error("'for' step is zero"));
        }
        let is_empty = if by > 0.0 { last < first } else { first < last };
        Ok((!is_empty).then(|| [first, last, by].map(Value::float)))
    }

    #[inline]
    pub(crate) fn complete(&mut self, resolved: Resolved) -> LuaResult<Value> {
        match resolved {
            Resolved::Value(value) => Ok(value),
            Resolved::Binary(handler, args) => self.call_handler(handler, &args),
            Resolved::Ternary(handler, args) => self.call_handler(handler, &args),
        }
    }

    fn binary_handler(&self, event: Metamethod, a: Value, b: Value) -> Option<Value> {
        let mut handlers = [a, b]
            .into_iter()
            .map(|operand| self.metamethod(operand, event));
        handlers.find(|handler| !handler.is_nil())
    }

    pub(crate) fn resolve_arith(&mut self, op: ArithOp, a: Value, b: Value) -> LuaResult<Resolved> {
        if let (Some(x), Some(y)) = (a.as_number(), b.as_number()) {
            match (number_arith(op, x, y), op) {
                (Some(result), _) => return Ok(Resolved::Value(self.heap.number(result))),
                (None, ArithOp::Mod) => return Err(self.runtime_error("attempt to perform 'n%0'")),
                (None, ArithOp::FloorDiv) => {
                    return Err(self.runtime_error("attempt to divide by zero"));
                }
                (None, _) => {}
            }
        }
        self.binary_handler(arith_event(op), a, b)
            .map(|handler| Resolved::Binary(handler, [a, b]))
            .ok_or_else(|| self.arith_error(op, [a, b]))
    }

    pub(crate) fn resolve_unary(&mut self, op: UnaryOp, value: Value) -> LuaResult<Resolved> {
        let Some(event) = unary_event(op) else {
            return Ok(Resolved::Value((!value.is_truthy()).into()));
        };
        let plain = match (op, value.as_number()) {
            (UnaryOp::Neg, Some(Number::Integer(integer))) => {
                Some(Number::Integer(integer.wrapping_neg()))
            }
            (UnaryOp::Neg, Some(Number::Float(float))) => Some(Number::Float(-float)),
            (UnaryOp::BitNot, Some(number)) => {
                number.to_integer().map(|integer| Number::Integer(!integer))
            }
            (UnaryOp::Len, _) => value
                .as_string()
                .map(|string| Number::Integer(string.len() as i64)),
            _ => None,
        };
        if let Some(number) = plain {
            return Ok(Resolved::Value(self.heap.number(number)));
        }
        match (self.metamethod(value, event), op, value.as_table()) {
            (handler, ..) if !handler.is_nil() => Ok(Resolved::Binary(handler, [value, value])),
            (_, UnaryOp::Len, Some(table)) => Ok(Resolved::Value(Value::length(table.length()))),
            (_, UnaryOp::Len, None) => Err(self.operand_error("get length of", value, Some(0))),
            (_, UnaryOp::BitNot, _) => Err(self.arith_error(ArithOp::BitXor, [value, value])),
            _ => Err(self.arith_error(ArithOp::Sub, [value, value])),
        }
    }

    #[inline]
    pub(crate) fn resolve_compare(
        &mut self,
        comparison: Comparison,
        a: Value,
        b: Value,
    ) -> LuaResult<Resolved> {
        if let Some(outcome) = plain_compare(comparison, a, b) {
            return Ok(Resolved::Value(outcome.into()));
        }
        match self.binary_handler(comparison_event(comparison), a, b) {
            Some(handler) => Ok(Resolved::Binary(handler, [a, b])),
            None if comparison == Comparison::Eq => Ok(Resolved::Value(Value::FALSE)),
            None if comparison == Comparison::Le => self.is_not_greater(a, b),
            None => Err(self.order_error(a, b)),
        }
    }

    /// `a <= b` as `not (b < a)`, which Lua's stock build keeps from 5.3 for operands without `__le`.
    /// The call is made from Rust, since no frame records that its result is to be negated.
    #[cold]
    fn is_not_greater(&mut self, a: Value, b: Value) -> LuaResult<Resolved> {
        let Some(handler) = self.binary_handler(Metamethod::Lt, b, a) else {
            return Err(self.order_error(a, b));
        };
        let is_greater = self.call_value(handler, &[b, a])?.is_truthy();
        Ok(Resolved::Value((!is_greater).into()))
    }
}

/// The last integer that a loop with this limit and step may reach, if there is one.
fn integer_limit(limit: Number, step: i64) -> Option<i64> {
    let Number::Float(float) = limit else {
        return limit.to_integer();
    };
    let rounded = if step > 0 {
        float.floor()
    } else {
        float.ceil()
    };
    Number::Float(rounded)
        .to_integer()
        .or(match (float > 0.0, step > 0) {
            (true, true) => Some(i64::MAX),
            (false, false) => Some(i64::MIN),
            _ => None,
        })
}
