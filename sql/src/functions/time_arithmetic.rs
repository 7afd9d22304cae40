//! The operators on timestamps, dates, times of day and intervals.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType, Time64MicrosecondType,
    TimeUnit, TimestampMicrosecondType,
};
use datafusion::error::Result;
use datafusion::logical_expr::Operator::{self, Divide, Minus, Multiply, Plus};
use datafusion::logical_expr::ScalarFunctionArgs;

use super::arithmetic::{Typing, division_by_zero};
use super::cast::as_type;
use super::scalar::{Scalar, each_value, takes, values};
use crate::value::clock::{Clock, DAY, in_range};
use crate::value::decimal::MOST_DIGITS;
use crate::value::interval::{Interval, stored};
use crate::value::types::{INTERVAL, Kind, READING, TIME_OF_DAY, zone_of};

fn timestamp_in(zone: Option<&str>) -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into))
}

/// Whether the operands stand in the other order than the one that [`typing`] lists, as in `interval + time`.
fn is_mirrored(operator: Operator, left: &DataType, right: &DataType) -> bool {
    let rank = |of: &DataType| match Kind::of(of) {
        Kind::Timestamp | Kind::Date => 3,
        Kind::TimeOfDay => 2,
        Kind::Interval => 1,
        _ => 0,
    };
    matches!(operator, Plus | Multiply) && rank(left) < rank(right)
}

pub(super) fn typing(operator: Operator, left: &DataType, right: &DataType) -> Option<Typing> {
    use DataType::{Date32, Float64, Int64};
    if is_mirrored(operator, left, right) {
        return typing(operator, right, left).map(|mirror| Typing { left: mirror.right, right: mirror.left, ..mirror });
    }
    let own = timestamp_in(zone_of(left));
    let (left, right, result) = match (Kind::of(left), operator, Kind::of(right)) {
        (Kind::Date, Plus | Minus, Kind::Integer) => (Date32, Int64, Date32),
        (Kind::Date, Minus, Kind::Date | Kind::Null) | (Kind::Null, Minus, Kind::Date) => (Date32, Date32, Int64),
        (Kind::Date | Kind::Timestamp, Plus, Kind::TimeOfDay) if own == READING => (READING, TIME_OF_DAY, READING),
        (Kind::Timestamp | Kind::Date | Kind::Null, Minus, Kind::Timestamp)
        | (Kind::Timestamp, Minus, Kind::Date | Kind::Null) => {
            let both = timestamp_in(zone_of(left).or(zone_of(right)));
            (both.clone(), both, INTERVAL)
        }
        (Kind::Timestamp | Kind::Date, Plus | Minus, Kind::Interval | Kind::Null) => (own.clone(), INTERVAL, own),
        (Kind::TimeOfDay, Minus, Kind::TimeOfDay | Kind::Null) => (TIME_OF_DAY, TIME_OF_DAY, INTERVAL),
        (Kind::TimeOfDay, Plus | Minus, Kind::Interval | Kind::Null) => (TIME_OF_DAY, INTERVAL, TIME_OF_DAY),
        (Kind::Interval, Plus | Minus, Kind::Interval | Kind::Null) | (Kind::Null, Minus, Kind::Interval) => {
            (INTERVAL, INTERVAL, INTERVAL)
        }
        (Kind::Interval, Multiply | Divide, factor) if factor.is_number() || factor == Kind::Null => {
            (INTERVAL, Float64, INTERVAL)
        }
        _ => return None,
    };
    Some(Typing { left, right, result })
}

pub(super) fn run(
    operator: Operator,
    left: &ArrayRef,
    right: &ArrayRef,
    call: &ScalarFunctionArgs,
) -> Result<ArrayRef> {
    if is_mirrored(operator, left.data_type(), right.data_type()) {
        return run(operator, right, left, call);
    }
    let counts = |side: &ArrayRef| as_type::<Int64Type>(side, &DataType::Int64);
    let steps = right.as_primitive_opt::<IntervalMonthDayNanoType>();
    // The right side's interval, with the operator's sign.
    let step = |row: usize| -> Result<Interval> {
        let step = steps.map(|steps| Interval::from(steps.value(row)));
        Ok(stored(if operator == Minus { step.and_then(Interval::negated) } else { step })?.into())
    };
    if let Some(intervals) = left.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let factors = right.as_primitive_opt::<Float64Type>();
        return each_value::<IntervalMonthDayNanoType>(call, |row| {
            let interval = Interval::from(intervals.value(row));
            match factors.map(|factors| factors.value(row)) {
                None => stored(interval.plus(step(row)?)),
                Some(factor) if operator == Multiply => stored(interval.scaled(|field| field * factor)),
                Some(0.0) => division_by_zero(),
                Some(divisor) => stored(interval.scaled(|field| field / divisor)),
            }
        });
    }
    let times = counts(left)?;
    if steps.is_some() && *left.data_type() == TIME_OF_DAY {
        return each_value::<Time64MicrosecondType>(call, |row| {
            Ok((times.value(row) + step(row)?.micros).rem_euclid(DAY))
        });
    }
    if steps.is_some() {
        let clock = Clock::of(zone_of(left.data_type()))?;
        return each_value::<TimestampMicrosecondType>(call, |row| clock.add(times.value(row), step(row)?));
    }
    let others = counts(right)?;
    let combined = |row: usize| match operator {
        Minus => times.value(row).checked_sub(others.value(row)),
        _ => times.value(row).checked_add(others.value(row)),
    };
    match Kind::of(call.return_type()) {
        Kind::Date => each_value::<Date32Type>(call, |row| {
            Ok((in_range(combined(row).and_then(|days| days.checked_mul(DAY)))? / DAY) as i32)
        }),
        Kind::Integer => each_value::<Int64Type>(call, |row| Ok(times.value(row) - others.value(row))),
        Kind::Timestamp => each_value::<TimestampMicrosecondType>(call, |row| in_range(combined(row))),
        _ => each_value::<IntervalMonthDayNanoType>(call, |row| {
            stored(Interval::between(times.value(row), others.value(row)))
        }),
    }
}

/// The microseconds by which an interval compares. Arrow would compare its months, then its days, then the rest.
pub(crate) static INTERVAL_LENGTH: Scalar = Scalar {
    name: "furl_length",
    usage: "length(interval)",
    coerce: |types| takes(types, 1, &[INTERVAL]),
    returns: |_| DataType::Decimal128(MOST_DIGITS, 0),
    run: |call| Ok(lengths(&(Arc::new(values::<IntervalMonthDayNanoType>(&call, 0)?) as ArrayRef))),
};

/// What values compare by: the lengths of intervals, and any others as they are.
pub(super) fn lengths(values: &ArrayRef) -> ArrayRef {
    let Some(intervals) = values.as_primitive_opt::<IntervalMonthDayNanoType>() else { return values.clone() };
    let lengths = intervals.unary::<_, Decimal128Type>(|interval| Interval::from(interval).length());
    Arc::new(lengths.with_data_type(DataType::Decimal128(MOST_DIGITS, 0)))
}
