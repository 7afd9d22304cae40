//! Wall clocks, by the engine's zone rules. Those that Arrow has are older.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringArray, TimestampMicrosecondArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ScalarFunctionArgs;
use furldb::calendar::{MAX_TIME, MIN_TIME};
use furldb::{ColumnType, arrow_type};
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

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
    Timestamp::from_microsecond(micros.clamp(MIN_TIME, MAX_TIME)).unwrap_or_default()
}

/// How far the clocks of `zone` are ahead of UTC at a time, in microseconds.
pub(super) fn offset_at(zone: &TimeZone, micros: i64) -> i64 {
    i64::from(zone.to_offset(instant(micros)).seconds()) * 1_000_000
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

/// The instant at which the clocks of a zone show a reading; the earlier one if they do so twice.
pub(crate) static FROM_WALL_CLOCK: Scalar = Scalar {
    name: "furl_from_wall_clock",
    usage: "furl_from_wall_clock(reading, zone)",
    coerce: |types| (types.len() == 2).then(|| vec![NAIVE, DataType::Utf8]),
    returns: |_| arrow_type(ColumnType::Timestamp),
    run: |call| {
        let (readings, zones) = (argument(&call, 0)?, argument(&call, 1)?);
        let zone = zone(zones.as_string::<i32>().iter().flatten().next().unwrap_or("UTC"))?;
        let times: TimestampMicrosecondArray = readings
            .as_primitive::<TimestampMicrosecondType>()
            .try_unary(|reading| {
                let reading = TimeZone::UTC.to_datetime(Timestamp::from_microsecond(reading)?);
                zone.to_timestamp(reading).map(Timestamp::as_microsecond)
            })
            .map_err(external)?;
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
