//! Differences of times by the calendar, and intervals that are made of numbers.

use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::DataType::{self, Float64, Int64, Utf8};
use datafusion::arrow::datatypes::{Float64Type, Int64Type, IntervalMonthDayNanoType, TimestampMicrosecondType};
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;

use super::cast::convert;
use super::dates::from_epoch;
use super::scalar::{Scalar, argument, each_value, takes, texts, values};
use super::zones::in_micros;
use crate::error::refuse;
use crate::value::clock::{DAY, Day, HOUR, MINUTE, SECOND};
use crate::value::interval::{Interval, stored};
use crate::value::types::{INTERVAL, Kind, READING};

pub(super) static FUNCTIONS: [Scalar; 4] = [
    Scalar {
        name: "age",
        usage: "age(later, earlier)",
        coerce: |types| {
            if let [later, earlier] = types { Some(vec![in_micros(later)?, in_micros(earlier)?]) } else { None }
        },
        returns: |_| INTERVAL,
        run: |call| {
            let (later, earlier) = (readings(&call, 0)?, readings(&call, 1)?);
            each_value::<IntervalMonthDayNanoType>(&call, |row| stored(age(later[row], earlier[row])))
        },
    },
    Scalar {
        name: "date_diff",
        usage: "date_diff('day', earlier, later)",
        coerce: |types| {
            let [part, earlier, later] = types else { return None };
            Some(
                [takes(std::slice::from_ref(part), 1, &[Utf8])?, vec![in_micros(earlier)?, in_micros(later)?]].concat(),
            )
        },
        returns: |_| Int64,
        run: |call| {
            let parts = texts(&call, 0)?;
            let (earlier, later) = (readings(&call, 1)?, readings(&call, 2)?);
            let instants = [values::<TimestampMicrosecondType>(&call, 1)?, values(&call, 2)?];
            each_value::<Int64Type>(&call, |row| {
                let part = parts.value(row).to_lowercase();
                match fixed_length(&part) {
                    Some(length) => {
                        Ok(instants[1].value(row).div_euclid(length) - instants[0].value(row).div_euclid(length))
                    }
                    None => calendar_steps(&part, earlier[row], later[row]),
                }
            })
        },
    },
    Scalar {
        name: "make_interval",
        usage: "make_interval(years, months, weeks, days, hours, mins, secs), or make_interval(days => 3)",
        coerce: |types| takes(types, 7, &[Int64, Int64, Int64, Int64, Int64, Int64, Float64]),
        returns: |_| INTERVAL,
        run: make_interval,
    },
    Scalar {
        name: "epoch_ms",
        usage: "epoch_ms(time), or epoch_ms(milliseconds) for the time",
        coerce: |types| match types {
            [of] if Kind::of(of).is_number() => takes(types, 1, &[Int64]),
            [of] => Some(vec![in_micros(of)?]),
            _ => None,
        },
        returns: |types| if types[0] == Int64 { READING } else { Int64 },
        run: |call| {
            if call.args[0].data_type() == DataType::Int64 {
                return from_epoch(&call, 1_000);
            }
            let times = values::<TimestampMicrosecondType>(&call, 0)?;
            each_value::<Int64Type>(&call, |row| Ok(times.value(row).div_euclid(1_000)))
        },
    },
];

/// What the clock of its zone shows at each time of an argument.
fn readings(call: &ScalarFunctionArgs, at: usize) -> Result<Vec<i64>> {
    let readings = convert(&argument(call, at)?, &READING)?;
    let readings = readings.as_primitive::<TimestampMicrosecondType>();
    Ok((0..readings.len()).map(|row| readings.value(row)).collect())
}

fn day_of(reading: i64) -> Day {
    Day::after_epoch(reading.div_euclid(DAY))
}

/// The months from the year 0.
fn month_number(day: &Day) -> i64 {
    day.year() * 12 + i64::from(day.near.month()) - 1
}

/// Each field is subtracted by itself, and a day that is borrowed from a month is from the earlier time's.
fn age(later: i64, earlier: i64) -> Option<Interval> {
    if later < earlier {
        return age(earlier, later)?.negated();
    }
    let (last, first) = (day_of(later), day_of(earlier));
    let mut months = month_number(&last) - month_number(&first);
    let mut days = i32::from(last.near.day() - first.near.day());
    let mut micros = later.rem_euclid(DAY) - earlier.rem_euclid(DAY);
    if micros < 0 {
        micros += DAY;
        days -= 1;
    }
    if days < 0 {
        days += i32::from(first.near.days_in_month());
        months -= 1;
    }
    Some(Interval { months: months.try_into().ok()?, days, micros })
}

fn fixed_length(part: &str) -> Option<i64> {
    match part.strip_suffix('s').unwrap_or(part) {
        "hour" => Some(HOUR),
        "minute" | "min" => Some(MINUTE),
        "second" | "sec" => Some(SECOND),
        "millisecond" | "m" if part != "m" => Some(1_000),
        "microsecond" | "u" => Some(1),
        _ => None,
    }
}

/// How many boundaries of a part lie between two readings, as DuckDB counts. Its weeks are whole sevens of days.
fn calendar_steps(part: &str, earlier: i64, later: i64) -> Result<i64> {
    let days = later.div_euclid(DAY) - earlier.div_euclid(DAY);
    let by_months = |months: i64| {
        month_number(&day_of(later)).div_euclid(months) - month_number(&day_of(earlier)).div_euclid(months)
    };
    Ok(match part.strip_suffix('s').unwrap_or(part) {
        "day" => days,
        "week" => days / 7,
        "month" => by_months(1),
        "quarter" => by_months(3),
        "year" => by_months(12),
        "decade" => by_months(120),
        _ => refuse!("date_diff has no part {part:?}; write one from 'microsecond' to 'decade'"),
    })
}

fn make_interval(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let whole = (0..6).map(|at| values::<Int64Type>(&call, at)).collect::<Result<Vec<_>>>()?;
    let seconds = values::<Float64Type>(&call, 6)?;
    each_value::<IntervalMonthDayNanoType>(&call, |row| {
        let [years, months, weeks, days, hours, minutes] = std::array::from_fn(|at| i128::from(whole[at].value(row)));
        let fraction = Some(seconds.value(row) * SECOND as f64).filter(|micros| micros.abs() < 1e19);
        stored(fraction.and_then(|fraction| {
            Some(Interval {
                months: (years * 12 + months).try_into().ok()?,
                days: (weeks * 7 + days).try_into().ok()?,
                micros: ((hours * 60 + minutes) * i128::from(MINUTE) + fraction.round_ties_even() as i128)
                    .try_into()
                    .ok()?,
            })
        }))
    })
}
