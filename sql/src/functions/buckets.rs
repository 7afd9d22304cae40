//! `date_trunc` and `date_bin`, on the engine's calendar.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray, new_null_array};
use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, TimeUnit, TimestampMicrosecondType};
use datafusion::error::Result;
use datafusion::functions::datetime;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF};
use datafusion::scalar::ScalarValue;
use furldb::plumbing::arrow_type;
use furldb::plumbing::calendar::Buckets;
use furldb::{ColumnType, Grain, Value};

use super::convert_value;
use super::scalar::{Scalar, argument};
use super::zones::in_micros;
use crate::error::{from_engine, refuse};
use crate::translate::value_of;
use crate::value::clock::{Clock, DAY, Day, is_offset};
use crate::value::interval::Interval;
use crate::value::types::{INTERVAL, READING};

pub(crate) static DATE_TRUNC: Scalar = Scalar {
    name: "date_trunc",
    usage: "date_trunc('day', time) or date_trunc('day', time, 'Zone/Name')",
    coerce: |types| match types {
        [unit, time] if is_text(unit) && is_time_of_day(time) => Some(vec![DataType::Utf8, time.clone()]),
        [unit, DataType::Timestamp(_, None)] if is_text(unit) => Some(vec![DataType::Utf8, READING]),
        [unit, time] if is_text(unit) => Some(vec![DataType::Utf8, in_micros(time)?]),
        [unit, time, zone] if is_text(unit) && is_text(zone) => {
            Some(vec![DataType::Utf8, in_micros(time)?, DataType::Utf8])
        }
        _ => None,
    },
    returns: |types| types[1].clone(),
    run: date_trunc,
};

pub(crate) static DATE_BIN: Scalar = Scalar {
    name: "date_bin",
    usage: "date_bin(INTERVAL '15 minutes', time) or date_bin(INTERVAL '15 minutes', time, origin)",
    coerce: |types| {
        let ([_, time] | [_, time, _]) = types else { return None };
        let has_instant = types.iter().any(|of| matches!(of, DataType::Timestamp(_, Some(_))));
        let time = match time {
            DataType::Timestamp(_, None) if !has_instant => READING,
            _ if is_time_of_day(time) => time.clone(),
            _ => in_micros(time)?,
        };
        Some([INTERVAL, time.clone(), time][..types.len()].into())
    },
    returns: |types| types[1].clone(),
    run: date_bin,
};

fn is_text(data_type: &DataType) -> bool {
    data_type.is_string() || data_type.is_null()
}

fn is_time_of_day(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Time32(_) | DataType::Time64(_))
}

/// Leaves to DataFusion's own function what involves no zone's rules and no bucket of the engine.
fn builtin(function: &ScalarUDF, call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let rows = call.number_rows;
    function.invoke_with_args(call)?.into_array(rows)
}

fn date_trunc(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let times = argument(&call, 1)?;
    let Some(times) = times.as_primitive_opt::<TimestampMicrosecondType>() else {
        return builtin(&datetime::date_trunc(), call);
    };
    let own_zone = ColumnarValue::Scalar(times.timezone().unwrap_or("UTC").into());
    let settings =
        ColumnarValue::values_to_arrays(&[call.args[0].clone(), call.args.get(2).unwrap_or(&own_zone).clone()])?;
    let settings: Vec<_> = settings[0].as_string::<i32>().iter().zip(settings[1].as_string::<i32>()).collect();
    // Constant settings come as one, which stands for every row.
    let rows_each = times.len() / settings.len().max(1);
    let (mut floors, mut known) = (times.values().to_vec(), Vec::new());
    for run in settings.chunk_by(PartialEq::eq) {
        let rows = known.len()..known.len() + run.len() * rows_each;
        known.resize(rows.end, run[0].0.and(run[0].1).is_some());
        if let (Some(unit), Some(zone)) = run[0] {
            if call.args.len() > 2 && is_offset(zone) {
                crate::zone::named(zone)?;
            }
            truncate(&mut floors[rows], unit, zone)?;
        }
    }
    let nulls = datafusion::arrow::buffer::NullBuffer::union(times.nulls(), Some(&known.into()));
    Ok(Arc::new(TimestampMicrosecondArray::new(floors.into(), nulls).with_data_type(times.data_type().clone())))
}

