//! `timezone`, and the zones in the types of times.

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, TimeUnit, TimestampMicrosecondType};
use datafusion::error::Result;
use datafusion::logical_expr::ScalarFunctionArgs;
use furldb::ColumnType;
use furldb::plumbing::arrow_type;

use super::scalar::{Scalar, each_value, takes, texts, values};
use crate::value::clock::Clock;
use crate::value::types::{READING, zone_of};

/// `time AT TIME ZONE zone`, for a zone that may differ from row to row: the reading of its clock at an instant, or the
/// instant of a reading.
pub(crate) static TIMEZONE: Scalar = Scalar {
    name: "timezone",
    usage: "timezone('Zone/Name', time)",
    coerce: |types| {
        let [zone, time] = types else { return None };
        let time = if matches!(time, DataType::Timestamp(_, None)) { READING } else { in_micros(time)? };
        Some([takes(std::slice::from_ref(zone), 1, &[DataType::Utf8])?, vec![time]].concat())
    },
    returns: |types| if zone_of(&types[1]).is_some() { READING } else { arrow_type(ColumnType::Timestamp) },
    run: timezone,
};

fn timezone(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let zones = texts(&call, 0)?;
    let times = values::<TimestampMicrosecondType>(&call, 1)?;
    let mut clocks = std::collections::HashMap::new();
    each_value::<TimestampMicrosecondType>(&call, |row| {
        let zone = zones.value(row);
        if !clocks.contains_key(zone) {
            clocks.insert(zone, Clock::of(Some(&crate::zone::named(zone)?))?);
        }
        let (clock, time) = (&clocks[zone], times.value(row));
        Ok(if times.timezone().is_some() { clock.reading_at(time) } else { clock.instant_of(time) })
    })
}

/// The type that a time is cast to: microseconds, in the zone that it is shown in.
pub(super) fn in_micros(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match data_type {
        Dictionary(_, values) => in_micros(values),
        Timestamp(_, zone @ Some(_)) => Some(Timestamp(TimeUnit::Microsecond, zone.clone())),
        Timestamp(..) | Date32 | Date64 | Null | Utf8 | LargeUtf8 | Utf8View => Some(arrow_type(ColumnType::Timestamp)),
        _ => None,
    }
}
