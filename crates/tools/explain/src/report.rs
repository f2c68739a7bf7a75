//! All that is known of a run, and the texts that are made of it.

use crate::{Compilation, Exit, Frame, Refusal, page, profile, remarks, slowness, verdict};
use scuttle_deopt::ExitId;
use std::collections::BTreeMap;

/// The compilations, exits and samples of one run.
#[derive(Clone, Debug, Default)]
pub struct Report {
    code: BTreeMap<u64, Code>,
    refusals: Vec<Refusal>,
    /// By folded stack.
    samples: BTreeMap<String, u64>,
}

#[derive(Clone, Debug)]
pub(crate) struct Code {
    pub compilation: Compilation,
    /// How often each exit has been taken for each reason.
    pub exits: BTreeMap<(ExitId, String), (Exit, u64)>,
}

impl Report {
    /// Adds `compilation` under the number `code`, which is greater for later code, as
    /// `scuttle::backend::Code::id` is. It replaces any that had the number.
    pub fn add(&mut self, code: u64, compilation: Compilation) {
        let exits = BTreeMap::new();
        self.code.insert(code, Code { compilation, exits });
    }

    /// Counts one use of an exit of `code`, for the [page](Self::page) and the
    /// [remarks](Self::slowness_remarks). Code that has not been added is ignored.
    pub fn count_exit(&mut self, code: u64, exit: Exit) {
        if let Some(code) = self.code.get_mut(&code) {
            let key = (exit.id, exit.reason.clone());
            let runs = exit.fallback_runs;
            let first = (exit.with_fallback_runs(0), 0);
            let (known, count) = code.exits.entry(key).or_insert(first);
            known.fallback_runs += runs;
            *count += 1;
        }
    }

    /// Adds code that is not compiled, for the [remarks](Self::slowness_remarks).
    pub fn add_refusal(&mut self, refusal: Refusal) {
        self.refusals.push(refusal);
    }

    /// Counts samples of `stack`, which goes from the outside in, for the [profile](Self::profile).
    /// Add its code first.
    pub fn count_samples(&mut self, stack: impl IntoIterator<Item = Frame>, count: u64) {
        let folded = profile::fold(self, stack.into_iter());
        *self.samples.entry(folded).or_default() += count;
    }

    /// One message for each place that allocates: in which code the object was removed, moved,
    /// tenured or kept, and why. Of code with one name and one place, only the last counts.
    ///
    /// The crate's own example shows one.
    pub fn allocation_remarks(&self) -> String {
        remarks::render(self, verdict::on_allocations)
    }

    /// The same for what the passes said about anything else, such as calls and moved code.
    pub fn other_remarks(&self) -> String {
        remarks::render(self, verdict::on_others)
    }

    /// One message for each hot fallback path, each place with a thousand exits, each piece of code that
    /// has been compiled five times, and each that was refused.
    pub fn slowness_remarks(&self) -> String {
        slowness::render(self)
    }

    /// A few lines on an exit of `code`: the reason, the inlined stack from the inside out, and the
    /// objects that were rebuilt.
    ///
    /// ```
    /// use scuttle_deopt::{ExitId, Translation};
    /// use scuttle_explain::{Exit, Recorder, Report};
    ///
    /// let mut report = Report::default();
    /// report.add(7, Recorder::default().finish("area"));
    /// // A `scuttle::backend::TakenExit` has the real id and translation.
    /// let (id, translation) = (ExitId(0), Translation::default());
    /// let exit = Exit::new(id, &translation, "not a number", |_| "a point".to_owned());
    /// assert_eq!(report.exit_trace(7, &exit), "deopt from area: not a number\n");
    /// ```
    pub fn exit_trace(&self, code: u64, exit: &Exit) -> String {
        exit.trace(self.compilation(code))
    }

    /// The samples as folded stacks: on each line the functions from the outside in, inlined ones
    /// included, and a count.
    ///
    /// ```
    /// use scuttle_explain::{Frame, Recorder, Report};
    ///
    /// let mut report = Report::default();
    /// report.add(7, Recorder::default().finish("area"));
    /// report.count_samples([Frame::compiled(7, 0), Frame::named("[collector]")], 3);
    /// assert_eq!(report.profile(), "area;[collector] 3\n");
    /// ```
    pub fn profile(&self) -> String {
        let lines = self.samples.iter();
        lines
            .map(|(stack, count)| format!("{stack} {count}\n"))
            .collect()
    }

    /// An HTML page that loads nothing. For each compilation it shows the source beside the IR after
    /// each pass, the control-flow graph, the fate of each allocation and the exits that were taken.
    /// It has the IR only from a recorder [with history](crate::Recorder::with_history).
    ///
    /// ```
    /// let recorder = scuttle_explain::Recorder::default().with_history(true);
    /// recorder.start(&"function area {\nentry:\nreturn\n}".parse()?);
    /// let mut report = scuttle_explain::Report::default();
    /// report.add(0, recorder.finish("area"));
    /// assert!(report.page("shapes").contains("function area"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn page(&self, title: &str) -> String {
        page::render(title, self)
    }

    /// Oldest first.
    pub(crate) fn code(&self) -> impl DoubleEndedIterator<Item = &Code> {
        self.code.values()
    }

    pub(crate) fn refusals(&self) -> &[Refusal] {
        &self.refusals
    }

    pub(crate) fn compilation(&self, code: u64) -> Option<&Compilation> {
        Some(&self.code.get(&code)?.compilation)
    }
}
