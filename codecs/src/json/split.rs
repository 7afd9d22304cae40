//! Splits a value into its fields.

use super::canonical::read_string;
use super::view::{key_at, value_end};
use super::{Field, Json, Kind, Leaf, Path};
use crate::value::float_to_code;

/// A longer number is kept as text, without a look at whether a float prints as it.
const LONGEST_FLOAT: usize = 32;

/// Keeps its memory from one value to the next.
#[derive(Default)]
pub struct Splitter {
    path: Path,
}

impl Kind {
    /// The kind and the value of the canonical text of a number.
    #[inline]
    pub fn of_number(text: &[u8]) -> (Self, Leaf<'_>) {
        if text.len() < 19 && text.iter().all(u8::is_ascii_digit) {
            let whole = text.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'));
            return (Self::Integer, Leaf::Code(whole));
        }
        let digits = str::from_utf8(text).unwrap_or_default();
        let typed = match digits.split_once('.') {
            None => digits.parse().ok().map(|whole| (Self::Integer, Leaf::Code(whole))),
            Some((_, fraction)) => float_that_prints_as(digits, fraction).map(|code| (Self::Float, code)),
        };
        typed.unwrap_or((Self::Digits, Leaf::Text(text)))
    }
}

fn float_that_prints_as(digits: &str, fraction: &str) -> Option<Leaf<'static>> {
    if digits.len() > LONGEST_FLOAT || (fraction.ends_with('0') && fraction != "0") {
        return None;
    }
    let code = Leaf::Code(float_to_code(digits.parse().ok()?));
    // A float keeps any 15 digits.
    if digits.len() <= f64::DIGITS as usize + 1 {
        return Some(code);
    }
    let mut printed = Vec::with_capacity(LONGEST_FLOAT);
    Kind::Float.write(code, &mut printed);
    (printed == digits.as_bytes()).then_some(code)
}

impl Splitter {
    /// Calls `visit` with each field of `value`, in order.
    #[inline]
    pub fn split(&mut self, value: Json, mut visit: impl FnMut(Field, Leaf)) {
        self.path.0.clear();
        self.value(value.0, 0, &mut visit);
    }

    /// Returns the place after the value at `start`.
    #[inline]
    fn value(&mut self, text: &[u8], start: usize, visit: &mut impl FnMut(Field, Leaf)) -> usize {
        let first = text.get(start).copied().unwrap_or_default();
        if first == b'{' && self.path.splits_objects() {
            return self.object(text, start, visit);
        }
        if first == b'"'
            && let Some((content, end)) = read_string(text, start)
        {
            self.emit(Kind::String, Leaf::Text(&content), visit);
            return end;
        }
        let end = value_end(text, start);
        let (kind, leaf) = match first {
            b'{' => (Kind::WholeObject, Leaf::Text(&text[start..end])),
            b'[' => (Kind::Array, Leaf::Text(&text[start..end])),
            b't' | b'f' => (Kind::Boolean, Leaf::Code((first == b't').into())),
            b'n' => (Kind::Null, Leaf::Code(0)),
            _ => Kind::of_number(&text[start..end]),
        };
        self.emit(kind, leaf, visit);
        end
    }

    fn object(&mut self, text: &[u8], start: usize, visit: &mut impl FnMut(Field, Leaf)) -> usize {
        self.emit(Kind::Object, Leaf::Code(0), visit);
        let own = self.path.0.len();
        let mut at = start + 1;
        while let Some((key, value)) = key_at(text, at) {
            self.path.push(&key);
            at = self.value(text, value, visit);
            self.path.0.truncate(own);
            if text.get(at) == Some(&b',') {
                at += ", ".len();
            }
        }
        at + 1
    }

    #[inline]
    fn emit(&mut self, kind: Kind, leaf: Leaf, visit: &mut impl FnMut(Field, Leaf)) {
        let bytes = &mut self.path.0;
        bytes.extend_from_slice(&[0, kind as u8]);
        visit(Field { bytes, kind }, leaf);
        bytes.truncate(bytes.len() - 2);
    }
}
