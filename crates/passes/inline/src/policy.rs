//! Which calls are worth inlining.

use crate::{CallSite, Options, Target};
use scuttle_ir::{Call, Function, Invoke, Op, Origin};
use std::fmt;

/// How much more a call is worth if inlining it may let an allocation be removed.
const FRESH_OPERAND_BONUS: f64 = 4.0;

/// The frequency from which a call counts as part of what the function usually does.
const USUAL: f64 = 0.5;

/// Combinators nest within themselves without being recursive. When a call is handed a new object,
/// such as a closure, this many more copies may nest.
const FRESH_OPERAND_RECURSION: usize = 2;

/// Why a call stays a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    UnknownCallee,
    NoBody,
    TooLarge,
    TooRare,
    OverBudget,
    TooDeep,
    Recursive,
    TailCallInBody,
    TooManyObserved,
    OutOfFuel,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownCallee => "the callee is not known",
            Self::NoBody => "the callee has no body to inline",
            Self::TooLarge => "the callee is too large",
            Self::TooRare => "the call is too rare for the callee's size",
            Self::OverBudget => "the inlining budget is spent",
            Self::TooDeep => "the call is nested too deeply",
            Self::Recursive => "the call is recursive",
            Self::TailCallInBody => "the callee makes a machine-level tail call",
            Self::TooManyObserved => "a call in the callee would observe too many values",
            Self::OutOfFuel => "there is no fuel left",
        })
    }
}

/// A call, as the policy sees it.
#[derive(Clone, Copy)]
pub(crate) struct Prospect<'f> {
    pub site: CallSite<'f>,
    /// Where the call was written.
    pub origin: Origin,
    /// Runs for each call of the compiled function.
    pub frequency: f64,
}

impl Prospect<'_> {
    fn worth(&self) -> f64 {
        if self.site.has_fresh_operand() {
            self.frequency * FRESH_OPERAND_BONUS
        } else {
            self.frequency
        }
    }

    /// Calls with a higher priority get the budget first.
    pub fn priority(&self, size: usize) -> f64 {
        self.worth() / size.max(1) as f64
    }
}

/// What keeps `body` from being copied to `site`, if anything does.
pub(crate) fn obstacle(body: &Function, site: CallSite<'_>) -> Option<Refusal> {
    let room = u16::MAX - site.invoke().observed;
    let blocks = body.reverse_postorder();
    let mut insts = blocks.iter().flat_map(|&block| &body[block].insts);
    insts.find_map(|&inst| match body[inst].op {
        Op::Invoke(Invoke { observed, .. })
        | Op::TailInvoke(Invoke { observed, .. })
        | Op::Call(Call { observed, .. })
            if observed > room =>
        {
            Some(Refusal::TooManyObserved)
        }
        Op::Jump
        | Op::Branch
        | Op::Switch
        | Op::Return
        | Op::TailInvoke(_)
        | Op::Deopt(_)
        | Op::Unreachable => None,
        // Any other way to end the body would also end the frame that waits for it.
        op => (op.is_terminator() && !site.is_tail()).then_some(Refusal::TailCallInBody),
    })
}

impl Options {
    /// Whether to inline `target`, of `size`, when `spent` of the budget is gone.
    pub(crate) fn admit(
        &self,
        call: &Prospect<'_>,
        target: Target,
        size: usize,
        spent: usize,
    ) -> Result<(), Refusal> {
        let function = call.site.function();
        let enclosing = std::iter::successors(Some(&function[call.origin.inline]), |row| {
            Some(&function[row.caller?.inline])
        });
        let (depth, copies) = enclosing.fold((0, 0), |(depth, copies), row| {
            let is_copy = row.function == target.function;
            (depth + 1, copies + usize::from(is_copy))
        });
        let slack = FRESH_OPERAND_RECURSION * usize::from(call.site.has_fresh_operand());
        let is_small = size <= self.small_size;
        let reserve = if call.site.has_fresh_operand() && call.frequency >= USUAL {
            // One such call that stays makes real all that the other copies have removed.
            self.budget.saturating_mul(5)
        } else if is_small {
            self.budget / 2
        } else {
            0
        };

        if depth > self.max_depth {
            Err(Refusal::TooDeep)
        } else if copies > self.max_recursion.saturating_add(slack) {
            Err(Refusal::Recursive)
        } else if !is_small && size > self.max_size {
            Err(Refusal::TooLarge)
        } else if !is_small && size as f64 > self.max_size as f64 * call.worth() {
            Err(Refusal::TooRare)
        } else if spent.saturating_add(size) > self.budget.saturating_add(reserve) {
            Err(Refusal::OverBudget)
        } else {
            Ok(())
        }
    }
}
