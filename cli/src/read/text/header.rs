//! Finds the delimiter and the header of delimited text, below any titles.

use super::chunks::{after_lines, count_lines, next_line};
use super::csv::Dialect;
use crate::error::{Result, fail};
use crate::read::Options;
use crate::read::binding::find;
use crate::read::value::{self, Cell, Kind, Marks, Written};

/// How many records are looked at. A header further down needs `--skip-lines`.
const RECORDS: usize = 100;

pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// Every name is in quotes.
    pub quoted: bool,
    /// The number of lines above it, if any of them holds text that the user did not ask to skip.
    pub title_lines: Option<u64>,
    /// Where the rows begin.
    pub body: usize,
}

struct Row<'a> {
    start: usize,
    end: usize,
    cells: Vec<Cell<'a>>,
}

impl Row<'_> {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }

    fn has_time(&self) -> bool {
        self.cells.iter().any(|cell| Written::parse(&cell.text).is_some())
    }

    fn has_values(&self) -> bool {
        let is_number =
            |cell: &Cell| value::float(&cell.text, Marks::Known(value::Mark::Point)).is_ok_and(f64::is_finite);
        self.has_time() || self.cells.iter().any(is_number)
    }

    fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| String::from_utf8_lossy(&cell.text).trim().to_owned()).collect()
    }
}

impl Header {
    /// Finds the header in the start of a file, helped by the names that are `expected`. `None` if there are no rows.
    pub fn find(sample: &[u8], expected: &[String], options: &Options) -> Result<Option<Self>> {
        let mut start = after_lines(sample, options.skip_lines.unwrap_or(0));
        let mut delimiter = options.delimiter;
        if let [b's', b'e', b'p', b'=', stated, b'\r' | b'\n', ..] = sample[start..] {
            delimiter = delimiter.or(Some(stated));
            start = next_line(sample, start);
        }
        let dialect = |delimiter| Dialect { delimiter, quotes: !options.no_quotes, keep_spaces: options.keep_spaces };
        // Of equals the last wins: commas turn up inside fields far more than the others do.
        let likeliest =
            || b",|;\t".iter().copied().max_by_key(|&each| regularity(&rows(dialect(each), sample, start), each));
        let dialect = dialect(delimiter.or_else(likeliest).unwrap_or(b','));
        let rows = rows(dialect, sample, start);
        let Some(first) = rows.first() else { return Ok(None) };
        if !options.columns.is_empty() {
            return Ok(Some(Self {
                dialect,
                names: options.columns.clone(),
                quoted: false,
                title_lines: None,
                body: start,
            }));
        }
        let header = match options.skip_lines {
            Some(_) => first,
            None => by_names(&rows, expected).or_else(|| by_shape(&rows)).unwrap_or(first),
        };
        let line = count_lines(&sample[..header.start]) + 1;
        if header.cells.iter().any(|cell| cell.text.contains(&0)) {
            fail!("this is not CSV, JSON, Parquet or Arrow (UTF-16 with no byte-order mark needs --encoding)");
        }
        if header.cells.iter().any(|cell| simdutf8::basic::from_utf8(&cell.text).is_err()) {
            fail!("line {line} is not UTF-8 (--encoding takes others, such as windows-1252)");
        }
        if header.has_time() && options.skip_lines.is_none() && by_names(&rows, expected).is_none() {
            fail!(
                "line {line} holds values, not names: pass --columns, or --skip-lines {} if it is the header",
                line - 1
            );
        }
        let mut names = header.names();
        // A delimiter at the end of each line makes no column, but values under a blank name do.
        let has_values =
            |column: usize| rows.iter().any(|row| row.cells.get(column).is_some_and(|cell| !cell.text.is_empty()));
        while names.last().is_some_and(String::is_empty) && !has_values(names.len() - 1) {
            names.pop();
        }
        for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column{}", position + 1);
        }
        Ok(Some(Self {
            dialect,
            names,
            quoted: header.cells.iter().all(|cell| cell.kind != Kind::Bare),
            title_lines: (header.start > first.start).then_some(line - 1),
            body: next_line(sample, header.end),
        }))
    }
}

fn rows(dialect: Dialect, sample: &[u8], mut start: usize) -> Vec<Row<'_>> {
    let mut rows = Vec::new();
    while start < sample.len() && rows.len() < RECORDS {
        let mut cells = Vec::new();
        let record = dialect.record(sample, start, |_, cell| cells.push(cell));
        if record.filled > 0 {
            rows.push(Row { start, end: record.end, cells });
        }
        start = next_line(sample, record.end);
    }
    rows
}

/// How well a delimiter splits the rows: how many have the commonest width, and that width.
fn regularity(rows: &[Row], delimiter: u8) -> (usize, usize, bool) {
    let widths = || rows.iter().map(|row| row.cells.len()).filter(|&width| width > 1);
    let best = widths().map(|width| (widths().filter(|&other| other == width).count(), width, false)).max();
    best.unwrap_or((0, 0, delimiter == b','))
}

/// The first of the rows that name the most expected columns.
fn by_names<'r, 'a>(rows: &'r [Row<'a>], expected: &[String]) -> Option<&'r Row<'a>> {
    let matches = |row: &Row| row.names().iter().filter(|name| find(expected, name).is_some()).count();
    let mut best = (0, None);
    for row in rows {
        let count = matches(row);
        if count > best.0 {
            best = (count, Some(row));
        } else if best.0 > 1 && row.has_values() {
            break;
        }
    }
    best.1
}

/// The fullest row of words that has only emptier rows above it. Titles and rows of group names are mostly empty.
fn by_shape<'r, 'a>(rows: &'r [Row<'a>]) -> Option<&'r Row<'a>> {
    let mut fills: Vec<_> = rows.iter().map(Row::filled).collect();
    fills.sort_unstable();
    let widest = *fills.get(fills.len() * 3 / 4)?;
    let full: Vec<_> = rows.iter().filter(|row| row.filled() * 2 > widest).collect();
    let (above, rest) = full.split_at(full.iter().take_while(|row| row.has_values()).count());
    let words = rest.iter().take_while(|row| !row.has_values()).min_by_key(|row| std::cmp::Reverse(row.filled()));
    words.filter(|words| above.iter().all(|row| row.filled() < words.filled())).or(full.first()).copied()
}
