//! Times that are made of numbers.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType::{self, Date32, Float64, Int64};
use datafusion::arrow::datatypes::{
    Date32Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;

use super::cast::convert;
use super::scalar::{Scalar, argument, each_value, takes, values};
use super::zones::in_micros;
use crate::error::refuse;
use crate::value::clock::{DAY, Day, HOUR, MINUTE, SECOND, in_range};
use crate::value::types::{READING, TIME_OF_DAY};

pub(super) static FUNCTIONS: [Scalar; 5] = [
    Scalar {
        name: "make_date",
        usage: "make_date(year, month, day)",
        coerce: |types| takes(types, 3, &[Int64, Int64, Int64]),
        returns: |_| Date32,
        run: |call| {
            let midnight = midnights(&call)?;
            each_value::<Date32Type>(&call, |row| Ok((midnight(row)? / DAY) as i32))
        },
    },
    Scalar {
        name: "make_time",
        usage: "make_time(hour, minute, second)",
        coerce: |types| takes(types, 3, &[Int64, Int64, Float64]),
        returns: |_| TIME_OF_DAY,
        run: |call| each_value::<Time64MicrosecondType>(&call, times_of_day(&call, 0)?),
    },
    Scalar {
        name: "make_timestamp",
        usage: "make_timestamp(year, month, day, hour, minute, second)",
        coerce: |types| takes(types, 6, &[Int64, Int64, Int64, Int64, Int64, Float64]),
        returns: |_| READING,
        run: |call| {
            let midnight = midnights(&call)?;
            let time_of_day = times_of_day(&call, 3)?;
            each_value::<TimestampMicrosecondType>(&call, |row| Ok(midnight(row)? + time_of_day(row)?))
        },
    },
    Scalar {
        name: "to_local_time",
        usage: "to_local_time(time)",
        coerce: |types| if let [time] = types { Some(vec![in_micros(time)?]) } else { None },
        returns: |_| READING,
        run: |call| convert(&argument(&call, 0)?, &READING),
    },
    Scalar {
        name: "to_unixtime",
        usage: "to_unixtime(time)",
        coerce: |types| if let [time] = types { Some(vec![in_micros(time)?]) } else { None },
        returns: |_| Int64,
        run: |call| {
            let times = values::<TimestampMicrosecondType>(&call, 0)?;
            each_value::<Int64Type>(&call, |row| Ok(times.value(row).div_euclid(SECOND)))
        },
    },
];

/// The instant at so many microseconds from 1970, in the type of the second argument.
pub(super) static FROM_MICROS: Scalar = Scalar {
    name: "furl_from_micros",
    usage: "from_micros(count, time)",
    coerce: |types| matches!(types, [Int64, DataType::Timestamp(..)]).then(|| types.to_vec()),
    returns: |types| types[1].clone(),
    run: |call| super::cast::by_arrow(&argument(&call, 0)?, call.return_type()),
};

/// The instants at the first argument's count of units from 1970, where a `unit` has so many microseconds.
pub(super) fn from_epoch(call: &ScalarFunctionArgs, unit: i64) -> Result<ArrayRef> {
    if call.args[0].data_type() == Int64 {
        let counts = values::<Int64Type>(call, 0)?;
        return each_value::<TimestampMicrosecondType>(call, |row| in_range(counts.value(row).checked_mul(unit)));
    }
    let counts = values::<Float64Type>(call, 0)?;
    each_value::<TimestampMicrosecondType>(call, |row| {
        let count = counts.value(row);
        let whole = (count.trunc() as i64).checked_mul(unit).filter(|_| count.is_finite());
        in_range(whole.and_then(|whole| whole.checked_add((count.fract() * unit as f64).round_ties_even() as i64)))
    })
}

/// The start of each row's day, from the first three arguments. A negative year is one BC.
fn midnights(call: &ScalarFunctionArgs) -> Result<impl Fn(usize) -> Result<i64>> {
    let fields = [values::<Int64Type>(call, 0)?, values(call, 1)?, values(call, 2)?];
    Ok(move |row| {
        let [year, month, day] = fields.each_ref().map(|field| field.value(row));
        match Day::new(year + i64::from(year < 0), month, day).filter(|_| year != 0) {
            Some(day) => in_range(day.midnight()),
            None => refuse!("there is no date {year}-{month:02}-{day:02}"),
        }
    })
}

/// Each row's microseconds since midnight, from the three arguments that begin at `first`.
fn times_of_day(call: &ScalarFunctionArgs, first: usize) -> Result<impl Fn(usize) -> Result<i64>> {
    let hours = values::<Int64Type>(call, first)?;
    let minutes = values::<Int64Type>(call, first + 1)?;
    let seconds = values::<Float64Type>(call, first + 2)?;
    Ok(move |row| {
        let (hour, minute, second) = (hours.value(row), minutes.value(row), seconds.value(row));
        let is_valid = (0..=24).contains(&hour) && (0..60).contains(&minute) && (0.0..=60.0).contains(&second);
        let micros = || hour * HOUR + minute * MINUTE + (second * SECOND as f64).round_ties_even() as i64;
        if !is_valid || micros() > DAY {
            refuse!("there is no time {hour}:{minute:02}:{second:02}");
        }
        Ok(micros())
    })
}
