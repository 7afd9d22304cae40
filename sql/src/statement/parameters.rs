//! Parameters. Each `$n` is replaced by its value before the statement is parsed, so it is planned as a literal is, and
//! finds the same rollups. A value is one token, which no text can break out of.

use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::grammar::Grammar;
use crate::error::refuse;
use crate::output::postgres_texts;
use crate::value::json::parse_text_array;
use crate::value::types::{Kind, type_name, zone_of};
use crate::{Error, Result, limits};

/// The value of a `$n`.
#[derive(Clone, Debug)]
pub struct Parameter {
    text: Option<String>,
    of: DataType,
}

impl Parameter {
    /// A value of type `of` as PostgreSQL writes it, or NULL. A text takes the type that its place calls for, as a literal in
    /// quotes does. A decimal keeps its own digits.
    pub fn written(text: Option<String>, of: DataType) -> Self {
        Self { text, of }
    }

    /// One that stands where any type would do keeps its own.
    pub(super) fn in_type(self, of: DataType) -> Self {
        if Kind::of(&of) == Kind::Text { self } else { Self { of, ..self } }
    }

    /// `is_key` says that a bare number would be taken for the place of a column.
    fn push_tokens(&self, is_key: bool, tokens: &mut Vec<Token>) -> Result<()> {
        let kind = Kind::of(&self.of);
        let whole =
            self.text.as_ref().filter(|_| kind == Kind::Integer && !is_key).and_then(|text| text.parse::<i64>().ok());
        if let Some(whole) = whole {
            tokens.push(Token::LParen);
            tokens.extend((whole < 0).then_some(Token::Minus));
            tokens.extend([Token::Number(whole.unsigned_abs().to_string(), false), Token::RParen]);
            return Ok(());
        }
        let literal = self.text.clone().map_or_else(|| Token::make_keyword("NULL"), Token::SingleQuotedString);
        match (&self.of, &self.text) {
            _ if matches!(kind, Kind::Text | Kind::Null) => tokens.push(literal),
            (DataType::List(item), Some(text)) if let items @ [_, ..] = &parse_text_array(text)?[..] => {
                tokens.push(Token::make_keyword("ARRAY"));
                for (place, text) in items.iter().enumerate() {
                    tokens.push(if place == 0 { Token::LBracket } else { Token::Comma });
                    Self::written(text.clone(), item.data_type().clone()).push_tokens(false, tokens)?;
                }
                tokens.push(Token::RBracket);
            }
            _ => {
                tokens.extend([Token::make_keyword("CAST"), Token::LParen, literal, Token::make_keyword("AS")]);
                tokens.extend(Tokenizer::new(&Grammar, &spelled(&self.of)).tokenize().unwrap_or_default());
                tokens.push(Token::RParen);
            }
        }
        Ok(())
    }
}

fn spelled(of: &DataType) -> String {
    match (Kind::of(of), of) {
        (Kind::Decimal, _) => "NUMERIC".into(),
        (Kind::Timestamp, _) if zone_of(of).is_some() => "TIMESTAMPTZ".into(),
        (_, DataType::List(item)) if item.data_type().is_decimal() => "DOUBLE[]".into(),
        (_, DataType::List(item)) => spelled(item.data_type()) + "[]",
        _ => type_name(of),
    }
}

impl TryFrom<ScalarValue> for Parameter {
    type Error = Error;

    fn try_from(value: ScalarValue) -> Result<Self> {
        let texts = postgres_texts(&value.to_array()?)?;
        Ok(Self { text: texts.iter().next().flatten().map(Into::into), of: value.data_type() })
    }
}

/// The *n* of `$n`.
pub(super) fn number_of(placeholder: &str) -> Option<usize> {
    placeholder.strip_prefix('$')?.parse().ok().filter(|number| (1..=limits::PARAMETERS).contains(number))
}

pub(super) fn number_in(token: &TokenWithSpan) -> Option<usize> {
    if let Token::Placeholder(name) = &token.token { number_of(name) } else { None }
}

/// `tokens` with the value of each parameter in its place.
pub(super) fn with_values(tokens: Vec<TokenWithSpan>, parameters: &[Parameter]) -> Result<Vec<TokenWithSpan>> {
    let mut replaced = Vec::with_capacity(tokens.len());
    let mut follows_by = false;
    let mut bytes = 0;
    for token in tokens {
        let Some(number) = number_in(&token) else {
            match &token.token {
                Token::Whitespace(_) => {}
                other => follows_by = matches!(other, Token::Word(word) if word.keyword == Keyword::BY),
            }
            replaced.push(token);
            continue;
        };
        let Some(parameter) = parameters.get(number - 1) else {
            refuse!("there is no parameter ${number}{}", token.span.start)
        };
        bytes += parameter.text.as_ref().map_or(0, String::len);
        if bytes > limits::STATEMENT_BYTES {
            refuse!(
                "the statement's parameters are longer than {} bytes; load rows with COPY",
                limits::STATEMENT_BYTES
            );
        }
        let mut value = Vec::new();
        parameter.push_tokens(follows_by, &mut value)?;
        replaced.extend(value.into_iter().map(|part| TokenWithSpan::new(part, token.span)));
    }
    Ok(replaced)
}

pub(super) fn number_written(value: &Expr) -> Option<usize> {
    match value {
        Expr::Value(literal) if let Value::Placeholder(name) = &literal.value => number_of(name),
        _ => None,
    }
}
