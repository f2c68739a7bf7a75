//! A report as one page that needs no other file.

use super::{Cell, Figure, Report, Section};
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
svg { max-width: 100%; height: auto; margin: .5rem 1.5rem .5rem 0; font-size: 12px; vertical-align: top }
svg text, svg rect { fill: currentColor } svg line { stroke: var(--rule) } svg line.firm { stroke: currentColor }
";

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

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

const ROW: f64 = 20.0;
const TOP: f64 = 26.0;
const PLOT_WIDTH: f64 = 320.0;
const VALUE_WIDTH: f64 = 54.0;
const CHARACTER_WIDTH: f64 = 7.0;

/// Bars that start at 1 on a logarithmic axis, so that a loss looks as large as the same win.
fn chart(out: &mut String, section: &Section, column: usize) -> fmt::Result {
    let bar = |row: &Vec<Cell>| match row[column] {
        Cell::Ratio(ratio) if ratio.value.is_normal() => Some((row[0].text(), ratio)),
        _ => None,
    };
    let bars: Vec<_> = section.rows.iter().filter_map(bar).collect();
    let powers = || bars.iter().map(|(_, ratio)| ratio.value.log2());
    let (low, high) = (
        powers().fold(-1.0, f64::min).floor(),
        powers().fold(1.0, f64::max).ceil(),
    );
    let longest = bars.iter().map(|(label, _)| label.len()).max().unwrap_or(0);
    let left = longest as f64 * CHARACTER_WIDTH + 14.0;
    let x = |ratio: f64| left + (ratio.log2().clamp(low, high) - low) / (high - low) * PLOT_WIDTH;
    let (width, bottom) = (
        left + PLOT_WIDTH + VALUE_WIDTH,
        TOP + ROW * bars.len() as f64,
    );

    let (title, height) = (escape(&section.header[column]), bottom + ROW);
    writeln!(
        out,
        "<svg role=img aria-label='{title}' width='{width}' height='{height}' viewBox='0 0 {width} {height}'>"
    )?;
    writeln!(
        out,
        "<text x='{left}' y='15' font-weight='600'>{title}</text>"
    )?;
    let step = if high - low > 8.0 { 2 } else { 1 };
    for power in (low as i32..=high as i32).filter(|power| power % step == 0) {
        let (at, firm) = (x(2f64.powi(power)), if power == 0 { "firm" } else { "" });
        let tick = format!(
            "{}{}",
            if power < 0 { "1/" } else { "" },
            2f64.powi(power.abs())
        );
        writeln!(
            out,
            "<line class='{firm}' x1='{at:.1}' x2='{at:.1}' y1='{TOP}' y2='{bottom}'/>"
        )?;
        writeln!(
            out,
            "<text x='{at:.1}' y='{}' text-anchor='middle'>{tick}</text>",
            bottom + 15.0
        )?;
    }
    for (index, (label, ratio)) in bars.iter().enumerate() {
        let middle = TOP + ROW * (index as f64 + 0.5);
        let (text_y, bar_y) = (middle + 4.0, middle - 6.0);
        let (from, to) = (x(ratio.value.min(1.0)), x(ratio.value.max(1.0)));
        let side = if ratio.value > 1.0 { "loss" } else { "win" };
        let margin = 1.0 + ratio.spread.unwrap_or(0.0);
        let (least, most) = (x(ratio.value / margin), x(ratio.value * margin));
        let (label, value) = (escape(label), super::figures::number(ratio.value));
        writeln!(
            out,
            "<text x='{}' y='{text_y}' text-anchor='end'>{label}</text>",
            left - 8.0
        )?;
        writeln!(
            out,
            "<rect class='{side}' x='{from:.1}' y='{bar_y}' width='{:.1}' height='12'/>",
            to - from
        )?;
        writeln!(
            out,
            "<line class='firm' x1='{least:.1}' x2='{most:.1}' y1='{middle}' y2='{middle}'/>"
        )?;
        writeln!(
            out,
            "<text x='{width}' y='{text_y}' text-anchor='end'>{value}</text>"
        )?;
    }
    writeln!(out, "</svg>")
}
