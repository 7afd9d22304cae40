//! `date_trunc` and `date_bin`, on the engine's calendar.

use std::time::Duration;

use datafusion::arrow::datatypes::{DataType, IntervalMonthDayNano, IntervalUnit};
use datafusion::scalar::ScalarValue;
use furldb::calendar::Buckets;
use furldb::{ColumnType, Grain, Value, arrow_type};

use crate::translate::value_of;

const DAY_MICROS: i64 = 86_400_000_000;
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);

pub(crate) fn is_utc(zone: &str) -> bool {
    matches!(zone, "+00:00" | "UTC")
}

fn interval(stride: &ScalarValue) -> Option<IntervalMonthDayNano> {
    if let Ok(ScalarValue::IntervalMonthDayNano(stride)) = stride.cast_to(&INTERVAL) { stride } else { None }
}

/// The microseconds of an interval that has a fixed length of some.
fn fixed_micros(stride: IntervalMonthDayNano) -> Option<i64> {
    let micros = i64::from(stride.days).checked_mul(DAY_MICROS)?.checked_add(stride.nanoseconds / 1_000)?;
    (stride.months == 0 && stride.nanoseconds % 1_000 == 0 && micros > 0).then_some(micros)
}

/// The microseconds of the origin of `date_bin`, which is 1970-01-01 unless it is given.
fn origin_micros(origin: Option<&ScalarValue>) -> Option<i64> {
    let Some(origin) = origin else { return Some(0) };
    match value_of(&origin.cast_to(&arrow_type(ColumnType::Timestamp)).ok()?)? {
        Value::Timestamp(micros) if !origin.data_type().is_numeric() => Some(micros),
        _ => None,
    }
}

/// The grain whose UTC buckets are the bins of `date_bin`, if there is one.
pub(crate) fn bin_grain(stride: &ScalarValue, origin: Option<&ScalarValue>) -> Option<Grain> {
    let (stride, origin) = (interval(stride)?, origin_micros(origin)?);
    let grains = match (fixed_micros(stride), (stride.months, stride.days, stride.nanoseconds)) {
        (Some(DAY_MICROS), _) => vec![Grain::Day],
        (Some(micros), _) => {
            let week = (micros == 7 * DAY_MICROS).then_some(Grain::Week);
            week.into_iter().chain([Grain::Every(Duration::from_micros(micros as u64))]).collect()
        }
        (_, (1, 0, 0)) => vec![Grain::Month],
        (_, (3, 0, 0)) => vec![Grain::Quarter],
        (_, (12, 0, 0)) => vec![Grain::Year],
        _ => return None,
    };
    grains.into_iter().find(|&grain| Buckets::new(grain, None).is_ok_and(|buckets| buckets.floor(origin) == origin))
}
