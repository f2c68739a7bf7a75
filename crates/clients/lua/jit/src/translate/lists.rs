//! Lists of values: arguments, extra arguments and results.
//!
//! A list whose length is known, or has a small bound, stays in SSA values. Others go through the transfer buffer.

use super::{NIL, Translator};
use crate::{
    fields,
    frames::{EXTRAS_COUNT_SLOT, EXTRAS_SLOT, FIRST_EXTRA_SLOT},
    runtime,
};
use scuttle::{
    frontend::{self, Cause, Scalar, Step, Value},
    ir::{Const, Type},
};
use scuttle_lua_syntax::{List, Reg, Want};
use scuttle_lua_vm::feedback::Count;
use std::ops::Range;

/// The longest open list whose length is speculated on.
pub const MAX_KNOWN_LIST: usize = 32;
/// The same for one whose length varies.
pub const MAX_BOUNDED_LIST: usize = 8;

/// Between two ops, a bounded list is all its slots, its count, and a marker that says how many slots
/// there are. These are the marker's low bits, which no value has.
const MARKER: u64 = 14;
const MARKER_BITS: u32 = 4;

/// The number of slots, if `bits` are those of a marker.
pub fn bound_of_marker(bits: u64) -> Option<usize> {
    (bits >> 48 == 0 && bits % (1 << MARKER_BITS) == MARKER)
        .then_some((bits >> MARKER_BITS) as usize)
}

/// A list that an op consumes.
#[derive(Clone)]
pub enum Values {
    Known(Vec<Value>),
    /// This many of these. The others are nil.
    Bounded(Scalar, Vec<Value>),
    /// This many, from index 0 of the transfer buffer, followed by nil up to some asked-for length.
    Transferred(Scalar),
}

impl Values {
    /// The count and the values, unless they are transferred.
    pub fn listed(&self) -> Option<(Scalar, &[Value])> {
        match self {
            Self::Known(values) => Some(((values.len() as i64).into(), values)),
            Self::Bounded(count, values) => Some((*count, values)),
            Self::Transferred(_) => None,
        }
    }
}

/// What a caller does with results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Results {
    /// It keeps this many, padded with nil.
    Padded(usize),
    /// It wants all, and leaves compiled code unless they are this many.
    Exactly(usize),
    /// It wants all, padded with nil to this many, and leaves compiled code if they are more.
    UpTo(usize),
    /// It wants all, as a compiled function returns them: their count and the first.
    #[default]
    Returned,
}

/// Results as their caller has asked for them. The count means nothing for [`Results::Padded`].
pub type Returned = (Scalar, Vec<Value>);

