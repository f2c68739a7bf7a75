//! Watching one function go through the passes.

use crate::{Compilation, history::History};
use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_ir::{Function, Inlined, Op, Origin, Space};
use std::{
    fmt::Display,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// Watches the passes, for one function at a time. Clones share what it has seen, so that one of
/// them can go to the thread that optimizes.
#[derive(Clone, Debug, Default)]
pub struct Recorder {
    keeps_history: bool,
    seen: Arc<Mutex<Seen>>,
}

/// What the reports need to know of a function's stages.
#[derive(Clone, Debug, Default)]
pub(crate) struct Seen {
    pub history: History,
    /// The caller-id table.
    pub inlined: Vec<Inlined>,
    /// Each allocation of any stage, with its space if the last stage has it.
    pub allocations: FxHashMap<Origin, Option<Space>>,
    pub returns: FxHashSet<Origin>,
}

impl Recorder {
    /// Sets whether the IR after each pass is kept, for [`Report::page`](crate::Report::page). That
    /// takes more time than the passes do, so the default is not to.
    #[must_use]
    pub fn with_history(mut self, keep: bool) -> Self {
        self.keeps_history = keep;
        self
    }

    /// What to give to `scuttle::Optimizer::observe`. It [records](Self::record) each stage.
    pub fn observer<Pass: Display>(&self) -> impl FnMut(Pass, &Function) + Send + use<Pass> {
        let recorder = self.clone();
        move |pass, function| recorder.record(&pass.to_string(), function)
    }

    /// Forgets all stages, and takes `function` as the first.
    pub fn start(&self, function: &Function) {
        *self.seen() = Seen::default();
        self.record("input", function);
    }

    /// Takes `function` as the stage called `name`, for a change that the observer does not see.
    pub fn record(&self, name: &str, function: &Function) {
        let seen = &mut *self.seen();
        if self.keeps_history {
            seen.history.record(name, function);
        }
        seen.inlined = function.inline_ids().map(|id| function[id]).collect();
        seen.allocations
            .values_mut()
            .for_each(|space| *space = None);
        let blocks = function.reverse_postorder();
        for &inst in blocks.iter().flat_map(|&block| &function[block].insts) {
            let data = &function[inst];
            match data.op {
                Op::Alloc(made) => _ = seen.allocations.insert(data.origin, Some(made.space)),
                Op::Return => _ = seen.returns.insert(data.origin),
                _ => {}
            }
        }
    }

    /// The stages since the [start](Self::start). `name` says what was compiled: a function, or a
    /// way into one.
    pub fn finish(&self, name: &str) -> Compilation {
        Compilation::new(name, std::mem::take(&mut self.seen()))
    }

    /// After a panic, the next start clears whatever is left.
    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
