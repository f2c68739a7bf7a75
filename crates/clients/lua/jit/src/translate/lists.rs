//! Lists of values: arguments, extra arguments and results.
//!
//! A list whose length is known stays in SSA values. Others go through the transfer buffer.

use super::{NIL, Translator};
use crate::{fields, frames::EXTRAS_SLOT, runtime};
use scuttle::frontend::{self, Cause, Scalar, Step, Value};
use scuttle_lua_syntax::{List, Reg, Want};
use scuttle_lua_vm::feedback::Count;
use std::ops::Range;

/// The longest open list whose length is speculated on.
pub const MAX_KNOWN_LIST: usize = 32;

/// A list that an op consumes.
pub enum Values {
    Known(Vec<Value>),
    /// This many, from index 0 of the transfer buffer, followed by nil up to some asked-for length.
    Transferred(Scalar),
}

/// What a caller does with results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Results {
    /// It keeps this many, padded with nil.
    Padded(usize),
    /// It wants all, and leaves compiled code unless they are this many.
    Exactly(usize),
    /// It wants all, as a compiled function returns them: their count and the first.
    #[default]
    Returned,
}

/// Results as their caller has asked for them. The count matters only for [`Results::Returned`].
pub type Returned = (Scalar, Vec<Value>);

pub fn uncounted(values: Vec<Value>) -> Returned {
    (0.into(), values)
}

impl Translator<'_, '_, '_> {
    fn transfer_base(&self) -> Scalar {
        // SAFETY: the machine has this word.
        unsafe { self.load_raw(fields::TRANSFER_BASE, self.context()) }
    }

    /// Writes `values` from the index `first` on.
    pub(super) fn store_transfer(&self, first: usize, values: &[Value]) {
        for (index, &value) in (first..).zip(values) {
            // SAFETY: the buffer has room for any list whose length is known.
            unsafe { self.store_raw(fields::transfer(index), self.transfer_base(), value) };
        }
    }

    pub(super) fn load_transfer(&self, indices: Range<usize>) -> Vec<Value> {
        // SAFETY: as for storing. A value beyond the list at hand is never used.
        let load = |index| unsafe { self.load_raw(fields::transfer(index), self.transfer_base()) };
        indices.map(|index| load(index).boxed()).collect()
    }

    /// The entries at `indices` of a list of `count` values, or nil where it is too short.
    pub(super) fn load_padded(&self, indices: Range<usize>, count: Scalar) -> Vec<Value> {
        let pad = |(index, value)| self.select_value(self.lt(index as i64, count), value, NIL);
        indices
            .clone()
            .zip(self.load_transfer(indices))
            .map(pad)
            .collect()
    }

    /// The count of `values` and the first `in_registers` of them, with the others transferred.
    pub(super) fn pass(&self, values: &Values, in_registers: usize) -> Returned {
        match values {
            &Values::Transferred(count) => (count, self.load_transfer(0..in_registers)),
            Values::Known(values) => {
                self.store_transfer(in_registers, values.get(in_registers..).unwrap_or_default());
                let near = (0..in_registers).map(|index| values.get(index).copied().unwrap_or(NIL));
                ((values.len() as i64).into(), near.collect())
            }
        }
    }

    /// The values of `list`, which starts in the register with index `first`. A transferred list
    /// is padded to at least `pad` values.
    pub(super) fn take_list(&self, first: usize, list: List, pad: usize) -> Step<Values> {
        let mut values: Vec<_> = (first..first + usize::from(list.fixed))
            .map(|it| self.get(it))
            .collect();
        match self.list() {
            None => {}
            Some(frontend::List::Known(rest)) => values.extend(rest),
            Some(frontend::List::Counted { count, first }) => {
                let total = self.help(
                    runtime::SHIFT_LIST,
                    (values.len() as i64, count, first, pad as i64),
                )?;
                self.store_transfer(0, &values);
                return Ok(Values::Transferred(total));
            }
        }
        Ok(Values::Known(values))
    }

    /// How the op takes results.
    pub(super) fn results_for(&self, want: Want) -> Results {
        match (want, self.seen.count) {
            (Want::Exactly(count), _) => Results::Padded(count.into()),
            (Want::All, Count::Always(count)) if count <= MAX_KNOWN_LIST && self.speculates() => {
                Results::Exactly(count)
            }
            (Want::All, _) => Results::Returned,
        }
    }

    /// Puts what has been returned as `results` where `want` says.
    pub(super) fn deliver(
        &self,
        dst: Reg,
        want: Want,
        results: Results,
        (count, mut values): Returned,
    ) {
        match want {
            Want::All if results == Results::Returned => {
                let first = values[0];
                self.open_list(dst.index(), frontend::List::Counted { count, first });
            }
            Want::All => self.open_list(dst.index(), frontend::List::Known(values)),
            Want::Exactly(count) => {
                values.resize(count.into(), NIL);
                self.set_all(dst, &values);
            }
        }
    }

    pub(super) fn vararg(&self, dst: Reg, want: Want) -> Step<()> {
        if self.entry().is_none() {
            let values: Vec<_> = (EXTRAS_SLOT + 1..).map_while(|it| self.fixed(it)).collect();
            self.deliver(dst, want, Results::Exactly(values.len()), uncounted(values));
            return Ok(());
        }
        let packed = self
            .fixed(EXTRAS_SLOT)
            .expect("only a vararg function has `...`");
        // SAFETY: the extra arguments are in an array whose length is their number.
        let array = unsafe { self.assume_object(packed) };
        let load = |index| {
            Ok(self.load_element(fields::VARARG, self.require_element(array, index as i64)?))
        };
        let (length, results) = (self.length(array), self.results_for(want));
        let returned = match results {
            Results::Exactly(count) => {
                self.require(self.eq(length, count as i64))?;
                uncounted((0..count).map(load).collect::<Step<_>>()?)
            }
            Results::Padded(count) => {
                let pad = |index| {
                    self.if_else(self.below(index as i64, length), || load(index), || Ok(NIL))
                };
                uncounted((0..count).map(pad).collect::<Step<_>>()?)
            }
            Results::Returned => (length, vec![self.help(runtime::SPREAD_VARARGS, array)?]),
        };
        self.deliver(dst, want, results, returned);
        Ok(())
    }

    pub(super) fn return_op(&self, first: Reg, list: List) -> Step<()> {
        let pad = match (*self.call_context(), self.list()) {
            (Results::Returned, Some(frontend::List::Counted { count, first }))
                if list.fixed == 0 =>
            {
                return self.ret((count, first));
            }
            (Results::Padded(count), _) => count,
            _ => 1,
        };
        self.return_values(self.take_list(first.index(), list, pad)?)
    }

    /// Ends the function with `values`.
    pub(super) fn return_values(&self, values: Values) -> Step<()> {
        match (values, *self.call_context()) {
            (values, Results::Returned) => self.ret(self.pass(&values, 1)),
            (Values::Known(mut values), Results::Padded(count)) => {
                values.resize(count, NIL);
                self.ret(uncounted(values))
            }
            (Values::Transferred(_), Results::Padded(count)) => {
                self.ret(uncounted(self.load_transfer(0..count)))
            }
            (Values::Known(values), Results::Exactly(count)) if values.len() == count => {
                self.ret(uncounted(values))
            }
            (Values::Known(_), _) if self.can_exit() => self.leave(Cause::Refused),
            // Only the exit of a call can hand a wrong count to the caller's frame.
            (values, results) => self.tail_call(|| {
                self.call_runtime(runtime::give_back as _, self.pass(&values, 1), results)
            }),
        }
    }
}
