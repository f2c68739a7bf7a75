//! Boxes, tests and identity.

use super::{Folded, Folder, inst, value};
use scuttle_ir::{Cond, Kinds, Op, Type, Value};

impl Folder<'_, '_> {
    fn kinds(&self, value: Value) -> Kinds {
        self.scope.kinds(value)
    }

    /// What is inside `boxed`, if it was made from a value of `ty`.
    fn content(&self, ty: Type, boxed: Value) -> Option<Value> {
        self.scope
            .function
            .boxed(boxed)
            .filter(|&content| self.scope.function.ty(content) == ty)
    }

    pub(super) fn unbox(&mut self, ty: Type, boxed: Value) -> Option<Folded> {
        if let Some([condition, yes, no]) = self.operands(Op::Select, boxed) {
            return inst(
                Op::Select,
                &[condition, self.content(ty, yes)?, self.content(ty, no)?],
            );
        }
        value(self.content(ty, boxed)?)
    }

    pub(super) fn rebox(&mut self, content: Value) -> Option<Folded> {
        let [boxed] = self.operands(Op::Unbox(self.scope.function.ty(content)), content)?;
        value(boxed)
    }

    pub(super) fn test(&mut self, test: Op, tested: Value) -> Option<Folded> {
        self.boolean(self.kinds(tested).decide(Kinds::tested_by(test)?)?)
    }

    pub(super) fn same(&mut self, a: Value, b: Value) -> Option<Folded> {
        let function = &self.scope.function;
        if a == b {
            return self.boolean(true);
        }
        let is_newer_object = |new, old| {
            matches!(
                function.producer(new).map(|data| data.op),
                Some(Op::Alloc(_))
            ) && self.scope.birth(old) < self.scope.birth(new)
        };
        let both_constant = function.as_const(a).is_some() && function.as_const(b).is_some();
        if both_constant
            || !self.kinds(a).may_be_same(self.kinds(b))
            || is_newer_object(a, b)
            || is_newer_object(b, a)
        {
            return self.boolean(false);
        }
        if let Some((a, b)) = self.content(Type::Bool, a).zip(self.content(Type::Bool, b)) {
            return inst(Op::Compare(Cond::Eq), &[a, b]);
        }
        // A selection between two constants is one of them exactly when its condition says so.
        let [condition, yes, no] = self.operands(Op::Select, a)?;
        [yes, no, b]
            .iter()
            .try_for_each(|&operand| function.as_const(operand).map(drop))?;
        inst(
            Op::Select,
            &[
                condition,
                self.scope.boolean(yes == b),
                self.scope.boolean(no == b),
            ],
        )
    }

    /// The length of an array that is allocated here.
    pub(super) fn length(&mut self, array: Value) -> Option<Folded> {
        let (Op::Alloc(_), [length]) = self.definition(array)? else {
            return None;
        };
        value(length)
    }

    pub(super) fn stable_shape(&mut self, object: Value) -> Option<Folded> {
        self.constant(self.scope.stable_shape(object)?.into())
    }
}
