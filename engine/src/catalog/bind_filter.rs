//! Turns a filter into a predicate: resolves its columns, casts its literals and pushes its negations down.

use std::sync::Arc;

use furldb_codecs::filter::{self, Check, Predicate, Spans, Values};
use furldb_codecs::value::Place;

use super::Schema;
use crate::define::filter::{Custom, Node, Test};
use crate::error::invalid;
use crate::{ColumnType, Error, Filter, Result, Timestamp, Value, limits};

impl Schema {
    /// The predicate of a filter; of none, true.
    pub fn bind_filter(&self, filter: Option<&Filter>) -> Result<Predicate> {
        filter.map_or(Ok(Predicate::TRUE), |filter| self.rows_where(filter, true))
    }

    /// The rows for which `filter` is `outcome`. Those for which it is unknown are in neither answer.
    fn rows_where(&self, filter: &Filter, outcome: bool) -> Result<Predicate> {
        match &filter.node {
            Node::TooDeep => invalid!("the filter is nested more than {} levels deep", limits::FILTER_DEPTH),
            Node::Not(inner) => self.rows_where(inner, !outcome),
            Node::Join { all, parts } => {
                let parts = parts.iter().map(|part| self.rows_where(part, outcome)).collect::<Result<Vec<_>>>()?;
                Ok(if *all == outcome { Predicate::all(parts) } else { Predicate::any(parts) })
            }
            Node::Test(name, test) => {
                let (id, column) = self.column(name)?;
                let passing = passing(column.column_type, test)
                    .map_err(|error| Error::Invalid(format!("column {name:?}: {error}")))?;
                let has_null_literal = match test {
                    Test::In(values) => values.contains(&Value::Null),
                    Test::Above { value, .. } | Test::Below { value, .. } | Test::StartsWith(value) => {
                        *value == Value::Null
                    }
                    _ => false,
                };
                Ok(match outcome {
                    true => Predicate::column(id, *test == Test::IsNull, passing),
                    false if has_null_literal => Predicate::FALSE,
                    false => Predicate::column(id, false, passing.complement()),
                })
            }
        }
    }
}

/// `value`, or for a timestamp column the instant that its text spells.
pub(crate) fn time_literal(of: ColumnType, value: &Value) -> Result<Option<Value>> {
    match (of, value) {
        (ColumnType::Timestamp, Value::String(text)) => Ok(Some(text.parse::<Timestamp>()?.into())),
        (ColumnType::Timestamp, Value::Int64(_) | Value::UInt64(_) | Value::Float64(_)) => {
            invalid!(
                "{value} is a number of unknown unit; make it a Timestamp with from_seconds, from_millis or from_micros"
            )
        }
        _ => Ok(None),
    }
}

pub(super) fn place(of: ColumnType, value: &Value) -> Result<Place> {
    Ok(of.place(time_literal(of, value)?.as_ref().unwrap_or(value))?)
}

pub(super) fn text(of: ColumnType, value: &Value) -> Result<Vec<u8>> {
    match (of, value) {
        (ColumnType::String | ColumnType::Bytes, Value::String(text)) => Ok(text.clone().into_bytes()),
        (ColumnType::Bytes, Value::Bytes(bytes)) => Ok(bytes.clone()),
        _ if of.is_text() => invalid!("{value} is not a value of type {of}"),
        _ => invalid!("{value} cannot be compared as text with values of type {of}"),
    }
}

/// The values above `value`, or equal to it too.
fn above(of: ColumnType, value: &Value, or_equal: bool) -> Result<Values> {
    if of.is_text() {
        let text = text(of, value)?;
        return Ok(Values::Text(if or_equal { Spans::starting_at(text) } else { Spans::above(&text) }));
    }
    Ok(Values::Codes(match place(of, value)? {
        Place::Below => Spans::constant(true),
        Place::At(code) if or_equal => Spans::starting_at(code),
        Place::At(code) | Place::After(code) => Spans::above(&code),
    }))
}

/// The values, null aside, for which `test` is true.
fn passing(of: ColumnType, test: &Test) -> Result<Values> {
    let none = Values::Codes(Spans::constant(false));
    Ok(match test {
        Test::IsNull
        | Test::Above { value: Value::Null, .. }
        | Test::Below { value: Value::Null, .. }
        | Test::StartsWith(Value::Null) => none,
        Test::In(values) => {
            let values = values.iter().filter(|value| **value != Value::Null);
            if of.is_text() {
                Values::Text(Spans::of(values.map(|value| text(of, value)).collect::<Result<_>>()?))
            } else {
                let places = values.map(|value| place(of, value)).collect::<Result<Vec<_>>>()?;
                let exact = |place| if let Place::At(code) = place { Some(code) } else { None };
                Values::Codes(Spans::of(places.into_iter().filter_map(exact).collect()))
            }
        }
        Test::Above { value, or_equal } => above(of, value, *or_equal)?,
        Test::Below { value, or_equal } => above(of, value, !or_equal)?.complement(),
        Test::StartsWith(prefix) => Values::Text(filter::prefix(&text(of, prefix)?)),
        Test::Like { .. } | Test::Matches(_) if of != ColumnType::String => {
            invalid!("a pattern cannot match values of type {of}")
        }
        Test::Like { pattern, ignore_case } => filter::like(pattern, *ignore_case)?,
        Test::Matches(expression) => filter::regex(expression)?,
        Test::Satisfies(Custom(predicate)) => {
            let predicate = predicate.clone();
            let passes = Arc::new(move |bytes: &[u8]| {
                predicate(&match (of, bytes.first_chunk()) {
                    (ColumnType::String, _) => Value::String(String::from_utf8_lossy(bytes).into_owned()),
                    (ColumnType::Bytes, _) | (_, None) => Value::Bytes(bytes.into()),
                    (_, Some(code)) => of.value_of(i64::from_le_bytes(*code)),
                })
            });
            Values::Checked(Check { identity: None, within: Spans::constant(true), passes }, true)
        }
    })
}
