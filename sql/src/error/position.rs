//! Finds the place in a statement that an error is about.

use std::sync::LazyLock;

use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use regex::Regex;

use super::scrub::pattern;

/// A place in a text. Lines and columns count from 1, and columns in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The line.
    pub line: u64,
    /// The column.
    pub column: u64,
}

impl Position {
    /// Where a text begins.
    pub const START: Self = Self { line: 1, column: 1 };

    /// The place of what follows `text`.
    pub fn at_end_of(text: &str) -> Self {
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        Self { line: text.matches('\n').count() as u64 + 1, column: last_line.chars().count() as u64 + 1 }
    }

    /// This place in a larger text, in which its own text begins at `start`.
    #[must_use]
    pub fn after(self, start: Self) -> Self {
        let column = if self.line == 1 { start.column + self.column - 1 } else { self.column };
        Self { line: start.line + self.line - 1, column }
    }
}

/// How the parser prints a place: in a message, and in a dump of its tree.
static PRINTED: LazyLock<Regex> = LazyLock::new(|| pattern(r" at Line: (\d+), Column: (\d+)|Location\((\d+),(\d+)\)"));

/// Takes the first place that the parser has printed out of `message`.
pub(super) fn take_printed(message: &mut String) -> Option<Position> {
    let (whole, [line, column]) = PRINTED.captures(message)?.extract();
    let position = Position { line: line.parse().ok()?, column: column.parse().ok()? };
    *message = message.replacen(whole, "", 1);
    (position.line > 0).then_some(position)
}

/// The places where `sql` has the tokens of `subject`, in any letter case.
pub(super) fn places_of(subject: &str, sql: &str) -> Vec<Position> {
    let wanted = tokens(subject);
    if wanted.is_empty() {
        return Vec::new();
    }
    let is_same = |(found, wanted): (&TokenWithSpan, &TokenWithSpan)| match (&found.token, &wanted.token) {
        (Token::Word(found), Token::Word(wanted)) => found.value.eq_ignore_ascii_case(&wanted.value),
        (found, wanted) => found == wanted,
    };
    let all = tokens(sql);
    let starts = all.windows(wanted.len()).filter(|found| found.iter().zip(&wanted).all(is_same));
    starts.map(|found| Position { line: found[0].span.start.line, column: found[0].span.start.column }).collect()
}

fn tokens(sql: &str) -> Vec<TokenWithSpan> {
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().unwrap_or_default();
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    tokens
}
