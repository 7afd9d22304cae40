//! JSON objects as rows: one to a line, or spread over lines, or in an array.
//!
//! Only the top level is split here, so that cells borrow from the chunk and numbers keep their digits.
//! A nested value becomes a cell that holds its JSON text.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use serde::de::IgnoredAny;

use super::block::Block;
use super::chunks::{last_line_end, next_line};
use super::others::Others;
use super::search::first_of;
use crate::error::{Result, fail};
use crate::names::{excerpt, find};
use crate::value::{Cell, Kind};

/// The most keys that one file may use.
pub const MAX_KEYS: usize = 4096;

/// How a file separates its objects.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Lines,
    /// Objects one after another, indented or with nothing between them.
    Spread,
    Array,
}

impl Layout {
    /// The layout of text that starts like JSON objects.
    pub fn of(sample: &[u8]) -> Option<Self> {
        match sample.trim_ascii_start() {
            [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b']', ..]) => Some(Self::Array),
            [b'{', b'\n' | b'\r', ..] => Some(Self::Spread),
            text @ [b'{', ..] => {
                let line = &text[..next_line(text, 0)];
                let is_shared = object_end(line, 0).is_some_and(|end| line[end..].trim_ascii_start().starts_with(b"{"));
                Some(if is_shared { Self::Spread } else { Self::Lines })
            }
            _ => None,
        }
    }

    /// The position after the record at `start`.
    pub fn record_end(self, text: &[u8], start: usize) -> usize {
        match self {
            Self::Lines => next_line(text, start),
            _ => object_end(text, start).unwrap_or(text.len()),
        }
    }

    pub fn last_record_end(self, text: &[u8]) -> Option<usize> {
        match self {
            Self::Lines => last_line_end(text),
            _ => std::iter::successors(object_end(text, 0), |&end| object_end(text, end)).last(),
        }
    }
}

/// The position after the first object at or after `from`.
fn object_end(text: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 0usize;
    loop {
        at += memchr::memchr3(b'{', b'}', b'"', &text[at..])? + 1;
        match text[at - 1] {
            b'"' => at = string_end(text, at)?.0 + 1,
            b'{' => depth += 1,
            _ if depth <= 1 => return Some(at),
            _ => depth -= 1,
        }
    }
}

/// The position of the quote that closes a string whose content starts at `at`, and whether it has escapes.
#[inline]
pub fn string_end(text: &[u8], mut at: usize) -> Option<(usize, bool)> {
    let mut has_escapes = false;
    loop {
        at = first_of(text, at, [b'"', b'\\'])?;
        if text[at] == b'"' {
            return Some((at, has_escapes));
        }
        (at, has_escapes) = (at + 2, true);
    }
}

#[derive(Clone)]
struct Key {
    /// As the file spells it, with its quotes.
    spelling: Box<[u8]>,
    name: String,
    column: Option<usize>,
    /// The key that came after it last time: nearly always the next one again, which saves a lookup.
    successor: usize,
    /// Whether it has had a value that no column took.
    has_lost_values: bool,
}

/// Splits objects into columns, remembering the keys that it has met.
#[derive(Clone)]
pub struct Splitter {
    layout: Layout,
    /// The names of the columns. Each new key adds one if `grows`, and otherwise feeds the one that it matches.
    pub names: Vec<String>,
    grows: bool,
    /// The first stands for the start of an object.
    keys: Vec<Key>,
    by_spelling: HashMap<Box<[u8]>, usize>,
    /// The columns that one object has had two keys for.
    crowded: BTreeSet<usize>,
    /// The columns whose names, such as `at.utc`, may be a path into the objects.
    paths: Vec<usize>,
    /// Set if the table has a column for the keys that feed no other.
    pub others: Option<Others>,
}

/// What was expected, and the text that was there in its place.
struct Unexpected<'a>(&'static str, &'a [u8]);

impl Splitter {
    /// Makes a column of each of `names`. Those that are among `paths` may lead into nested objects.
    pub fn new(layout: Layout, names: Vec<String>, paths: &[String]) -> Self {
        let start = Key {
            spelling: Box::new(*b"\"\""),
            name: String::new(),
            column: None,
            successor: 0,
            has_lost_values: false,
        };
        let paths = paths.iter().filter(|path| path.contains('.')).filter_map(|path| find(&names, path)).collect();
        Self {
            layout,
            names,
            grows: false,
            keys: vec![start],
            by_spelling: HashMap::new(),
            crowded: BTreeSet::new(),
            paths,
            others: None,
        }
    }

    /// Makes a column of every key, and of those `paths` that lead into nested objects.
    pub fn of_all_keys(layout: Layout, paths: &[String]) -> Self {
        let names = paths.iter().filter(|path| path.contains('.')).cloned().collect();
        Self { grows: true, ..Self::new(layout, names, paths) }
    }

