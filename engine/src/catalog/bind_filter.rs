//! Turns a filter into a predicate: resolves its columns, casts its literals and pushes its negations down.

use std::sync::Arc;

use furldb_codecs::expression::{Function, Operation, Typed};
use furldb_codecs::filter::{self, Check, Predicate, Spans, Values};
use furldb_codecs::number::{Decimal, Numeral};
use furldb_codecs::value::Place;
use furldb_codecs::{ColumnType, Expression, Value, json};

use super::Schema;
use super::bind_expr::blame;
use crate::define::Filter;
use crate::define::expr::{Expr, Form, lit};
use crate::define::filter::{Custom, Node, Test};
use crate::error::{Error, Result, invalid};
use crate::limits;
use crate::timestamp::Timestamp;

enum BoundTest {
    /// What to test in its canonical form, and the values of that, null aside, for which the test is true.
    Values(Expression, Values),
    /// A filter that says the same.
    Reworded(Filter),
}

impl Schema {
    /// The predicate of a filter; of none, true.
    pub fn bind_filter(&self, filter: Option<&Filter>) -> Result<Predicate> {
        filter.map_or(Ok(Predicate::TRUE), |filter| self.rows_where(filter, true))
    }

    /// The rows for which `filter` is `outcome`. Those for which it is unknown are in neither answer.
    pub(super) fn rows_where(&self, filter: &Filter, outcome: bool) -> Result<Predicate> {
        match &filter.node {
            Node::TooDeep => invalid!("the filter is nested more than {} levels deep", limits::FILTER_DEPTH),
            Node::Not(inner) => self.rows_where(inner, !outcome),
            Node::Join { all, parts } => {
                let parts = parts.iter().map(|part| self.rows_where(part, outcome)).collect::<Result<Vec<_>>>()?;
                Ok(if *all == outcome { Predicate::all(parts) } else { Predicate::any(parts) })
            }
            Node::IsTrue(inner) if outcome => self.rows_where(inner, true),
            Node::IsTrue(inner) => Ok(self.rows_where(inner, true)?.complement()),
            Node::Test(expr, test) => {
                let (tested, passing) = match self.bind_test(expr, test)? {
                    BoundTest::Values(tested, passing) => (tested, passing),
                    BoundTest::Reworded(same) => return self.rows_where(&same, outcome),
                };
                Ok(match outcome {
                    true => Predicate::column(tested, *test == Test::IsNull, passing),
                    false if literals(test).contains(&Value::Null) => Predicate::FALSE,
                    false => Predicate::column(tested, false, passing.complement()),
                })
            }
        }
    }

    fn bind_test(&self, expr: &Expr, test: &Test) -> Result<BoundTest> {
        let passing = |of: ColumnType| passing(of, test).map_err(|error| blame(expr, error));
        if let Form::Call(Operation::Compare, sides) = expr.form()
            && let ([left, right], Values::Codes(signs)) = (&sides[..], passing(ColumnType::Int64)?)
        {
            let comparison = Typed::comparison(self.bind_operand(left)?, self.bind_operand(right)?);
            let blame = |error| Error::Invalid(format!("{left} cannot be compared with {right}: {error}"));
            let (sign, is_swapped) = comparison.map_err(blame)?;
            let passes = |sign: i64| signs.contains(&if is_swapped { -sign } else { sign });
            let cuts = [0, 1].into_iter().filter(|&sign| passes(sign) != passes(sign - 1));
            return Ok(BoundTest::Values(sign.expression, Values::Codes(Spans::from_cuts(passes(-1), cuts))));
        }
        let tested = self.bind_expr(expr)?;
        if tested.of == ColumnType::Json && !matches!(test, Test::IsNull | Test::Satisfies(_)) {
            let passing = of_sort_keys(test).and_then(|test| self::passing(ColumnType::Bytes, &test));
            return Ok(BoundTest::Values(tested.comparable().expression, passing.map_err(|error| blame(expr, error))?));
        }
        let is_uuid = self.shown_type(expr, tested.of) == ColumnType::Uuid;
        let passing = passing(if is_uuid { ColumnType::Uuid } else { tested.of })?;
        if tested.bounds.is_wide() {
            let is_narrow = |value: &Value| match tested.of.place(value) {
                Ok(Place::At(code) | Place::After(code)) => i64::MIN < code && code < i64::MAX - 1,
                _ => *value == Value::Null,
            };
            if matches!(test, Test::Satisfies(_)) {
                invalid!("{expr} may have more than 18 digits, which a predicate is not given; cast it to fewer");
            }
            if !literals(test).iter().all(is_narrow) {
                return Ok(BoundTest::Reworded(as_comparisons(expr, test)));
            }
            let of = tested.of;
            return Ok(BoundTest::Values(Typed::internal(Function::Saturate, vec![tested], of).expression, passing));
        }
        // A bucket starts at or after a time if its rows lie at or after the next boundary. A bucket of
        // anything but the table's time stays as it is, since it may be a rollup's dimension.
        if let (Some((times, buckets)), Values::Codes(starts)) = (tested.expression.as_bucket(), &passing)
            && *times == self.time
        {
            let cuts = starts.cuts().iter().map(|&cut| buckets.ceil(cut));
            return Ok(BoundTest::Values(times.clone(), Values::Codes(Spans::from_cuts(starts.starts_inside(), cuts))));
        }
        Ok(BoundTest::Values(tested.expression, passing))
    }
}

