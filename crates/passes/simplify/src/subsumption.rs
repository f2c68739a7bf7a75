//! A guard that the next one makes needless.

use scuttle_ir::{Function, Inst, Kinds, Op, Reason, Value};

/// Whether every value that fails the guard `earlier` also fails `later`, to the same effect.
pub(crate) fn subsumes(function: &Function, later: Inst, earlier: Inst) -> bool {
    if function[later].exit != function[earlier].exit {
        return false;
    }
    let Some((strict, lax)) = Check::of(function, later).zip(Check::of(function, earlier)) else {
        return false;
    };
    (strict.tested, strict.reason) == (lax.tested, lax.reason)
        && strict.may_pass.is_within(lax.must_pass)
}

/// A guard on the kind or identity of a tagged value.
struct Check {
    tested: Value,
    reason: Reason,
    may_pass: Kinds,
    must_pass: Kinds,
}

impl Check {
    fn of(function: &Function, guard: Inst) -> Option<Self> {
        let Op::Guard { expect, reason } = function[guard].op else {
            return None;
        };
        let test = function.producer(function[guard].args[0])?;
        let (may_hold, must_hold) = match test.op {
            Op::Same => (Kinds::of(function, test.args[1]), Kinds::NONE),
            op => Kinds::tested_by(op).map(|kinds| (kinds, kinds))?,
        };
        let (may_pass, must_pass) = if expect {
            (may_hold, must_hold)
        } else {
            (!must_hold, !may_hold)
        };
        Some(Self {
            tested: test.args[0],
            reason,
            may_pass,
            must_pass,
        })
    }
}
