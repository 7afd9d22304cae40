//! Drops the records of a text file that cannot be wanted, before they are parsed.
//!
//! Searching for bytes is many times faster than parsing. Where records are not plain lines, so that it is
//! unsure where they end or how a value is spelled, the rest of the file passes whole.

use std::io::{self, BufRead, Read};

use memchr::memmem::Finder;
use memchr::{memchr_iter, memchr2, memrchr2};

use super::needles::Needles;
use super::text::Text;
use crate::external::definition::ExternalTable;
use crate::external::format::Encoding;

/// What is searched at a time. A longer record ends the sieving.
const CHUNK_BYTES: u64 = 128 << 10;
/// The escapes by which JSON can spell a character that needs none.
const JSON_ESCAPES: [&[u8]; 2] = [br"\u", br"\/"];

/// Of which bytes a wanted record has some.
#[derive(Clone)]
pub struct Sieve {
    finders: Vec<Finder<'static>>,
    encoding: Encoding,
}

struct Sieved {
    sieve: Sieve,
    text: Text,
    /// The start of a record that has not ended yet. `None` once the rest passes whole.
    unsieved: Option<Vec<u8>>,
    kept: io::Cursor<Vec<u8>>,
}

impl Sieve {
    /// `None` unless all that is looked for is strings that text files spell as they are.
    pub fn new(needles: &Needles, table: &ExternalTable) -> Option<Self> {
        let encoding = table.format.encoding;
        let is_text =
            |column: &str| table.schema.field_with_name(column).is_ok_and(|field| field.data_type().is_string());
        let is_plain = |byte: &u8| (b' '..=b'~').contains(byte) && !br#""\"#.contains(byte);
        let mut strings =
            needles.strings(&|column, string| is_text(column) && !string.is_empty() && string.iter().all(is_plain))?;
        match encoding {
            Encoding::Parquet => return None,
            Encoding::Json => strings.extend(JSON_ESCAPES),
            Encoding::Csv(_) => {}
        }
        Some(Self { finders: strings.into_iter().map(|string| Finder::new(string).into_owned()).collect(), encoding })
    }

    /// Whether a record ends where `start`, the first bytes of a file, does.
    pub fn can_follow(&self, start: &[u8]) -> bool {
        self.whole_records(start) == Some(start)
    }

    fn line_breaks(&self) -> (u8, u8) {
        (b'\n', if matches!(self.encoding, Encoding::Csv(_)) { b'\r' } else { b'\n' })
    }

    /// The whole lines of `chunk`, if it has any and each is a record.
    fn whole_records<'a>(&self, chunk: &'a [u8]) -> Option<&'a [u8]> {
        let (one, other) = self.line_breaks();
        let lines = &chunk[..=memrchr2(one, other, chunk)?];
        let are_records = match self.encoding {
            Encoding::Csv(options) => is_plainly_quoted(lines, options.delimiter),
            _ => is_an_object_a_line(lines),
        };
        are_records.then_some(lines)
    }

    /// What is left of `text`, which is at the start of a record.
    pub fn apply(&self, text: Text) -> Text {
        Box::new(Sieved { sieve: self.clone(), text, unsieved: Some(Vec::new()), kept: io::Cursor::default() })
    }

    /// Those of some whole `lines` that may be wanted.
    fn sift(&self, lines: &[u8]) -> Vec<u8> {
        let ((one, other), mut wanted) = (self.line_breaks(), Vec::new());
        for finder in &self.finders {
            let mut end = 0;
            while let Some(found) = finder.find(&lines[end..]).map(|found| end + found) {
                let start = memrchr2(one, other, &lines[..found]).map_or(0, |before| before + 1);
                end = memchr2(one, other, &lines[found..]).map_or(lines.len(), |rest| found + rest + 1);
                wanted.push((start, end));
            }
        }
        wanted.sort_unstable();
        wanted.dedup();
        Vec::from_iter(wanted.into_iter().map(|(start, end)| &lines[start..end])).concat()
    }
}

/// Whether every quote stands around a field or doubled in one, and no such field has a line break.
fn is_plainly_quoted(lines: &[u8], delimiter: u8) -> bool {
    let borders_quote = |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\n', b'\r', b'"'].contains(byte));
    let mut quotes = memchr_iter(b'"', lines);
    std::iter::from_fn(|| Some((quotes.next()?, quotes.next()))).all(|(open, close)| {
        close.is_some_and(|close| {
            borders_quote(lines[..open].last())
                && borders_quote(lines.get(close + 1))
                && memchr2(b'\n', b'\r', &lines[open..close]).is_none()
        })
    })
}

fn is_an_object_a_line(lines: &[u8]) -> bool {
    let mut start = 0;
    memchr_iter(b'\n', lines)
        .all(|end| matches!(lines[std::mem::replace(&mut start, end)..end].trim_ascii(), [] | [b'{', .., b'}']))
}

impl BufRead for Sieved {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.kept.fill_buf()?.is_empty() {
            let Some(mut chunk) = self.unsieved.take() else { return self.text.fill_buf() };
            chunk.reserve(CHUNK_BYTES as usize);
            (&mut self.text).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            self.kept = io::Cursor::new(match self.sieve.whole_records(&chunk) {
                Some(lines) => {
                    let (kept, length) = (self.sieve.sift(lines), lines.len());
                    chunk.drain(..length);
                    self.unsieved = Some(chunk);
                    kept
                }
                None => chunk,
            });
        }
        self.kept.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        match self.kept.position() < self.kept.get_ref().len() as u64 {
            true => self.kept.consume(amount),
            false => self.text.consume(amount),
        }
    }
}

impl Read for Sieved {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(buffer)?;
        self.consume(length);
        Ok(length)
    }
}
