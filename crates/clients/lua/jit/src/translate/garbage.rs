//! Counting the objects of the source, for a program that may be waiting for a collection. The
//! optimizer can remove the objects but not the count. See `VM_ALLOWANCE` in the virtual machine.

use super::{Translator, Why, choice::Step};
use crate::fields;
use scuttle::ir::{Cond, Op};

/// What a new string counts for, whatever its length.
pub const STRING_BYTES: usize = 32;

impl Translator<'_, '_> {
    /// Counting twice does no harm, so this is no effect.
    pub(super) fn count_garbage(&mut self, bytes: usize) {
        if self.cx.counts_garbage {
            let machine = self.b.value(Op::Context, &[]);
            let before = self.b.value(Op::LoadRaw(fields::ALLOWANCE), &[machine]);
            let after = self.plus(before, -(bytes as i64));
            self.b
                .effect(Op::StoreRaw(fields::ALLOWANCE), &[machine, after]);
        }
    }

    /// Exits once the allowance is used up. Every loop and every compiled function asks.
    pub(super) fn check_allowance(&mut self) -> Step<()> {
        if !self.cx.counts_garbage {
            return Ok(());
        }
        let machine = self.b.value(Op::Context, &[]);
        let left = self.b.value(Op::LoadRaw(fields::ALLOWANCE), &[machine]);
        let is_used_up = self.compare_with(Cond::Le, left, 0);
        self.guard(is_used_up, false, Why::Garbage)
    }
}
