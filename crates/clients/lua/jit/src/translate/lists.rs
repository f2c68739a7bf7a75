//! Lists of values: arguments, extra arguments and results.
//!
//! A list whose length is known stays in SSA values. Others go through the transfer buffer.

use super::{
    Translator,
    choice::{Dead, Step},
    frame::Why,
};
use crate::{convention, fields, runtime};
use scuttle::ir::{Cond, Op, Type, Value};
use scuttle_lua_syntax::{self as syntax, List, Reg, Want};
use scuttle_lua_vm::feedback::Count;

/// The longest open list whose length is speculated on.
pub const MAX_KNOWN_LIST: usize = 32;

/// The extra arguments of the running function.
pub enum Varargs {
    None,
    Known(Vec<Value>),
    /// In an array whose length is their number.
    Packed(Value),
}

/// What the previous op left for this one.
#[derive(Default)]
pub enum Open {
    #[default]
    Nothing,
    Known(Vec<Value>),
    /// As a compiled function returns them. Nothing can be checked until they are consumed.
    Returned {
        count: Value,
        first: Value,
    },
}

/// A list that an op consumes.
#[derive(Clone)]
pub enum Values {
    Known(Vec<Value>),
    /// This many, from index 0 of the transfer buffer, followed by nil up to some asked-for length.
    Transferred(Value),
}

/// What a caller does with results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Results {
    /// It keeps this many, padded with nil.
    Padded(usize),
    /// It wants all, and leaves compiled code unless they are this many.
    Exactly(usize),
    /// It wants all, as a compiled function returns them.
    Returned,
}

impl Results {
    pub fn types(self) -> Vec<Type> {
        match self {
            Self::Padded(count) | Self::Exactly(count) => vec![Type::Tagged; count],
            Self::Returned => convention::RESULTS.to_vec(),
        }
    }
}

impl Translator<'_, '_> {
    /// The values of `list`, which starts in the register with index `first`. A transferred list
    /// is padded to at least `pad` values.
    pub(super) fn take_list(&mut self, first: usize, list: List, pad: usize) -> Values {
        let mut values = self.registers[first..first + usize::from(list.fixed)].to_vec();
        match std::mem::take(&mut self.open) {
            Open::Nothing => {}
            Open::Known(rest) => values.extend(rest),
            Open::Returned { count, first } => {
                let (gap, pad) = (self.b.i64(values.len() as i64), self.b.i64(pad as i64));
                let total = self.call(runtime::SHIFT_LIST, &[gap, count, first, pad])[0];
                convention::store_transfer(&mut self.b, 0, &values);
                return Values::Transferred(total);
            }
        }
        Values::Known(values)
    }

    /// How the op at hand takes results.
    pub(super) fn results_for(&self, want: Want) -> Results {
        match (want, self.seen.count) {
            (Want::Exactly(count), _) => Results::Padded(count.into()),
            (Want::All, Count::Always(count)) if count <= MAX_KNOWN_LIST && self.speculates() => {
                Results::Exactly(count)
            }
            (Want::All, _) => Results::Returned,
        }
    }

    /// Puts `values`, of the types of `results`, where `want` says.
    pub(super) fn deliver(&mut self, first: Reg, want: Want, results: Results, values: Vec<Value>) {
        if results == Results::Returned {
            self.open = Open::Returned {
                count: values[0],
                first: values[1],
            };
        } else {
            self.deliver_known(first, want, values);
        }
    }

    pub(super) fn deliver_known(&mut self, first: Reg, want: Want, mut values: Vec<Value>) {
        match want {
            Want::All => self.open = Open::Known(values),
            Want::Exactly(count) => {
                values.resize(count.into(), self.nil);
                self.registers[first.index()..][..values.len()].copy_from_slice(&values);
            }
        }
    }