fn truncate(times: &mut [i64], unit: &str, zone_name: &str) -> Result<()> {
    // The years of the unit, and the first year of one.
    let (grain, era) = match &*unit.to_ascii_lowercase() {
        "decade" => (Grain::Year, Some((10, 0))),
        "century" => (Grain::Year, Some((100, 1))),
        "millennium" => (Grain::Year, Some((1_000, 1))),
        _ => (unit.parse().map_err(from_engine)?, None),
    };
    let clock = Clock::of(Some(zone_name))?;
    let (shift, named) = if is_offset(zone_name) { (clock.offset_at(0), None) } else { (0, Some(zone_name)) };
    let buckets = Buckets::new(grain, named).map_err(from_engine)?;
    for time in &mut *times {
        if let Some((years, first)) = era {
            let years_back = (Day::of(clock.reading_at(*time)).year() - first).rem_euclid(years);
            let midyear = buckets.floor(time.saturating_add(shift)).saturating_add(180 * DAY);
            *time = midyear.saturating_sub(years_back * buckets.typical_micros());
        }
        *time = time.saturating_add(shift);
    }
    buckets.floor_all(times);
    times.iter_mut().for_each(|time| *time = time.saturating_sub(shift));
    Ok(())
}

fn date_bin(mut call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let times = argument(&call, 1)?;
    let Some(times) = times.as_primitive_opt::<TimestampMicrosecondType>() else {
        return builtin(&datetime::date_bin(), call);
    };
    let constant = |at: usize| match call.args.get(at) {
        Some(ColumnarValue::Array(_)) => refuse!("the interval and origin of date_bin must be constants"),
        Some(ColumnarValue::Scalar(value)) => Result::<_>::Ok(Some(value.clone())),
        None => Ok(None),
    };
    let (stride, origin) = (constant(0)?.unwrap_or(ScalarValue::Null), constant(2)?);
    let (Some(length), Some(start)) = (interval(&stride), origin_micros(origin.as_ref())) else {
        return Ok(new_null_array(times.data_type(), times.len()));
    };
    if Interval::from(length).length() <= 0 && length.nanoseconds % 1_000 == 0 {
        refuse!("the interval of date_bin must be greater than zero");
    }
    let floors: TimestampMicrosecondArray = match (bin_grain(&stride, origin.as_ref()), fixed_micros(length)) {
        (Some(grain), _) => {
            let buckets = Buckets::new(grain, None).map_err(from_engine)?;
            times.unary(|time| buckets.floor(time))
        }
        (_, Some(step)) => times.unary(|time| time.saturating_sub(time.saturating_sub(start).rem_euclid(step))),
        _ => {
            if let Some(origin) = call.args.get_mut(2) {
                *origin = origin.cast_to(&DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())), None)?;
            }
            return builtin(&datetime::date_bin(), call);
        }
    };
    Ok(Arc::new(floors.with_data_type(times.data_type().clone())))
}

fn interval(stride: &ScalarValue) -> Option<IntervalMonthDayNano> {
    if let Ok(ScalarValue::IntervalMonthDayNano(stride)) = convert_value(stride, &INTERVAL) { stride } else { None }
}

/// The microseconds of an interval that has a fixed length of some.
fn fixed_micros(stride: IntervalMonthDayNano) -> Option<i64> {
    let micros = i64::from(stride.days).checked_mul(DAY)?.checked_add(stride.nanoseconds / 1_000)?;
    (stride.months == 0 && stride.nanoseconds % 1_000 == 0 && micros > 0).then_some(micros)
}

/// The microseconds of the origin of `date_bin`, which is 1970-01-01 unless it is given.
fn origin_micros(origin: Option<&ScalarValue>) -> Option<i64> {
    let Some(origin) = origin else { return Some(0) };
    match value_of(&convert_value(origin, &arrow_type(ColumnType::Timestamp)).ok()?)? {
        Value::Timestamp(micros) if !origin.data_type().is_numeric() => Some(micros),
        _ => None,
    }
}

/// The grain whose UTC buckets are the bins of `date_bin`, if there is one.
pub(crate) fn bin_grain(stride: &ScalarValue, origin: Option<&ScalarValue>) -> Option<Grain> {
    let (stride, origin) = (interval(stride)?, origin_micros(origin)?);
    let grains = match (fixed_micros(stride), (stride.months, stride.days, stride.nanoseconds)) {
        (Some(DAY), _) => vec![Grain::Day],
        (Some(micros), _) => {
            let week = (micros == 7 * DAY).then_some(Grain::Week);
            week.into_iter().chain([Grain::Every(Duration::from_micros(micros as u64))]).collect()
        }
        (_, (1, 0, 0)) => vec![Grain::Month],
        (_, (3, 0, 0)) => vec![Grain::Quarter],
        (_, (12, 0, 0)) => vec![Grain::Year],
        _ => return None,
    };
    grains.into_iter().find(|&grain| Buckets::new(grain, None).is_ok_and(|buckets| buckets.floor(origin) == origin))
}
