//! Ratios as bars that start at 1 on a logarithmic axis, so that a loss looks as large as the same win.

use super::{Figure, figures};
use plotters::prelude::*;
use std::error::Error;

const WIN: RGBColor = RGBColor(0x2a, 0x7f, 0xc9);
const LOSS: RGBColor = RGBColor(0xd9, 0x63, 0x1e);
/// It shows on a light page and on a dark one.
const RULE: RGBColor = RGBColor(0x88, 0x88, 0x88);
const FONT: (&str, u32) = ("sans-serif", 15);

const ROW_HEIGHT: u32 = 20;
const TITLE_AND_AXIS_HEIGHT: u32 = 60;
const PLOT_WIDTH: u32 = 340;
const CHARACTER_WIDTH: u32 = 7;

/// An SVG element with a bar for each label, from the top down. A line shows each one's spread.
pub fn draw(title: &str, bars: &[(String, Figure)]) -> Result<String, Box<dyn Error>> {
    let label =
        |(name, ratio): &(String, Figure)| format!("{name}: {}", figures::number(ratio.value));
    let labels: Vec<String> = bars.iter().rev().map(label).collect();
    let longest = labels.iter().map(|it| it.chars().count()).max();
    let label_width = longest.unwrap_or(0) as u32 * CHARACTER_WIDTH + 14;
    let height = bars.len() as u32 * ROW_HEIGHT + TITLE_AND_AXIS_HEIGHT;

    let powers = || bars.iter().map(|(_, ratio)| ratio.value.log2());
    let low = powers().fold(-1.0, f64::min).floor();
    let high = powers().fold(1.0, f64::max).ceil();
    // The axes count powers of two and rows. With no more ticks than that, each is at a whole one.
    let tick_count = ((high - low) as usize + 1).min(9);
    let rows = -0.5..bars.len() as f64 - 0.5;
    let row_label = |row: f64| match row.fract() == 0.0 {
        true => labels[row as usize].clone(),
        false => String::new(),
    };

    let mut svg = String::new();
    {
        let size = (label_width + PLOT_WIDTH, height);
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .caption(title, FONT)
            .margin_right(20)
            .x_label_area_size(24)
            .y_label_area_size(label_width)
            .build_cartesian_2d(low..high, rows)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .axis_style(RULE)
            .bold_line_style(RULE.mix(0.3))
            .light_line_style(TRANSPARENT)
            .label_style(FONT)
            .x_labels(tick_count)
            .y_labels(bars.len())
            .x_label_formatter(&|&power| tick(power))
            .y_label_formatter(&|&row| row_label(row))
            .draw()?;
        for (row, (_, ratio)) in bars.iter().rev().enumerate() {
            let (row, power) = (row as f64, ratio.value.log2());
            let colour = if power > 0.0 { LOSS } else { WIN };
            let corners = [(0.0, row - 0.3), (power, row + 0.3)];
            chart.draw_series([Rectangle::new(corners, colour.filled())])?;
            let margin = (1.0 + ratio.spread.unwrap_or(0.0)).log2();
            let ends = [(power - margin, row), (power + margin, row)];
            chart.draw_series([PathElement::new(ends, RULE.stroke_width(2))])?;
        }
        area.present()?;
    }
    Ok(svg)
}

fn tick(power: f64) -> String {
    let numerator = if power < 0.0 { "1/" } else { "" };
    format!("{numerator}{}", power.abs().exp2())
}
