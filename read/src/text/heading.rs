//! Which of the first rows of delimited text is the header. No row is taken for a header or a title on a mere guess.

use std::collections::HashSet;

use super::chunks::{count_lines, next_line};
use super::csv::Dialect;
use crate::names::find;
use crate::value::{self, Cell, Kind, Mark, Marks, Written};

/// How many records are looked at. A header further down needs `--skip-lines`.
const RECORDS: usize = 100;

pub struct Row<'a> {
    pub start: usize,
    pub end: usize,
    pub cells: Vec<Cell<'a>>,
    contents: Vec<Content>,
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Empty,
    /// A spelling of "no value", such as `NA`.
    Missing,
    Number,
    Time,
    Word,
}

impl Content {
    fn of(cell: &Cell) -> Self {
        let is_number = |text, mark| value::float(text, Marks::Known(mark)).is_ok_and(f64::is_finite);
        match cell.value() {
            None if cell.text.is_empty() => Self::Empty,
            None => Self::Missing,
            Some(text) if Written::parse(text).is_some() => Self::Time,
            Some(text) if is_number(text, Mark::Point) || is_number(text, Mark::Comma) => Self::Number,
            Some(_) => Self::Word,
        }
    }

    fn is_value(self) -> bool {
        matches!(self, Self::Number | Self::Time)
    }

    fn is_known(self) -> bool {
        !matches!(self, Self::Empty | Self::Missing)
    }
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }

    /// The number of cells up to the last that is not empty.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1)
    }

    pub fn has_values(&self) -> bool {
        self.contents.iter().any(|content| content.is_value())
    }

    pub fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| String::from_utf8_lossy(&cell.text).trim().to_owned()).collect()
    }

    /// How many of its cells are `expected` names.
    pub fn matches(&self, expected: &[String]) -> usize {
        self.names().iter().filter(|name| find(expected, name).is_some()).count()
    }

    /// Whether it has a word above a column of numbers or times.
    pub fn heads_values(&self, below: &[Row]) -> bool {
        self.contents.iter().enumerate().any(|(column, &content)| content == Content::Word && are_values(below, column))
    }

    /// Whether a cell is a value, or looks like one below it, as `web1` does above `web2`.
    fn resembles(&self, below: &[Row]) -> bool {
        let others = || below.iter().filter(|row| row.cells.iter().zip(&self.cells).any(|(a, b)| a.text != b.text));
        let recurs = |column: usize| {
            let own = pattern(&self.cells[column].text);
            others().any(|row| row.cells.get(column).is_some_and(|cell| pattern(&cell.text) == own))
        };
        self.contents.iter().enumerate().any(|(column, content)| match content {
            Content::Empty => false,
            Content::Missing => are_values(below, column),
            Content::Word => recurs(column),
            Content::Number | Content::Time => true,
        })
    }

    /// Whether it is mostly filled, and with the same kinds of thing as `row`.
    fn is_like(&self, row: &Row) -> bool {
        let agree = |(a, b): (&Content, &Content)| a == b || !a.is_known() || !b.is_known();
        self.cells.len() == row.cells.len()
            && self.filled() * 2 > self.cells.len()
            && self.contents.iter().zip(&row.contents).all(agree)
    }
}

fn are_values(rows: &[Row], column: usize) -> bool {
    let known = || rows.iter().filter_map(|row| row.contents.get(column)).filter(|content| content.is_known());
    known().filter(|content| content.is_value()).count() * 2 > known().count()
}

/// Text with one zero for each run of digits.
fn pattern(text: &[u8]) -> Vec<u8> {
    let mut pattern: Vec<_> = text.iter().map(|&byte| if byte.is_ascii_digit() { b'0' } else { byte }).collect();
    pattern.dedup_by(|a, b| *a == b'0' && *b == b'0');
    pattern
}

/// The first records from `start` that are not empty, with no look at their values.
pub fn records(dialect: Dialect, text: &[u8], mut start: usize) -> impl Iterator<Item = Row<'_>> {
    let next = move || {
        while start < text.len() {
            let mut cells = Vec::new();
            let record = dialect.record(text, start, |_, cell| cells.push(cell));
            let row = Row { start, end: record.end, cells, contents: Vec::new() };
            start = next_line(text, record.end);
            if record.filled > 0 {
                return Some(row);
            }
        }
        None
    };
    std::iter::from_fn(next).take(RECORDS)
}

