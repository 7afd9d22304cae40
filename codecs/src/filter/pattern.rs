//! Prefixes, LIKE patterns and regular expressions, as sets of strings.

use std::sync::Arc;

use memchr::memmem::Finder;
use regex::bytes::RegexBuilder;

use super::{Check, Spans, Values};
use crate::{Error, Result};

/// The strings that start with `start`: a range of the dictionary.
pub fn prefix(start: &[u8]) -> Spans<Vec<u8>> {
    let end = start.iter().rposition(|&byte| byte != u8::MAX).map(|last| [&start[..last], &[start[last] + 1]].concat());
    Spans::from_cuts(false, [start.to_vec()].into_iter().chain(end))
}

/// The strings that match a LIKE pattern: `%` is any text, `_` any character, and `\` takes the next one as it is.
pub fn like(pattern: &str, ignore_case: bool) -> Result<Values> {
    // `literal` is the text before the first wildcard, and `rest` the expression for everything from there on.
    let (mut literal, mut rest) = (String::new(), String::new());
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        match character {
            '%' if rest.ends_with("(.*)") => {}
            '%' => rest.push_str("(.*)"),
            '_' => rest.push('.'),
            _ => {
                let character = if character == '\\' { characters.next().unwrap_or('\\') } else { character };
                if rest.is_empty() {
                    literal.push(character)
                } else {
                    rest.push_str(&regex::escape(&character.to_string()))
                }
            }
        }
    }
    let within = match &rest[..] {
        _ if ignore_case => Spans::constant(true),
        "" => return Ok(Values::Text(Spans::of(vec![literal.into_bytes()]))),
        "(.*)" => return Ok(Values::Text(prefix(literal.as_bytes()))),
        _ => prefix(literal.as_bytes()),
    };
    // Open ends are dropped with their anchors, which lets the search use its fast scans for literals.
    let whole = format!("^{}{rest}$", regex::escape(&literal));
    let whole = whole.strip_prefix("^(.*)").unwrap_or(&whole);
    let whole = whole.strip_suffix("(.*)$").unwrap_or(whole);
    let expression = format!("(?s{}){whole}", if ignore_case { "i" } else { "" });
    let inner = pattern.strip_prefix('%').and_then(|rest| rest.strip_suffix('%'));
    match inner.filter(|inner| !ignore_case && !inner.contains(['%', '_', '\\'])) {
        // Threads that share a regular expression take turns at its scratch space, which costs more than this search.
        Some(inner) => {
            let finder = Finder::new(inner).into_owned();
            Ok(checked(&expression, within, move |string| finder.find(string).is_some()))
        }
        None => matching(&expression, within),
    }
}

/// The strings in which `expression`, in the syntax of the `regex` crate, finds a match.
pub fn regex(expression: &str) -> Result<Values> {
    matching(expression, Spans::constant(true))
}

fn matching(expression: &str, within: Spans<Vec<u8>>) -> Result<Values> {
    let regex =
        RegexBuilder::new(expression).build().map_err(|error| Error::Invalid(format!("bad pattern: {error}")))?;
    Ok(checked(expression, within, move |string| regex.is_match(string)))
}

fn checked(identity: &str, within: Spans<Vec<u8>>, passes: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Values {
    Values::Checked(Check { identity: Some(identity.into()), within, passes: Arc::new(passes) }, true)
}