    /// The keys and paths met so far, each with the column that has had all its values. A key that has no column, and has only
    /// been null, is left out.
    pub fn keys(&self) -> impl Iterator<Item = (&str, Option<usize>)> {
        let matters = |key: &&Key| key.column.is_some() || key.has_lost_values;
        let keys = self.keys[1..].iter().filter(matters).map(|key| {
            let has_all = |&column: &usize| !self.crowded.contains(&column) || key.name == self.names[column];
            let others = self.others.as_ref().filter(|others| others.takes(key.column));
            (&*key.name, others.map(|others| others.column).or(key.column.filter(has_all)))
        });
        keys.chain(self.paths.iter().map(|&column| (&*self.names[column], Some(column))))
    }

    /// Splits records from `start` until `block` is full, and returns where it stopped.
    pub fn split<'a>(&mut self, text: &'a [u8], mut start: usize, block: &mut Block<'a>) -> Result<usize> {
        let between: &[u8] = if self.layout == Layout::Array { b" \t\r\n,[]" } else { b" \t\r\n" };
        block.columns.resize_with(self.names.len(), Vec::new);
        while !block.is_full() {
            start += text[start..].iter().take_while(|byte| between.contains(byte)).count();
            if start == text.len() {
                break;
            }
            let mut end = self.layout.record_end(text, start);
            let record = text[start..end].trim_ascii_end();
            let object = self.object(record, block).map_err(|Unexpected(expected, found)| {
                let found = if found.is_empty() { "the end of the line".into() } else { excerpt(found) };
                format!("not JSON: expected {expected}, but found {found}")
            });
            match object
                .and_then(|length| self.others.iter().try_for_each(|others| others.end_row(block)).map(|()| length))
            {
                Ok(length) => {
                    self.follow_paths(&record[..length], block);
                    block.rows.push(start..start + length);
                    if length < record.len() {
                        end = start + length;
                    }
                }
                Err(problem) => {
                    block.discard_record();
                    block.malformed.push((start..start + record.len(), problem));
                }
            }
            if self.grows && self.keys.len() > MAX_KEYS {
                fail!(
                    "the objects have {MAX_KEYS} or more different keys: create a table with the ones you need, and a JSONB column as its other_fields"
                );
            }
            start = end;
        }
        block.columns.iter_mut().for_each(|column| column.resize(block.rows.len(), Cell::NULL));
        Ok(start)
    }

    /// Fills the columns of paths for the row that is being added, unless a key has.
    fn follow_paths<'a>(&self, object: &'a [u8], block: &mut Block<'a>) {
        let row = block.rows.len();
        for &column in &self.paths {
            let cells = &mut block.columns[column];
            if cells.len() <= row {
                cells.resize(row, Cell::NULL);
                cells.push(at_path(object, self.names[column].as_bytes()).unwrap_or(Cell::NULL));
            }
        }
    }

    /// Splits the object at the start of `record`. Returns how much of that it takes, which is all unless another follows.
    fn object<'a>(&mut self, record: &'a [u8], block: &mut Block<'a>) -> Result<usize, Unexpected<'a>> {
        let row = block.rows.len();
        let mut rest = after(record, b'{', "an object")?;
        let mut previous = 0;
        self.others.iter_mut().for_each(Others::start_row);
        while !rest.starts_with(b"}") {
            let (key, column, after_key) = self.key(rest, previous)?;
            let (cell, after_value) = value(after(after_key, b':', "a colon")?)?;
            if let Some(others) = self.others.as_mut().filter(|others| others.takes(column)) {
                others.push(&rest[..rest.len() - after_key.len()], &cell);
            } else if let Some(position) = column {
                if position >= block.columns.len() {
                    block.columns.resize_with(position + 1, Vec::new);
                }
                let cells = &mut block.columns[position];
                if cells.len() > row {
                    self.crowded.insert(position);
                }
                // Of keys that differ only in case, the one spelled like the column wins.
                if cells.len() <= row || self.keys[key].name == self.names[position] {
                    if cells.len() != row {
                        cells.resize(row, Cell::NULL);
                    }
                    cells.push(cell);
                }
            } else {
                self.keys[key].has_lost_values |= cell.kind != Kind::Null;
            }
            previous = key;
            rest = after_value.trim_ascii_start();
            if !rest.starts_with(b"}") {
                rest = after(rest, b',', "a comma or a closing brace")?;
            }
        }
        match rest[1..].trim_ascii_start() {
            b"" | b"," => Ok(record.len()),
            next @ [b'{', ..] => Ok(record.len() - next.len()),
            extra => Err(Unexpected("one object to a line", extra)),
        }
    }

    /// Reads a key: its number, its column and the text after it.
    #[inline]
    fn key<'a>(&mut self, text: &'a [u8], previous: usize) -> Result<(usize, Option<usize>, &'a [u8]), Unexpected<'a>> {
        let likely = self.keys[previous].successor;
        if let Some(rest) = text.strip_prefix(&*self.keys[likely].spelling).filter(|_| likely != 0) {
            return Ok((likely, self.keys[likely].column, rest));
        }
        let (name, rest) = string(text).ok_or(Unexpected("a key in double quotes", text))?;
        let spelling = &text[..text.len() - rest.len()];
        let key = match self.by_spelling.get(spelling) {
            Some(&key) => key,
            None => {
                let name =
                    str::from_utf8(&name).map_err(|_| Unexpected("UTF-8 (see --encoding)", text))?.trim().to_owned();
                if self.grows && !self.names.contains(&name) {
                    self.names.push(name.clone());
                }
                let column = find(&self.names, &name);
                if self.keys.len() > MAX_KEYS {
                    return Ok((0, column, rest));
                }
                self.keys.push(Key { spelling: spelling.into(), name, column, successor: 0, has_lost_values: false });
                self.by_spelling.insert(spelling.into(), self.keys.len() - 1);
                self.keys.len() - 1
            }
        };
        self.keys[previous].successor = key;
        Ok((key, self.keys[key].column, rest))
    }
}

