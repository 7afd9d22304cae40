//! Conditions. They keep their shape, since the engine has SQL's three truth values too.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::scalar::ScalarValue;
use furldb::plumbing::calendar::Buckets;
use furldb::plumbing::parts::{Checker, Form};
use furldb::{Filter, Value, col};

use super::{Scope, Term, Translated, value_of};
use crate::functions::{REGEXP_LIKE, as_cast, convert_value};
use crate::rules::scalar::{as_written, regex_test};
use crate::value::clock::HOUR;
use crate::value::json::is_json;
use crate::value::pattern;
use crate::value::types::{instant_in, zone_of};

/// Leaves room under the engine's limit for the levels that a single test takes.
const MOST_DEPTH: usize = furldb::limits::FILTER_DEPTH - 8;

/// For a condition that the engine has no test for, makes a filter of the rows where it has the given truth.
pub(crate) type Fallback<'a> = dyn Fn(&Expr, bool) -> Translated<Filter> + 'a;

fn no_fallback(condition: &Expr, _: bool) -> Translated<Filter> {
    Err(format!("the engine has no filter for {}", as_written(condition)))
}

fn negated_if(is_negated: bool, filter: Filter) -> Filter {
    if is_negated { !filter } else { filter }
}

/// What is compared with constants: a value, or with `buckets` those of the time column, which then is that value.
struct Operand {
    value: furldb::Expr,
    buckets: Option<Buckets>,
    data_type: DataType,
}

