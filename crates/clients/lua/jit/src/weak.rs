//! Removed tables whose metatable has gained `__mode`.
//!
//! Compiled code takes a table's values to be strong unless its shape is weak, which `setmetatable`
//! decides. A `__mode` that comes later counts only in a full collection, and compiled frames then
//! wait in calls after which they can exit. So that is where such tables are looked for.

use crate::fields;
use scuttle::{
    backend::Frame,
    deopt::{Reading, Repr},
};
use scuttle_lua_heap::{Shape, Tracer, Value, layout};

/// Whether a table that is removed in `frame` may have weak values.
pub fn hides_weak_table(frame: &Frame, tracer: &Tracer<'_>) -> bool {
    let is_possible = tracer.is_observable() && frame.opened().is_none();
    let Some(translation) = is_possible.then(|| frame.shared_translation()).flatten() else {
        return false;
    };
    let shape_of = |id| {
        translation
            .object(id)
            .map(|it| Shape::from_bits(it.header.shape))
    };
    let tables = translation
        .objects()
        .filter(|it| Shape::from_bits(it.header.shape).is_table());
    tables
        .flat_map(|table| table.fields)
        .filter(|(place, _)| fields::offset(place.key) == layout::TABLE_METATABLE)
        .any(|&(_, source)| match translation.read(source, frame) {
            Ok(Reading::Removed(id)) => shape_of(id).is_some_and(|it| tracer.may_have_mode(it)),
            Ok(Reading::Value(raw)) if raw.repr() == Repr::Tagged => {
                // SAFETY: the frame holds the value.
                tracer.weakens_values(unsafe { Value::from_bits(raw.word()) })
            }
            _ => false,
        })
}
