//! Cuts a stream of text into chunks of whole records.

use std::io::Read;

use memchr::memchr_iter;

use super::file::Syntax;
use crate::error::{Context, Result, fail};
use crate::read::input::Bytes;

const CHUNK_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 64 << 20;

/// The number of line ends, of any of the three kinds.
pub fn count_lines(text: &[u8]) -> u64 {
    let lone_returns = memchr_iter(b'\r', text).filter(|at| text.get(at + 1) != Some(&b'\n')).count();
    (memchr_iter(b'\n', text).count() + lone_returns) as u64
}

/// The position after the first line end at or after `from`, or the end of the text.
pub fn next_line(text: &[u8], from: usize) -> usize {
    match memchr::memchr2(b'\n', b'\r', &text[from..]).map(|at| from + at) {
        Some(at) => at + if text[at..].starts_with(b"\r\n") { 2 } else { 1 },
        None => text.len(),
    }
}

/// The position after the first `count` lines.
pub fn after_lines(text: &[u8], count: usize) -> usize {
    (0..count.min(text.len())).fold(0, |from, _| next_line(text, from))
}

/// The position after the last line end. A final CR does not count, since its LF may follow.
pub fn last_line_end(text: &[u8]) -> Option<usize> {
    memchr::memrchr2(b'\n', b'\r', text.strip_suffix(b"\r").unwrap_or(text)).map(|at| at + 1)
}

pub struct Chunks<'a> {
    name: &'a str,
    syntax: &'a Syntax,
    /// `None` after the end or an error.
    bytes: Option<Bytes>,
    /// The start of a record that the last chunk did not finish.
    carried: Vec<u8>,
    /// The number of the next chunk's first line.
    pub line: u64,
}

impl<'a> Chunks<'a> {
    pub fn new(name: &'a str, syntax: &'a Syntax, bytes: Bytes, line: u64) -> Self {
        Self { name, syntax, bytes: Some(bytes), carried: Vec::new(), line }
    }

    /// Replaces `chunk` with the next records. Returns false after the last.
    pub fn next(&mut self, chunk: &mut Vec<u8>) -> Result<bool> {
        let Some(mut bytes) = self.bytes.take() else { return Ok(false) };
        chunk.clear();
        chunk.append(&mut self.carried);
        loop {
            // Doubling keeps the search for the end of a long record linear.
            let wanted = CHUNK_BYTES.max(chunk.len());
            chunk.reserve(wanted);
            if bytes.by_ref().take(wanted as u64).read_to_end(chunk).context(self.name)? < wanted {
                self.syntax.check_ending(chunk).context(self.name)?;
                return Ok(true);
            }
            if let Some(end) = self.syntax.last_record_end(chunk) {
                self.carried.extend_from_slice(&chunk[end..]);
                chunk.truncate(end);
                self.line += count_lines(chunk);
                self.bytes = Some(bytes);
                return Ok(true);
            }
            if chunk.len() >= MAX_RECORD_BYTES {
                fail!("{} line {}: the row is longer than 64 MiB, or a quote is never closed", self.name, self.line);
            }
        }
    }
}
