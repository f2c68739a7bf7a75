//! Messages about allocations that point into the source.

use crate::{
    Compilation, Sources,
    compilation::Place,
    verdict::{FATES, Verdict, verdicts},
};
use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use scuttle_ir::Fate;
use std::collections::{BTreeMap, BTreeSet};

/// Longer source lines are cut.
const WIDTH: usize = 140;

/// One message for each line that allocates: in which code the allocation was removed, moved,
/// tenured or kept, and why. Of compilations that display alike, only the last counts.
pub fn allocation_remarks<'a>(
    compilations: impl IntoIterator<Item = &'a Compilation>,
    sources: &Sources,
) -> String {
    let mut latest = BTreeMap::new();
    for (order, compilation) in compilations.into_iter().enumerate() {
        latest.insert(compilation.to_string(), (order, compilation));
    }
    let mut latest: Vec<_> = latest.into_values().collect();
    // Callers are compiled after their callees, and it is their code that goes on running.
    latest.sort_by_key(|&(order, _)| std::cmp::Reverse(order));

    let mut messages = BTreeMap::<Place<'_>, Message<'_>>::new();
    for (_, compilation) in latest {
        for verdict in verdicts(compilation) {
            if let Some(place) = compilation.place(verdict.remark.subject) {
                messages.entry(place).or_default().add(compilation, verdict);
            }
        }
    }
    let renderer = Renderer::plain().term_width(WIDTH);
    let render = |(&place, message): (_, &Message<'_>)| {
        renderer.render(&[message.group(place, sources)]) + "\n\n"
    };
    messages.iter().map(render).collect()
}

/// What is said about one line.
#[derive(Default)]
struct Message<'a> {
    outcomes: Vec<Outcome<'a>>,
    causes: BTreeSet<(Place<'a>, String)>,
}

/// The copies that had one fate for one reason.
struct Outcome<'a> {
    fate: Fate,
    reason: String,
    /// The name of the code that each is in.
    copies: Vec<&'a str>,
}

impl<'a> Message<'a> {
    fn add(&mut self, compilation: &'a Compilation, verdict: Verdict<'a>) {
        let (fate, reason) = (verdict.remark.fate, verdict.reason);
        if let Some(cause) = verdict.remark.cause.and_then(|it| compilation.place(it)) {
            let label = match verdict.opaque_call {
                Some(why) => format!("{reason} here, as the call is not inlined: {why}"),
                None => format!("{reason} here"),
            };
            self.causes.insert((cause, label));
        }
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

    fn title(&self, place: Place<'_>) -> String {
        let count = |fate| self.with_fate(fate).map(|it| it.copies.len()).sum();
        let counts = FATES.map(|fate| (fate, count(fate)));
        let counts: Vec<(_, usize)> = counts.into_iter().filter(|it| it.1 > 0).collect();
        if let [(fate, 1)] = counts[..] {
            return format!("the allocation in {} is {fate}", place.function);
        }
        let parts = counts.iter().map(|(fate, count)| format!("{count} {fate}"));
        let summary = parts.collect::<Vec<_>>().join(", ");
        format!("copies of the allocation in {}: {summary}", place.function)
    }

    fn group(&self, place: Place<'a>, sources: &'a Sources) -> Group<'a> {
        let level = Level::NOTE.with_name("remark");
        let mut group = Group::with_title(level.primary_title(self.title(place)));
        let source = sources.get(place.file);
        let mut unseen: Vec<_> = self.causes.iter().collect();
        group = match source.and_then(|it| Some((it, it.span(place.line)?))) {
            Some((source, span)) => {
                let own = unseen.iter().position(|(cause, _)| *cause == place);
                let label = own.map(|index| unseen.remove(index).1.clone());
                let mut marks = vec![AnnotationKind::Primary.span(span).label(label)];
                unseen.retain(|(cause, label)| {
                    let span = source.span(cause.line).filter(|_| cause.file == place.file);
                    let mark = |span| AnnotationKind::Context.span(span).label(label.clone());
                    span.map(|span| marks.push(mark(span))).is_none()
                });
                let snippet = Snippet::source(&source.text).path(place.file);
                group.element(snippet.annotations(marks))
            }
            None => group.element(Origin::path(place.file).line(place.line as usize)),
        };
        for fate in FATES {
            for outcome in self.with_fate(fate) {
                let level = Level::NOTE.with_name(fate.to_string());
                group = group.element(level.message(outcome.describe()));
            }
        }
        let note = |(cause, label): &(_, _)| Level::NOTE.message(format!("{cause}: {label}"));
        group.elements(unseen.into_iter().map(note))
    }
}

impl Outcome<'_> {
    fn describe(&self) -> String {
        let names = self.copies.chunk_by(|a, b| a == b).map(|run| match run {
            [name] => (*name).to_owned(),
            _ => format!("{} ({} copies)", run[0], run.len()),
        });
        let names = names.collect::<Vec<_>>().join(", ");
        format!("{}, in the code for {names}", self.reason)
    }
}
