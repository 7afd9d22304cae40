//! Conditions.
//!
//! Negations are pushed down to the tests of single columns, together with whether "unknown" is wanted. That makes
//! `IS NOT TRUE` and `IS DISTINCT FROM` filters too.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::scalar::ScalarValue;
use furldb::calendar::Buckets;
use furldb::{ColumnType, Filter, Value, col};

use super::{Scope, Term, Translated, value_of};
use crate::functions::{REGEXP_LIKE, as_cast, convert_value};
use crate::rules::scalar::{as_written, regex_test};
use crate::value::clock::HOUR;
use crate::value::pattern;
use crate::value::types::{instant_in, zone_of};

/// Leaves room under the engine's limit for the levels that a single test takes.
const MOST_DEPTH: usize = furldb::limits::FILTER_DEPTH - 8;

/// The rows for which a condition is `outcome`, and with `or_unknown` those for which it is NULL.
#[derive(Clone, Copy)]
pub(crate) struct Wanted {
    outcome: bool,
    or_unknown: bool,
}

impl Wanted {
    pub fn accepts(self, truth: Option<bool>) -> bool {
        truth.map_or(self.or_unknown, |truth| truth == self.outcome)
    }

    fn negated_if(self, negated: bool) -> Self {
        Self { outcome: self.outcome != negated, ..self }
    }

    /// For a condition that is unknown just where `column` is NULL.
    fn of_test(self, column: &str, test: Filter) -> Filter {
        let known = if self.outcome { test } else { !test };
        if self.or_unknown { known.or(col(column).is_null()) } else { known }
    }

    fn of_constant(self, truth: Option<bool>) -> Filter {
        if self.accepts(truth) { Filter::all([]) } else { Filter::any([]) }
    }

    /// For a conjunction, or without `all` a disjunction, given the wanted rows of its parts.
    fn join(self, all: bool, parts: impl IntoIterator<Item = Filter>) -> Filter {
        if all == self.outcome { Filter::all(parts) } else { Filter::any(parts) }
    }
}

/// Makes a filter of a condition that the engine has no test for.
pub(crate) type Fallback<'a> = dyn Fn(&Expr, Wanted) -> Translated<Filter> + 'a;

/// What is compared: a column, or the buckets of the time column.
struct Operand {
    column: String,
    buckets: Option<Buckets>,
    data_type: DataType,
}