/// All of `values`.
pub fn counted(values: Vec<Value>) -> Returned {
    ((values.len() as i64).into(), values)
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

    /// The first `count` of `values`, after which they are nil.
    pub(super) fn bounded(&self, (count, values): (Scalar, &[Value])) -> Values {
        match self.known(count) {
            Some(Const::Int(_, count)) => {
                let mut values = values.to_vec();
                values.resize(count as usize, NIL);
                Values::Known(values)
            }
            _ => Values::Bounded(count, values.to_vec()),
        }
    }

    /// The list without its first `skipped` values.
    pub(super) fn skip<'l>(
        &self,
        (count, values): (Scalar, &'l [Value]),
        skipped: usize,
    ) -> (Scalar, &'l [Value]) {
        let rest = values.get(skipped..).unwrap_or_default();
        let left = self.sub(count, skipped as i64);
        match (skipped, rest) {
            (_, []) => (0.into(), rest),
            (0, _) => (count, rest),
            _ => (self.select(self.lt(left, 0), 0, left), rest),
        }
    }

    pub(super) fn prefixed(&self, prefix: &[Value], (count, values): (Scalar, &[Value])) -> Values {
        self.bounded((
            self.add(count, prefix.len() as i64),
            &[prefix, values].concat(),
        ))
    }

    /// The count of `values` and the first `in_registers` of them, with the others transferred.
    pub(super) fn pass(&self, values: &Values, in_registers: usize) -> Returned {
        if let &Values::Transferred(count) = values {
            return (count, self.load_transfer(0..in_registers));
        }
        let (count, values) = values.listed().expect("they are not transferred");
        self.store_transfer(in_registers, values.get(in_registers..).unwrap_or_default());
        let near = (0..in_registers).map(|index| values.get(index).copied().unwrap_or(NIL));
        (count, near.collect())
    }

    /// The values of `list`, which starts in the register with index `first`. A transferred list
    /// is padded to at least `pad` values.
    pub(super) fn take_list(&self, first: usize, list: List, pad: usize) -> Step<Values> {
        self.take_list_after(Vec::new(), (first, list), pad)
    }

    fn take_list_after(
        &self,
        mut values: Vec<Value>,
        (first, list): (usize, List),
        pad: usize,
    ) -> Step<Values> {
        values.extend((first..first + usize::from(list.fixed)).map(|it| self.get(it)));
        let is_marker = |value| matches!(self.known(value), Some(Const::Immediate(bits)) if bound_of_marker(bits).is_some());
        Ok(match self.list() {
            None => Values::Known(values),
            Some(frontend::List::Known(rest)) => match rest[..] {
                [ref rest @ .., count, marker] if is_marker(marker) => {
                    self.prefixed(&values, (self.count_in(count), rest))
                }
                _ => Values::Known([values, rest].concat()),
            },
            Some(frontend::List::Counted { count, first }) => {
                Values::Transferred(self.transfer_after(&values, (count, first), pad)?)
            }
        })
    }

    /// Transfers `prefix` and then a list that has just been returned, and gives their count.
    pub(super) fn transfer_after(
        &self,
        prefix: &[Value],
        (count, first): (Scalar, Value),
        pad: usize,
    ) -> Step<Scalar> {
        let total = self.help(
            runtime::SHIFT_LIST,
            (prefix.len() as i64, count, first, pad as i64),
        )?;
        self.store_transfer(0, prefix);
        Ok(total)
    }

    fn count_in(&self, slot: Value) -> Scalar {
        // SAFETY: each caller has put a count there.
        unsafe { self.unbox_unchecked(Type::I64, slot) }
    }

    /// How the op takes results.
    pub(super) fn results_for(&self, want: Want) -> Results {
        match (want, self.seen.count) {
            (Want::Exactly(count), _) => Results::Padded(count.into()),
            (Want::All, Count::Always(count)) if count <= MAX_KNOWN_LIST && self.speculates() => {
                Results::Exactly(count)
            }
            (Want::All, Count::UpTo(most)) if most <= MAX_BOUNDED_LIST && self.speculates() => {
                Results::UpTo(most)
            }
            (Want::All, _) => Results::Returned,
        }
    }

    /// Whether a list of `count` is one that `results` can stand for.
    pub(super) fn suits(&self, count: Scalar, results: Results) -> Scalar {
        match results {
            Results::Exactly(wanted) => self.eq(count, wanted as i64),
            Results::UpTo(most) => self.le(count, most as i64),
            Results::Padded(_) | Results::Returned => true.into(),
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
        let list = match (want, results) {
            (Want::Exactly(count), _) => {
                values.resize(count.into(), NIL);
                return self.set_all(dst, &values);
            }
            (Want::All, Results::Returned) => frontend::List::Counted {
                count,
                first: values[0],
            },
            (Want::All, _) => frontend::List::Known(match self.bounded((count, &values)) {
                Values::Known(values) => values,
                _ => {
                    let marker = Value::immediate((values.len() as u64) << MARKER_BITS | MARKER);
                    [values, vec![count.boxed(), marker]].concat()
                }
            }),
        };
        self.open_list(dst.index(), list);
    }

    pub(super) fn vararg(&self, dst: Reg, want: Want) -> Step<()> {
        let extras = self
            .fixed(EXTRAS_SLOT)
            .expect("only a vararg function has `...`");
        let results = self.results_for(want);
        if let Some(Const::Int(_, slots)) = self.known(extras) {
            let values = (FIRST_EXTRA_SLOT..)
                .map_while(|it| self.fixed(it))
                .collect();
            let mut count = self.count_in(self.fixed(EXTRAS_COUNT_SLOT).expect("it follows"));
            if let (Results::Exactly(always), None) = (results, self.known(count)) {
                self.require(self.suits(count, results))?;
                count = (always as i64).into();
            }
            self.deliver(dst, want, Results::UpTo(slots as usize), (count, values));
            return Ok(());
        }
        // SAFETY: the extra arguments are in an array whose length is their number.
        let array = unsafe { self.assume_object(extras) };
        let load = |index| {
            Ok(self.load_element(fields::VARARG, self.require_element(array, index as i64)?))
        };
        let length = self.length(array);
        self.require(self.suits(length, results))?;
        let returned = match results {
            Results::Exactly(count) => counted((0..count).map(load).collect::<Step<_>>()?),
            Results::Padded(count) | Results::UpTo(count) => {
                let pad = |index| {
                    self.if_else(self.below(index as i64, length), || load(index), || Ok(NIL))
                };
                (length, (0..count).map(pad).collect::<Step<_>>()?)
            }
            Results::Returned => (length, vec![self.help(runtime::SPREAD_VARARGS, array)?]),
        };
        self.deliver(dst, want, results, returned);
        Ok(())
    }

    pub(super) fn return_op(&self, first: Reg, list: List) -> Step<()> {
        let (results, variables) = (*self.call_context(), self.variables_to_close(Reg(0), false));
        if let count @ 1.. = variables.len() {
            let values = self.take_list_after(variables, (first.index(), list), 0)?;
            return self.ret(self.close(count, &values, results)?);
        }
        let pad = match (results, self.list()) {
            (Results::Returned, Some(frontend::List::Counted { count, first }))
                if list.fixed == 0 =>
            {
                return self.ret((count, first));
            }
            (Results::Padded(count), _) => count,
            _ => 1,
        };
        self.return_values(&self.take_list(first.index(), list, pad)?)
    }

    /// Ends the function with `values`.
    pub(super) fn return_values(&self, values: &Values) -> Step<()> {
        let results = *self.call_context();
        // Only the exit of a call can hand a wrong count to the caller's frame.
        let give_back = || {
            self.tail_call(|| {
                self.call_runtime(runtime::give_back as _, self.pass(values, 1), results)
            })
        };
        let (Results::Padded(wanted) | Results::Exactly(wanted) | Results::UpTo(wanted)) = results
        else {
            return self.ret(self.pass(values, 1));
        };
        let (count, mut kept) = match values.listed() {
            Some((count, values)) => (count, values.to_vec()),
            None if results == Results::Padded(wanted) => counted(self.load_transfer(0..wanted)),
            None => return give_back(),
        };
        if results != Results::UpTo(wanted) || kept.len() > wanted {
            let suits = self.suits(count, results);
            match self.can_exit() {
                true => self.guard(suits, true, Cause::Refused)?,
                false => self.fork(suits, false, (0, u32::MAX), give_back)?,
            }
        }
        kept.resize(wanted, NIL);
        self.ret(match results {
            Results::UpTo(_) => (count, kept),
            _ => counted(kept),
        })
    }
}
