//! One cell's text as a number, a time or a boolean.

mod date;
mod number;
mod time;

use std::borrow::Cow;

pub use date::{DateOrder, Orders, Written, is_clock};
pub use number::{Mark, Marks, NOT_WHOLE, Plain, decimal, fits_float, float, integer, looks_like_code};
pub use time::{At, EpochUnit, REPEATED, RepeatedHour, TimeRules, is_digit_stamp, is_recent_epoch, timestamp};

/// The text of one cell, with escapes resolved. It is not yet known to be UTF-8.
#[derive(Clone, Debug)]
pub struct Cell<'a> {
    pub text: Cow<'a, [u8]>,
    pub kind: Kind,
}

/// What the file's syntax says about a cell.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// No value.
    Null,
    /// A delimited field without quotes.
    Bare,
    /// A delimited field in quotes, which some writers put around numbers too.
    Quoted,
    /// A string of a format that has types.
    Text,
    /// A number or boolean of a format that has types: its decimal mark is a point in every country.
    Literal,
    /// A JSON object or array, as its text.
    Nested,
}

impl<'a> Cell<'a> {
    pub const NULL: Cell<'static> = Cell { text: Cow::Borrowed(b""), kind: Kind::Null };

    pub fn new(text: &'a [u8], kind: Kind) -> Self {
        Self { text: Cow::Borrowed(text), kind }
    }

    /// Its value as JSON text. A delimited field is such text already, and a string of JSON is a string.
    pub fn as_json(&self) -> Cell<'_> {
        let is_string = match self.kind {
            Kind::Bare | Kind::Quoted if self.text.trim_ascii().is_empty() => return Cell::NULL,
            Kind::Literal => matches!(&*self.text, b"NaN" | b"Infinity" | b"-Infinity"),
            kind => kind == Kind::Text,
        };
        if !is_string || str::from_utf8(&self.text).is_err() {
            return Cell::new(&self.text, self.kind);
        }
        let mut quoted = Vec::new();
        furldb::plumbing::parts::json::write_string(&self.text, &mut quoted);
        Cell { text: quoted.into(), kind: Kind::Nested }
    }

    /// The text without padding, for a column that is not text; `None` for any usual spelling of "no value".
    #[inline]
    pub fn value(&self) -> Option<&[u8]> {
        const MISSING: [&[u8]; 7] = [b"NA", b"N/A", b"#N/A", b"null", b"none", b"\\N", b"-"];
        let text = self.text.trim_ascii();
        let missing = !text.last()?.is_ascii_digit() && MISSING.iter().any(|word| text.eq_ignore_ascii_case(word));
        (!missing).then_some(text)
    }
}

/// Why a cell cannot be read, worded to follow the cell's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Problem {
    /// The cell is wrong, and its row can be set aside.
    Invalid(&'static str),
    /// The cell has two readings. That is a question about the whole file, so it always stops the load.
    Ambiguous(&'static str),
}

pub fn boolean(text: &[u8]) -> Result<bool, Problem> {
    let among = |words: [&str; 5]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    if among(["true", "t", "yes", "y", "1"]) {
        Ok(true)
    } else if among(["false", "f", "no", "n", "0"]) {
        Ok(false)
    } else {
        Err(Problem::Invalid("is not true or false"))
    }
}

/// Splits off the leading ASCII digits.
#[inline]
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()))
}
