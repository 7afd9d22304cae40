//! Delimited text: RFC 4180 with any delimiter and line end.
//!
//! Unlike a general reader, this keeps `""` apart from an empty field, borrows cells from the chunk, and can find the
//! end of a chunk's last record by looking only at its quotes.

use std::borrow::Cow;

use memchr::memchr;

use super::chunks::last_line_end;
use super::search::first_of;
use crate::value::{Cell, Kind};

#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    pub delimiter: u8,
    pub quotes: bool,
    pub keep_spaces: bool,
}

/// What follows a quote at the start of a field.
enum Quoted {
    /// A closing quote at `close`, and then the end of the field at `end`.
    Closed {
        close: usize,
        end: usize,
        has_escapes: bool,
    },
    /// A closing quote in the middle of a field.
    Stray,
    Unclosed,
}

/// One record, of which the cells have been handed over.
pub struct Record {
    /// The position of its line end.
    pub end: usize,
    pub fields: usize,
    /// The number of fields up to the last that is not empty.
    pub filled: usize,
    pub has_stray_quote: bool,
}

impl Dialect {
    fn ends_field(self, byte: u8) -> bool {
        byte == self.delimiter || byte == b'\n' || byte == b'\r'
    }

    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' && self.delimiter != b' '
    }

    fn after_padding(self, text: &[u8], from: usize) -> usize {
        from + text[from..].iter().take_while(|&&byte| self.is_padding(byte)).count()
    }

    fn quoted(self, text: &[u8], open: usize) -> Quoted {
        let (mut from, mut has_escapes) = (open + 1, false);
        while let Some(close) = first_of(text, from, [b'"']) {
            if text.get(close + 1) != Some(&b'"') {
                let end = self.after_padding(text, close + 1);
                let ends = text.get(end).is_none_or(|&byte| self.ends_field(byte));
                return if ends { Quoted::Closed { close, end, has_escapes } } else { Quoted::Stray };
            }
            (from, has_escapes) = (close + 2, true);
        }
        Quoted::Unclosed
    }

    /// The position after the last line end that is outside quotes. `text` starts with a record.
    pub fn last_record_end(self, text: &[u8]) -> Option<usize> {
        let (mut outside, mut from, mut found) = (0, 0, None);
        while let Some(open) = memchr(b'"', &text[from..]).map(|at| from + at).filter(|_| self.quotes) {
            from = open + 1;
            let before = text[..open].iter().rev().find(|&&byte| !self.is_padding(byte));
            if before.is_none_or(|&byte| self.ends_field(byte)) {
                found = last_line_end(&text[outside..=open]).map(|end| outside + end).or(found);
                outside = match self.quoted(text, open) {
                    Quoted::Closed { end, .. } => end,
                    Quoted::Stray => from,
                    Quoted::Unclosed => return found,
                };
                from = outside;
            }
        }
        last_line_end(&text[outside..]).map(|end| outside + end).or(found)
    }

    /// Splits the record at `start`, giving each cell and its position in the record to `take`.
    #[inline(always)]
    pub fn record<'a>(self, text: &'a [u8], start: usize, mut take: impl FnMut(usize, Cell<'a>)) -> Record {
        let mut record = Record { end: start, fields: 0, filled: 0, has_stray_quote: false };
        loop {
            let from = record.end;
            let first = self.after_padding(text, from);
            let quoted = (self.quotes && text.get(first) == Some(&b'"')).then(|| self.quoted(text, first));
            let cell = if let Some(Quoted::Closed { close, end, has_escapes }) = quoted {
                record.end = end;
                let inside = &text[first + 1..close];
                Cell {
                    text: if has_escapes { unescaped(inside).into() } else { Cow::Borrowed(inside) },
                    kind: Kind::Quoted,
                }
            } else {
                // Most writers of tab-separated text never quote, so there a quote may be part of the value.
                record.has_stray_quote |= quoted.is_some() && self.delimiter != b'\t';
                record.end = first_of(text, first, [self.delimiter, b'\n', b'\r']).unwrap_or(text.len());
                let bare =
                    if self.keep_spaces { &text[from..record.end] } else { text[first..record.end].trim_ascii_end() };
                Cell::new(bare, if bare.is_empty() { Kind::Null } else { Kind::Bare })
            };
            if !cell.text.is_empty() && first < record.end {
                record.filled = record.fields + 1;
            }
            take(record.fields, cell);
            record.fields += 1;
            if text.get(record.end) != Some(&self.delimiter) {
                return record;
            }
            record.end += 1;
        }
    }
}

fn unescaped(inside: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(inside.len());
    let mut rest = inside;
    while let Some(quote) = memchr(b'"', rest) {
        text.extend_from_slice(&rest[..=quote]);
        rest = &rest[quote + 2..];
    }
    text.extend_from_slice(rest);
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn records(dialect: Dialect, text: &[u8]) -> Vec<Vec<Vec<u8>>> {
        let (mut start, mut records) = (0, Vec::new());
        while start < text.len() {
            let mut cells = Vec::new();
            let record = dialect.record(text, start, |_, cell| cells.push(cell.text.to_vec()));
            start = record.end + 1;
            records.extend((record.filled > 0).then_some(cells));
        }
        records
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_cut_never_changes_the_records(text in "[a,\" \r\n]{0,24}", seen in 0..24usize) {
            let (dialect, text) = (Dialect { delimiter: b',', quotes: true, keep_spaces: false }, text.as_bytes());
            if let Some(cut) = dialect.last_record_end(&text[..seen.min(text.len())]) {
                let pieces = [records(dialect, &text[..cut]), records(dialect, &text[cut..])].concat();
                prop_assert_eq!(pieces, records(dialect, text));
            }
        }
    }
}
