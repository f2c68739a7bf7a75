//! What the reports know of one piece of code.

use crate::{
    SourceFunction,
    recorder::Seen,
    source::{Place, one_line},
};
use scuttle_ir::{FunctionId, Origin, Position, SourceRemark};
use std::{fmt, ops::Range};

/// One function's way through the optimizer, from [`Recorder::finish`](crate::Recorder::finish). It
/// displays as its name and its place.
#[derive(Clone, Debug)]
pub struct Compilation {
    pub(crate) name: String,
    pub(crate) seen: Seen,
    pub(crate) remarks: Vec<SourceRemark>,
    /// By inlining id.
    sources: Vec<Option<SourceFunction>>,
    entry: Option<Position>,
}

impl Compilation {
    pub(crate) fn new(name: &str, seen: Seen) -> Self {
        Self {
            name: one_line(name),
            seen,
            remarks: Vec::new(),
            sources: Vec::new(),
            entry: None,
        }
    }

    /// Gives what the passes decided, from `scuttle::Optimizer::take_remarks`.
    #[must_use]
    pub fn with_remarks(mut self, remarks: Vec<SourceRemark>) -> Self {
        self.remarks = remarks;
        self
    }

    /// Asks `source_of` where the function, and each that is inlined in it, is written. What happens
    /// in one that has no source is put down to its caller.
    #[must_use]
    pub fn with_sources(
        mut self,
        source_of: impl FnMut(FunctionId) -> Option<SourceFunction>,
    ) -> Self {
        let functions = self.seen.inlined.iter().map(|row| row.function);
        self.sources = functions.map(source_of).collect();
        self
    }

    /// Says that the code is entered at `position` of its function, such as the head of a loop.
    #[must_use]
    pub fn with_entry(mut self, position: Position) -> Self {
        self.entry = Some(position);
        self
    }

    /// The line of `/tmp/perf-PID.map` that tells `perf` the name of the machine code at `addresses`.
    ///
    /// ```
    /// let compilation = scuttle_explain::Recorder::default().finish("area");
    /// assert_eq!(compilation.perf_map_line(0x1000..0x1040), "1000 40 area\n");
    /// ```
    pub fn perf_map_line(&self, addresses: Range<usize>) -> String {
        format!("{:x} {:x} {self}\n", addresses.start, addresses.len())
    }

    /// Where the code is entered.
    pub(crate) fn entry(&self) -> Option<Place<'_>> {
        Some(self.sources.first()?.as_ref()?.place(self.entry))
    }

    /// The inlined copy `inline` and then each that it is inlined in, but for the root.
    pub(crate) fn inlined_functions(&self, inline: usize) -> impl Iterator<Item = Place<'_>> {
        let caller = |&inline: &usize| Some(self.seen.inlined.get(inline)?.caller?.inline.index());
        let copies = std::iter::successors(Some(inline), caller).take_while(|&inline| inline != 0);
        copies.filter_map(|inline| Some(self.sources.get(inline)?.as_ref()?.place(None)))
    }

    /// The place of `origin`, and then that of each call through which it was inlined.
    pub(crate) fn stack(&self, origin: Origin) -> impl Iterator<Item = Place<'_>> {
        let caller = |origin: &Origin| self.seen.inlined.get(origin.inline.index())?.caller;
        std::iter::successors(Some(origin), caller).filter_map(|origin| {
            let source = self.sources.get(origin.inline.index())?.as_ref()?;
            Some(source.place(Some(origin.position)))
        })
    }

    pub(crate) fn place(&self, origin: Origin) -> Option<Place<'_>> {
        self.stack(origin).next()
    }
}

impl fmt::Display for Compilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        let place = |entry: Place<'_>| write!(f, " ({})", entry.file_and_line());
        self.entry().map_or(Ok(()), place)
    }
}
