//! Rules that look at one instruction and the definitions of its operands.

mod algebra;
mod tagged;

use scuttle_ir::{Const, Op, Value, ValueList, emit::Scope};

/// What an instruction can be turned into.
pub(crate) enum Folded {
    /// A value that exists.
    Value(Value),
    /// Another operation with the same result, and no exit or effect.
    Inst(Op, ValueList),
}

/// Proposes rewrites. It changes the function only by naming constants.
pub(crate) struct Folder<'a, 'c> {
    pub scope: &'a mut Scope<'c>,
}

impl Folder<'_, '_> {
    /// A rewrite of `op`, which has one result, and its name.
    pub fn fold(&mut self, op: Op, args: &[Value]) -> Option<(&'static str, Folded)> {
        let a = *args.first()?;
        let (b, c) = (args.get(1).copied(), args.get(2).copied());
        if let Some(constant) = self.evaluate(op, a, b) {
            return Some(("simplify.constant", self.constant(constant)?));
        }
        let (name, folded) = match op {
            Op::Unary(op) => ("simplify.algebra", self.unary(op, a)),
            Op::Binary(op) => ("simplify.algebra", self.binary(op, a, b?)),
            Op::Checked(op, _) => ("simplify.algebra", self.checked(op, a, b?)),
            Op::Offset => ("simplify.algebra", self.offset(a, b?)),
            Op::Compare(cond) => ("simplify.comparison", self.compare(cond, a, b?)),
            Op::Convert(conversion, to) => ("simplify.conversion", self.convert(conversion, to, a)),
            Op::Select => ("simplify.select", self.select(a, b?, c?)),
            Op::ExtractLane(lane) => ("simplify.lane", self.extract_lane(lane, a)),
            Op::Unbox(ty) => ("simplify.unbox", self.unbox(ty, a)),
            Op::Box => ("simplify.rebox", self.rebox(a)),
            Op::IsBox(_) | Op::IsObject => ("simplify.test", self.test(op, a)),
            Op::Same => ("simplify.same", self.same(a, b?)),
            Op::Length => ("simplify.allocation", self.length(a)),
            Op::ShapeOf { stable: true } => ("simplify.allocation", self.stable_shape(a)),
            _ => return None,
        };
        Some((name, folded?))
    }

    fn evaluate(&self, op: Op, a: Value, b: Option<Value>) -> Option<Const> {
        let a = self.scope.function.as_const(a)?;
        let result = match b {
            Some(b) => op.evaluate(&[a, self.scope.function.as_const(b)?]),
            None => op.evaluate(&[a]),
        };
        // A NaN is left for run time, so that its sign and payload are those of the machine.
        result.filter(|&result| match result {
            Const::F64(bits) => matches!(op, Op::Convert(..)) || !f64::from_bits(bits).is_nan(),
            Const::Vector(..) => false,
            _ => true,
        })
    }

    /// The operation that defines `value`, if it has `N` operands.
    fn definition<const N: usize>(&self, value: Value) -> Option<(Op, [Value; N])> {
        let data = self.scope.function.producer(value)?;
        Some((data.op, data.args[..].try_into().ok()?))
    }

    /// The operands of `value`, if `op` defines it.
    fn operands<const N: usize>(&self, op: Op, value: Value) -> Option<[Value; N]> {
        self.definition(value)
            .filter(|&(found, _)| found == op)
            .map(|(_, args)| args)
    }

    fn constant(&mut self, constant: Const) -> Option<Folded> {
        value(self.scope.function.constant(constant))
    }

    fn boolean(&self, truth: bool) -> Option<Folded> {
        value(self.scope.boolean(truth))
    }
}

fn value(value: Value) -> Option<Folded> {
    Some(Folded::Value(value))
}

fn inst(op: Op, args: &[Value]) -> Option<Folded> {
    Some(Folded::Inst(op, args.into()))
}
