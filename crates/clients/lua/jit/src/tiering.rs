//! When compiling is worth its cost.
//!
//! A small program's hot spots are compiled early. The more code a program has had compiled, the
//! more likely it is that the next piece is merely warm, so the more it must run first. Only counts
//! decide, never time, so that runs can be repeated.

use crate::{
    Jit,
    unit::{Entrance, Units},
};
use scuttle::{Policy, inline};
use scuttle_lua_syntax::Op;
use scuttle_lua_vm::Prototype;

/// Below the loops' threshold, so that a function is compiled before a loop that calls it.
const CALL_THRESHOLD: u32 = 400;
const LOOP_THRESHOLD: u32 = 1000;

/// The thresholds are doubled at this much code, and go on growing with its square.
const DOUBLING_BYTES: u64 = 16 << 10;
const MAX_FACTOR: u64 = 25;

/// A function that has been called this often will be called again before its loop has ended.
const MANY_CALLS: u32 = 16;

/// The most ops that are compiled at once. Longer functions are still entered at their loops.
const MAX_OPS: usize = 20_000;

/// Why `entrance` is better left to the interpreter for good, if it is.
pub fn obstacle(prototype: Prototype, entrance: Entrance) -> Option<&'static str> {
    let (function, units) = (prototype.function(), Units::of(&prototype));
    let mut ops = entrance.ops(function);
    if ops.clone().count() > MAX_OPS {
        return Some("too many ops");
    }
    let closes = |pc| {
        matches!(
            function.code[pc],
            Op::MarkClose { .. } | Op::ForInPrep { .. }
        )
    };
    ops.any(|pc| closes(pc) && units.is_distrusted(pc))
        .then_some("variable to close")
}

/// Each function is compiled on its own before its callers copy it, so generous inlining would
/// compile a deep call tree many times over.
pub fn inlining_limits() -> inline::Options {
    inline::Options::default()
        .with_budget(2000)
        .with_max_size(400)
}

pub fn exit_policy() -> Policy {
    Policy::default().with_exit_limit(16)
}

impl Jit {
    /// How many calls or iterations are interpreted before `entrance` is first looked at.
    pub(crate) fn threshold(&self, entrance: Entrance) -> u32 {
        match entrance {
            _ if self.stress_compile => 1,
            Entrance::Call => CALL_THRESHOLD,
            Entrance::Loop(_) => LOOP_THRESHOLD,
        }
    }

    fn factor(&self) -> u32 {
        let growth = self.runtime.statistics().code_bytes / DOUBLING_BYTES;
        (1 + growth.saturating_pow(2)).min(MAX_FACTOR) as u32
    }

    /// How long an entrance is interpreted after the code of its `attempt` has been given up.
    pub(crate) fn cooling_off(&self, attempt: u32) -> u32 {
        if self.stress_compile {
            1
        } else {
            (CALL_THRESHOLD / 4 * self.factor()) << attempt.min(10)
        }
    }

    /// How much longer `entrance`, which has used up its budget, must run before it is compiled.
    pub(crate) fn remaining_warmth(&self, prototype: Prototype, entrance: Entrance) -> Option<u32> {
        let first = self.threshold(entrance);
        let asked = Units::of(&prototype).raise_demand(entrance, first * self.factor());
        let more = (first * self.factor()).saturating_sub(asked.unwrap_or(first));
        (more > first && !self.stress_compile).then_some(more)
    }

    /// Whether a hot loop is better served by code for all of its function, from the next call on.
    pub(crate) fn prefers_whole_function(&self, prototype: Prototype) -> bool {
        let calls = CALL_THRESHOLD.saturating_sub(prototype.call_budget());
        let is_called_often =
            calls >= MANY_CALLS || Units::of(&prototype).has_been_hot(Entrance::Call);
        is_called_often && !prototype.has_compiled_code() && !self.stress_compile
    }
}
