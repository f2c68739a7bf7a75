//! Rewriting one instruction by the ranges of its operands.

use crate::{divide::Sequence, facts::Facts, interval::Interval};
use scuttle_ir::{
    BinaryOp, Const, Conversion, Function, Inst, Op, PassContext, Type, UnaryOp, Value,
};

pub(crate) struct Rewriter<'a> {
    pub function: &'a mut Function,
    pub context: &'a mut PassContext,
    pub reduces_strength: bool,
    pub facts: &'a Facts,
    /// The block's instructions so far.
    pub insts: &'a mut Vec<Inst>,
    pub inst: Inst,
}

impl Rewriter<'_> {
    /// Appends the instruction, or what replaces it.
    pub fn rewrite(mut self) {
        let data = &self.function[self.inst];
        let is_gone = match (data.op, &data.results[..]) {
            _ if data.deferred => false,
            (Op::Guard { expect, .. }, _) => {
                self.arg(0).single() == Some(expect.into()) && self.context.fire("range.guard")
            }
            (_, &[result]) => self
                .replacement(result)
                .map(|value| self.function.replace(result, value))
                .is_some(),
            _ => false,
        };
        if !is_gone {
            self.insts.push(self.inst);
        }
    }

    fn arg(&self, at: usize) -> Interval {
        self.facts
            .interval(self.function, self.function[self.inst].args[at])
    }

    fn sequence(&mut self) -> Sequence<'_> {
        Sequence {
            origin: self.function[self.inst].origin,
            function: self.function,
            insts: self.insts,
        }
    }

    /// The value that replaces `result`, if any. The instruction may also change in place.
    fn replacement(&mut self, result: Value) -> Option<Value> {
        let ty = self.function.ty(result);
        let op = self.function[self.inst].op;
        match op {
            Op::Checked(op, _) => return self.unchecked(op, ty),
            Op::Box => self.mark_small(),
            Op::Binary(BinaryOp::Div) if ty == Type::F64 => self.use_reciprocal(),
            _ => {}
        }
        if let Some(only) = self.facts.interval(self.function, result).single() {
            let (name, constant) = match ty {
                Type::Bool => ("range.comparison", Const::Bool(only != 0)),
                _ => ("range.constant", Const::int(ty, only)),
            };
            return self
                .context
                .fire(name)
                .then(|| self.function.constant(constant));
        }
        if let Some(same) = self.identity(op, ty) {
            return self.context.fire("range.identity").then_some(same);
        }
        match op {
            Op::Binary(op) if ty.is_int() && op.divides() => self.divide(op, ty),
            Op::Binary(BinaryOp::Mul) if ty == Type::I64 && self.reduces_strength => {
                let (a, factor) = (
                    self.function[self.inst].args[0],
                    self.arg(1).single()? as u64,
                );
                (Sequence::has_shortcut(factor) && self.context.fire("range.multiply"))
                    .then(|| self.sequence().multiply(a, factor))
            }
            _ => None,
        }
    }

    fn unchecked(&mut self, op: BinaryOp, ty: Type) -> Option<Value> {
        if self.arg(0).exact(op, self.arg(1), ty).is_some() && self.context.fire("range.overflow") {
            let data = &mut self.function[self.inst];
            (data.op, data.exit) = (Op::Binary(op), None);
        }
        None
    }

    fn mark_small(&mut self) {
        let data = &self.function[self.inst];
        let (range, heap) = (self.arg(0), self.context.heap);
        let is_small = self.function.ty(data.args[0]) == Type::I64
            && heap.is_small(range.low)
            && heap.is_small(range.high);
        if is_small && !data.small && self.context.fire("range.small_box") {
            self.function[self.inst].small = true;
        }
    }

    /// The reciprocal of a power of two is exact, so the product rounds as the quotient does.
    fn use_reciprocal(&mut self) {
        const FRACTION: u64 = (1 << 52) - 1;
        let Some(Const::F64(bits)) = self.function.as_const(self.function[self.inst].args[1])
        else {
            return;
        };
        let (divisor, reciprocal) = (f64::from_bits(bits), f64::from_bits(bits).recip());
        if bits & FRACTION == 0
            && divisor.is_normal()
            && reciprocal.is_normal()
            && self.context.fire("range.reciprocal")
        {
            self.function[self.inst].args[1] = self.function.constant(Const::f64(reciprocal));
            self.function[self.inst].op = Op::Binary(BinaryOp::Mul);
        }
    }

    /// A value that the instruction gives back unchanged.
    fn identity(&self, op: Op, ty: Type) -> Option<Value> {
        let args = &self.function[self.inst].args;
        let is_unchanged = match op {
            Op::Select => return Some(args[if self.arg(0).single()? == 0 { 2 } else { 1 }]),
            Op::Convert(outer, _) => return self.round_trip(outer, args[0], ty),
            _ if !ty.is_int() => false,
            Op::Unary(UnaryOp::Abs) => self.arg(0).is_natural(),
            Op::Binary(BinaryOp::And) => {
                let (range, mask) = (self.arg(0), self.arg(1).single()?);
                range.is_natural() && 64 - range.high.leading_zeros() <= mask.trailing_ones()
            }
            Op::Binary(BinaryOp::Rem | BinaryOp::URem | BinaryOp::FloorMod) => {
                self.arg(0).is_natural()
                    && self.facts.is_at_most(self.function, args[0], args[1], -1)
            }
            _ => false,
        };
        is_unchanged.then(|| args[0])
    }

    /// What `converted` was converted from, if `outer` brings that back.
    fn round_trip(&self, outer: Conversion, converted: Value, ty: Type) -> Option<Value> {
        let data = self.function.producer(converted)?;
        let (Op::Convert(inner, narrow), &[original]) = (data.op, &data.args[..]) else {
            return None;
        };
        let range = self.facts.interval(self.function, original);
        let is_exact = match (outer, inner) {
            (Conversion::FloatToInt, Conversion::IntToFloat) => {
                range.magnitude() <= 1 << f64::MANTISSA_DIGITS
            }
            (Conversion::SignExtend, Conversion::Truncate) => {
                range.convert(inner, ty, narrow).is_some()
            }
            _ => false,
        };
        (is_exact && self.function.ty(original) == ty).then_some(original)
    }

    fn divide(&mut self, op: BinaryOp, ty: Type) -> Option<Value> {
        let (dividend, divisor) = (self.arg(0), self.arg(1));
        if let Some(divisor) = divisor
            .single()
            .filter(|&divisor| self.reduces_strength && Sequence::can_divide(op, divisor))
        {
            let a = self.function[self.inst].args[0];
            return self
                .context
                .fire("range.divide")
                .then(|| self.sequence().divide(op, ty, a, dividend, divisor));
        }
        let unsigned = match op {
            BinaryOp::Div | BinaryOp::FloorDiv => BinaryOp::UDiv,
            BinaryOp::Rem | BinaryOp::FloorMod => BinaryOp::URem,
            _ => return None,
        };
        if dividend.is_natural() && divisor.is_natural() && self.context.fire("range.unsigned") {
            self.function[self.inst].op = Op::Binary(unsigned);
        }
        None
    }
}
