//! Whether two locations can overlap.

use crate::{
    escapes::Escapes,
    location::{Kind, Location},
};
use scuttle_ir::{Type, Value, emit::Scope};

/// Whether writing `a` can change `b`. All their values must be in scope at the write.
pub(crate) fn may_overlap(scope: &Scope<'_>, escapes: &Escapes, a: Location, b: &Location) -> bool {
    if !a.field.overlaps(b.field) || (a.kind == Kind::Raw) != (b.kind == Kind::Raw) {
        return false;
    }
    let a = &a.normalized(&scope.function);
    if a.base != b.base {
        return a.kind == Kind::Raw || may_be_one_object(scope, escapes, a.base, b.base);
    }
    // Accesses of one type are aligned to each other, whatever the size of a tagged value.
    let are_alike = a.kind == b.kind && a.field.ty == b.field.ty && a.index == b.index;
    if are_alike {
        return a.offset == b.offset
            || (a.kind == Kind::Raw && a.field.ty != Type::Tagged && bytes_overlap(a, b));
    }
    a.kind != Kind::Raw || bytes_overlap(a, b)
}

fn may_be_one_object(scope: &Scope<'_>, escapes: &Escapes, a: Value, b: Value) -> bool {
    let both = |test: &dyn Fn(Value) -> bool| test(a) && test(b);
    !(both(&|value| escapes.is_allocation(value))
        || both(&|value| scope.function.as_const(value).is_some())
        || escapes.excludes(scope, a, b)
        || escapes.excludes(scope, b, a))
}

fn bytes_overlap(a: &Location, b: &Location) -> bool {
    let starts_in = |inner: &Location, outer: &Location| {
        (inner.offset.wrapping_sub(outer.offset) as u64) < outer.field.ty.largest_size().into()
    };
    starts_in(a, b) || starts_in(b, a)
}