/// A test of JSON against constants, as one of what those are compared by. A text is read as JSON.
fn of_sort_keys(test: &Test) -> Result<Test> {
    let key = |value: &Value| {
        let text = match value {
            Value::Null => return Ok(Value::Null),
            Value::String(text) => json::canonical(text),
            other => json::canonical(&other.to_string()),
        };
        match text {
            Ok(text) => Ok(Value::Bytes(json::Json(&text).sort_key())),
            Err(failure) => invalid!("{failure}; to compare with a text, use get_text or path"),
        }
    };
    Ok(match test {
        Test::In(values) => Test::In(values.iter().map(key).collect::<Result<_>>()?),
        &Test::Above { ref value, or_equal } => Test::Above { value: key(value)?, or_equal },
        &Test::Below { ref value, or_equal } => Test::Below { value: key(value)?, or_equal },
        _ => invalid!("a pattern cannot match JSON; match its text, by get_text or path"),
    })
}

/// A test of a decimal against constants, as comparisons with each. Those have all 128 bits, where codes have 64.
fn as_comparisons(decimal: &Expr, test: &Test) -> Filter {
    let sign = |value: &Value| {
        // A float stands for the shortest decimal that prints it, unless that has too many digits.
        let exact = match value {
            Value::Float64(float) => Numeral::parse(&format!("{float:e}")).and_then(|digits| digits.exact()),
            _ => None,
        };
        let constant = exact.map_or(value.clone(), |Decimal { units, scale }| Value::Decimal { units, scale });
        Expr::call(Operation::Compare, [decimal.clone(), lit(constant)])
    };
    match test {
        Test::Above { value, or_equal } => sign(value).ge(i64::from(!or_equal)),
        Test::Below { value, or_equal } => sign(value).lt(i64::from(*or_equal)),
        _ => Filter::any(literals(test).iter().map(|value| sign(value).eq(0))),
    }
}

fn literals(test: &Test) -> &[Value] {
    match test {
        Test::In(values) => values,
        Test::Above { value, .. } | Test::Below { value, .. } | Test::StartsWith(value) => std::slice::from_ref(value),
        _ => &[],
    }
}

/// `value`, or for a timestamp column the instant that its text spells.
pub(crate) fn time_literal(of: ColumnType, value: &Value) -> Result<Option<Value>> {
    match (of.held_as(), value) {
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
        (ColumnType::Uuid, _) => Ok(value.uuid_bytes()?.into()),
        (ColumnType::String, _) if let Some(text) = value.uuid_text() => Ok(text.into_bytes()),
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
                    (ColumnType::String | ColumnType::Json, _) => {
                        Value::String(String::from_utf8_lossy(bytes).into_owned())
                    }
                    (ColumnType::Bytes | ColumnType::Uuid, _) | (_, None) => Value::Bytes(bytes.into()),
                    (_, Some(code)) => of.value_of(i64::from_le_bytes(*code)),
                })
            });
            Values::Checked(Check { identity: None, within: Spans::constant(true), passes }, true)
        }
    })
}
