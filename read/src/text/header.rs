//! The delimiter and the column names of delimited text, below any titles and comments.

use super::annotations::{Annotations, Comments, Fields};
use super::block::Block;
use super::chunks::{after_lines, count_lines, next_line};
use super::csv::Dialect;
use super::heading::{self, Row, records, rows};
use crate::error::{Result, fail};
use crate::names::{find, tidy};
use crate::value::Kind;
use crate::{HasHeader, Options};

/// Of equally likely ones the last wins: commas turn up inside fields far more than the others do.
const DELIMITERS: [u8; 4] = *b",|;\t";

pub struct Header {
    pub dialect: Dialect,
    /// Only a column that the format leaves empty has no name.
    pub names: Vec<String>,
    /// Every name is in quotes.
    pub quoted: bool,
    /// The number of lines above it, if any of them holds text that the user did not ask to skip.
    pub title_lines: Option<u64>,
    /// Where the rows begin.
    pub body: usize,
    pub annotations: Annotations,
    keeps_empty_rows: bool,
}

/// The search for a header in the first lines of a file.
struct Search<'a> {
    text: &'a [u8],
    expected: &'a [String],
    options: &'a Options,
}

impl Header {
    /// Finds the header in the start of a file, helped by the names that are `expected`. `None` if there are no rows.
    pub fn find(text: &[u8], expected: &[String], options: &Options) -> Result<Option<Self>> {
        let search = Search { text, expected, options };
        let mut start = after_lines(text, options.skip_lines.unwrap_or(0));
        let mut stated = options.delimiter;
        if let [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] = text[start..] {
            stated = stated.or(Some(delimiter));
            start = next_line(text, start);
        }
        if !options.columns.is_empty() || options.has_header == HasHeader::No {
            return Ok(search.without_header(search.dialect(stated, start), start));
        }
        if let Some(header) = search.as_expected(stated, start) {
            return Ok(Some(header));
        }
        let comments = if options.skip_lines.is_some() {
            Comments { lines: Vec::new(), end: start }
        } else {
            Comments::at(text, start)
        };
        if let Some(fields) = comments.fields() {
            return search.by_directive(fields, stated, comments.end).map(Some);
        }
        let dialect = search.dialect(stated, if comments.end < text.len() { comments.end } else { start });
        match search.header(dialect, start, &comments)? {
            // A delimiter that the header lacks is part of the values.
            Some(header) if header.names.len() == 1 && stated.is_none() && dialect.delimiter != b',' => {
                search.header(Dialect { delimiter: b',', ..dialect }, start, &comments)
            }
            header => Ok(header),
        }
    }

    /// Splits records from `start` until `block` is full, and returns where it stopped.
    pub fn split<'a>(&self, text: &'a [u8], mut start: usize, block: &mut Block<'a>) -> Result<usize> {
        let width = self.names.len();
        block.columns.resize_with(width, Vec::new);
        while start < text.len() && !block.is_full() {
            if self.annotations.is_directive(&text[start..])? {
                start = next_line(text, start);
                continue;
            }
            let record = self.dialect.record(text, start, |position, cell| {
                if let Some(column) = block.columns.get_mut(position) {
                    column.push(cell);
                }
            });
            let range = start..record.end;
            start = record.end + if text[record.end..].starts_with(b"\r\n") { 2 } else { 1 };
            let is_row = record.filled > 0 || (self.keeps_empty_rows && !text[range.clone()].trim_ascii().is_empty());
            if is_row && record.filled <= width && record.fields >= width && !record.has_stray_quote {
                block.rows.push(range);
                continue;
            }
            block.discard_record();
            let problem = if record.has_stray_quote {
                "a field opens a quote and does not end with one (write a quote inside quotes twice, or pass --no-quotes)".into()
            } else {
                format!("expected {width} fields, as in the header, but found {}", record.fields)
            };
            if record.filled > 0 && !self.annotations.excuses(&text[range.clone()], record.fields) {
                block.malformed.push((range, problem));
            }
        }
        Ok(start)
    }
}