pub struct Member<'a> {
    pub key: Cow<'a, [u8]>,
    pub value: Cell<'a>,
}

/// The members of an object, if `text` is one.
pub fn members(text: &[u8]) -> Option<Vec<Member<'_>>> {
    items(text, *b"{}", |text| {
        let (key, rest) = string(text)?;
        let (value, rest) = value(after(rest, b':', "").ok()?).ok()?;
        Some((Member { key, value }, rest))
    })
}

/// The elements of an array, if `text` is one.
pub fn elements(text: &[u8]) -> Option<Vec<Cell<'_>>> {
    items(text, *b"[]", |text| value(text).ok())
}

/// What stands between two brackets, with commas. `item` reads one and returns the text after it.
fn items<'a, T>(
    text: &'a [u8],
    [open, close]: [u8; 2],
    item: impl Fn(&'a [u8]) -> Option<(T, &'a [u8])>,
) -> Option<Vec<T>> {
    let mut items = Vec::new();
    let mut rest = after(text, open, "").ok()?;
    while *rest.first()? != close {
        let (next, after_item) = item(rest)?;
        items.push(next);
        rest = after(after_item, b',', "").unwrap_or(after_item.trim_ascii_start());
    }
    matches!(rest[1..].trim_ascii(), b"" | b",").then_some(items)
}

/// The value that keys with dots between them lead to. A key may have dots of its own.
fn at_path<'a>(object: &'a [u8], path: &[u8]) -> Option<Cell<'a>> {
    members(object)?.into_iter().find_map(|Member { key, value }| match (path.strip_prefix(&*key)?, &value.text) {
        (b"", _) => Some(value),
        ([b'.', rest @ ..], &Cow::Borrowed(inner)) if value.kind == Kind::Nested => at_path(inner, rest),
        _ => None,
    })
}

/// The text after a punctuation mark and the space around it.
#[inline]
fn after<'a>(text: &'a [u8], mark: u8, expected: &'static str) -> Result<&'a [u8], Unexpected<'a>> {
    match text.trim_ascii_start() {
        [first, rest @ ..] if *first == mark => Ok(rest.trim_ascii_start()),
        found => Err(Unexpected(expected, found)),
    }
}

#[inline]
fn string(text: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let (close, has_escapes) = string_end(text, 1).filter(|_| text[0] == b'"')?;
    let (quoted, rest) = text.split_at(close + 1);
    if has_escapes {
        return Some((serde_json::from_slice::<String>(quoted).ok()?.into_bytes().into(), rest));
    }
    Some((Cow::Borrowed(&text[1..close]), rest))
}

#[inline]
fn value(text: &[u8]) -> Result<(Cell<'_>, &[u8]), Unexpected<'_>> {
    match text.first() {
        Some(b'"') => {
            let (content, rest) = string(text).ok_or(Unexpected("a closed string with valid escapes", text))?;
            Ok((Cell { text: content, kind: Kind::Text }, rest))
        }
        Some(b'{' | b'[') => {
            let mut values = serde_json::Deserializer::from_slice(text).into_iter::<IgnoredAny>();
            values.next().and_then(Result::ok).ok_or(Unexpected("a well-formed value", text))?;
            let (nested, rest) = text.split_at(values.byte_offset());
            Ok((Cell::new(nested, Kind::Nested), rest))
        }
        _ => {
            let length =
                text.iter().position(|&byte| byte <= b' ' || matches!(byte, b',' | b'}' | b']')).unwrap_or(text.len());
            match text.split_at(length) {
                (b"null", rest) => Ok((Cell::NULL, rest)),
                // Python writes the last three for floats.
                (
                    literal @ ([b'0'..=b'9', ..]
                    | [b'-', b'0'..=b'9', ..]
                    | b"true"
                    | b"false"
                    | b"NaN"
                    | b"Infinity"
                    | b"-Infinity"),
                    rest,
                ) => Ok((Cell::new(literal, Kind::Literal), rest)),
                _ => Err(Unexpected("a value", text)),
            }
        }
    }
}
