//! Making a differing Lua program small.

use super::{Difference, PRELUDE, Totals, compare};
use crate::Scuttle;
use std::io;

impl Difference {
    /// Removes statements for as long as the program still runs to its end and differs.
    ///
    /// # Errors
    /// If a process cannot be run.
    pub fn shrink(mut self, scuttle: &Scuttle) -> io::Result<Self> {
        let mut at = self.source.lines().count();
        while at > PRELUDE.lines().count() {
            at -= 1;
            let mut lines = Vec::from_iter(self.source.lines());
            lines.drain(at..statement_end(&lines, at));
            let smaller = compare(
                scuttle,
                &(lines.join("\n") + "\n"),
                &[self.mode],
                &mut Totals::default(),
            )?;
            if let Some(smaller) = smaller.filter(|it| it.expected.succeeded()) {
                self = smaller;
            }
        }
        Ok(self)
    }
}

/// The line after the statement that starts at `start`.
fn statement_end(lines: &[&str], start: usize) -> usize {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let closes = |line: &str| {
        ["end", "until"]
            .iter()
            .any(|word| line.trim_start().starts_with(word))
    };
    let own = indent(lines[start]);
    let inside =
        |line: &&&str| indent(line) > own || (indent(line) == own && line.trim() == "else");
    let end = start + 1 + lines[start + 1..].iter().take_while(inside).count();
    end + usize::from(
        lines
            .get(end)
            .is_some_and(|line| indent(line) == own && closes(line)),
    )
}
