//! The result of a measurement, for the terminal and as JSON.

use serde::Serialize;
use std::fmt;

/// Rows of figures under named columns.
#[derive(Debug, Serialize)]
pub struct Table {
    /// What was measured.
    pub title: &'static str,
    /// The name of each column.
    pub columns: &'static [&'static str],
    /// A cell for each column.
    pub rows: Vec<Vec<Cell>>,
    /// The method, and whatever misses its target.
    pub notes: Vec<String>,
}

/// A name or a figure.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Cell {
    /// A name.
    Text(String),
    /// A count.
    Count(usize),
    /// A time or a ratio.
    Figure(f64),
}

impl Table {
    /// A table with no rows.
    pub fn new(title: &'static str, columns: &'static [&'static str]) -> Self {
        Self {
            title,
            columns,
            rows: Vec::new(),
            notes: Vec::new(),
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = f.width().unwrap_or(0);
        match self {
            Self::Text(text) => write!(f, "{text:<width$}"),
            Self::Count(count) => write!(f, "{count:>width$}"),
            Self::Figure(figure) => write!(f, "{figure:>width$.2}"),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.columns.iter().map(|&name| Cell::Text(name.to_owned()));
        let header: Vec<_> = names.collect();
        let lines = || [&header].into_iter().chain(&self.rows);
        let width = |column: usize| lines().map(|row| row[column].to_string().len()).max();
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
        writeln!(f, "{}", self.title)?;
        for row in lines() {
            for (cell, width) in row.iter().zip(&widths) {
                write!(f, "  {cell:width$}")?;
            }
            writeln!(f)?;
        }
        self.notes.iter().try_for_each(|note| writeln!(f, "{note}"))
    }
}
