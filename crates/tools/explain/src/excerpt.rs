//! Quoting the lines that a message is about.

use crate::source::Place;
use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use std::{borrow::Cow, ops::Range};

/// Of a line with more bytes than this, only what is around a mark is quoted.
const LONGEST_LINE: usize = 160;
/// How many bytes before the mark that starts.
const LEAD: usize = 30;

/// The text of a message, with a blank line after it.
pub(crate) fn render(message: Group<'_>) -> String {
    // Lines have been cut already, so it has to cut none, even of tabs.
    let text = Renderer::plain()
        .term_width(8 * LONGEST_LINE)
        .render(&[message]);
    // A window has no path, since its columns are not the file's, and so gets an empty heading.
    let lines = text.lines().filter(|line| line.trim() != ":::");
    lines.chain([""]).flat_map(|line| [line, "\n"]).collect()
}

#[derive(Clone, Copy)]
struct Mark<'a> {
    place: Place<'a>,
    text: &'a str,
    kind: AnnotationKind,
    label: Option<&'a str>,
}

impl<'a> Mark<'a> {
    fn new(place: Place<'a>, kind: AnnotationKind, label: Option<&'a str>) -> Option<Self> {
        let text = place.text()?;
        Some(Self {
            place,
            text,
            kind,
            label,
        })
    }

    fn is_in_long_line(&self) -> bool {
        self.text.len() > LONGEST_LINE
    }

    fn annotate(&self, span: Range<usize>) -> Annotation<'a> {
        self.kind.span(span).label(self.label)
    }
}

/// Adds the text at `subject` and at each of `causes` to `group`, or else their places.
pub(crate) fn quote<'a>(
    mut group: Group<'a>,
    subject: Place<'a>,
    causes: &'a [(Place<'a>, String)],
) -> Group<'a> {
    let own = causes.iter().position(|(place, _)| *place == subject);
    let label = own.map(|at| &*causes[at].1);
    let mut marks = Vec::from_iter(Mark::new(subject, AnnotationKind::Primary, label));
    let mut notes = Vec::new();
    if marks.is_empty() {
        group = group.element(origin(subject));
    }
    for (at, (place, label)) in causes.iter().enumerate() {
        match Mark::new(*place, AnnotationKind::Context, Some(label)) {
            Some(_) if Some(at) == own => {}
            Some(mark) => marks.push(mark),
            None => notes.push(Level::NOTE.message(format!("{place}: {label}"))),
        }
    }
    while !marks.is_empty() {
        let first = marks[0];
        group = if first.is_in_long_line() {
            group
                .element(origin(first.place))
                .element(window(marks.remove(0)))
        } else {
            let joins =
                |it: &mut Mark<'_>| it.place.file == first.place.file && !it.is_in_long_line();
            group.element(lines(marks.extract_if(.., joins).collect()))
        };
    }
    group.elements(notes)
}

fn origin(place: Place<'_>) -> Origin<'_> {
    let origin = Origin::path(place.file.name());
    match (place.line, place.column()) {
        (0, _) => origin,
        (line, None) => origin.line(line),
        (line, Some(column)) => origin.line(line).char_column(column),
    }
}

/// The lines of `marks`, which are in one file.
fn lines(mut marks: Vec<Mark<'_>>) -> Snippet<'_, Annotation<'_>> {
    marks.sort_by_key(|mark| mark.place);
    let Place {
        file, line: first, ..
    } = marks[0].place;
    let (mut text, mut line, mut start) = (marks[0].text.to_owned(), first, 0);
    let mut annotations = Vec::new();
    for mark in &marks {
        let gap = mark.place.line - line;
        if gap > 0 {
            // The renderer shows one line between two marks, and folds any more.
            let between = file.line(line + 1).filter(|_| gap == 2).unwrap_or_default();
            text += "\n";
            text += &cut(between, 0);
            text += &"\n".repeat(gap - 1);
            (line, start) = (mark.place.line, text.len());
            text += mark.text;
        }
        let (from, to) = mark.place.bytes;
        annotations.push(mark.annotate(start + from..start + to));
    }
    let snippet = Snippet::source(text).path(file.name()).line_start(first);
    snippet.annotations(annotations)
}

/// What is around `mark` in its line.
fn window(mark: Mark<'_>) -> Snippet<'_, Annotation<'_>> {
    let (from, to) = mark.place.bytes;
    let start = mark.text.floor_char_boundary(from.saturating_sub(LEAD));
    let (text, dots) = (cut(mark.text, start), if start > 0 { "..." } else { "" });
    let shown = |offset: usize| dots.len() + (offset - start).min(text.len());
    let annotation = mark.annotate(shown(from)..shown(to));
    let snippet = Snippet::source(format!("{dots}{text}")).line_start(mark.place.line);
    snippet.annotation(annotation)
}

/// As much of `line` from `start` on as is quoted.
fn cut(line: &str, start: usize) -> Cow<'_, str> {
    match line.floor_char_boundary(start + LONGEST_LINE) {
        end if end == line.len() => line[start..].into(),
        end => format!("{}...", &line[start..end]).into(),
    }
}
