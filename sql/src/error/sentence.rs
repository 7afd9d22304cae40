//! Puts the cause of a failure in one sentence: what is wrong, where, and what to write instead.

use std::fmt;

use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

use super::names::{self, Surroundings};
use super::position::{self, Position, places_of};
use super::rewordings::{self, Reworded, parts_of};
use super::scrub::{first_sentence, in_sql_terms, without_layers};
use crate::limits::NESTING;

#[derive(Debug)]
pub(super) struct Sentence {
    /// What is wrong, and after a semicolon any advice.
    pub text: String,
    pub position: Option<Position>,
}

impl Sentence {
    pub fn of(cause: &DataFusionError, sql: Option<&str>, surroundings: Option<&Surroundings>) -> Self {
        let root = cause.find_root();
        let mut message = match root {
            // These are worded for users already, and can hold any text of theirs.
            DataFusionError::External(engine) if engine.is::<furldb::Error>() => {
                return Self { text: engine.to_string(), position: None };
            }
            DataFusionError::SQL(error, _) => return Self::of_syntax(error, sql),
            DataFusionError::Internal(message) => message.clone(),
            other => other.message().into_owned(),
        };
        let printed = position::take_printed(&mut message);
        let (worker, message) = split_worker(&message);
        let reworded = match root {
            DataFusionError::SchemaError(error, _) => Some(names::of_column(error)),
            _ => names::of_unknown(message, surroundings),
        };
        // The first use of a name that is not there is as wrong as any.
        let is_any_place_wrong = reworded.is_some();
        let reworded = reworded.or_else(|| names::of_call(message, surroundings)).or_else(|| rewordings::find(message));
        let Reworded { text, subject } = reworded.unwrap_or_else(|| match root {
            DataFusionError::Internal(_) => rewordings::fault(),
            // What the system or a server said is all of use.
            DataFusionError::IoError(_) | DataFusionError::ObjectStore(_) | DataFusionError::External(_) => {
                Reworded { text: message.into(), subject: String::new() }
            }
            _ => Reworded { text: first_sentence(message).into(), subject: rewordings::subject_of(message) },
        });

        let found = sql.and_then(|sql| {
            let places = places_of(&subject, sql);
            let span = cause.diagnostic().and_then(|diagnostic| diagnostic.span).filter(|span| span.start.line > 0);
            match (&places[..], span) {
                ([only], _) => Some(*only),
                (_, Some(span)) => Some(Position { line: span.start.line, column: span.start.column }),
                _ => places.first().copied().filter(|_| is_any_place_wrong),
            }
        });
        Self { text: format!("{worker}{}", in_sql_terms(&text)), position: printed.or(found) }
    }

    fn of_syntax(error: &ParserError, sql: Option<&str>) -> Self {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
            return Self { text: format!("the statement is nested more than {NESTING} levels deep"), position: None };
        };
        let mut message = message.clone();
        let mut position = position::take_printed(&mut message);
        let text = match parts_of("Expected: {}, found: {}", &message).as_deref() {
            Some([expected, "EOF"]) => {
                position = sql.map(str::trim_end).map(Position::at_end_of);
                format!("syntax error at the end of the statement; expected {expected}")
            }
            Some([expected, found]) => format!("syntax error at {found}; expected {expected}"),
            _ => format!("syntax error: {}", first_sentence(&message)),
        };
        Self { text, position }
    }
}

/// The `worker HOST:PORT: ` before a message that has come from one, and the message itself.
fn split_worker(message: &str) -> (&str, &str) {
    let rest = parts_of("worker {}: {}", message).map_or(message, |parts| parts[1]);
    (&message[..message.len() - rest.len()], without_layers(rest))
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Position { line, column }) = self.position else { return f.write_str(&self.text) };
        let (problem, advice) = self.text.split_at(self.text.rfind("; ").unwrap_or(self.text.len()));
        write!(f, "{problem} (line {line}, column {column}){advice}")
    }
}
