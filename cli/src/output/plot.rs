//! Draws lines and bars with characters.

use datafusion::arrow::array::Float64Array;
use unicode_width::UnicodeWidthStr;

use super::utc_text;
use crate::terminal::clipped;

pub const MAX_SERIES: usize = 16;

pub struct Series {
    pub name: String,
    /// Microseconds and finite values, in order of time.
    pub points: Vec<(i64, f64)>,
}

/// A value in about four significant digits, or all of them if it is whole.
fn short(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() || (value.fract() == 0.0 && size < 1e15) {
        value.to_string()
    } else if (1e-3..1e15).contains(&size) {
        let text = format!("{value:.*}", (3.0 - size.log10().floor()).max(1.0) as usize);
        text.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        format!("{value:.3e}")
    }
}

/// Where `value` lies between `low` and `high`, as one of `steps` positions.
fn position(value: f64, (low, high): (f64, f64), steps: usize) -> usize {
    // Halving keeps the differences finite.
    let share = if high > low { (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) } else { 0.5 };
    ((share * (steps - 1) as f64).round() as usize).min(steps - 1)
}

fn extent(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| (low.min(value), high.max(value)))
}

/// One panel for each series, each with its own scale, above a shared axis of time.
pub fn lines(series: &[Series], width: usize) -> String {
    let times = || series.iter().flat_map(|series| &series.points).map(|(time, _)| *time);
    let Some((first, last)) = times().min().zip(times().max()) else { return "no values to draw\n".into() };
    let ranges: Vec<_> = series.iter().map(|series| extent(series.points.iter().map(|(_, value)| *value))).collect();
    let margin = ranges.iter().flat_map(|&(low, high)| [short(low).len(), short(high).len()]).max().unwrap_or(0);
    let (columns, rows) = (width.saturating_sub(margin + 2).max(10), (14 / series.len()).max(3));
    let mut text = String::new();
    for (series, &range) in series.iter().zip(&ranges) {
        let mut canvas = Canvas { columns, cells: vec![0; columns * rows] };
        let dot = |&(time, value): &(i64, f64)| {
            (
                position(time as f64, (first as f64, last as f64), 2 * columns),
                4 * rows - 1 - position(value, range, 4 * rows),
            )
        };
        for (from, to) in series.points.iter().zip(series.points.iter().skip(1).chain(series.points.last())) {
            canvas.line(dot(from), dot(to));
        }
        text += &format!("{:margin$}  {}\n", "", clipped(&series.name, columns));
        for (row, dots) in canvas.rows().enumerate() {
            let (label, tick) = match row {
                0 => (short(range.1), '┤'),
                _ if row == rows - 1 => (short(range.0), '┤'),
                _ => (String::new(), '│'),
            };
            text += &format!("{label:>margin$} {tick}{}\n", dots.trim_end());
        }
    }
    let (first, last) = (utc_text(first), utc_text(last));
    let rest = columns.saturating_sub(first.len() + 1);
    text + &format!("{:margin$} └{}\n{:margin$}  {first} {last:>rest$}\n", "", "─".repeat(columns), "")
}

/// A bar for each value, from a zero that lies further right if any is negative.
pub fn bars(labels: &[String], values: &Float64Array, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let labels: Vec<_> = labels.iter().map(|label| clipped(label, width * 2 / 5)).collect();
    let figures: Vec<_> = values.iter().map(|value| value.map_or("NULL".into(), short)).collect();
    let label_width = labels.iter().map(|label| label.width()).max().unwrap_or(0);
    let figure_width = figures.iter().map(String::len).max().unwrap_or(0);
    let columns = width.saturating_sub(label_width + figure_width + 3).max(10);
    let range = extent(values.iter().flatten().filter(|value| value.is_finite()).chain([0.0]));
    let eighths = |value| if range.0 < range.1 { position(value, range, 8 * columns + 1) } else { 0 };
    let zero = eighths(0.0) / 8;
    let mut text = String::new();
    for ((label, figure), value) in labels.iter().zip(&figures).zip(values) {
        let value = value.filter(|value| value.is_finite()).unwrap_or(0.0);
        let length = eighths(value).abs_diff(eighths(0.0));
        let bar = if value < 0.0 {
            format!("{:>zero$}", "█".repeat(length.div_ceil(8).min(zero)))
        } else {
            format!("{:zero$}{}{}", "", "█".repeat(length / 8), EIGHTHS[length % 8])
        };
        text += format!("{label}{}  {figure:>figure_width$} {bar}", " ".repeat(label_width - label.width())).trim_end();
        text.push('\n');
    }
    text
}

/// A grid of Braille characters, each two dots wide and four high.
struct Canvas {
    columns: usize,
    cells: Vec<u8>,
}

impl Canvas {
    fn line(&mut self, from: (usize, usize), to: (usize, usize)) {
        const DOTS: [[u8; 4]; 2] = [[0x01, 0x02, 0x04, 0x40], [0x08, 0x10, 0x20, 0x80]];
        let steps = from.0.abs_diff(to.0).max(from.1.abs_diff(to.1)).max(1);
        for step in 0..=steps {
            let between = |from, to| (from * (steps - step) + to * step + steps / 2) / steps;
            let (x, y): (usize, usize) = (between(from.0, to.0), between(from.1, to.1));
            self.cells[y / 4 * self.columns + x / 2] |= DOTS[x % 2][y % 4];
        }
    }

    fn rows(&self) -> impl Iterator<Item = String> {
        let character = |&dots: &u8| char::from_u32(0x2800 + u32::from(dots)).filter(|_| dots != 0).unwrap_or(' ');
        self.cells.chunks(self.columns).map(move |row| row.iter().map(character).collect())
    }
}