impl Scope<'_> {
    /// The filter that passes the rows for which `condition` is true.
    pub fn filter(&self, condition: &Expr) -> Translated<Filter> {
        self.filter_or(condition, &no_fallback)
    }

    pub(crate) fn filter_or(&self, condition: &Expr, fallback: &Fallback) -> Translated<Filter> {
        if self.request.limit.is_some() || self.request.groups.as_ref().is_some_and(Vec::is_empty) {
            return Err("a filter cannot follow a limit or a total".into());
        }
        self.logic(condition, true, fallback, 0)
    }

    pub(super) fn condition(&self, condition: &Expr) -> Translated<Filter> {
        self.logic(condition, true, &no_fallback, 0)
    }

    /// A condition that stands where a value does.
    pub(super) fn condition_as_value(&self, condition: &Expr) -> Option<furldb::Expr> {
        let is_condition = match condition {
            Expr::BinaryExpr(pair) => {
                pair.op.is_logic_operator() || pair.op.negate().is_some() || regex_test(pair).is_some()
            }
            Expr::Not(_)
            | Expr::IsNull(_)
            | Expr::IsNotNull(_)
            | Expr::Between(_)
            | Expr::InList(_)
            | Expr::Like(_) => true,
            Expr::IsTrue(_) | Expr::IsFalse(_) | Expr::IsNotTrue(_) | Expr::IsNotFalse(_) => true,
            _ => REGEXP_LIKE.arguments_of(condition).is_some(),
        };
        is_condition.then(|| self.condition(condition).ok().map(Into::into))?
    }

    /// Whether a filter fails for some rows.
    pub fn can_fail(&self, filter: &Filter) -> bool {
        Checker::new(&self.request.table).and_then(|checker| checker.can_fail(filter)).unwrap_or(true)
    }

    /// The whole condition asks of this part only where it is `wanted`, and a fallback need know no more.
    fn logic(&self, expr: &Expr, wanted: bool, fallback: &Fallback, depth: usize) -> Translated<Filter> {
        if depth > MOST_DEPTH {
            return Err(format!("the condition is nested more than {MOST_DEPTH} levels deep"));
        }
        let inner = |expr, wanted, levels: usize| self.logic(expr, wanted, fallback, depth + levels);
        let is = |expr, truth: bool| Translated::Ok(negated_if(!truth, inner(expr, truth, 3)?).is_true());
        match expr {
            Expr::Alias(alias) => inner(&alias.expr, wanted, 1),
            Expr::Not(expr) => Ok(!inner(expr, !wanted, 1)?),
            Expr::IsTrue(expr) => is(expr, true),
            Expr::IsFalse(expr) => is(expr, false),
            Expr::IsNotTrue(expr) => Ok(!is(expr, true)?),
            Expr::IsNotFalse(expr) => Ok(!is(expr, false)?),
            Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
                let parts = split_binary(expr, *op).into_iter().map(|part| inner(part, wanted, 1));
                let parts = parts.collect::<Translated<Vec<_>>>()?;
                Ok(if *op == Operator::And { Filter::all(parts) } else { Filter::any(parts) })
            }
            Expr::BinaryExpr(pair) if let Some(call) = regex_test(pair) => self.logic(&call, wanted, fallback, depth),
            _ => match self.test(expr, &|side| self.plain_operand(side)).or_else(|| self.computed_test(expr, depth)) {
                Some(test) => Ok(test),
                None => Ok(negated_if(!wanted, fallback(expr, wanted)?)),
            },
        }
    }

    /// A test that needs an expression, if the engine takes it so many levels down.
    fn computed_test(&self, expr: &Expr, depth: usize) -> Option<Filter> {
        if self.unanalysed.is_some() {
            return self.analysed(expr, |scope, expr| scope.logic(expr, true, &no_fallback, depth).ok());
        }
        let operand = |side: &Expr| {
            let value = self.value(side)?;
            Some(Operand { value: value.expr, buckets: None, data_type: value.of })
        };
        let test = self.analysed(expr, |_, expr| self.test(expr, &operand).or_else(|| self.comparison(expr)))?;
        let nested = (0..depth + 2).fold(test.clone(), |filter, _| filter.is_true());
        Checker::new(&self.request.table).ok()?.can_fail(&nested).ok().map(|_| test)
    }

    /// A comparison of expressions with each other. The analyser has given them one type.
    fn comparison(&self, expr: &Expr) -> Option<Filter> {
        let compare = |left: &Expr, op: Operator, right: &Expr| {
            let (left, right) = (self.value(left)?, self.value(right)?);
            let (left, right) = (left.of == right.of).then_some((left.expr, right.expr))?;
            let same =
                || left.clone().eq(right.clone()).is_true().or(left.clone().is_null().and(right.clone().is_null()));
            Some(match op {
                Operator::IsNotDistinctFrom => same(),
                Operator::IsDistinctFrom => !same(),
                Operator::Eq => left.eq(right),
                Operator::NotEq => left.ne(right),
                Operator::Lt => left.lt(right),
                Operator::LtEq => left.le(right),
                Operator::Gt => left.gt(right),
                Operator::GtEq => left.ge(right),
                _ => return None,
            })
        };
        match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => compare(left, *op, right),
            Expr::Between(range) => {
                let low = compare(&range.expr, Operator::GtEq, &range.low)?;
                Some(negated_if(range.negated, low.and(compare(&range.expr, Operator::LtEq, &range.high)?)))
            }
            Expr::InList(list) => {
                let equalities = list.list.iter().map(|item| compare(&list.expr, Operator::Eq, item));
                Some(negated_if(list.negated, Filter::any(equalities.collect::<Option<Vec<_>>>()?)))
            }
            _ => None,
        }
    }

    /// A test against constants of something that `operand` accepts.
    fn test(&self, expr: &Expr, operand: &dyn Fn(&Expr) -> Option<Operand>) -> Option<Filter> {
        match expr {
            Expr::IsNull(inner) => Some(operand(inner)?.value.is_null()),
            Expr::IsNotNull(inner) => Some(operand(inner)?.value.is_not_null()),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if expr.any_column_refs() => {
                if right.any_column_refs() {
                    let constant = self.constant(left)?;
                    operand(right)?.compare(op.swap()?, &constant)
                } else {
                    operand(left)?.compare(*op, &self.constant(right)?)
                }
            }
            Expr::Between(between) => {
                let operand = operand(&between.expr)?;
                let low = operand.compare(Operator::GtEq, &self.constant(&between.low)?)?;
                let high = operand.compare(Operator::LtEq, &self.constant(&between.high)?)?;
                Some(negated_if(between.negated, low.and(high)))
            }
            Expr::InList(list) => {
                let operand = operand(&list.expr)?;
                let values = list.list.iter().map(|item| operand.value(&self.constant(item)?));
                Some(negated_if(list.negated, operand.is_in(values.collect::<Option<_>>()?)))
            }
            Expr::Like(Like { negated, expr, pattern, escape_char: None | Some('\\'), case_insensitive }) => {
                let (text, pattern) = (operand(expr)?.text()?, self.text(pattern)?);
                pattern::like(&pattern, "\\").ok()?;
                Some(negated_if(*negated, if *case_insensitive { text.ilike(pattern) } else { text.like(pattern) }))
            }
            _ if let Some([text, pattern, flags @ ..]) = REGEXP_LIKE.arguments_of(expr)
                && text.any_column_refs() =>
            {
                let flags = flags.first().map_or(Some(String::new()), |flags| self.text(flags))?;
                let expression = pattern::regular(&self.text(pattern)?, &flags).ok()?;
                regex_automata::util::syntax::parse(&expression).ok()?;
                Some(operand(text)?.text()?.matches(expression))
            }
            Expr::Column(_) | Expr::Case(_) | Expr::ScalarFunction(_) if expr.any_column_refs() => {
                operand(expr).filter(|truth| truth.data_type == DataType::Boolean).map(|truth| truth.value.eq(true))
            }
            _ => match self.constant(expr)? {
                ScalarValue::Boolean(Some(true)) => Some(Filter::all([])),
                ScalarValue::Boolean(Some(false)) => Some(Filter::any([])),
                ScalarValue::Boolean(None) => Some(col(self.any_column()?).eq(Value::Null)),
                _ => None,
            },
        }
    }

    /// The time, which every rollup has, or for a lookup table any other column.
    fn any_column(&self) -> Option<&str> {
        let table = &self.request.table;
        table.find_column(&table.time).or(table.columns.first()).map(|column| &*column.name)
    }

    /// A column or a bucket of the time. It is left as it is, so that indexes over files can serve its tests too.
    fn plain_operand(&self, expr: &Expr) -> Option<Operand> {
        let term = match as_cast(expr) {
            Some((time, DataType::Date32)) if let Some(days) = self.days_of(time) => {
                Term::Bucket(days, DataType::Date32)
            }
            _ => self.plain_term(self.without_casts(expr))?,
        };
        let data_type = match expr {
            Expr::Cast(cast) => cast.field.data_type().clone(),
            _ if let Some(zone) = self.zone_of(expr) => instant_in(zone),
            _ => self.type_of(&term)?,
        };
        match term {
            Term::Column(column) => Some(Operand { value: col(column), buckets: None, data_type }),
            Term::Bucket(buckets, _) => {
                Some(Operand { value: col(&self.request.table.time), buckets: Some(buckets), data_type })
            }
            Term::Computed(value, _) if matches!(value.form(), Form::LookUp(_)) && !is_json(&data_type) => {
                Some(Operand { value, buckets: None, data_type })
            }
            Term::Computed(..) | Term::Metric(..) | Term::OfRow(_) | Term::RowNumber => None,
        }
    }
}

