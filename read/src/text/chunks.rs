//! Cuts a stream of text into chunks of whole records.

use std::io::Read;

use memchr::memchr_iter;

use super::file::TextFile;
use super::syntax::Syntax;
use crate::Input;
use crate::error::{Context, Result, fail};
use crate::input::Bytes;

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

/// Fails if `record`, which has not ended yet, is at the limit.
pub fn check_record_length(record: &[u8], file: &str, line: u64) -> Result<()> {
    if record.len() >= MAX_RECORD_BYTES {
        fail!("{file} line {line}: the row is longer than 64 MiB, or a quote is never closed");
    }
    Ok(())
}

/// Some whole records.
#[derive(Default)]
pub struct Chunk {
    pub text: Vec<u8>,
    /// The number of its first line.
    pub line: u64,
    /// How many bytes of records come before it.
    pub offset: u64,
}

pub struct Chunks<'a> {
    name: String,
    syntax: Syntax,
    /// Whether the end of these bytes is the end of the file.
    is_whole: bool,
    /// `None` after the end or an error.
    bytes: Option<Bytes<'a>>,
    /// What has been read and is in no chunk yet.
    carried: Vec<u8>,
    /// Of the next chunk.
    line: u64,
    offset: u64,
}

impl<'a> Chunks<'a> {
    /// The records of `file`, which begin with `start` and go on in `bytes`.
    pub fn new(input: &Input, file: &TextFile, start: Vec<u8>, bytes: Bytes<'a>) -> Self {
        Self {
            name: input.name.clone(),
            syntax: file.syntax.clone(),
            is_whole: input.piece_of.is_none(),
            bytes: Some(bytes),
            carried: start,
            line: file.first_line,
            offset: 0,
        }
    }

    /// Replaces `chunk` with the next records. Returns false after the last.
    pub fn next(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let Some(mut bytes) = self.bytes.take() else { return Ok(false) };
        chunk.line = self.line;
        chunk.offset = self.offset;
        let text = &mut chunk.text;
        text.clear();
        text.append(&mut self.carried);
        loop {
            // Doubling keeps the search for the end of a long record linear.
            let wanted = text.len().min(MAX_RECORD_BYTES.saturating_sub(text.len())).max(CHUNK_BYTES);
            text.reserve(wanted);
            if bytes.by_ref().take(wanted as u64).read_to_end(text).context(&self.name)? < wanted {
                if self.is_whole {
                    self.syntax.check_ending(text).context(&self.name)?;
                }
                return Ok(true);
            }
            if let Some(end) = self.syntax.last_record_end(text) {
                self.carried.extend_from_slice(&text[end..]);
                text.truncate(end);
                self.line += count_lines(text);
                self.offset += end as u64;
                self.bytes = Some(bytes);
                return Ok(true);
            }
            check_record_length(text, &self.name, self.line)?;
        }
    }
}
