//! Arithmetic and comparisons on machine values, and what is known of a value.

use super::Assembler;
use crate::{
    cause::Cause,
    values::{Scalar, Step, Term, Value},
};
use scuttle_ir::{self as ir, BinaryOp, Cond, Const, Conversion, Kinds, Op, Type, UnaryOp};

macro_rules! shorthands {
    ($method:ident: $($name:ident = $op:path, $doc:literal;)*) => {$(
        #[doc = $doc]
        pub fn $name(&self, a: impl Into<Scalar>, b: impl Into<Scalar>) -> Scalar {
            self.$method($op, a, b)
        }
    )*};
}

/// Arithmetic. Operands have one type, which the operation must accept.
impl Assembler<'_> {
    fn pair(&self, a: Scalar, b: Scalar, accepts: impl FnOnce(Type) -> bool) -> [ir::Value; 2] {
        let pair = [a, b].map(|it| self.term(it.0));
        let [left, right] = pair.map(|it| self.type_of(it));
        if left != right || !accepts(left) {
            self.refuse(format!(
                "it computes with {left} and {right}, which do not fit"
            ));
        }
        pair
    }

    /// `a op b`. Integers wrap, and are divided only through [`divide`](Self::divide).
    pub fn binary(&self, op: BinaryOp, a: impl Into<Scalar>, b: impl Into<Scalar>) -> Scalar {
        let pair = self.pair(a.into(), b.into(), |ty| op.accepts(ty));
        if op.divides() && self.type_of(pair[0]).is_int() {
            self.refuse("it divides integers without `divide`, which excludes zero");
        }
        Scalar::of(self.pure(Op::Binary(op), &pair))
    }

    shorthands! { binary:
        add = BinaryOp::Add, "`a + b`.";
        sub = BinaryOp::Sub, "`a - b`.";
        mul = BinaryOp::Mul, "`a * b`.";
        and = BinaryOp::And, "`a & b`, for integers or bools.";
        or = BinaryOp::Or, "`a | b`, for integers or bools.";
    }

    /// A division or a remainder of integers. It [presumes](Self::presume) that the divisor is not zero,
    /// whatever case it is in.
    ///
    /// # Errors
    /// If the path ends.
    pub fn divide(&self, op: BinaryOp, a: impl Into<Scalar>, b: impl Into<Scalar>) -> Step<Scalar> {
        let pair = self.pair(a.into(), b.into(), |ty| op.divides() && ty.is_int());
        let divisor = Scalar::of(pair[1]);
        let is_zero = self.eq(divisor, self.zero_like(divisor));
        self.presume(is_zero, false)?;
        Ok(Scalar::of(self.pure(Op::Binary(op), &pair)))
    }

    /// The signed sum, difference or product of integers, which must not overflow. It is a
    /// [`guard`](Self::guard), whatever case it is in.
    ///
    /// # Errors
    /// If the path ends.
    pub fn checked(
        &self,
        op: BinaryOp,
        a: impl Into<Scalar>,
        b: impl Into<Scalar>,
    ) -> Step<Scalar> {
        let is_known = matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul);
        let pair = self.pair(a.into(), b.into(), |ty| is_known && ty.is_int());
        let (checked, ty) = (|reason| Op::Checked(op, reason), self.type_of(pair[0]));
        let results = self.emit_exiting(Cause::Unseen, checked, &pair, &[ty])?;
        Ok(Scalar::of(results[0]))
    }

    /// `op a`.
    pub fn unary(&self, op: UnaryOp, a: impl Into<Scalar>) -> Scalar {
        let a = a.into();
        let [a, _] = self.pair(a, a, |ty| op.accepts(ty));
        Scalar::of(self.pure(Op::Unary(op), &[a]))
    }

    /// `!a`, for an integer or a bool.
    pub fn not(&self, a: Scalar) -> Scalar {
        self.unary(UnaryOp::Not, a)
    }

    /// Whether `a` stands in the relation `cond` to `b`.
    pub fn compare(&self, cond: Cond, a: impl Into<Scalar>, b: impl Into<Scalar>) -> Scalar {
        let pair = self.pair(a.into(), b.into(), |ty| cond.accepts(ty));
        Scalar::of(self.pure(Op::Compare(cond), &pair))
    }

    shorthands! { compare:
        eq = Cond::Eq, "`a == b`.";
        ne = Cond::Ne, "`a != b`.";
        lt = Cond::Lt, "`a < b`, signed.";
        le = Cond::Le, "`a <= b`, signed.";
        below = Cond::ULt, "`a < b`, unsigned.";
    }

    /// `a` as a `to`.
    pub fn convert(&self, conversion: Conversion, to: Type, a: impl Into<Scalar>) -> Scalar {
        let a = a.into();
        let [a, _] = self.pair(a, a, |from| conversion.accepts(from, to));
        Scalar::of(self.pure(Op::Convert(conversion, to), &[a]))
    }

    /// One of two scalars, without a branch.
    pub fn select(&self, condition: Scalar, a: impl Into<Scalar>, b: impl Into<Scalar>) -> Scalar {
        let [a, b] = self.pair(a.into(), b.into(), |_| true);
        Scalar::of(self.pure(Op::Select, &[self.condition(condition), a, b]))
    }

    /// One of two values, without a branch.
    pub fn select_value(&self, condition: Scalar, a: Value, b: Value) -> Value {
        let [mut a, mut b] = [a, b].map(|it| self.term(it.0));
        if self.type_of(a) != self.type_of(b) {
            [a, b] = [a, b].map(|it| self.tagged(Term::Ir(it)));
        }
        Value::of(self.pure(Op::Select, &[self.condition(condition), a, b]))
    }

    /// The zero of the type of `scalar`.
    pub fn zero_like(&self, scalar: Scalar) -> Scalar {
        let ty = self.type_of(self.term(scalar.0));
        let zero = self.graph().function().default_of(ty);
        self.scalar(zero)
    }

    /// A constant of any type but tagged.
    pub fn scalar(&self, constant: Const) -> Scalar {
        if constant.ty() == Type::Tagged {
            self.refuse("it takes a tagged constant for a scalar");
        }
        Scalar::of(self.graph().emitter.function_mut().constant(constant))
    }

    /// A constant pointer.
    pub fn address(&self, address: usize) -> Scalar {
        self.scalar(Const::Int(Type::Ptr, address as i64))
    }

    pub(crate) fn condition(&self, condition: Scalar) -> ir::Value {
        let value = self.term(condition.0);
        match self.type_of(value) {
            Type::Bool => value,
            ty => {
                self.refuse(format!("it uses {ty} as a condition"));
                self.term(Term::Bool(false))
            }
        }
    }
}