impl Operand {
    fn text(self) -> Option<furldb::Expr> {
        self.data_type.is_string().then_some(self.value)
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
            (FixedSizeBinary(16), Utf8) => converted(),
            _ => None,
        }
    }

    fn is_in(&self, values: Vec<Value>) -> Filter {
        if self.buckets.is_none() {
            return self.value.clone().is_in(values);
        }
        Filter::any(values.into_iter().map(|value| self.above(&value, true).and(!self.above(&value, false))))
    }

    /// The rows that are above `value`, or equal to it too.
    fn above(&self, value: &Value, or_equal: bool) -> Filter {
        let own = self.value.clone();
        match (&self.buckets, value) {
            (Some(buckets), &Value::Timestamp(time)) => {
                own.ge(Value::Timestamp(if or_equal { buckets.ceil(time) } else { buckets.next(time) }))
            }
            _ if or_equal => own.ge(value.clone()),
            _ => own.gt(value.clone()),
        }
    }

    fn compare(&self, op: Operator, literal: &ScalarValue) -> Option<Filter> {
        use Operator::*;
        // No stored time lies between two microseconds.
        if let ScalarValue::TimestampNanosecond(Some(nanos), zone) = literal
            && nanos % 1_000 != 0
            && matches!(op, Gt | GtEq | Lt | LtEq)
        {
            let floor = ScalarValue::TimestampMicrosecond(Some(nanos.div_euclid(1_000)), zone.clone());
            return self.compare(if matches!(op, Gt | GtEq) { Gt } else { LtEq }, &floor);
        }
        let own = self.value.clone();
        Some(match (op, self.value(literal)?) {
            (Eq | NotEq, value) => negated_if(op == NotEq, self.is_in(vec![value])),
            (IsNotDistinctFrom | IsDistinctFrom, Value::Null) => negated_if(op == IsDistinctFrom, own.is_null()),
            (IsNotDistinctFrom | IsDistinctFrom, value) => {
                negated_if(op == IsDistinctFrom, self.is_in(vec![value]).is_true())
            }
            (Gt | GtEq, value) => self.above(&value, op == GtEq),
            (Lt | LtEq, value) if self.buckets.is_some() => !self.above(&value, op == Lt),
            (Lt, value) => own.lt(value),
            (LtEq, value) => own.le(value),
            _ => return None,
        })
    }
}
