//! `extract` and `date_part`.

use datafusion::arrow::array::{Array, ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, IntervalMonthDayNanoType};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;

use super::cast::as_type;
use super::scalar::{Scalar, argument, each_value, takes, texts};
use super::zones::in_micros;
use crate::error::refuse;
use crate::value::clock::{Clock, DAY, Day, HOUR, JULIAN_1970, MINUTE, SECOND};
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

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Part {
    Millennium,
    Century,
    Decade,
    Year,
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    Hour,
    Minute,
    Second,
    Milliseconds,
    Microseconds,
    Epoch,
    Julian,
    Offset,
    OffsetHours,
    OffsetMinutes,
}

impl Part {
    fn named(name: &str) -> Option<Self> {
        Some(match &*name.trim_matches('\'').to_ascii_lowercase() {
            "millennium" | "millennia" | "mil" | "mils" => Self::Millennium,
            "century" | "centuries" | "c" | "cent" => Self::Century,
            "decade" | "decades" | "dec" | "decs" => Self::Decade,
            "year" | "years" | "y" | "yr" | "yrs" => Self::Year,
            "isoyear" => Self::IsoYear,
            "quarter" | "qtr" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" => Self::Week,
            "day" | "days" | "d" => Self::Day,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "doy" => Self::DayOfYear,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Hour,
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Minute,
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Second,
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Milliseconds,
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Microseconds,
            "epoch" => Self::Epoch,
            "julian" => Self::Julian,
            "timezone" => Self::Offset,
            "timezone_hour" => Self::OffsetHours,
            "timezone_minute" => Self::OffsetMinutes,
            _ => return None,
        })
    }

    /// The constant part that a call of either function takes of its second argument.
    pub fn of_call(call: &datafusion::logical_expr::expr::ScalarFunction) -> Option<Self> {
        let [part, _] = &call.args[..] else { return None };
        Self::named(part.as_literal()?.try_as_str()??).filter(|_| [EXTRACT.name, DATE_PART.name].contains(&call.name()))
    }

    /// The digits that it has after the point, for a value of type `of`.
    fn scale(self, of: &DataType) -> u8 {
        match self {
            Self::Epoch | Self::Julian if *of == DataType::Date32 => 0,
            Self::Second | Self::Epoch => 6,
            Self::Milliseconds => 3,
            Self::Julian => 20,
            _ => 0,
        }
    }

    /// The units of a part of the time since midnight, or of an interval's microseconds.
    #[inline]
    fn of_clock(self, micros: i64) -> Option<i64> {
        match self {
            Self::Hour => Some(micros / HOUR),
            Self::Minute => Some(micros % HOUR / MINUTE),
            Self::Second | Self::Milliseconds | Self::Microseconds => Some(micros % MINUTE),
            _ => None,
        }
    }

    #[inline]
    fn of_day(self, day: Day) -> Option<i64> {
        // There is no year 0, and a century begins with a year 1.
        let skipping_zero = |year: i64| if year > 0 { year } else { year - 1 };
        let era = |years: i64| skipping_zero((day.year() - 1).div_euclid(years) + 1);
        Some(match self {
            Self::Millennium => era(1_000),
            Self::Century => era(100),
            Self::Decade => day.year().div_euclid(10),
            Self::Year => skipping_zero(day.year()),
            Self::IsoYear => skipping_zero(day.iso_year()),
            Self::Quarter => i64::from(day.near.month() + 2) / 3,
            Self::Month => day.near.month().into(),
            Self::Week => day.near.iso_week_date().week().into(),
            Self::Day => day.near.day().into(),
            Self::DayOfWeek => day.near.weekday().to_sunday_zero_offset().into(),
            Self::IsoDayOfWeek => day.near.weekday().to_monday_one_offset().into(),
            Self::DayOfYear => day.near.day_of_year().into(),
            _ => return None,
        })
    }

    #[inline]
    fn of_timestamp(self, micros: i64, clock: Option<&Clock>) -> Option<i128> {
        let offset = clock.map(|clock| clock.offset_at(micros));
        let reading = micros.saturating_add(offset.unwrap_or(0));
        let units = match self {
            Self::Epoch => micros,
            Self::Julian => {
                let since_first = i128::from(reading) + i128::from(JULIAN_1970 * DAY);
                return Some(
                    (since_first * 10i128.pow(self.scale(&READING).into()) + i128::from(DAY / 2)) / i128::from(DAY),
                );
            }
            Self::Offset => offset? / SECOND,
            Self::OffsetHours => offset? / HOUR,
            Self::OffsetMinutes => offset? % HOUR / MINUTE,
            _ => self.of_clock(reading.rem_euclid(DAY)).or_else(|| self.of_day(Day::of(reading)))?,
        };
        Some(units.into())
    }

    fn of_date(self, days: i64) -> Option<i64> {
        match self {
            Self::Epoch => Some(days * (DAY / SECOND)),
            Self::Julian => Some(days + JULIAN_1970),
            _ => self.of_day(Day::of(days.saturating_mul(DAY))).or(self.of_clock(0)),
        }
    }

    fn of_interval(self, interval: Interval) -> Option<i128> {
        let years = i64::from(interval.months / 12);
        let months = interval.months % 12;
        let units = match self {
            Self::Millennium => years / 1_000,
            Self::Century => years / 100,
            Self::Decade => years / 10,
            Self::Year => years,
            Self::Quarter => (months / 3 + 1).into(),
            Self::Month => months.into(),
            Self::Day => interval.days.into(),
            // Here a year has 365.25 days.
            Self::Epoch => {
                return Some(
                    i128::from(years) * i128::from(365 * DAY + 6 * HOUR) + Interval { months, ..interval }.length(),
                );
            }
            _ => self.of_clock(interval.micros)?,
        };
        Some(units.into())
    }
}

/// The type of a constant part.
pub(super) fn type_by_part(name: &str, types: &[DataType], constants: &[Option<&ScalarValue>]) -> Option<DataType> {
    let part = Part::named(constants.first().copied()??.try_as_str()??)?;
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
    let constant = constant.and_then(Part::named);
    let number = |row: usize| -> Result<Decimal> {
        let part = constant.or_else(|| Part::named(names.value(row)));
        let units = part.and_then(|part| match (counts.as_ref().map(|counts| counts.value(row)), of) {
            (None, _) => part.of_interval(intervals?.value(row).into()),
            (Some(days), DataType::Date32) => part.of_date(days).map(i128::from),
            (Some(micros), DataType::Time64(_)) if part == Part::Epoch => Some(micros.into()),
            (Some(micros), DataType::Time64(_)) => part.of_clock(micros).map(i128::from),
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
