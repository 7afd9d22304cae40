//! Wall clocks, by the engine's zone rules. Those that Arrow has are older.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::compute::kernels::numeric::add;
use datafusion::arrow::datatypes::{
    DataType, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit, TimestampMicrosecondType,
};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ScalarFunctionArgs;
use furldb::calendar::EPOCH;
use furldb::{ColumnType, arrow_type};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::scalar::{Scalar, argument};
use crate::error::from_engine;

const NAIVE: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

pub(crate) fn is_utc(zone: &str) -> bool {
    matches!(zone, "+00:00" | "UTC")
}

/// Whether a zone is written as an offset, such as `+05:30`.
pub(super) fn is_offset(zone: &str) -> bool {
    zone.starts_with(['+', '-'])
}

pub(super) fn zone(name: &str) -> Result<TimeZone> {
    if is_offset(name) {
        DateTimeParser::new().parse_time_zone(name).map_err(external)
    } else {
        furldb::calendar::zone(name).map_err(from_engine)
    }
}

fn external(error: jiff::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

pub(super) fn instant(micros: i64) -> Timestamp {
    Timestamp::from_microsecond(micros).unwrap_or(if micros < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// How far the clocks of `zone` are ahead of UTC at a time, in microseconds.
pub(super) fn offset_at(zone: &TimeZone, micros: i64) -> i64 {
    i64::from(zone.to_offset(instant(micros)).seconds()) * 1_000_000
}

/// The longest grain such that, between two times, no bucket in UTC has a change of the zone's offset or of its hour.
pub(crate) fn steady_grain(name: &str, (first, last): (furldb::Timestamp, furldb::Timestamp)) -> Option<&'static str> {
    /// Five centuries of summer time.
    const MOST_CHANGES: usize = 1_000;
    let (zone, first, last) = (zone(name).ok()?, instant(first.micros()), instant(last.micros()));
    let changes = zone.following(first).take_while(|change| change.timestamp() <= last).take(MOST_CHANGES);
    let seconds = changes.flat_map(|change| [change.timestamp().as_second(), change.offset().seconds().into()]);
    let seconds: Vec<i64> = seconds.chain([zone.to_offset(first).seconds().into()]).collect();
    let fits = |length: i64| seconds.len() < 2 * MOST_CHANGES && seconds.iter().all(|second| second % length == 0);
    [("hour", 3_600), ("15 minutes", 900), ("minute", 60)].into_iter().find(|grain| fits(grain.1)).map(|grain| grain.0)
}

/// The type that a time is cast to: microseconds, in the zone that it is shown in.
pub(super) fn in_micros(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match data_type {
        Timestamp(_, zone @ Some(_)) => Some(Timestamp(TimeUnit::Microsecond, zone.clone())),
        Timestamp(..) | Date32 | Date64 | Null | Utf8 | LargeUtf8 | Utf8View => Some(arrow_type(ColumnType::Timestamp)),
        _ => None,
    }
}

/// The times of a call's first argument, and the zone of their type.
fn zoned(call: &ScalarFunctionArgs) -> Result<(TimestampMicrosecondArray, TimeZone)> {
    let times = argument(call, 0)?.as_primitive::<TimestampMicrosecondType>().clone();
    let zone = zone(times.timezone().unwrap_or("UTC"))?;
    Ok((times, zone))
}

fn wall_clock(times: &TimestampMicrosecondArray, zone: &TimeZone) -> TimestampMicrosecondArray {
    times.unary(|time| time.saturating_add(offset_at(zone, time)))
}

/// The instant at which the clocks of `zone` show a reading. If they do so twice, or skip it, the earlier offset counts.
fn when_it_shows(zone: &TimeZone, reading: i64) -> Result<i64> {
    let clock = EPOCH.checked_add(SignedDuration::from_micros(reading)).map_err(external)?;
    let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { before: offset, .. }) =
        zone.to_ambiguous_timestamp(clock).offset();
    Ok(reading - i64::from(offset.seconds()) * 1_000_000)
}

fn one_time(types: &[DataType]) -> Option<Vec<DataType>> {
    if let [time] = types { Some(vec![in_micros(time)?]) } else { None }
}

/// What the clocks of a time's zone show.
pub(crate) static WALL_CLOCK: Scalar = Scalar {
    name: "furl_wall_clock",
    usage: "furl_wall_clock(time)",
    coerce: one_time,
    returns: |_| NAIVE,
    run: |call| zoned(&call).map(|(times, zone)| Arc::new(wall_clock(&times, &zone)) as ArrayRef),
};

/// The instant at which the clocks of a zone [show](when_it_shows) a reading.
pub(crate) static FROM_WALL_CLOCK: Scalar = Scalar {
    name: "furl_from_wall_clock",
    usage: "furl_from_wall_clock(reading, zone)",
    coerce: |types| (types.len() == 2).then(|| vec![NAIVE, DataType::Utf8]),
    returns: |_| arrow_type(ColumnType::Timestamp),
    run: |call| {
        let (readings, zones) = (argument(&call, 0)?, argument(&call, 1)?);
        let zone = zone(zones.as_string::<i32>().iter().flatten().next().unwrap_or("UTC"))?;
        let times: TimestampMicrosecondArray =
            readings.as_primitive::<TimestampMicrosecondType>().try_unary(|reading| when_it_shows(&zone, reading))?;
        Ok(Arc::new(times.with_data_type(call.return_type().clone())))
    },
};

/// A time as ISO 8601 text, with the offset of its zone.
pub(crate) static ZONED_TEXT: Scalar = Scalar {
    name: "furl_zoned_text",
    usage: "furl_zoned_text(time)",
    coerce: one_time,
    returns: |_| DataType::Utf8,
    run: |call| {
        let (times, zone) = zoned(&call)?;
        let readings = cast(&wall_clock(&times, &zone), &DataType::Utf8)?;
        let texts = times.iter().zip(readings.as_string::<i32>()).map(|(time, reading)| {
            let minutes = offset_at(&zone, time?) / 60_000_000;
            let sign = if minutes < 0 { '-' } else { '+' };
            Some(format!("{}{sign}{:02}:{:02}", reading?, minutes.abs() / 60, minutes.abs() % 60))
        });
        Ok(Arc::new(texts.collect::<StringArray>()))
    },
};

/// A time plus an interval. As in PostgreSQL, months and days move the wall clock, and the rest moves the instant.
pub(crate) static ZONED_SUM: Scalar = Scalar {
    name: "furl_zoned_sum",
    usage: "furl_zoned_sum(time, interval)",
    coerce: |types| Some(vec![in_micros(types.first()?)?, DataType::Interval(IntervalUnit::MonthDayNano)]),
    returns: |types| types[0].clone(),
    run: |call| {
        let ((times, zone), intervals) = (zoned(&call)?, argument(&call, 1)?);
        let intervals = intervals.as_primitive::<IntervalMonthDayNanoType>();
        let dates =
            intervals.unary::<_, IntervalMonthDayNanoType>(|all| IntervalMonthDayNano { nanoseconds: 0, ..all });
        let readings = add(&wall_clock(&times, &zone), &dates)?;
        let readings = readings.as_primitive::<TimestampMicrosecondType>();
        let sum = |(row, reading): (usize, Option<i64>)| {
            let (Some(reading), interval) = (reading, intervals.value(row)) else { return Ok(None) };
            let is_same_day = (interval.months, interval.days) == (0, 0);
            let time = if is_same_day { times.value(row) } else { when_it_shows(&zone, reading)? };
            Ok(Some(time.saturating_add(interval.nanoseconds.div_euclid(1_000))))
        };
        let sums = readings.iter().enumerate().map(sum).collect::<Result<TimestampMicrosecondArray>>()?;
        Ok(Arc::new(sums.with_data_type(call.return_type().clone())))
    },
};

/// A format of `to_char`, with what it would print of a time's zone and instant filled in.
pub(crate) static ZONED_FORMAT: Scalar = Scalar {
    name: "furl_zoned_format",
    usage: "furl_zoned_format(time, format)",
    coerce: |types| Some(vec![in_micros(types.first()?)?, DataType::Utf8]),
    returns: |_| DataType::Utf8,
    run: |call| {
        let ((times, zone), formats) = (zoned(&call)?, argument(&call, 1)?);
        let fill = |(time, format): (Option<i64>, Option<&str>)| {
            let (seconds, time) = (time?.div_euclid(1_000_000), instant(time?).to_zoned_datetime(zone.clone()));
            let fill = |piece: &str| {
                let piece = piece.replace("%+", "%Y-%m-%dT%H:%M:%S%.f%:z").replace("%s", &seconds.to_string());
                let specifiers = ["%z", "%:z", "%::z", "%:::z", "%Z"].into_iter();
                specifiers
                    .fold(piece, |piece, specifier| piece.replace(specifier, &time.strftime(specifier).to_string()))
            };
            Some(format?.split("%%").map(fill).collect::<Vec<_>>().join("%%"))
        };
        Ok(Arc::new(times.iter().zip(formats.as_string::<i32>()).map(fill).collect::<StringArray>()))
    },
};
