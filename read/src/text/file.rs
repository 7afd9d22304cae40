//! One text file: its syntax, and passes over its records.

use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;

use super::chunks::{Chunk, Chunks, after_lines, count_lines, last_line_end};
use super::header::Header;
use super::json::Layout;
use super::log::LogFormat;
use super::rows_array::RowsArray;
use super::syntax::Syntax;
use crate::error::{Context, Result, fail};
use crate::input::{Bytes, Progress};
use crate::{Input, Options, TextFormat, parallel};

/// How much of a file is looked at before it is read. The header must lie within it.
pub const HEAD_BYTES: usize = 256 << 10;

/// What the start of a file says of all of it.
#[derive(Clone)]
pub struct TextFile {
    pub(super) syntax: Syntax,
    /// The first whole records.
    pub(super) sample: Arc<[u8]>,
    /// How many bytes come before the records.
    pub(super) body: usize,
    /// The number of the first record's line.
    pub(super) first_line: u64,
}

impl TextFile {
    /// Looks at the start of `input`, where a header may have the `expected` names. `None` if the file is empty.
    pub(super) fn open(input: &Input, expected: &[String], options: &Options) -> Result<Option<Self>> {
        if let Some(file) = &input.piece_of {
            return Ok(Some(file.clone()));
        }
        let head = head(&mut decoded(input.peek()?, options)).context(&input.name)?;
        Self::of_head(&head, head.len() < HEAD_BYTES, &input.name, expected, options)
    }

    /// The same with the chunks of its records, for the price of opening it once.
    pub(super) fn open_chunks(
        input: &Input,
        expected: &[String],
        options: &Options,
    ) -> Result<Option<(Self, Chunks<'static>)>> {
        let mut bytes = decoded(input.peek()?, options);
        let mut head = head(&mut bytes).context(&input.name)?;
        let Some(file) = Self::of_head(&head, head.len() < HEAD_BYTES, &input.name, expected, options)? else {
            return Ok(None);
        };
        head.drain(..file.body);
        let chunks = Chunks::new(input, &file, head, bytes);
        Ok(Some((file, chunks)))
    }

    /// From up to [`HEAD_BYTES`] of decoded text. `None` if those have no rows, and are fewer.
    pub(super) fn of_head(
        head: &[u8],
        is_whole: bool,
        name: &str,
        expected: &[String],
        options: &Options,
    ) -> Result<Option<Self>> {
        let is_short = head.len() < HEAD_BYTES;
        if is_short && head.trim_ascii().is_empty() {
            return Ok(None);
        }
        let mut body = if options.rows.is_some() { 0 } else { after_lines(head, options.skip_lines.unwrap_or(0)) };
        if !is_short && body == head.len() {
            fail!("{name}: --skip-lines reaches past the first 256 KiB");
        }
        let lines = if is_whole { head } else { &head[..last_line_end(head).unwrap_or(0)] };
        let layout = Layout::of(&head[body..]);
        let log = LogFormat::of(lines.get(body..).unwrap_or_default());
        let syntax = match (options.format, layout, log) {
            _ if options.rows.is_some() => Syntax::Json(Layout::Array),
            (Some(TextFormat::Json), ..) | (None, Some(_), _) => Syntax::Json(layout.unwrap_or(Layout::Lines)),
            (Some(TextFormat::Log), ..) => Syntax::Log(LogFormat::WIDEST),
            (None, _, Some(format)) if options.columns.is_empty() && options.delimiter.is_none() => Syntax::Log(format),
            (None, ..) if is_named_json(name) || (options.delimiter.is_none() && is_mostly_objects(&head[body..])) => {
                Syntax::Json(Layout::Lines)
            }
            _ => match Header::find(lines, expected, options).context(name)? {
                Some(header) => {
                    body = header.body;
                    Syntax::Csv(Arc::new(header))
                }
                None if is_short => return Ok(None),
                None => fail!("{name}: no row ends within the first 256 KiB"),
            },
        };
        let records = &head[body..];
        let end = if is_whole { records.len() } else { syntax.last_record_end(records).unwrap_or(0) };
        Ok(Some(Self { syntax, sample: records[..end].into(), body, first_line: count_lines(&head[..body]) + 1 }))
    }

    /// Gives each chunk to one of `workers`. One worker gets them in order.
    pub(super) fn for_each_chunk<W: Send>(
        &self,
        input: &Input,
        options: &Options,
        progress: Progress,
        workers: &mut [W],
        take: impl Fn(&mut W, &Chunk) -> Result<()> + Sync,
    ) -> Result<()> {
        let mut bytes = input.read(progress)?;
        if input.piece_of.is_none() {
            bytes = decoded(bytes, options);
        }
        io::copy(&mut bytes.by_ref().take(self.body as u64), &mut io::sink()).context(&input.name)?;
        let chunks = Mutex::new(Chunks::new(input, self, Vec::new(), bytes));
        let mut workers: Vec<_> = workers.iter_mut().map(|worker| (worker, Chunk::default())).collect();
        parallel::run(&mut workers, |(worker, chunk)| {
            let more = chunks.lock().next(chunk);
            match more {
                Ok(more) => more.then(|| (chunk.offset, take(worker, chunk))),
                Err(error) => Some((chunk.offset, Err(error))),
            }
        })
    }
}

/// Whether most of the first lines are JSON objects, as in a log that starts with a banner. A header over a column of JSON
/// looks the same, but for its one word.
fn is_mostly_objects(text: &[u8]) -> bool {
    let lines = || text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()).take(100);
    let objects = lines().filter(|line| line.starts_with(b"{\"") && line.ends_with(b"}")).count();
    2 * objects > lines().count() && lines().next().is_some_and(|first| first.contains(&b' '))
}

fn is_named_json(name: &str) -> bool {
    let name = name.to_lowercase();
    name.split('.').rev().take(2).any(|suffix| matches!(suffix, "json" | "jsonl" | "ndjson")) && !name.ends_with("sv")
}

fn head(bytes: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    bytes.take(HEAD_BYTES as u64).read_to_end(&mut head)?;
    Ok(head)
}

/// As UTF-8, and cut down to the array that holds the rows if one is named.
pub fn decoded<'a>(bytes: Bytes<'a>, options: &Options) -> Bytes<'a> {
    let mut decoder = DecodeReaderBytesBuilder::new();
    let text = decoder.encoding(options.encoding).bom_override(true).utf8_passthru(true).strip_bom(true).build(bytes);
    match &options.rows {
        Some(path) => Box::new(RowsArray::new(text, path, options.skip_lines.unwrap_or(0))),
        None => Box::new(text),
    }
}
