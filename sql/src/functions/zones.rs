//! What plans need to know of zones.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use furldb::{ColumnType, arrow_type};
use jiff::Timestamp;

use crate::value::clock::Clock;

/// The longest grain such that, between two times, no bucket in UTC has a change of the zone's offset or of its hour.
pub(crate) fn steady_grain(name: &str, (first, last): (furldb::Timestamp, furldb::Timestamp)) -> Option<&'static str> {
    /// Five centuries of summer time.
    const MOST_CHANGES: usize = 1_000;
    let zone = Clock::of(Some(name)).ok()?.rules;
    let first = Timestamp::from_microsecond(first.micros()).ok()?;
    let last = Timestamp::from_microsecond(last.micros()).unwrap_or(Timestamp::MAX);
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
        Dictionary(_, values) => in_micros(values),
        Timestamp(_, zone @ Some(_)) => Some(Timestamp(TimeUnit::Microsecond, zone.clone())),
        Timestamp(..) | Date32 | Date64 | Null | Utf8 | LargeUtf8 | Utf8View => Some(arrow_type(ColumnType::Timestamp)),
        _ => None,
    }
}
