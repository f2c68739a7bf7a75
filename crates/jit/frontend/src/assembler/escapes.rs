//! Which new objects are already beyond removing. It only guides inlining, so it may be wrong either way.

use super::Assembler;
use scuttle_inline::allocation_behind;
use scuttle_ir::Value;

/// An object that escapes in less than this share of its allocations may still be removed in the others.
const USUAL: f64 = 0.5;

impl Assembler<'_> {
    pub(crate) fn note_allocation(&self, object: Value) {
        let frequency = self.frequency();
        self.unescaped.borrow_mut().insert(object, frequency);
    }

    /// Notes that `values` are passed to a call, or stored where anything may find them.
    pub(crate) fn note_escapes(&self, values: &[Value]) {
        let (frequency, mut unescaped) = (self.frequency(), self.unescaped.borrow_mut());
        for value in values {
            if unescaped
                .get(value)
                .is_some_and(|&made| frequency >= USUAL * made)
            {
                unescaped.remove(value);
            }
        }
    }

    /// Whether `value` is, or is read from, a new object that has not escaped.
    pub(crate) fn may_be_removed(&self, value: Value) -> bool {
        let object = allocation_behind(self.graph().function(), value);
        object.is_some_and(|it| self.unescaped.borrow().contains_key(&it))
    }
}
