//! Lua's patterns, compiled to a list of steps over byte sets and matched by backtracking.

mod cache;
mod compile;
mod matcher;
mod set;

use std::rc::Rc;

use scuttle_lua_heap::Loan;
use scuttle_lua_vm::{LuaResult, Vm};

use crate::state::State;

use cache::MAX_CACHED_LENGTH;
pub(crate) use cache::PatternCache;
pub(crate) use compile::Pattern;
pub(crate) use matcher::{Capture, Matcher};

const MAX_CAPTURES: usize = 32;

/// What is wrong with a pattern. As in Lua, it is reported only if matching gets that far.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(crate) enum PatternError {
    EndsWithEscape,
    UnclosedSet,
    BalanceWithoutArguments,
    FrontierWithoutSet,
    UnmatchedClose,
    UnfinishedCapture,
    InvalidCapture(u8),
    TooManyCaptures,
    TooComplex,
}

impl std::fmt::Display for PatternError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            PatternError::EndsWithEscape => "malformed pattern (ends with '%')",
            PatternError::UnclosedSet => "malformed pattern (missing ']')",
            PatternError::BalanceWithoutArguments => {
                "malformed pattern (missing arguments to '%b')"
            }
            PatternError::FrontierWithoutSet => "missing '[' after '%f' in pattern",
            PatternError::UnmatchedClose => "invalid pattern capture",
            PatternError::UnfinishedCapture => "unfinished capture",
            PatternError::InvalidCapture(number) => {
                return write!(f, "invalid capture index %{number}");
            }
            PatternError::TooManyCaptures => "too many captures",
            PatternError::TooComplex => "pattern too complex",
        })
    }
}

/// What a `^` at the start of a pattern means.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caret {
    Anchor,
    /// As in `gmatch`, where an anchor would stop the iteration.
    Literal,
}

/// What `text` compiles to.
#[inline]
pub(crate) fn compiled(vm: &mut Vm, text: &[u8], caret: Caret) -> LuaResult<Rc<Pattern>> {
    let anchored = caret == Caret::Anchor && text.starts_with(b"^");
    if text.len() > MAX_CACHED_LENGTH {
        return compile_long(vm, text, anchored);
    }
    Ok(State::of(vm).patterns.get(text, anchored))
}

#[cold]
fn compile_long(vm: &mut Vm, text: &[u8], anchored: bool) -> LuaResult<Rc<Pattern>> {
    let mut loan = Loan::default();
    let granted = vm.heap.resize_loan(&mut loan, Pattern::max_bytes(text));
    vm.allocated(granted)?;
    let mut pattern = Pattern::default();
    pattern.compile(text, anchored);
    pattern.loan = loan;
    Ok(Rc::new(pattern))
}
