//! TimescaleDB's `time_bucket`, on the engine's calendar.

use std::time::Duration;

use datafusion::arrow::array::{ArrayRef, AsArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};
use datafusion::error::Result;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;
use furldb::Grain;
use furldb::plumbing::calendar::Buckets;

use super::cast::{convert, convert_value};
use super::scalar::{Scalar, argument, each_value, is_own, values};
use super::zones::in_micros;
use crate::error::{from_engine, refuse};
use crate::value::clock::{Clock, DAY, is_utc};
use crate::value::interval::Interval;
use crate::value::types::{INTERVAL, Kind, READING, zone_of};

/// 2000-01-03, a Monday.
const ORIGIN: i64 = 10_959 * DAY;

pub(crate) static TIME_BUCKET: Scalar = Scalar {
    name: "time_bucket",
    usage: "time_bucket('5 minutes', time), with a zone, an origin or an interval as an offset after those",
    coerce,
    returns: |types| types[1].clone(),
    run: time_bucket,
};

/// Whether a call is of `time_bucket`.
pub(crate) fn is_time_bucket(call: &ScalarFunction) -> bool {
    call.name() == TIME_BUCKET.name && is_own(&call.func)
}

/// The type that a time is cast to for its bucket.
pub(super) fn time_type(of: &DataType) -> Option<DataType> {
    match of {
        DataType::Timestamp(_, None) => Some(READING),
        DataType::Date32 => Some(DataType::Date32),
        _ => in_micros(of),
    }
}

fn coerce(types: &[DataType]) -> Option<Vec<DataType>> {
    let [width, time, options @ ..] = types else { return None };
    if time.is_integer() {
        return (types.len() <= 3 && types.iter().all(DataType::is_integer))
            .then(|| vec![DataType::Int64; types.len()]);
    }
    let time = time_type(time).filter(|_| matches!(Kind::of(width), Kind::Interval | Kind::Text | Kind::Null))?;
    let option = |of: &DataType| match Kind::of(of) {
        Kind::Text | Kind::Null => Some(DataType::Utf8),
        Kind::Interval => Some(INTERVAL),
        Kind::Timestamp | Kind::Date => Some(time.clone()),
        _ => None,
    };
    [Some(INTERVAL), Some(time.clone())].into_iter().chain(options.iter().map(option)).collect()
}

fn interval(value: &ScalarValue) -> Result<Option<Interval>> {
    Ok(if let ScalarValue::IntervalMonthDayNano(length) = convert_value(value, &INTERVAL)? {
        length.map(Into::into)
    } else {
        None
    })
}

fn fixed_micros(length: Interval) -> i64 {
    i64::from(length.days).saturating_mul(DAY).saturating_add(length.micros)
}

/// The arguments after the time. Each is known by its type.
#[derive(Default)]
struct Options {
    zone: Option<String>,
    origin: Option<i64>,
    offset: Option<Interval>,
}

impl Options {
    /// For times of type `of`. One that is NULL counts as left out.
    fn new(values: &[ScalarValue], of: &DataType) -> Result<Self> {
        let mut options = Self::default();
        for value in values.iter().filter(|value| !value.is_null()) {
            let is_repeated = match Kind::of(&value.data_type()) {
                Kind::Text if zone_of(of).is_none() => refuse!("time_bucket takes a zone only for a TIMESTAMPTZ"),
                Kind::Text => options.zone.replace(crate::zone::named(&value.to_string())?).is_some(),
                Kind::Interval => std::mem::replace(&mut options.offset, interval(value)?).is_some(),
                Kind::Timestamp | Kind::Date => {
                    let in_micros = if *of == DataType::Date32 { &READING } else { of };
                    let ScalarValue::TimestampMicrosecond(origin, _) = convert_value(value, in_micros)? else {
                        continue;
                    };
                    std::mem::replace(&mut options.origin, origin).is_some()
                }
                _ => true,
            };
            if is_repeated {
                refuse!("time_bucket takes one zone, one origin and one offset");
            }
        }
        Ok(options)
    }
}

/// The buckets of a call for times of type `of`; `None` if its `width` is NULL.
pub(crate) fn time_buckets(width: &ScalarValue, options: &[ScalarValue], of: &DataType) -> Result<Option<Buckets>> {
    let Some(width) = interval(width)? else { return Ok(None) };
    let Options { zone, origin, offset } = Options::new(options, of)?;
    let length = match (width.months, fixed_micros(width)) {
        (months @ 1.., 0) => Grain::months(months.unsigned_abs()),
        (0, micros @ 1..) => Grain::Every(Duration::from_micros(micros.unsigned_abs())),
        (1.., _) => refuse!("a bucket of months cannot have days or hours too"),
        _ => refuse!("the width of a bucket must be greater than zero"),
    };
    if *of == DataType::Date32 && fixed_micros(width) % DAY != 0 {
        refuse!("a bucket of dates must be whole days");
    }
    let clock = Clock::of(zone.as_deref())?;
    let offset = offset.unwrap_or_default();
    let mut grain = length.starting_at(origin.map_or(ORIGIN, |origin| clock.reading_at(origin)));
    if offset.months != 0 {
        match format!("{grain} offset {} months", offset.months).parse() {
            Ok(shifted) => grain = shifted,
            Err(_) => refuse!("only a bucket of months can have an offset of months"),
        }
    }
    let zone = zone.filter(|zone| !is_utc(zone));
    Buckets::new(grain.shifted_by(fixed_micros(offset)), zone.as_deref()).map(Some).map_err(from_engine)
}

fn time_bucket(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let of = call.return_type();
    if of.is_integer() {
        return of_integers(&call);
    }
    let constant = |argument: &ColumnarValue| match argument {
        ColumnarValue::Scalar(value) => Result::<_>::Ok(value.clone()),
        ColumnarValue::Array(_) => refuse!("the width, zone, origin and offset of time_bucket must be constants"),
    };
    let options = call.args[2..].iter().map(constant).collect::<Result<Vec<_>>>()?;
    let Some(buckets) = time_buckets(&constant(&call.args[0])?, &options, of)? else {
        return Ok(new_null_array(of, call.number_rows));
    };
    let times = argument(&call, 1)?;
    let times = if *of == DataType::Date32 { convert(&times, &READING)? } else { times };
    let starts = times
        .as_primitive::<TimestampMicrosecondType>()
        .unary::<_, TimestampMicrosecondType>(|time| buckets.floor(time));
    convert(&(std::sync::Arc::new(starts.with_data_type(times.data_type().clone())) as ArrayRef), of)
}

fn of_integers(call: &ScalarFunctionArgs) -> Result<ArrayRef> {
    let widths = values::<Int64Type>(call, 0)?;
    let numbers = values::<Int64Type>(call, 1)?;
    let offsets = (call.args.len() > 2).then(|| values::<Int64Type>(call, 2)).transpose()?;
    each_value::<Int64Type>(call, |row| {
        let width @ 1.. = i128::from(widths.value(row)) else {
            refuse!("the width of a bucket must be greater than zero")
        };
        let number = i128::from(numbers.value(row));
        let offset = offsets.as_ref().map_or(0, |offsets| i128::from(offsets.value(row)));
        match (number - (number - offset).rem_euclid(width)).try_into() {
            Ok(start) => Ok(start),
            Err(_) => refuse!("the bucket of {number} starts below the range of BIGINT"),
        }
    })
}
