//! Sampled stacks, as flame graph tools read them.

use crate::{Report, source::one_line};

/// One level of a sampled stack.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Frame(Level);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Level {
    Compiled { code: u64, inline: u32 },
    Named(String),
}

impl Frame {
    /// A frame of the `code` that was [added](Report::add) under that number, in the inlined copy
    /// `inline`. `scuttle::backend::Sampler` gives both. A report leaves out code that it lacks.
    pub fn compiled(code: u64, inline: u32) -> Self {
        Self(Level::Compiled { code, inline })
    }

    /// Anything else, such as the interpreter or the collector.
    pub fn named(name: &str) -> Self {
        Self(Level::Named(one_line(name)))
    }

    /// From the outside in.
    fn names(self, report: &Report) -> Vec<String> {
        let (code, inline) = match self.0 {
            Level::Named(name) => return vec![name],
            Level::Compiled { code, inline } => (code, inline),
        };
        let Some(compilation) = report.compilation(code) else {
            return Vec::new();
        };
        let inlined = compilation.inlined_functions(inline as usize);
        let inlined = inlined.map(|it| format!("{} ({})", it.function, it.file_and_line()));
        let mut names: Vec<_> = inlined.chain([compilation.to_string()]).collect();
        names.reverse();
        names
    }
}

/// The names of the functions of `stack`, with semicolons between them.
pub(crate) fn fold(report: &Report, stack: impl Iterator<Item = Frame>) -> String {
    let names = stack.flat_map(|frame| frame.names(report));
    let names: Vec<_> = names.map(|name| name.replace(';', ",")).collect();
    if names.is_empty() {
        return "[unknown]".to_owned();
    }
    names.join(";")
}
