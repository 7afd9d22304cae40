//! The arithmetic with which dashboards make buckets, as `date_bin`, which rollups serve.

use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator, lit};
use datafusion::scalar::ScalarValue;
use furldb::Part;

use super::operators::text_literal;
use super::type_of;
use crate::functions::{DATE_BIN, DATE_TRUNC, EXACT_QUOTIENT, EXTRACT, operator_of, part_of_call};
use crate::value::clock::{MINUTE, SECOND, is_utc};
use crate::value::decimal::{Rounding, decimal_of};
use crate::value::interval::Interval;
use crate::value::types::{Kind, zone_of};

/// What `left operator right` is, if that is a bucket.
pub(super) fn bucket(left: &Expr, operator: Operator, right: &Expr, schema: &DFSchema) -> Option<Expr> {
    match operator {
        Operator::Multiply => epoch_bucket(left, right, schema).or_else(|| epoch_bucket(right, left, schema)),
        Operator::Plus => bucket_in_unit(left, right, schema),
        _ => None,
    }
}

/// `floor(extract(part FROM time) / step)`
struct Steps<'a> {
    floor: &'a datafusion::logical_expr::ScalarUDF,
    part: Part,
    time: &'a Expr,
    step: i64,
}

fn operands(expr: &Expr, wanted: Operator) -> Option<[&Expr; 2]> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if *op == wanted => Some([left, right]),
        Expr::ScalarFunction(call) if let [left, right] = &call.args[..] => {
            let operator =
                if call.name() == EXACT_QUOTIENT.name { Some(Operator::Divide) } else { operator_of(call.name()) };
            (operator == Some(wanted)).then_some([left, right])
        }
        _ => None,
    }
}

fn whole_number(expr: &Expr) -> Option<i64> {
    let number = decimal_of(expr.as_literal()?)?;
    let whole = number.units_at(0, Rounding::Down).filter(|&whole| Some(whole) == number.units_at(0, Rounding::Up))?;
    i64::try_from(whole).ok().filter(|whole| (1..=i32::MAX.into()).contains(whole))
}

fn steps<'a>(expr: &'a Expr, schema: &DFSchema) -> Option<Steps<'a>> {
    let Expr::ScalarFunction(floor) = expr else { return None };
    let ("floor", [quotient]) = (floor.name(), &floor.args[..]) else { return None };
    let [Expr::ScalarFunction(extract), step] = operands(quotient, Operator::Divide)? else { return None };
    let time = extract.args.get(1).filter(|time| Kind::of(&type_of(time, schema)) == Kind::Timestamp)?;
    Some(Steps { floor: &floor.func, part: part_of_call(extract)?, time, step: whole_number(step)? })
}

fn bin(micros: i64, time: &Expr) -> Expr {
    let stride = ScalarValue::IntervalMonthDayNano(Some(IntervalMonthDayNano::new(0, 0, micros * 1_000)));
    DATE_BIN.call(vec![lit(stride), time.clone()])
}

/// Grafana's `floor(extract(epoch FROM time) / 300) * 300`
fn epoch_bucket(count: &Expr, length: &Expr, schema: &DFSchema) -> Option<Expr> {
    let length = whole_number(length)?;
    let Steps { floor, part: Part::Epoch, time, step } = steps(count, schema)? else { return None };
    (step == length).then(|| floor.call(vec![EXTRACT.call(vec![lit("epoch"), bin(step * SECOND, time)])]))
}

/// Superset's `date_trunc('hour', time) + INTERVAL '5 minutes' * floor(extract(minute FROM time) / 5)`. In another zone
/// than UTC, an hour need not start where a bin does.
fn bucket_in_unit(start: &Expr, offset: &Expr, schema: &DFSchema) -> Option<Expr> {
    let [unit, truncated] = DATE_TRUNC.arguments_of(start)? else { return None };
    let [length, count] = operands(offset, Operator::Multiply)?;
    let (length, count) = if length.as_literal().is_some() { (length, count) } else { (count, length) };
    let ScalarValue::IntervalMonthDayNano(Some(length)) = length.as_literal()? else { return None };
    let Steps { part, time, step, .. } = steps(count, schema)?;
    let micros = match (&*text_literal(unit)?.to_lowercase(), part) {
        ("hour", Part::Minute) => step * MINUTE,
        ("minute", Part::Second) => step * SECOND,
        _ => return None,
    };
    let fits = 60 % step == 0 && Interval::from(*length) == Interval { micros, ..Interval::default() };
    (fits && time == truncated && zone_of(&type_of(time, schema)).is_none_or(is_utc)).then(|| bin(micros, time))
}
