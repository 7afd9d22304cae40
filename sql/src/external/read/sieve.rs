//! Drops the records of a text file that cannot be wanted, before they are parsed.
//!
//! Searching for bytes is many times faster than parsing. Where records are not laid out in the plain way, so that it is
//! unsure where they end or how a value is spelled, the rest of the file passes whole.

use std::io::{self, BufRead, Read};

use memchr::memmem::Finder;
use memchr::{memchr_iter, memchr3_iter};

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
        self.record_ends(start).is_some_and(|ends| ends.last() == Some(&start.len()))
    }

    fn record_ends(&self, chunk: &[u8]) -> Option<Vec<usize>> {
        match self.encoding {
            Encoding::Csv(options) => csv_record_ends(chunk, options.delimiter),
            _ => json_record_ends(chunk),
        }
    }

    /// What is left of `text`, which is at the start of a record.
    pub fn apply(&self, text: Text) -> Text {
        Box::new(Sieved { sieve: self.clone(), text, unsieved: Some(Vec::new()), kept: io::Cursor::default() })
    }

    /// Adds the whole records of `chunk` that may be wanted to `kept`. Returns where the last of all ends, or `None`.
    fn sift(&self, chunk: &[u8], kept: &mut Vec<u8>) -> Option<usize> {
        let ends = self.record_ends(chunk)?;
        let (whole, mut is_wanted) = (&chunk[..*ends.last()?], vec![false; ends.len()]);
        for finder in &self.finders {
            let (mut record, mut start) = (0, 0);
            while let Some(found) = finder.find(&whole[start..]) {
                record += ends[record..].iter().take_while(|&&end| end <= start + found).count();
                (is_wanted[record], start) = (true, ends[record]);
            }
        }
        for record in (0..ends.len()).filter(|&record| is_wanted[record]) {
            kept.extend_from_slice(&whole[record.checked_sub(1).map_or(0, |before| ends[before])..ends[record]]);
        }
        Some(whole.len())
    }
}

/// One past the line break of each record; `None` if a quote stands elsewhere than around a field or doubled in one.
fn csv_record_ends(chunk: &[u8], delimiter: u8) -> Option<Vec<usize>> {
    let borders_quote = |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\n', b'\r', b'"'].contains(byte));
    let (mut ends, mut is_quoted) = (Vec::new(), false);
    for at in memchr3_iter(b'"', b'\n', b'\r', chunk) {
        if chunk[at] == b'"' {
            let outside = if is_quoted { chunk.get(at + 1) } else { chunk[..at].last() };
            is_quoted = borders_quote(outside).then_some(!is_quoted)?;
        } else if !is_quoted {
            ends.push(at + 1);
        }
    }
    Some(ends)
}

/// One past the line break of each record; `None` if a line is neither blank nor between braces.
fn json_record_ends(chunk: &[u8]) -> Option<Vec<usize>> {
    let mut start = 0;
    let end_of = |at: usize| {
        let line = chunk[std::mem::replace(&mut start, at + 1)..at].trim_ascii();
        matches!(line, [] | [b'{', .., b'}']).then_some(at + 1)
    };
    memchr_iter(b'\n', chunk).map(end_of).collect()
}

impl BufRead for Sieved {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.kept.fill_buf()?.is_empty() {
            let Some(mut chunk) = self.unsieved.take() else { return self.text.fill_buf() };
            chunk.reserve(CHUNK_BYTES as usize);
            (&mut self.text).take(CHUNK_BYTES).read_to_end(&mut chunk)?;
            let mut kept = Vec::new();
            match self.sieve.sift(&chunk, &mut kept) {
                Some(end) => {
                    chunk.drain(..end);
                    self.unsieved = Some(chunk);
                }
                None => kept = chunk,
            }
            self.kept = io::Cursor::new(kept);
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