impl Search<'_> {
    fn dialect_of(&self, delimiter: u8) -> Dialect {
        Dialect { delimiter, quotes: !self.options.no_quotes, keep_spaces: self.options.keep_spaces }
    }

    /// With the `stated` delimiter, or else the one that best splits the records from `start`.
    fn dialect(&self, stated: Option<u8>, start: usize) -> Dialect {
        // How many records have the commonest width, and that width.
        let regularity = |&delimiter: &u8| {
            let widths = records(self.dialect_of(delimiter), self.text, start).map(|row| row.cells.len());
            let mut widths: Vec<_> = widths.filter(|&width| width > 1).collect();
            widths.sort_unstable();
            let best = widths.chunk_by(usize::eq).map(|same| (same.len(), same[0], false)).max();
            best.unwrap_or((0, 0, delimiter == b','))
        };
        self.dialect_of(stated.or_else(|| DELIMITERS.into_iter().max_by_key(regularity)).unwrap_or(b','))
    }

    fn plain(&self, dialect: Dialect, names: Vec<String>, body: usize) -> Header {
        let keeps_empty_rows = self.options.keep_empty_rows;
        Header {
            dialect,
            names,
            quoted: false,
            title_lines: None,
            body,
            annotations: Annotations::None,
            keeps_empty_rows,
        }
    }

    fn without_header(&self, dialect: Dialect, start: usize) -> Option<Header> {
        let first = records(dialect, self.text, start).next()?;
        let mut names = self.options.columns.clone();
        if names.is_empty() {
            names.extend((1..=first.cells.len()).map(|number| format!("column_{number}")));
        }
        Some(self.plain(dialect, names, start))
    }

    /// A short cut for the usual file, whose first line has only the table's names. A table may have thousands of those.
    fn as_expected(&self, stated: Option<u8>, start: usize) -> Option<Header> {
        let delimiters = stated.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        delimiters.iter().find_map(|&delimiter| {
            let dialect = self.dialect_of(delimiter);
            let mut records = records(dialect, self.text, start);
            let first = records.next()?;
            let width = first.cells.len();
            let fits = width > 1
                && first.matches(self.expected) == width
                && records.next().is_none_or(|second| second.cells.len() == width);
            fits.then(|| self.of_row(dialect, &first, self.distinct(first.names())))
        })
    }

    fn of_row(&self, dialect: Dialect, row: &Row, names: Vec<String>) -> Header {
        let quoted = row.cells.iter().all(|cell| cell.kind != Kind::Bare);
        Header { quoted, ..self.plain(dialect, names, next_line(self.text, row.end)) }
    }

    /// CloudFront has spaces between its names and tabs between its values, so the two are split apart.
    fn by_directive(&self, fields: Fields, stated: Option<u8>, body: usize) -> Result<Header> {
        let delimiter_of = |line: &[u8]| b"\t ,".iter().copied().find(|delimiter| line.contains(delimiter));
        let names = self.check_text(fields.names, body)?;
        let between_names = delimiter_of(fields.names).unwrap_or(b'\t');
        let names = names.split(char::from(between_names)).filter(|name| !name.is_empty()).map(String::from).collect();
        let has_tabs = self.text[body..next_line(self.text, body)].contains(&b'\t');
        let dialect = self.dialect_of(stated.unwrap_or(if has_tabs { b'\t' } else { between_names }));
        // With tabs between them, fields are never quoted.
        let dialect = Dialect { quotes: dialect.quotes && dialect.delimiter != b'\t', ..dialect };
        Ok(Header { annotations: fields.annotations, ..self.plain(dialect, self.distinct(names), body) })
    }

    fn header(&self, dialect: Dialect, start: usize, comments: &Comments) -> Result<Option<Header>> {
        let mut annotations = Annotations::None;
        let mut from = start;
        if let Some(influx) = comments.influx(self.text) {
            annotations = influx;
            from = comments.end;
        } else if let Some(header) = self.header_among(comments, dialect) {
            from = header;
        } else if !comments.lines.is_empty() && comments.end < self.text.len() {
            annotations = Annotations::Comments;
            from = comments.end;
        }
        let rows: Vec<_> = rows(dialect, self.text, from).collect();
        let Some(first) = rows.first() else { return Ok(None) };
        let is_placed = self.options.skip_lines.is_some() || annotations.may_repeat_header();
        let choice = if is_placed { Ok(0) } else { heading::choose(&rows, self.text, self.expected) };
        let header = &rows[*choice.as_ref().unwrap_or(&0)];
        self.check_text(&self.text[header.start..header.end], header.start)?;
        let at = match choice {
            Ok(at) => at,
            Err(_) if self.options.has_header == HasHeader::Yes => 0,
            Err(doubt) => fail!("{}", doubt.message()),
        };
        let mut names = self.names(&rows[at..]);
        if annotations.may_repeat_header() {
            // InfluxDB keeps its first column for the names of annotations.
            names[0].clear();
        }
        let has_title = header.start > first.start || (from > start && !annotations.may_repeat_header());
        let title_lines = has_title.then(|| count_lines(&self.text[..header.start]));
        Ok(Some(Header { title_lines, annotations, ..self.of_row(dialect, header, names) }))
    }

    /// The position of a line that starts with `#` and is the header all the same, as in `#,name` or NumPy's `# x,y`.
    fn header_among(&self, comments: &Comments, dialect: Dialect) -> Option<usize> {
        comments.lines.first()?;
        let below: Vec<_> = rows(dialect, self.text, comments.end).collect();
        let (first, rest) = below.split_first()?;
        if !first.has_values() && (first.heads_values(rest) || first.matches(self.expected) > 0) {
            return None;
        }
        let fits = |&&(_, line): &&(usize, &[u8])| {
            let row = rows(dialect, line, 0).next();
            row.is_some_and(|row| !row.has_values() && (first.width()..=first.cells.len()).contains(&row.width()))
        };
        // Among words, the lines after the first may be rows.
        let mut lines = comments.lines.iter();
        let line = if below.iter().any(Row::has_values) { lines.rfind(fits) } else { lines.find(fits) };
        line.map(|&(position, _)| position)
    }

    /// The names in the first of `rows`, with one made up for each column that lacks its own.
    fn names(&self, rows: &[Row]) -> Vec<String> {
        let mut names = rows[0].names();
        if let Some(bare) = names[0].strip_prefix('#').map(str::trim)
            && find(self.expected, bare).is_some()
            && find(self.expected, &names[0]).is_none()
        {
            names[0] = bare.into();
        }
        if heading::starts_with_row_names(rows) {
            names.insert(0, String::new());
        }
        // A delimiter at the end of each line makes no column, but values under a blank name do.
        let has_values =
            |column: usize| rows.iter().any(|row| row.cells.get(column).is_some_and(|cell| !cell.text.is_empty()));
        while names.last().is_some_and(String::is_empty) && !has_values(names.len() - 1) {
            names.pop();
        }
        for (position, name) in names.iter_mut().enumerate().filter(|(_, name)| name.is_empty()) {
            *name = format!("column{}", position + 1);
        }
        self.distinct(names)
    }

    /// The second `Units` becomes `Units_2`. It stays if a table has the one and not the other, for either may be meant.
    fn distinct(&self, mut names: Vec<String>) -> Vec<String> {
        let mut tidied: Vec<_> = names.iter().map(|name| tidy(name)).collect();
        for position in 1..names.len() {
            if !tidied[..position].contains(&tidied[position]) {
                continue;
            }
            let mut numbered = (2..).map(|number| format!("{}_{number}", tidied[position]));
            let free = numbered.find(|name| !tidied.contains(name)).unwrap_or_default();
            let is_known = |name: &str| find(self.expected, name).is_some() || self.options.ignores(name);
            if is_known(&free) || find(self.expected, &names[position]).is_none() {
                names[position] = free.clone();
                tidied[position] = free;
            }
        }
        names
    }

    /// A header's line, which is at or just above this `position`, as a string.
    fn check_text<'t>(&self, line: &'t [u8], position: usize) -> Result<&'t str> {
        if line.contains(&0) {
            fail!("this is not CSV, JSON, Parquet or Arrow (UTF-16 with no byte-order mark needs --encoding)");
        }
        let Ok(line) = simdutf8::basic::from_utf8(line) else {
            let number = count_lines(&self.text[..position]) + 1;
            fail!("line {number} is not UTF-8 (--encoding takes others, such as windows-1252)");
        };
        Ok(line)
    }
}
