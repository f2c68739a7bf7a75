//! What a client tells the reports about one piece of code.

use crate::{Exit, History};
use scuttle_deopt::ExitId;
use scuttle_ir::{Function, Inlined, Origin, SourceRemark};
use std::{collections::BTreeMap, fmt};

/// Where a function of the client's program is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    name: String,
    file: String,
    first_line: u32,
    lines: Vec<u32>,
}

impl SourceFunction {
    /// A function that starts at `first_line` of `file`. `lines` has the line, counted from 1, of
    /// each [`Position`](scuttle_ir::Position) in it.
    pub fn new(
        name: impl Into<String>,
        file: impl Into<String>,
        first_line: u32,
        lines: Vec<u32>,
    ) -> Self {
        Self {
            name: name.into(),
            file: file.into(),
            first_line,
            lines,
        }
    }

    pub(crate) fn start(&self) -> Place<'_> {
        Place {
            file: &self.file,
            line: self.first_line,
            function: &self.name,
        }
    }
}

/// A line of the client's program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place<'a> {
    pub file: &'a str,
    pub line: u32,
    pub function: &'a str,
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.function, self.file, self.line)
    }
}

/// One compilation. It displays as its name and the place of the compiled function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compilation {
    /// What was compiled: a function, or a way into one.
    pub name: String,
    /// By [`FunctionId`](scuttle_ir::FunctionId). Built-in functions have no source.
    pub functions: Vec<Option<SourceFunction>>,
    /// What the passes decided.
    pub remarks: Vec<SourceRemark>,
    /// The IR after each pass, for [`page`](crate::page()).
    pub history: History,
    pub(crate) exits: BTreeMap<(ExitId, String), (Exit, u64)>,
    inlined: Vec<Inlined>,
}

impl Compilation {
    /// A compilation of `function`, into which nothing more will be inlined.
    pub fn new(name: impl Into<String>, function: &Function) -> Self {
        Self {
            name: name.into(),
            functions: Vec::new(),
            remarks: Vec::new(),
            history: History::default(),
            exits: BTreeMap::new(),
            inlined: function.inline_ids().map(|id| function[id]).collect(),
        }
    }

    /// Counts one use of the exit `id` of its code. Each reason has a count of its own.
    pub fn count_exit(&mut self, id: ExitId, exit: Exit) {
        let key = (id, exit.reason.clone());
        self.exits.entry(key).or_insert((exit, 0)).1 += 1;
    }

    /// Each inlined copy but the root, in order, with the copy that it is inlined in.
    pub(crate) fn callers(&self) -> impl Iterator<Item = (usize, usize)> {
        let rows = self.inlined.iter().enumerate();
        rows.filter_map(|(id, row)| Some((id, row.caller?.inline.index())))
    }

    pub(crate) fn source(&self, inline: usize) -> Option<&SourceFunction> {
        let function = self.inlined.get(inline)?.function;
        self.functions.get(function.0 as usize)?.as_ref()
    }

    /// The line of `origin`, and then that of each call through which it was inlined.
    pub(crate) fn stack(&self, origin: Origin) -> impl Iterator<Item = Place<'_>> {
        let caller = |origin: &Origin| self.inlined.get(origin.inline.index())?.caller;
        std::iter::successors(Some(origin), caller).filter_map(|origin| {
            let source = self.source(origin.inline.index())?;
            let line = source.lines.get(origin.position.0 as usize);
            Some(Place {
                file: &source.file,
                line: *line.unwrap_or(&source.first_line),
                function: &source.name,
            })
        })
    }

    pub(crate) fn place(&self, origin: Origin) -> Option<Place<'_>> {
        self.stack(origin).next()
    }

    pub(crate) fn files(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().flatten().map(|it| &*it.file)
    }
}

impl fmt::Display for Compilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.source(0).map_or(Ok(()), |root| {
            write!(f, " ({}:{})", root.file, root.first_line)
        })
    }
}
