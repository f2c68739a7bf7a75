//! A report as one page that needs no other file.

use super::{Cell, Figure, Report, Section, chart};
use html_escape::encode_text as escape;
use std::fmt::{self, Write};

const STYLE: &str = "
:root { color-scheme: light dark; --rule: #8884; --win: #2a7fc9; --loss: #d9631e }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 74rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin: 2.2rem 0 .2rem } p { margin: .2rem 0; white-space: pre-line }
.table { overflow-x: auto; margin: .7rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .7rem; text-align: right; white-space: nowrap; border-bottom: 1px solid var(--rule) }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
.win { color: var(--win) } .loss { color: var(--loss); font-weight: 600 }
svg { max-width: 100%; height: auto; margin: .5rem 1.5rem .5rem 0; vertical-align: top }
svg text { fill: currentColor }
";

/// Whether a ratio is a win or a loss by more than its spread.
fn class(ratio: Figure) -> &'static str {
    let margin = 1.0 + ratio.spread.unwrap_or(0.0);
    match ratio.value {
        value if value > margin => "loss",
        value if value * margin < 1.0 => "win",
        _ => "",
    }
}

impl Report {
    pub fn html(&self) -> String {
        let mut out = String::new();
        self.write_html(&mut out).expect("a string takes any text");
        out
    }

    fn write_html(&self, out: &mut String) -> fmt::Result {
        out.push_str("<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n");
        out.push_str("<meta name=viewport content='width=device-width'>\n");
        writeln!(
            out,
            "<title>Scuttle benchmarks</title>\n<style>{STYLE}</style>"
        )?;
        writeln!(out, "<h1>Scuttle benchmarks</h1>")?;
        for line in &self.preface {
            let class = if line.starts_with("FAILED") {
                "loss"
            } else {
                ""
            };
            writeln!(out, "<p class='{class}'>{}</p>", escape(line))?;
        }
        for section in &self.sections {
            writeln!(
                out,
                "<h2>{}</h2>\n<p>{}</p>",
                escape(&section.title),
                escape(&section.note)
            )?;
            table(out, section)?;
            for &column in &section.charts {
                chart(out, section, column)?;
            }
        }
        writeln!(out, "</html>")
    }
}

fn table(out: &mut String, section: &Section) -> fmt::Result {
    out.push_str("<div class=table><table>\n<tr>");
    for name in &section.header {
        write!(out, "<th>{}", escape(name))?;
    }
    for row in &section.rows {
        out.push_str("\n<tr>");
        for cell in row {
            let class = match *cell {
                Cell::Ratio(ratio) => class(ratio),
                Cell::Verdict(true) => "win",
                Cell::Verdict(false) => "loss",
                Cell::Text(_) | Cell::Missing => "",
            };
            write!(out, "<td class='{class}'>{}", escape(&cell.text()))?;
        }
    }
    writeln!(out, "\n</table></div>")
}

fn chart(out: &mut String, section: &Section, column: usize) -> fmt::Result {
    let bar = |row: &Vec<Cell>| match row[column] {
        Cell::Ratio(ratio) if ratio.value.is_normal() => Some((row[0].text(), ratio)),
        _ => None,
    };
    let bars: Vec<_> = section.rows.iter().filter_map(bar).collect();
    if bars.is_empty() {
        return Ok(());
    }
    let svg = chart::draw(&section.header[column], &bars).map_err(|_| fmt::Error)?;
    out.write_str(&svg)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ratio_has_a_labelled_bar_and_names_stay_text() {
        for count in 1..30 {
            let mut section = Section::new("<b>", "<b>", &["<b>", "<b>"]);
            section.charts = vec![1];
            let row = |index| {
                vec![
                    Cell::label(format!("<b>{index}")),
                    Cell::Ratio(Figure::exact(0.25)),
                ]
            };
            section.rows.extend((0..count).map(row));
            let report = Report {
                preface: vec!["<b>".into()],
                sections: vec![section],
            };
            let page = report.html();
            assert!(!page.contains("<b>") && page.contains("1/4"), "{page}");
            assert_eq!(page.matches("<rect").count(), count, "{page}");
            assert_eq!(page.matches(": 0.250").count(), count, "{page}");
        }
    }
}
