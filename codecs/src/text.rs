//! Finding parts of texts, with PostgreSQL's meaning. The engine's expressions and SQL's functions both use it.

use std::ops::Range;

use regex_automata::meta::Regex;
use regex_automata::util::captures::Captures;
use regex_automata::{Anchored, Input, MatchKind};

use crate::number::Failure;

/// The bytes of the field at `place`, from 1. A negative place counts from the end, but the text is still split from
/// its start. A field that is not there is empty.
pub fn split_part(whole: &str, separator: &str, place: i64) -> Result<Range<usize>, Failure> {
    let skipped = match place {
        0 => return Err(Failure::invalid("the place in split_part counts from 1, or from -1 for the last")),
        _ if separator.is_empty() => return Ok(if place.unsigned_abs() == 1 { 0..whole.len() } else { 0..0 }),
        1.. => Some(place as usize - 1),
        _ => whole.split(separator).count().checked_sub(place.unsigned_abs() as usize),
    };
    let field = match separator.as_bytes() {
        // Searching for a character needs no preparation, as searching for a text does.
        &[byte] => skipped.and_then(|skipped| whole.split(char::from(byte)).nth(skipped)),
        _ => skipped.and_then(|skipped| whole.split(separator).nth(skipped)),
    };
    Ok(field.map_or(0..0, |field| {
        let start = field.as_ptr().addr() - whole.as_ptr().addr();
        start..start + field.len()
    }))
}

/// The bytes of `length` characters, or of all, from the one at `start`. That counts from 1, and may be less.
pub fn substring(whole: &str, start: i64, length: Option<i64>) -> Result<Range<usize>, Failure> {
    let byte_of = |place: i64| {
        let skipped = usize::try_from(place.saturating_sub(1)).unwrap_or(0);
        whole.char_indices().nth(skipped).map_or(whole.len(), |(at, _)| at)
    };
    match length {
        Some(length @ ..0) => Err(Failure::invalid(format!("a substring cannot have the negative length {length}"))),
        Some(length) => Ok(byte_of(start)..byte_of(start.saturating_add(length))),
        None => Ok(byte_of(start)..whole.len()),
    }
}

/// A regular expression that finds the longest of the matches which start first, unless it has a lazy quantifier.
pub struct Pattern {
    /// Of alternatives it takes the first that matches.
    first: Regex,
    /// For an expression where that may not be the longest match.
    longest: Option<Regex>,
}

impl Pattern {
    /// `None` if the expression, in the syntax of the `regex` crate, is malformed or too large.
    pub fn new(expression: &str) -> Option<Self> {
        let build = |kind| Regex::builder().configure(Regex::config().match_kind(kind)).build(expression).ok();
        let has = |marks: &[&str]| marks.iter().any(|mark| expression.contains(mark));
        let has_choices = has(&["|", ")?", ")*", ")+", "){"]) && !has(&["*?", "+?", "??", "}?"]);
        let longest = if has_choices { Some(build(MatchKind::All)?) } else { None };
        Some(Self { first: build(MatchKind::LeftmostFirst)?, longest })
    }

    /// Whether it matches anywhere in `text`.
    pub fn is_match(&self, text: &str) -> bool {
        self.first.is_match(text)
    }

    /// The first match from the byte `start` on.
    pub fn find(&self, text: &str, start: usize) -> Option<Captures> {
        let mut found = self.first.create_captures();
        self.first.search_captures(&Input::new(text).range(start..), &mut found);
        let span = found.get_match()?.span();
        let from_there = Input::new(text).range(span.start..).anchored(Anchored::Yes);
        if let Some(longest) = &self.longest
            && longest.search(&from_there).is_some_and(|longer| longer.end() > span.end)
        {
            found = longest.create_captures();
            longest.search_captures(&from_there, &mut found);
        }
        Some(found)
    }

    /// The bytes of the first group of the first match, or of all of that if the expression has no group.
    pub fn matched_part(&self, text: &str) -> Option<Range<usize>> {
        let found = self.find(text, 0)?;
        Some(found.get_group(usize::from(found.group_len() > 1))?.range())
    }
}
