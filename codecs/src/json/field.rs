//! The fields that values are split into. A *field* holds the values of one kind at one path.
//!
//! ```text
//! field   path, 0, kind: u8
//! path    keys, from the outermost
//! key     length + 1: u8, bytes; or from 254 bytes on: 255, length: u24 big-endian, bytes
//! ```
//!
//! So fields sort as the members of canonical text do, with each object before what it holds.

use std::fmt;
use std::io::Write;

use super::write_string;
use crate::ColumnType;
use crate::value::code_to_float;

/// An object whose path is longer is kept as text. Otherwise each of many members would repeat that path. On disk.
const MOST_SPLIT_PATH_BYTES: usize = 128;
const LONG_KEY: u8 = 255;

/// How a field holds its values. The numbers are on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Objects, whose members are fields of their own. It has only which rows have one.
    Object = 0,
    /// `null`. It has only which rows have one.
    Null = 1,
    /// `true` and `false`.
    Boolean = 2,
    /// Whole numbers that fit 64 bits with a sign, and are written without a point.
    Integer = 3,
    /// Numbers with a point, whose digits are the shortest for a float.
    Float = 4,
    /// The contents of strings.
    String = 5,
    /// The text of all other numbers.
    Digits = 6,
    /// The text of arrays.
    Array = 7,
    /// The text of objects that [are not split](Path::splits_objects).
    WholeObject = 8,
}

/// One value of a field.
#[derive(Clone, Copy, Debug)]
pub enum Leaf<'a> {
    /// Its code; 0 for a kind that has no values.
    Code(i64),
    /// Its bytes.
    Text(&'a [u8]),
}

impl Kind {
    fn from_stored(tag: u8) -> Option<Self> {
        use Kind::*;
        [Object, Null, Boolean, Integer, Float, String, Digits, Array, WholeObject].get(usize::from(tag)).copied()
    }

    /// The type of its values, as a column.
    #[inline]
    pub fn column_type(self) -> ColumnType {
        match self {
            Self::Object | Self::Null | Self::Integer => ColumnType::Int64,
            Self::Boolean => ColumnType::Boolean,
            Self::Float => ColumnType::Float64,
            Self::String | Self::Digits | Self::Array | Self::WholeObject => ColumnType::String,
        }
    }

    /// Whether its rows differ in more than whether they are there.
    pub fn has_values(self) -> bool {
        !matches!(self, Self::Object | Self::Null)
    }

    /// What `jsonb_typeof` calls its values.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::Object | Self::WholeObject => "object",
            Self::Null => "null",
            Self::Boolean => "boolean",
            Self::Integer | Self::Float | Self::Digits => "number",
            Self::String => "string",
            Self::Array => "array",
        }
    }

    /// Appends the canonical text of a value. Of an object that is split, this is only the opening brace.
    pub fn write(self, value: Leaf, out: &mut Vec<u8>) {
        // Writing to a vector does not fail.
        match (self, value) {
            (Self::String, Leaf::Text(content)) => write_string(content, out),
            (_, Leaf::Text(text)) => out.extend_from_slice(text),
            (Self::Object, _) => out.push(b'{'),
            (Self::Boolean, Leaf::Code(code)) => _ = write!(out, "{}", code != 0),
            (Self::Integer, Leaf::Code(code)) => _ = serde_json::to_writer(out, &code),
            (Self::Float, Leaf::Code(code)) => {
                let number = code_to_float(code);
                _ = write!(out, "{number}{}", if number.fract() == 0.0 { ".0" } else { "" });
            }
            _ => out.extend_from_slice(b"null"),
        }
    }
}

/// The keys that lead to a value, as they are stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(pub Vec<u8>);

/// The first of the keys that `bytes` starts with, and the bytes after it.
#[inline]
fn split_key(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    match *bytes {
        [LONG_KEY, high, middle, low, ref rest @ ..] => {
            rest.split_at_checked(u32::from_be_bytes([0, high, middle, low]) as usize)
        }
        [length @ 1..=254, ref rest @ ..] => rest.split_at_checked(usize::from(length - 1)),
        _ => None,
    }
}

/// The keys of a stored path.
fn keys_of(mut path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (key, rest) = split_key(path)?;
        path = rest;
        Some(key)
    })
}

impl Path {
    /// The path of these keys.
    pub fn of(keys: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut path = Self::default();
        keys.into_iter().for_each(|key| path.push(key.as_ref()));
        path
    }

    /// Adds a key.
    #[inline]
    pub fn push(&mut self, key: &[u8]) {
        if key.len() + 1 < LONG_KEY.into() {
            self.0.push(key.len() as u8 + 1);
        } else {
            self.0.push(LONG_KEY);
            // No value is so long that it has a key of the greatest length.
            self.0.extend_from_slice(&(key.len().min(0xff_ffff) as u32).to_be_bytes()[1..]);
        }
        self.0.extend_from_slice(key);
    }

    /// The path of a member of the object here.
    pub fn with(&self, key: &[u8]) -> Self {
        let mut path = self.clone();
        path.push(key);
        path
    }

    /// Its keys.
    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        keys_of(&self.0)
    }

    /// Whether the members of an object here are fields of their own.
    #[inline]
    pub fn splits_objects(&self) -> bool {
        self.0.len() <= MOST_SPLIT_PATH_BYTES
    }

    /// What the bytes of all its fields start with, and those of no other.
    pub(crate) fn start_of_fields(&self) -> Vec<u8> {
        [&self.0[..], &[0]].concat()
    }
}

/// A field.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    /// As it is stored.
    pub bytes: &'a [u8],
    /// The kind of its values.
    pub kind: Kind,
}

impl<'a> Field<'a> {
    /// The field that `bytes` starts with, and the bytes after it.
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let mut rest = bytes;
        while let Some((_, after)) = split_key(rest) {
            rest = after;
        }
        let [0, kind, ref rest @ ..] = *rest else { return None };
        Some((Self { bytes: &bytes[..bytes.len() - rest.len()], kind: Kind::from_stored(kind)? }, rest))
    }

    /// The bytes of the field of this `kind` at `path`.
    pub fn bytes_of(path: &[u8], kind: Kind) -> Vec<u8> {
        [path, &[0, kind as u8]].concat()
    }

    /// The bytes of its [`Path`].
    #[inline]
    pub fn path(self) -> &'a [u8] {
        &self.bytes[..self.bytes.len() - 2]
    }

    /// The keys of its path.
    pub fn keys(self) -> impl Iterator<Item = &'a [u8]> {
        keys_of(self.path())
    }
}

/// Each key after a dot, as in `.host.zone`.
impl fmt::Display for Field<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.keys().try_for_each(|key| write!(f, ".{}", String::from_utf8_lossy(key)))
    }
}
