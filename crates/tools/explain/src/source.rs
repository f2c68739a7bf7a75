//! The text of the client's program, and places in it.

use scuttle_ir::Position;
use std::{cmp::Ordering, fmt, ops::Range, sync::Arc};

/// A file of the client's program, or any other text that it has compiled. Clones share it.
///
/// Two are the same file if both their names and their texts are equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile(Arc<FileData>);

#[derive(Debug, PartialEq, Eq)]
struct FileData {
    name: String,
    text: Option<String>,
    line_starts: Vec<usize>,
}

impl SourceFile {
    /// A file that reports can quote. A line ends with LF, CRLF or CR. Each byte that is not UTF-8
    /// is shown as `?`.
    pub fn new(name: &str, text: impl AsRef<[u8]>) -> Self {
        let text = readable(text.as_ref());
        let later_lines = text.match_indices('\n').map(|(at, _)| at + 1);
        Self(Arc::new(FileData {
            name: one_line(name),
            line_starts: std::iter::once(0).chain(later_lines).collect(),
            text: Some(text),
        }))
    }

    /// A file whose text is gone. Reports give its name and, for a [`Span::line`], the line.
    pub fn without_text(name: &str) -> Self {
        Self(Arc::new(FileData {
            name: one_line(name),
            text: None,
            line_starts: Vec::new(),
        }))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    pub(crate) fn text(&self) -> Option<&str> {
        self.0.text.as_deref()
    }

    /// The text of the line `number`, without its end.
    pub(crate) fn line(&self, number: usize) -> Option<&str> {
        let (text, starts) = (self.text()?, &self.0.line_starts);
        let start = *starts.get(number.checked_sub(1)?)?;
        let end = starts.get(number).map_or(text.len(), |next| next - 1);
        Some(text[start..end].trim_end_matches('\r'))
    }

    /// The first line of `extent`, or 0 if that is not known, and the bytes of it that are meant.
    fn locate(&self, extent: &Extent) -> (usize, (usize, usize)) {
        let starts = &self.0.line_starts;
        let number = match extent {
            Extent::Line(number) => *number,
            Extent::Bytes(bytes) => starts.partition_point(|&start| start <= bytes.start),
        };
        let Some(line) = self.line(number) else {
            return (number, (0, 0));
        };
        let end = line.trim_end().len();
        let (start, end) = match extent {
            Extent::Line(_) => (line.len() - line.trim_start().len(), end),
            Extent::Bytes(bytes) => {
                let within = |offset: usize| offset.saturating_sub(starts[number - 1]);
                (within(bytes.start), within(bytes.end).min(end))
            }
        };
        let start = line.floor_char_boundary(start);
        (number, (start, line.ceil_char_boundary(end).max(start)))
    }
}

impl Ord for SourceFile {
    fn cmp(&self, other: &Self) -> Ordering {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Ordering::Equal;
        }
        (self.name(), self.text()).cmp(&(other.name(), other.text()))
    }
}

impl PartialOrd for SourceFile {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// `bytes` as text of the same length, so that offsets hold, in which each line ends with LF.
fn readable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let mut chars = chunk.valid().chars().peekable();
        while let Some(char) = chars.next() {
            let is_lone_return = char == '\r' && chars.peek() != Some(&'\n');
            text.push(if is_lone_return { '\n' } else { char });
        }
        text.extend(chunk.invalid().iter().map(|_| '?'));
    }
    text
}

/// `name` without what would break a line of a report, or drive a terminal.
pub(crate) fn one_line(name: &str) -> String {
    name.replace(char::is_control, "?")
}

/// A part of a [`SourceFile`]. Reports mark as much of it as is on its first line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    extent: Extent,
    noun: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Extent {
    Bytes(Range<usize>),
    Line(usize),
}

impl Span {
    /// These bytes of the text. What is past its end is left out.
    pub fn bytes(bytes: Range<usize>) -> Self {
        Self {
            extent: Extent::Bytes(bytes),
            noun: None,
        }
    }

    /// The whole of a line, counted from 1.
    pub fn line(number: usize) -> Self {
        Self {
            extent: Extent::Line(number),
            noun: None,
        }
    }

    /// Says what the client's users call the object that is made here, such as "table". The default
    /// is "allocation".
    #[must_use]
    pub fn with_noun(mut self, noun: &'static str) -> Self {
        self.noun = Some(noun);
        self
    }
}

/// Where a function of the client's program is written. Clones share its positions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFunction {
    name: String,
    file: SourceFile,
    span: Span,
    positions: Arc<[Span]>,
}

impl SourceFunction {
    /// The function that is written at `span` of `file`.
    pub fn new(name: &str, file: &SourceFile, span: Span) -> Self {
        Self {
            name: one_line(name),
            file: file.clone(),
            span,
            positions: Arc::default(),
        }
    }

    /// Gives the span of each [`Position`] in it, from 0 on. Any other has the function's own.
    #[must_use]
    pub fn with_positions(mut self, spans: impl Into<Arc<[Span]>>) -> Self {
        self.positions = spans.into();
        self
    }

    /// The place of `position`, or else of the function.
    pub(crate) fn place(&self, position: Option<Position>) -> Place<'_> {
        let span = position.and_then(|it| self.positions.get(it.0 as usize));
        let Span { extent, noun } = span.unwrap_or(&self.span);
        let (line, bytes) = self.file.locate(extent);
        Place {
            file: &self.file,
            line,
            bytes,
            function: &self.name,
            noun: noun.unwrap_or("allocation"),
        }
    }
}

/// A part of one line of the client's program. It displays as `file:line:column`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place<'a> {
    pub file: &'a SourceFile,
    /// Zero if it is not known.
    pub line: usize,
    /// From where to where in the line.
    pub bytes: (usize, usize),
    pub function: &'a str,
    pub noun: &'static str,
}

impl<'a> Place<'a> {
    /// The whole line.
    pub fn text(self) -> Option<&'a str> {
        self.file.line(self.line)
    }

    /// In characters, counted from 1.
    pub fn column(self) -> Option<usize> {
        Some(self.text()?[..self.bytes.0].chars().count() + 1)
    }

    pub fn file_and_line(self) -> String {
        match self.line {
            0 => self.file.name().to_owned(),
            line => format!("{}:{line}", self.file.name()),
        }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file_and_line())?;
        self.column().map_or(Ok(()), |it| write!(f, ":{it}"))
    }
}
