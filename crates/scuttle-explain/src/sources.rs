//! The text of the client's program.

use crate::Compilation;
use std::{collections::BTreeMap, ops::Range};

/// The text of the files that some compilations name. Reports give only the place of what is in
/// any other file.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: BTreeMap<String, Option<Text>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Text {
    pub text: String,
    /// Each line, without the space around it.
    lines: Vec<Range<usize>>,
}

impl Sources {
    /// Asks `read` once for each file that `compilations` name.
    pub fn of<'a>(
        compilations: impl IntoIterator<Item = &'a Compilation>,
        mut read: impl FnMut(&str) -> Option<String>,
    ) -> Self {
        let mut files = BTreeMap::new();
        for file in compilations.into_iter().flat_map(Compilation::files) {
            let entry = files.entry(file.to_owned());
            entry.or_insert_with(|| read(file).map(Text::new));
        }
        Self { files }
    }

    pub(crate) fn get(&self, file: &str) -> Option<&Text> {
        self.files.get(file)?.as_ref()
    }
}

impl Text {
    fn new(text: String) -> Self {
        let mut end = 0;
        let lines = text.split_inclusive('\n').map(|line| {
            end += line.len();
            let start = end - line.trim_start().len();
            start..start + line.trim().len()
        });
        let lines = lines.collect();
        Self { text, lines }
    }

    /// The bytes of `line`, unless it is blank or past the end.
    pub fn span(&self, line: u32) -> Option<Range<usize>> {
        let span = self.lines.get((line as usize).checked_sub(1)?)?;
        (!span.is_empty()).then(|| span.clone())
    }
}
