//! One message for each place in the source, whatever the number of its copies.

use crate::{
    Compilation, Report, excerpt,
    source::Place,
    verdict::{FATES, Verdict},
};
use annotate_snippets::{Group, Level};
use scuttle_ir::Fate;
use std::collections::{BTreeMap, BTreeSet};

/// How many causes a message marks, and how many pieces of code it names for one reason.
const MOST_LISTED: usize = 4;

pub(crate) fn render(report: &Report, verdicts: fn(&Compilation) -> Vec<Verdict>) -> String {
    let mut known = BTreeSet::new();
    // Callers are compiled after their callees, and it is their code that goes on running.
    let newest_first = report.code().rev().map(|code| &code.compilation);
    let mut messages = BTreeMap::<_, Message<'_>>::new();
    for compilation in newest_first.filter(|it| known.insert((&it.name, it.entry()))) {
        for verdict in verdicts(compilation) {
            if let Some(place) = compilation.place(verdict.subject) {
                let message = messages.entry((place, verdict.pass)).or_default();
                message.add(compilation, verdict);
            }
        }
    }
    let messages = messages.iter();
    messages
        .map(|(&(place, pass), it)| it.render(place, pass))
        .collect()
}

#[derive(Default)]
struct Message<'a> {
    outcomes: Vec<Outcome<'a>>,
    /// Those of the newest code first.
    causes: Vec<(Place<'a>, String)>,
}

/// The copies that had one fate for one reason.
struct Outcome<'a> {
    fate: Fate,
    reason: String,
    /// The name of the code that each is in.
    copies: Vec<&'a str>,
}

impl<'a> Message<'a> {
    fn add(&mut self, compilation: &'a Compilation, verdict: Verdict) {
        let Verdict {
            fate,
            reason,
            cause,
            ..
        } = verdict;
        let cause =
            cause.and_then(|it| Some((compilation.place(it.origin)?, it.label + &it.detail)));
        let cause = cause.filter(|it| !self.causes.contains(it));
        self.causes.extend(cause);
        let mut known = self.outcomes.iter_mut();
        match known.find(|it| it.fate == fate && it.reason == reason) {
            Some(outcome) => outcome.copies.push(&compilation.name),
            None => self.outcomes.push(Outcome {
                fate,
                reason,
                copies: vec![&compilation.name],
            }),
        }
    }

    fn with_fate(&self, fate: Fate) -> impl Iterator<Item = &Outcome<'a>> {
        self.outcomes.iter().filter(move |it| it.fate == fate)
    }

    /// Such as "kept", or "removed in 3 copies and kept in 1".
    fn fates(&self) -> String {
        let count = |fate| self.with_fate(fate).map(|it| it.copies.len()).sum();
        let counts = FATES.into_iter().map(|fate| (fate, count(fate)));
        let counts: Vec<(_, usize)> = counts.filter(|it| it.1 > 0).collect();
        let parts = counts
            .iter()
            .enumerate()
            .map(|(at, (fate, count))| match at {
                0 if counts.len() == 1 => fate.to_string(),
                0 if *count == 1 => format!("{fate} in 1 copy"),
                0 => format!("{fate} in {count} copies"),
                _ if at + 1 == counts.len() => format!(" and {fate} in {count}"),
                _ => format!(", {fate} in {count}"),
            });
        parts.collect()
    }

    fn render(&self, place: Place<'a>, pass: Option<&str>) -> String {
        let title = match pass {
            Some(pass) => format!("{pass}: this instruction is {}", self.fates()),
            None => format!("this {} is {}", place.noun, self.fates()),
        };
        let (causes, unlisted) = self.causes.split_at(self.causes.len().min(MOST_LISTED));
        let title = Level::NOTE.with_name("remark").primary_title(title);
        let mut group = excerpt::quote(Group::with_title(title), place, causes);
        if !unlisted.is_empty() {
            let note = format!("other places that force it: {}", unlisted.len());
            group = group.element(Level::NOTE.message(note));
        }
        for outcome in FATES.into_iter().flat_map(|fate| self.with_fate(fate)) {
            let level = Level::NOTE.with_name(outcome.fate.to_string());
            group = group.element(level.message(outcome.describe()));
        }
        excerpt::render(group)
    }
}

impl Outcome<'_> {
    fn describe(&self) -> String {
        let mut runs = self.copies.chunk_by(|a, b| a == b);
        let names = runs.by_ref().take(MOST_LISTED).map(|run| match run {
            [name] => (*name).to_owned(),
            _ => format!("{} ({} copies)", run[0], run.len()),
        });
        let names = names.collect::<Vec<_>>().join(", ");
        match runs.count() {
            0 => format!("{}, in the code for {names}", self.reason),
            more => format!("{}, in the code for {names} and {more} more", self.reason),
        }
    }
}
