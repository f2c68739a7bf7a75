//! Whether two locations can overlap.

use crate::{
    location::{Kind, Location},
    survey::Survey,
};
use scuttle_ir::{Function, Type, Value};

/// Whether writing `a` can change `b`. All their values must be in scope at the write.
pub(crate) fn may_overlap(
    function: &Function,
    survey: &Survey,
    a: &Location,
    b: &Location,
) -> bool {
    if !a.field.overlaps(b.field) || (a.kind == Kind::Raw) != (b.kind == Kind::Raw) {
        return false;
    }
    if a.base != b.base {
        return a.kind == Kind::Raw || may_be_one_object(function, survey, a.base, b.base);
    }
    // Accesses of one type are aligned to each other, whatever the size of a tagged value.
    let are_alike = a.kind == b.kind && a.field.ty == b.field.ty && a.index == b.index;
    if are_alike {
        return a.offset == b.offset
            || (a.kind == Kind::Raw && a.field.ty != Type::Tagged && bytes_overlap(a, b));
    }
    a.kind != Kind::Raw || bytes_overlap(a, b)
}

fn may_be_one_object(function: &Function, survey: &Survey, a: Value, b: Value) -> bool {
    let both = |test: &dyn Fn(Value) -> bool| test(a) && test(b);
    !(both(&|value| survey.is_allocation(value))
        || both(&|value| function.as_const(value).is_some())
        || survey.is_private_at(a, survey.birth(b))
        || survey.is_private_at(b, survey.birth(a)))
}

fn bytes_overlap(a: &Location, b: &Location) -> bool {
    let starts_in = |inner: &Location, outer: &Location| {
        (inner.offset.wrapping_sub(outer.offset) as u64) < outer.field.ty.largest_size().into()
    };
    starts_in(a, b) || starts_in(b, a)
}