    pub(super) fn vararg(&mut self, dst: Reg, want: Want) -> Step<()> {
        let array = match &self.varargs {
            &Varargs::Packed(array) => array,
            Varargs::Known(values) => {
                self.deliver_known(dst, want, values.clone());
                return Ok(());
            }
            Varargs::None => unreachable!("only a vararg function has `...`"),
        };
        let length = self.b.value(Op::Length, &[array]);
        let results = self.results_for(want);
        let values = match results {
            Results::Exactly(count) => {
                let expected = self.b.i64(count as i64);
                let as_expected = self.b.compare(Cond::Eq, length, expected);
                self.require(as_expected)?;
                (0..count)
                    .map(|index| self.extra_argument(array, index))
                    .collect()
            }
            Results::Padded(count) => {
                let padded = |index| {
                    self.nil_unless_below(index, length, |t| t.extra_argument(array, index))
                };
                (0..count).map(padded).collect::<Step<_>>()?
            }
            Results::Returned => vec![length, self.call(runtime::SPREAD_VARARGS, &[array])[0]],
        };
        self.deliver(dst, want, results, values);
        Ok(())
    }

    fn extra_argument(&mut self, array: Value, index: usize) -> Value {
        let index = self.b.i64(index as i64);
        self.b.load_element(fields::VARARG, array, index)
    }

    fn nil_unless_below(
        &mut self,
        index: usize,
        length: Value,
        load: impl FnOnce(&mut Translator<'_, '_>) -> Value,
    ) -> Step<Value> {
        let index = self.b.i64(index as i64);
        let present = self.b.compare(Cond::Lt, index, length);
        self.if_else(present, |t| Ok(load(t)), |t| Ok(t.nil))
    }

    pub(super) fn return_op(&mut self, first: Reg, list: List) -> Step<()> {
        let Some(results) = self.role.results() else {
            return self.leave(Why::Finished);
        };
        if let (0, &Open::Returned { count, first }, Results::Returned) =
            (list.fixed, &self.open, results)
        {
            self.b.ret(&[count, first]);
            return Err(Dead);
        }
        let values = self.take_list(first.index(), list, results.types().len());
        self.return_values(values)
    }

    /// Ends the function with `values`.
    pub(super) fn return_values(&mut self, values: Values) -> Step<()> {
        let results = self
            .role
            .results()
            .expect("loop code leaves returning to the interpreter");
        let returned = match (values, results) {
            (Values::Known(values), Results::Returned) => {
                convention::returned(&mut self.b, &values)
            }
            (Values::Known(values), Results::Exactly(count))
                if values.len() != count && !self.has_effect =>
            {
                return self.leave(Why::Callee);
            }
            (Values::Known(values), Results::Exactly(count)) if values.len() == count => values,
            (Values::Known(mut values), Results::Padded(count)) => {
                values.resize(count, self.nil);
                values
            }
            (Values::Transferred(total), Results::Returned) => {
                [vec![total], convention::load_transfer(&mut self.b, 0..1)].concat()
            }
            (Values::Transferred(_), Results::Padded(count)) => {
                convention::load_transfer(&mut self.b, 0..count)
            }
            (_, Results::Exactly(_)) => {
                // A wrong count could not be handed to the interpreter from here.
                self.is_refused = true;
                Vec::new()
            }
        };
        self.b.ret(&returned);
        Err(Dead)
    }

    /// Whether the op after this one returns, which loop code leaves to the interpreter.
    pub(super) fn opens_list_for_return(&self, op: syntax::Op) -> bool {
        use syntax::Op::{Call, Return, TailCall, Vararg};
        matches!(
            op,
            Call {
                results: Want::All,
                ..
            } | Vararg {
                results: Want::All,
                ..
            }
        ) && {
            let mut later = self.bytecode.code[self.pc + 1..]
                .iter()
                .take_while(|op| op.takes_open_list());
            later.any(|op| matches!(op, Return { .. } | TailCall { .. }))
        }
    }
}
