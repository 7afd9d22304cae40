//! Parts of texts.

use crate::failure::{Failed, Outcome};

/// A regular expression, and what it extracts.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub expression: &'static str,
    pub find: fn(&str) -> Option<&str>,
}

pub const PATTERNS: [Pattern; 4] = [
    Pattern {
        expression: "[0-9]+",
        find: |text| text.split(|it: char| !it.is_ascii_digit()).find(|it| !it.is_empty()),
    },
    Pattern { expression: "(?s)^a(.*)$", find: |text| text.strip_prefix('a') },
    Pattern {
        expression: "a|ab",
        find: |text| text.find('a').map(|at| if text[at..].starts_with("ab") { "ab" } else { "a" }),
    },
    Pattern {
        expression: "(-)?[0-9]",
        find: |text| text[..text.find(|it: char| it.is_ascii_digit())?].ends_with('-').then_some("-"),
    },
];

pub fn substr(text: &str, start: i64, length: i64) -> Outcome<String> {
    if length < 0 {
        return Err(Failed);
    }
    let places = i128::from(start)..i128::from(start) + i128::from(length);
    Ok((1..).zip(text.chars()).filter(|(place, _)| places.contains(place)).map(|(_, it)| it).collect())
}

pub fn split_part<'a>(text: &'a str, separator: &str, place: i64) -> Outcome<&'a str> {
    if place == 0 {
        return Err(Failed);
    }
    let mut fields = if separator.is_empty() { vec![text] } else { text.split(separator).collect() };
    if place < 0 {
        fields.reverse();
    }
    Ok(fields.get(place.unsigned_abs() as usize - 1).unwrap_or(&""))
}