impl Scope<'_> {
    /// The filter that passes the rows for which `condition` is true.
    pub fn filter(&self, condition: &Expr) -> Translated<Filter> {
        self.filter_or(condition, &|expr, _| Err(format!("the engine has no filter for {}", as_written(expr))))
    }

    pub(crate) fn filter_or(&self, condition: &Expr, fallback: &Fallback) -> Translated<Filter> {
        if self.request.limit.is_some() || self.request.groups.as_ref().is_some_and(Vec::is_empty) {
            return Err("a filter cannot follow a limit or a total".into());
        }
        self.rows_where(condition, Wanted { outcome: true, or_unknown: false }, fallback, 0)
    }

    fn rows_where(&self, expr: &Expr, wanted: Wanted, fallback: &Fallback, depth: usize) -> Translated<Filter> {
        if depth > MOST_DEPTH {
            return Err(format!("the condition is nested more than {MOST_DEPTH} levels deep"));
        }
        let rows = |expr, wanted| self.rows_where(expr, wanted, fallback, depth + 1);
        // `inner IS truth` is never unknown, and is false where `inner` is the opposite or unknown.
        let is = |inner, truth: bool, negated: bool| {
            let holds = wanted.outcome != negated;
            rows(inner, Wanted { outcome: truth == holds, or_unknown: !holds })
        };
        match expr {
            Expr::Alias(alias) => rows(&alias.expr, wanted),
            Expr::Not(inner) => rows(inner, wanted.negated_if(true)),
            Expr::IsTrue(inner) => is(inner, true, false),
            Expr::IsFalse(inner) => is(inner, false, false),
            Expr::IsNotTrue(inner) => is(inner, true, true),
            Expr::IsNotFalse(inner) => is(inner, false, true),
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts = split_binary(expr, *op).into_iter().map(|part| rows(part, wanted));
                Ok(wanted.join(*op == Operator::And, parts.collect::<Translated<Vec<_>>>()?))
            }
            Expr::BinaryExpr(pair) if let Some(call) = regex_test(pair) => {
                self.rows_where(&call, wanted, fallback, depth)
            }
            _ => self.test(expr, wanted).map_or_else(|| fallback(expr, wanted), Ok),
        }
    }

    fn test(&self, expr: &Expr, wanted: Wanted) -> Option<Filter> {
        match expr {
            Expr::Column(_) => match self.column(expr).ok()? {
                (column, ColumnType::Boolean) => Some(wanted.of_test(&column, col(&column).eq(true))),
                _ => None,
            },
            Expr::IsNull(inner) | Expr::IsNotNull(inner) => {
                let is_null = col(self.operand(inner)?.column).is_null();
                Some(if wanted.outcome == matches!(expr, Expr::IsNull(_)) { is_null } else { !is_null })
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if expr.any_column_refs() => match self.operand(left) {
                Some(operand) => operand.compare(*op, &self.constant(right)?, wanted),
                None => self.operand(right)?.compare(op.swap()?, &self.constant(left)?, wanted),
            },
            Expr::Between(between) => {
                let (operand, wanted) = (self.operand(&between.expr)?, wanted.negated_if(between.negated));
                let low = operand.compare(Operator::GtEq, &self.constant(&between.low)?, wanted)?;
                let high = operand.compare(Operator::LtEq, &self.constant(&between.high)?, wanted)?;
                Some(wanted.join(true, [low, high]))
            }
            Expr::InList(list) => {
                let operand = self.operand(&list.expr)?;
                let values = list.list.iter().map(|item| operand.value(&self.constant(item)?));
                Some(operand.is_in(values.collect::<Option<_>>()?, wanted.negated_if(list.negated)))
            }
            Expr::Like(Like { negated, expr, pattern, escape_char: None | Some('\\'), case_insensitive }) => {
                let (column, pattern) = (self.operand(expr)?.string_column()?, self.text(pattern)?);
                pattern::like(&pattern, "\\").ok()?;
                let test = if *case_insensitive { col(&column).ilike(pattern) } else { col(&column).like(pattern) };
                Some(wanted.negated_if(*negated).of_test(&column, test))
            }
            _ if let Some([text, pattern, flags @ ..]) = REGEXP_LIKE.arguments_of(expr)
                && let Some(column) = self.operand(text).and_then(|text| text.string_column()) =>
            {
                let flags = flags.first().map_or(Some(String::new()), |flags| self.text(flags))?;
                let expression = pattern::regular(&self.text(pattern)?, &flags).ok()?;
                regex_automata::util::syntax::parse(&expression).ok()?;
                Some(wanted.of_test(&column, col(&column).matches(expression)))
            }
            _ => match self.constant(expr)? {
                ScalarValue::Boolean(truth) => Some(wanted.of_constant(truth)),
                _ => None,
            },
        }
    }

    fn operand(&self, expr: &Expr) -> Option<Operand> {
        let term = match as_cast(expr) {
            Some((time, DataType::Date32)) if let Some(days) = self.days_of(time) => {
                Term::Bucket(days, DataType::Date32)
            }
            _ => self.term(self.without_casts(expr)).ok()?,
        };
        let data_type = match expr {
            Expr::Cast(cast) => cast.field.data_type().clone(),
            _ if let Some(zone) = self.zone_of(expr) => instant_in(zone),
            _ => self.type_of(&term)?,
        };
        match term {
            Term::Column(column) => Some(Operand { column, buckets: None, data_type }),
            Term::Bucket(buckets, _) => {
                Some(Operand { column: self.request.table.time.clone(), buckets: Some(buckets), data_type })
            }
            Term::Metric(..) => None,
        }
    }
}

impl Operand {
    fn string_column(&self) -> Option<String> {
        self.data_type.is_string().then(|| self.column.clone())
    }

