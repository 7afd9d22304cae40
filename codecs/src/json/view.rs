//! Takes canonical text apart.

use std::borrow::Cow;

use super::canonical::{read_string, string_end};
use crate::number::Failure;

/// The canonical text of a value. Damaged text gives wrong parts, and never a panic.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Json<'a>(pub &'a [u8]);

/// The place after the value that starts at `start`.
#[inline]
pub(super) fn value_end(text: &[u8], start: usize) -> usize {
    let mut depth = 0usize;
    let mut at = start;
    while let Some(&byte) = text.get(at) {
        match byte {
            b'"' => {
                at = string_end(text, at).unwrap_or(text.len());
                continue;
            }
            b',' | b']' | b'}' if depth == 0 => break,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

/// The key of the member at `start` and the place of its value, if a member is there.
#[inline]
pub(super) fn key_at(text: &[u8], start: usize) -> Option<(Cow<'_, [u8]>, usize)> {
    let (key, end) = (text.get(start) == Some(&b'"')).then(|| read_string(text, start))??;
    (end + ": ".len() < text.len()).then(|| (key, end + ": ".len()))
}

impl<'a> Json<'a> {
    /// What `jsonb_typeof` calls it.
    pub fn type_name(self) -> &'static str {
        match self.0.first() {
            Some(b'{') => "object",
            Some(b'[') => "array",
            Some(b'"') => "string",
            Some(b't' | b'f') => "boolean",
            Some(b'n') => "null",
            _ => "number",
        }
    }

    /// Fails unless it has the [type](Self::type_name) that a cast to the SQL type `to` `takes`.
    pub fn check_cast(self, takes: &str, to: &str) -> Result<(), Failure> {
        match self.type_name() {
            own if own == takes => Ok(()),
            own => Err(Failure::invalid(format!(
                "a JSON {own} cannot be cast to {to}; read it with ->>, or test its jsonb_typeof first"
            ))),
        }
    }

    /// Whether it is an object.
    pub fn is_object(self) -> bool {
        self.0.starts_with(b"{")
    }

    /// Whether it is an array.
    pub fn is_array(self) -> bool {
        self.0.starts_with(b"[")
    }

    /// Whether it is a number.
    pub fn is_number(self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Whether it is neither an object nor an array.
    pub fn is_scalar(self) -> bool {
        !self.is_object() && !self.is_array()
    }

    /// The keys and values of an object, in order. Any other value has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Self)> {
        let mut at = if self.is_object() { 1 } else { self.0.len() };
        std::iter::from_fn(move || {
            let (key, start) = key_at(self.0, at)?;
            let end = value_end(self.0, start);
            at = end + ", ".len();
            Some((key, Self(&self.0[start..end])))
        })
    }

    /// The elements of an array. Any other value has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        let mut at = if self.is_array() { 1 } else { self.0.len() };
        std::iter::from_fn(move || {
            let end = value_end(self.0, at);
            let element = self.0.get(at..end).filter(|element| !element.is_empty())?;
            at = end + ", ".len();
            Some(Self(element))
        })
    }

    /// `->` with a key.
    pub fn member(self, key: &[u8]) -> Option<Self> {
        self.members().find(|(other, _)| **other == *key).map(|(_, value)| value)
    }

    /// `->` with a place, which counts from 0, or from -1 for the last. A scalar is its own only element.
    pub fn element(self, place: i64) -> Option<Self> {
        if self.is_scalar() {
            return matches!(place, -1 | 0).then_some(self);
        }
        let place = if place < 0 { place + self.elements().count() as i64 } else { place };
        self.elements().nth(place.try_into().ok()?)
    }

    /// The place in an array that a step of `#>` names.
    pub fn place_of_step(step: &[u8]) -> Option<i64> {
        str::from_utf8(step).ok()?.trim_ascii_start().parse::<i32>().ok().map(i64::from)
    }

    /// One step of `#>`: a key of an object, or a place in an array.
    pub fn step(self, step: &[u8]) -> Option<Self> {
        if self.is_array() { self.element(Self::place_of_step(step)?) } else { self.member(step) }
    }

    /// The content of a string.
    pub fn as_string(self) -> Option<Cow<'a, [u8]>> {
        self.0.starts_with(b"\"").then(|| read_string(self.0, 0))?.map(|(content, _)| content)
    }

    /// What `->>` makes of it: the content of a string, nothing of `null`, and the text of any other value.
    pub fn text(self) -> Option<Cow<'a, [u8]>> {
        if self.0 == b"null" { None } else { self.as_string().or(Some(self.0.into())) }
    }

    /// `?`: whether it has this key, or is or holds this string.
    pub fn has_key(self, key: &[u8]) -> bool {
        let is_it = |value: Self| value.as_string().is_some_and(|content| *content == *key);
        self.member(key).is_some() || is_it(self) || self.elements().any(is_it)
    }
}
