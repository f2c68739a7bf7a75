//! Making a Lua program small.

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

/// Removes statements for as long as `holds` is true of the rest. An error that a program catches
/// would be work of another kind, so results and the definitions that are in use stay.
pub(super) fn without_new_errors(
    source: &str,
    mut holds: impl FnMut(&str) -> io::Result<bool>,
) -> io::Result<String> {
    let mut lines = Vec::from_iter(source.lines());
    for at in (0..lines.len()).rev() {
        let mut rest = lines.clone();
        rest.drain(at..statement_end(&lines, at));
        let (line, names) = (lines[at].trim_start(), defined_names(lines[at]));
        let is_used = |name: &&str| rest.iter().any(|line| words(line).any(|it| it == *name));
        let is_candidate = match at < PRELUDE.lines().count() {
            true => !names.is_empty() && line == lines[at],
            false => {
                !["return", "end", "else", "until"].contains(&words(line).next().unwrap_or(""))
            }
        };
        if is_candidate && !names.iter().any(is_used) && holds(&(rest.join("\n") + "\n"))? {
            lines = rest;
        }
    }
    Ok(lines.join("\n") + "\n")
}

/// The variables or the function that `line` starts by defining.
fn defined_names(line: &str) -> Vec<&str> {
    let line = line.trim_start();
    if !line.starts_with("local ") && !line.starts_with("function ") {
        return Vec::new();
    }
    let head = line.split(['=', '(']).next().unwrap_or(line);
    Vec::from_iter(words(head).filter(|word| !["local", "function"].contains(word)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let parts = text.split(|it: char| !it.is_alphanumeric() && it != '_');
    parts.filter(|word| !word.is_empty())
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