/// Tests of values, and what is known without one.
impl Assembler<'_> {
    /// What `value` can be here.
    pub fn kinds(&self, value: Value) -> Kinds {
        let value = self.term(value.0);
        let graph = &mut *self.graph();
        match graph.function().ty(value) {
            Type::Tagged => graph.emitter.kinds(value),
            ty => Kinds::box_of(ty),
        }
    }

    /// The constant that `value` is here. For a box, that is its content.
    pub fn known(&self, value: impl Into<Value>) -> Option<Const> {
        let value = self.term(value.into().0);
        let graph = &mut *self.graph();
        let value = graph.emitter.simplest(value);
        graph
            .emitter
            .constant(graph.function().boxed(value).unwrap_or(value))
    }

    /// What `condition` is here, if that is known.
    pub fn decide(&self, condition: Scalar) -> Option<bool> {
        let condition = self.condition(condition);
        self.graph().emitter.decide(condition)
    }

    fn test(&self, op: Op, tested: Kinds, value: Value) -> Scalar {
        match self.kinds(value).decide(tested) {
            Some(answer) => answer.into(),
            None => Scalar::of(self.pure(op, &[self.term(value.0)])),
        }
    }

    /// Whether `value` is a box of `ty`.
    pub fn is_box(&self, ty: Type, value: Value) -> Scalar {
        self.test(Op::IsBox(ty), Kinds::box_of(ty), value)
    }

    /// Whether `value` is an object or an array.
    pub fn is_object(&self, value: Value) -> Scalar {
        self.test(Op::IsObject, Kinds::OBJECT, value)
    }

    /// Whether the two are one object, one immediate or one bool. They must not both be numbers.
    pub fn same(&self, a: impl Into<Value>, b: impl Into<Value>) -> Scalar {
        let (a, b) = (a.into(), b.into());
        if !self.kinds(a).may_be_same(self.kinds(b)) {
            return false.into();
        }
        Scalar::of(self.pure(Op::Same, &[self.tagged(a.0), self.tagged(b.0)]))
    }

    /// What is in `value`, with no test.
    ///
    /// # Safety
    /// Whenever this is reached, `value` is a box of `ty`.
    pub unsafe fn unbox_unchecked(&self, ty: Type, value: Value) -> Scalar {
        let term = self.term(value.0);
        if self.type_of(term) == ty {
            return Scalar::of(term);
        }
        Scalar::of(self.pure(Op::Unbox(ty), &[self.tagged(value.0)]))
    }
}
