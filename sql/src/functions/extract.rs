//! `extract` and `date_part`.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;
use furldb::Part;

use super::cast::as_type;
use super::scalar::{Scalar, argument, each_value, takes, texts};
use super::zones::in_micros;
use crate::error::refuse;
use crate::value::clock::{Clock, DAY, HOUR, JULIAN_1970, MINUTE, SECOND};
use crate::value::decimal::Decimal;
use crate::value::interval::Interval;
use crate::value::types::{INTERVAL, Kind, READING, TIME_OF_DAY, type_name, zone_of};

/// It gives a decimal.
pub(crate) static EXTRACT: Scalar = Scalar {
    name: "extract",
    usage: "extract(hour FROM time or interval)",
    coerce,
    returns: |_| DataType::Float64,
    run,
};

/// It gives a float for the parts that have a fraction.
pub(super) static DATE_PART: Scalar = Scalar {
    name: "date_part",
    usage: "date_part('hour', time or interval)",
    coerce,
    returns: |_| DataType::Float64,
    run,
};

fn coerce(types: &[DataType]) -> Option<Vec<DataType>> {
    let [part, of] = types else { return None };
    let of = match Kind::of(of) {
        Kind::Interval => INTERVAL,
        Kind::TimeOfDay => TIME_OF_DAY,
        Kind::Date => DataType::Date32,
        Kind::Timestamp if zone_of(of).is_none() => READING,
        _ => in_micros(of)?,
    };
    Some([takes(std::slice::from_ref(part), 1, &[DataType::Utf8])?, vec![of]].concat())
}

/// What can be extracted.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    /// One of those that the engine has too.
    Part(Part),
    Julian,
    Offset,
    OffsetHours,
    OffsetMinutes,
}

/// The constant part that a call of either function takes of its second argument.
pub(crate) fn part_of_call(call: &datafusion::logical_expr::expr::ScalarFunction) -> Option<Part> {
    let [name, _] = &call.args[..] else { return None };
    let Field::Part(part) = Field::named(name.as_literal()?.try_as_str()??)? else { return None };
    [EXTRACT.name, DATE_PART.name].contains(&call.name()).then_some(part)
}

impl Field {
    fn named(name: &str) -> Option<Self> {
        Some(match &*name.trim_matches('\'').to_ascii_lowercase() {
            "julian" => Self::Julian,
            "timezone" => Self::Offset,
            "timezone_hour" => Self::OffsetHours,
            "timezone_minute" => Self::OffsetMinutes,
            other => Self::Part(Part::named(other)?),
        })
    }

    /// The digits that it has after the point, for a value of type `of`.
    fn scale(self, of: &DataType) -> u8 {
        match self {
            Self::Part(Part::Epoch) | Self::Julian if *of == DataType::Date32 => 0,
            Self::Part(part) => part.scale(),
            Self::Julian => 20,
            _ => 0,
        }
    }

    fn of_time_of_day(self, micros: i64) -> Option<i64> {
        let Self::Part(part) = self else { return None };
        if part == Part::Epoch { Some(micros) } else { part.of_clock(micros) }
    }

    #[inline]
    fn of_timestamp(self, micros: i64, clock: Option<&Clock>) -> Option<i128> {
        let offset = clock.map(|clock| clock.offset_at(micros));
        let reading = micros.saturating_add(offset.unwrap_or(0));
        let units = match self {
            Self::Part(Part::Epoch) => micros,
            Self::Part(part) => part.of_reading(reading),
            Self::Julian => {
                let since_first = i128::from(reading) + i128::from(JULIAN_1970 * DAY);
                return Some(
                    (since_first * 10i128.pow(self.scale(&READING).into()) + i128::from(DAY / 2)) / i128::from(DAY),
                );
            }
            Self::Offset => offset? / SECOND,
            Self::OffsetHours => offset? / HOUR,
            Self::OffsetMinutes => offset? % HOUR / MINUTE,
        };
        Some(units.into())
    }

    fn of_date(self, days: i64) -> Option<i64> {
        match self {
            Self::Part(Part::Epoch) => Some(days * (DAY / SECOND)),
            Self::Part(part) => Some(part.of_reading(days.saturating_mul(DAY))),
            Self::Julian => Some(days + JULIAN_1970),
            _ => None,
        }
    }

    fn of_interval(self, interval: Interval) -> Option<i128> {
        let years = i64::from(interval.months / 12);
        let months = interval.months % 12;
        let Self::Part(part) = self else { return None };
        let units = match part {
            Part::Millennium => years / 1_000,
            Part::Century => years / 100,
            Part::Decade => years / 10,
            Part::Year => years,
            Part::Quarter => (months / 3 + 1).into(),
            Part::Month => months.into(),
            Part::Day => interval.days.into(),
            // Here a year has 365.25 days.
            Part::Epoch => {
                return Some(
                    i128::from(years) * i128::from(365 * DAY + 6 * HOUR) + Interval { months, ..interval }.length(),
                );
            }
            _ => part.of_clock(interval.micros)?,
        };
        Some(units.into())
    }
}

/// The type of a constant part.
pub(super) fn type_by_part(name: &str, types: &[DataType], constants: &[Option<&ScalarValue>]) -> Option<DataType> {
    let part = Field::named(constants.first().copied()??.try_as_str()??)?;
    match part.scale(&types[1]) {
        0 => Some(DataType::Decimal128(18, 0)),
        scale => (name == EXTRACT.name).then_some(DataType::Decimal128(scale + 16, scale as i8)),
    }
}

fn run(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    let names = texts(&call, 0)?;
    let values = argument(&call, 1)?;
    let of = values.data_type();
    let intervals = values.as_primitive_opt::<IntervalMonthDayNanoType>();
    let counts = if intervals.is_some() { None } else { Some(as_type::<Int64Type>(&values, &DataType::Int64)?) };
    let clock = zone_of(of).map(|zone| Clock::of(Some(zone))).transpose()?;
    let constant = if let ColumnarValue::Scalar(name) = &call.args[0] { name.try_as_str().flatten() } else { None };
    let constant = constant.and_then(Field::named);
    let number = |row: usize| -> Result<Decimal> {
        let part = constant.or_else(|| Field::named(names.value(row)));
        let units = part.and_then(|part| match (counts.as_ref().map(|counts| counts.value(row)), of) {
            (None, _) => part.of_interval(intervals?.value(row).into()),
            (Some(days), DataType::Date32) => part.of_date(days).map(i128::from),
            (Some(micros), DataType::Time64(_)) => part.of_time_of_day(micros).map(i128::from),
            (Some(micros), _) => part.of_timestamp(micros, clock.as_ref()),
        });
        match part.zip(units) {
            Some((part, units)) => Ok(Decimal { units, scale: part.scale(of) }),
            None => refuse!("a value of type {} has no part {:?}", type_name(of), names.value(row).to_lowercase()),
        }
    };
    match call.return_type() {
        DataType::Float64 => each_value::<Float64Type>(&call, |row| Ok(number(row)?.to_float())),
        _ => each_value::<Decimal128Type>(&call, |row| Ok(number(row)?.units)),
    }
}
