//! The pieces that furl's own statements share.

use std::ops::Range;
use std::time::Duration;

use datafusion::sql::parser::DFParser;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::Value;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{parser, words};
use crate::Result;
use crate::budget::ByteCount;
use crate::error::refuse;
use crate::print::{self, DURATION_UNITS};

/// A name, which may have the one schema before it. Unless it is quoted, it is folded to lower case.
pub(crate) fn name(parser: &mut DFParser) -> Result<String> {
    match IdentNormalizer::default().normalize(parser.parser.parse_identifier()?) {
        schema if parser.parser.consume_token(&Token::Period) => match &*schema {
            "public" => name(parser),
            _ => {
                refuse!("furl has no schema {schema:?}; leave it out, or put a name that has a point in double quotes")
            }
        },
        name if crate::external::is_reserved(&name) => refuse!("the name {name:?} is reserved for furl's own tables"),
        name => Ok(name),
    }
}

pub(crate) fn expect(parser: &mut DFParser, expected: &str) -> Result<()> {
    if words(parser, expected) { Ok(()) } else { unexpected(parser, expected) }
}

pub(crate) fn unexpected<T>(parser: &DFParser, expected: &str) -> Result<T> {
    Ok(parser.parser.expected(expected, parser.parser.peek_token())?)
}

pub(super) fn list<T>(parser: &mut DFParser, mut item: impl FnMut(&mut DFParser) -> Result<T>) -> Result<Vec<T>> {
    let mut items = vec![item(parser)?];
    while parser.parser.consume_token(&Token::Comma) {
        items.push(item(parser)?);
    }
    Ok(items)
}

/// `(item, ...)`
pub(crate) fn bracketed<T>(parser: &mut DFParser, item: impl FnMut(&mut DFParser) -> Result<T>) -> Result<Vec<T>> {
    parser.parser.expect_token(&Token::LParen)?;
    let items = list(parser, item)?;
    parser.parser.expect_token(&Token::RParen)?;
    Ok(items)
}

pub(crate) fn bracket_follows(parser: &DFParser) -> bool {
    parser.parser.peek_token_ref().token == Token::LParen
}

/// `(name = value, ...)`. A value is kept as text, and NULL as `None`.
#[derive(Default)]
pub(crate) struct Settings(Vec<(String, Option<String>)>);

impl Settings {
    pub fn parse(parser: &mut DFParser, known: &[&str]) -> Result<Self> {
        let settings = bracketed(parser, |parser| {
            let name = name(parser)?;
            if !known.contains(&&*name) {
                refuse!("{name:?} cannot be set here; the options are {}", known.join(", "));
            }
            parser.parser.expect_token(&Token::Eq)?;
            Ok(match parser.parser.parse_value()?.value {
                Value::Null => (name, None),
                value => (name, Some(value.clone().into_string().unwrap_or_else(|| value.to_string()))),
            })
        })?;
        match known.iter().find(|name| settings.iter().filter(|(other, _)| other == *name).count() > 1) {
            Some(name) => refuse!("the option {name} is given twice"),
            None => Ok(Self(settings)),
        }
    }

    /// `[WITH (name = value, ...)]`
    pub fn parse_with(parser: &mut DFParser, known: &[&str]) -> Result<Self> {
        if words(parser, "WITH") { Self::parse(parser, known) } else { Ok(Self::default()) }
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(other, _)| other == name)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name)?.1.as_deref()
    }

    pub fn duration(&self, name: &str) -> Result<Option<Duration>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match duration(text) {
            None => refuse!("{name} = {text:?} is not a length of time; write one such as '30 days' or '12 hours'"),
            length => Ok(length),
        }
    }

    pub fn bytes(&self, name: &str) -> Result<Option<u64>> {
        let Some(text) = self.text(name) else { return Ok(None) };
        match ByteCount::parse(text) {
            None => refuse!("{name} = {text:?} is not a size; write one such as '20 MB' or '4 GB'"),
            Some(ByteCount(bytes)) => Ok(Some(bytes)),
        }
    }

    /// The columns that a setting lists. Each is the one of `columns` that is spelled so, or else is read as SQL's names are.
    pub fn columns(&self, setting: &str, columns: &[&str]) -> Result<Vec<String>> {
        let Some(text) = self.text(setting).filter(|text| !text.trim().is_empty()) else { return Ok(Vec::new()) };
        if text.contains('"') {
            let mut parser = parser(text)?;
            let names = list(&mut parser, name)?;
            parser.parser.expect_token(&Token::EOF)?;
            return Ok(names);
        }
        let spelled = |name: &str| if columns.contains(&name) { name.into() } else { name.to_ascii_lowercase() };
        Ok(text.split(',').map(str::trim).map(spelled).collect())
    }
}

/// Whole numbers of units, such as `1 day 12 hours`.
fn duration(text: &str) -> Option<Duration> {
    let (text, mut nanos) = (text.to_ascii_lowercase(), 0u128);
    let words: Vec<_> = text.split_whitespace().collect();
    let (pairs @ [_, ..], []) = words.as_chunks() else { return None };
    for [count, unit] in pairs {
        let (_, size) = DURATION_UNITS.iter().find(|(name, _)| *name == unit.strip_suffix('s').unwrap_or(unit))?;
        nanos = nanos.checked_add(size.checked_mul(count.parse().ok()?)?)?;
    }
    (nanos <= Duration::MAX.as_nanos()).then(|| Duration::from_nanos_u128(nanos))
}

/// A token as SQL again. The parser's own printing does not escape every quote.
pub(super) fn token_text(token: &Token) -> String {
    match token {
        Token::Whitespace(_) => " ".into(),
        Token::Word(word) if word.quote_style.is_some() => print::quoted(&word.value, '"'),
        Token::SingleQuotedString(value)
        | Token::EscapedStringLiteral(value)
        | Token::NationalStringLiteral(value)
        | Token::UnicodeStringLiteral(value) => print::string(value),
        other => other.to_string(),
    }
}

/// Tokens as SQL on one line.
pub(crate) fn text_of_tokens(parser: &DFParser, tokens: Range<usize>) -> String {
    let mut text = String::new();
    for token in tokens.map(|at| &parser.parser.token_at(at).token) {
        if !matches!(token, Token::Whitespace(_)) || !(text.is_empty() || text.ends_with(' ')) {
            text += &token_text(token);
        }
    }
    text.trim_end().into()
}

/// The name that a token is, if it is a word.
pub(crate) fn word_in(token: &TokenWithSpan) -> Option<String> {
    let Token::Word(word) = &token.token else { return None };
    Some(IdentNormalizer::default().normalize(word.to_ident(token.span)))
}