/// The same, with it.
pub fn rows(dialect: Dialect, text: &[u8], start: usize) -> impl Iterator<Item = Row<'_>> {
    records(dialect, text, start).map(|row| Row { contents: row.cells.iter().map(Content::of).collect(), ..row })
}

/// Why the likeliest header is not sure.
pub enum Doubt {
    /// The row on this line may hold values.
    Values { line: u64 },
    /// The lines above this one may be rows.
    Title { line: u64 },
}

impl Doubt {
    pub fn message(&self) -> String {
        match *self {
            Self::Values { line } => format!(
                "line {line} seems to hold values, not names: pass --columns, or --skip-lines {} if it is the header",
                line - 1
            ),
            Self::Title { line } => format!(
                "line {line} may be the header, or the lines above it rows: pass --skip-lines {} if it is the header, \
                 or else --delimiter or --columns",
                line - 1
            ),
        }
    }
}

/// The position of the header among the first `rows` of `text`, of which there is at least one.
pub fn choose(rows: &[Row], text: &[u8], expected: &[String]) -> Result<usize, Doubt> {
    if starts_with_row_names(rows) {
        return Ok(0);
    }
    let named = by_names(rows, expected);
    let at = named.unwrap_or_else(|| by_shape(rows));
    let header = &rows[at];
    let above = &rows[..at];
    let below = &rows[at + 1..];
    let line = count_lines(&text[..header.start]) + 1;
    let matches = if named.is_some() { header.matches(expected) } else { 0 };
    let is_named = matches * 2 > header.filled() || (matches > 0 && !header.has_values());
    let is_sure = is_named || header.heads_values(below);
    if (!is_named && header.contents.contains(&Content::Time)) || (!is_sure && header.resembles(below)) {
        return Err(Doubt::Values { line });
    }
    // Words above a header that has only the expected names are a title, however they are split.
    let may_be_row = |row: &Row| {
        (row.has_values() || matches < header.filled()) && below.first().is_some_and(|first| row.is_like(first))
    };
    // With nothing between them, lines that lack the delimiter may be the rows of a single column.
    let adjoins = above.last().is_some_and(|last| last.cells.len() == 1 && next_line(text, last.end) == header.start);
    if above.iter().any(may_be_row) || (adjoins && !is_sure) {
        return Err(Doubt::Title { line });
    }
    Ok(at)
}

/// Whether the rows below the first start with a name of their own, which R gives no place in the header.
pub fn starts_with_row_names(rows: &[Row]) -> bool {
    let Some((header, below)) = rows.split_first() else { return false };
    let width = header.cells.len() + 1;
    if !below.iter().all(|row| row.cells.len() == width) || !below.iter().any(|row| row.width() == width) {
        return false;
    }
    let names = || below.iter().map(|row| &row.cells[0]);
    let are_quoted = header.cells.iter().chain(names()).all(|cell| cell.kind == Kind::Quoted);
    let are_distinct = names().map(|cell| &cell.text).collect::<HashSet<_>>().len() == below.len();
    let count_rows = names().zip(1u32..).all(|(cell, number)| *cell.text == *number.to_string().as_bytes());
    !header.has_values() && ((are_quoted && are_distinct) || (count_rows && below.len() > 2))
}

/// The first of the rows that name the most expected columns.
fn by_names(rows: &[Row], expected: &[String]) -> Option<usize> {
    let mut best = None;
    let mut most = 0;
    for (position, row) in rows.iter().enumerate() {
        if most > 1 && row.has_values() {
            break;
        }
        let matches = row.matches(expected);
        if matches > most {
            most = matches;
            best = Some(position);
        }
    }
    best
}

/// The fullest row of words that has only emptier rows above it. Titles and rows of group names are mostly empty.
fn by_shape(rows: &[Row]) -> usize {
    let filled = |at: usize| rows[at].filled();
    let mut fills: Vec<_> = rows.iter().map(Row::filled).collect();
    fills.sort_unstable();
    let widest = fills[fills.len() * 3 / 4];
    let full: Vec<_> = (0..rows.len()).filter(|&at| filled(at) * 2 > widest).collect();
    let (above, rest) = full.split_at(full.iter().take_while(|&&at| rows[at].has_values()).count());
    let words = rest.iter().take_while(|&&at| !rows[at].has_values()).min_by_key(|&&at| std::cmp::Reverse(filled(at)));
    let words = words.filter(|&&words| above.iter().all(|&at| filled(at) < filled(words)));
    words.or(full.first()).copied().unwrap_or(0)
}
