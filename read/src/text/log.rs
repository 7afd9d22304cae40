//! The access logs of Apache and nginx.
//!
//! ```text
//! 203.0.113.7 - ann [31/Jan/2024:13:05:00 +0100] "GET /a HTTP/1.1" 200 512 "https://example.org/" "curl/8.5"
//! ```
//!
//! The common format ends before the last two fields, and servers are often set to add more.

use memchr::{memchr, memmem};

use super::block::Block;
use super::chunks::next_line;
use super::json::string_end;
use crate::value::{Cell, Kind, Written};

const NAMES: [&str; 12] = [
    "client",
    "ident",
    "remote_user",
    "ts",
    "method",
    "path",
    "protocol",
    "status",
    "bytes",
    "referer",
    "user_agent",
    "extra",
];
const TIME: usize = 3;
/// How many of the columns each format has.
const COMMON: usize = 9;
const COMBINED: usize = 11;

/// How many lines are looked at to know a log.
const LINES: usize = 100;

#[derive(Clone, Copy)]
pub struct LogFormat {
    width: usize,
}

struct Line<'a> {
    cells: [Cell<'a>; NAMES.len()],
    width: usize,
}

impl LogFormat {
    pub const WIDEST: Self = Self { width: NAMES.len() };

    /// The narrowest format that holds `lines`, if most of the first are those of a log.
    pub fn of(lines: &[u8]) -> Option<Self> {
        let all = || lines.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
        let is_entry = |line: &&[u8]| parse(line).is_some_and(|line| Written::parse(&line.cells[TIME].text).is_some());
        // A CSV file may have entries in a column, but then its first line is a header.
        let starts_as_log = all().next().is_some_and(|first| is_entry(&first));
        if !starts_as_log || all().take(LINES).filter(is_entry).count() * 2 < all().take(LINES).count() {
            return None;
        }
        all().filter_map(parse).map(|line| line.width).max().map(|width| Self { width })
    }

    pub fn names(self) -> Vec<String> {
        NAMES[..self.width].iter().map(|&name| name.into()).collect()
    }

    /// Splits lines from `start` until `block` is full, and returns where it stopped.
    pub fn split<'a>(self, text: &'a [u8], mut start: usize, block: &mut Block<'a>) -> usize {
        block.columns.resize_with(self.width, Vec::new);
        while start < text.len() && !block.is_full() {
            let next = next_line(text, start);
            let line = text[start..next].trim_ascii_end();
            let range = start..start + line.len();
            start = next;
            let problem = match parse(line) {
                Some(line) if line.width <= self.width => {
                    block.columns.iter_mut().zip(line.cells).for_each(|(column, cell)| column.push(cell));
                    block.rows.push(range);
                    continue;
                }
                None if line.is_empty() => continue,
                Some(_) => "has more fields than the log's first lines (--format log takes them all)",
                None => "is not in the common or the combined log format",
            };
            block.malformed.push((range, format!("the line {problem}")));
        }
        start
    }
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let (client, rest) = until(line, b' ')?;
    let (ident, rest) = until(rest, b' ')?;
    let (user, rest) = rest.split_at(memmem::find(rest, b" [")?);
    // With a field in front, such as a virtual host, the dash for the ident would be taken for part of the user.
    if user != b"-" && user.split(|&byte| byte == b' ').any(|word| word == b"-") {
        return None;
    }
    let (time, rest) = until(&rest[2..], b']')?;
    let (request, rest) = quoted(rest)?;
    let (status, rest) = word(rest);
    let (bytes, mut rest) = word(rest);
    if bytes.is_empty() {
        return None;
    }
    let mut width = COMMON;
    let mut referer: &[u8] = b"-";
    let mut agent: &[u8] = b"-";
    if let Some((first, after)) = quoted(rest)
        && let Some((second, after)) = quoted(after)
    {
        referer = first;
        agent = second;
        rest = after;
        width = COMBINED;
    }
    let after_quotes = quoted(rest).map_or(rest, |(_, after)| after);
    let is_cut_short = after_quotes.starts_with(b" \"") && quoted(after_quotes).is_none();
    if is_cut_short {
        return None;
    }
    let extra = rest.trim_ascii();
    let [method, path, protocol] = request_parts(request);
    // Apache writes a dash for no bytes.
    let bytes = if bytes == b"-" { b"0" } else { bytes };
    let cells = [
        text(client),
        text(ident),
        text(user),
        text(time),
        text(method),
        text(path),
        text(protocol),
        Cell::new(status, Kind::Bare),
        Cell::new(bytes, Kind::Bare),
        text(referer),
        text(agent),
        text(extra),
    ];
    Some(Line { cells, width: if extra.is_empty() { width } else { NAMES.len() } })
}

/// What is no request, such as a TLS handshake sent to the wrong port, is all path.
fn request_parts(request: &[u8]) -> [&[u8]; 3] {
    match until(request, b' ').filter(|(method, _)| method.iter().all(u8::is_ascii_uppercase)) {
        Some((method, rest)) => match memmem::rfind(rest, b" HTTP/") {
            Some(at) => [method, &rest[..at], &rest[at + 1..]],
            None => [method, rest, b""],
        },
        None => [b"", request, b""],
    }
}

/// Escapes stay as the server wrote them, since they may stand for bytes that are not UTF-8.
fn text(field: &[u8]) -> Cell<'_> {
    if matches!(field, b"" | b"-") { Cell::NULL } else { Cell::new(field, Kind::Text) }
}

/// What comes before and after the first `end`.
fn until(text: &[u8], end: u8) -> Option<(&[u8], &[u8])> {
    memchr(end, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// The next word, and what follows it.
fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(memchr(b' ', text).unwrap_or(text.len()))
}

/// The content of the quotes that come next, and what follows them.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let inside = text.strip_prefix(b" \"")?;
    let (close, _) = string_end(inside, 0)?;
    Some((&inside[..close], &inside[close + 1..]))
}