    /// A literal as the engine is to compare it, unless that is not how DataFusion would.
    fn value(&self, literal: &ScalarValue) -> Option<Value> {
        use DataType::*;
        let converted = || value_of(&convert_value(literal, &self.data_type).ok()?);
        match (&self.data_type, &literal.data_type()) {
            _ if literal.is_null() => Some(Value::Null),
            (Date32, Date32) if let Some(days) = &self.buckets => {
                // Midnight may come twice in a zone, or not at all.
                let midnight = convert_value(literal, &instant_in(days.zone().unwrap_or("UTC"))).ok()?;
                let Value::Timestamp(midnight) = value_of(&midnight)? else { return None };
                Some(Value::Timestamp(days.floor(midnight + 12 * HOUR)))
            }
            (own, its) if own == its => value_of(literal),
            (Float64, its) if its.is_numeric() => converted(),
            (own, its) if (own.is_numeric() && its.is_numeric()) || (own.is_string() && its.is_string()) => {
                value_of(literal)
            }
            (Timestamp(_, Some(_)), its) if zone_of(its).is_some() => value_of(literal),
            (Timestamp(_, Some(_)), Timestamp(TimeUnit::Microsecond, None) | Date32 | Utf8) => converted(),
            _ => None,
        }
    }

    fn is_in(&self, mut values: Vec<Value>, wanted: Wanted) -> Filter {
        let has_null = values.extract_if(.., |value| *value == Value::Null).count() > 0;
        let test = match &self.buckets {
            None => col(&self.column).is_in(values),
            Some(_) => {
                Filter::any(values.into_iter().map(|value| self.above(&value, true).and(!self.above(&value, false))))
            }
        };
        let known = wanted.of_test(&self.column, test);
        if has_null { wanted.join(false, [known, wanted.of_constant(None)]) } else { known }
    }

    /// The rows that are above `value`, or equal to it too.
    fn above(&self, value: &Value, or_equal: bool) -> Filter {
        let column = col(&self.column);
        match (&self.buckets, value) {
            (Some(buckets), &Value::Timestamp(time)) => {
                column.ge(Value::Timestamp(if or_equal { buckets.ceil(time) } else { buckets.next(time) }))
            }
            _ if or_equal => column.ge(value.clone()),
            _ => column.gt(value.clone()),
        }
    }

    fn compare(&self, op: Operator, literal: &ScalarValue, wanted: Wanted) -> Option<Filter> {
        use Operator::*;
        // No stored time lies between two microseconds.
        if let ScalarValue::TimestampNanosecond(Some(nanos), zone) = literal
            && nanos % 1_000 != 0
            && matches!(op, Gt | GtEq | Lt | LtEq)
        {
            let floor = ScalarValue::TimestampMicrosecond(Some(nanos.div_euclid(1_000)), zone.clone());
            return self.compare(if matches!(op, Gt | GtEq) { Gt } else { LtEq }, &floor, wanted);
        }
        let (value, column) = (self.value(literal)?, &self.column);
        Some(match (op, value) {
            (Eq | NotEq, value) => self.is_in(vec![value], wanted.negated_if(op == NotEq)),
            (IsNotDistinctFrom | IsDistinctFrom, value) => {
                let outcome = wanted.outcome == (op == IsNotDistinctFrom);
                match value {
                    Value::Null if outcome => col(column).is_null(),
                    Value::Null => col(column).is_not_null(),
                    value => self.is_in(vec![value], Wanted { outcome, or_unknown: !outcome }),
                }
            }
            (Gt | GtEq | Lt | LtEq, Value::Null) => wanted.of_constant(None),
            (Gt | GtEq, value) => wanted.of_test(column, self.above(&value, op == GtEq)),
            (Lt | LtEq, value) if self.buckets.is_some() => wanted.of_test(column, !self.above(&value, op == Lt)),
            (Lt, value) => wanted.of_test(column, col(column).lt(value)),
            (LtEq, value) => wanted.of_test(column, col(column).le(value)),
            _ => return None,
        })
    }
}
