//! The lengths of buckets, and how they cut a clock that never changes its offset.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result};
use jiff::{SignedDuration, civil};
use serde::{Deserialize, Serialize};

use super::{CYCLE_DAYS, DAY};

/// The longest fixed span: 10,000 years.
const MAX_SPAN: Duration = Duration::from_micros((25 * CYCLE_DAYS * DAY) as u64);

/// The units in which a fixed span is written, with their nanoseconds.
const UNITS: [(&str, u128); 6] = [
    ("hour", 3_600_000_000_000),
    ("minute", 60_000_000_000),
    ("second", 1_000_000_000),
    ("millisecond", 1_000_000),
    ("microsecond", 1_000),
    ("nanosecond", 1),
];

/// The length of a time bucket. As text it is `hour`, `15 minutes`, `day` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Grain {
    /// A fixed span of whole microseconds, up to 10,000 years, counted from 1970-01-01 on the zone's clock.
    Every(Duration),
    /// A calendar day.
    Day,
    /// Seven days from a Monday.
    Week,
    /// A calendar month.
    Month,
    /// Three months from January, April, July or October.
    Quarter,
    /// A calendar year.
    Year,
}

impl Grain {
    /// One second.
    pub const SECOND: Self = Self::Every(Duration::from_secs(1));
    /// One minute.
    pub const MINUTE: Self = Self::Every(Duration::from_secs(60));
    /// One hour.
    pub const HOUR: Self = Self::Every(Duration::from_secs(3_600));

    pub(super) fn check(self) -> Result<Self> {
        match self {
            Self::Every(span) if span.is_zero() || span > MAX_SPAN || span.subsec_nanos() % 1_000 != 0 => {
                Err(Error::Invalid(format!(
                    "a time bucket cannot be {self}; use whole microseconds, from one to 10,000 years"
                )))
            }
            _ => Ok(self),
        }
    }

    #[inline]
    pub(super) fn cuts(self) -> Cuts {
        match self {
            Self::Every(span) => Cuts::Grid(Grid { origin: 0, step: span.as_micros() as i64 }),
            Self::Day => Cuts::Grid(Grid::DAYS),
            // 1970-01-05 was a Monday.
            Self::Week => Cuts::Grid(Grid { origin: 4 * DAY, step: 7 * DAY }),
            Self::Month => Cuts::Months(1),
            Self::Quarter => Cuts::Months(3),
            Self::Year => Cuts::Months(12),
        }
    }
}

impl fmt::Display for Grain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Every(span) => {
                let nanos = span.as_nanos();
                let (unit, size) = UNITS.into_iter().find(|(_, size)| nanos % size == 0).ok_or(fmt::Error)?;
                if nanos != size {
                    return write!(f, "{} {unit}s", nanos / size);
                }
                unit
            }
            Self::Day => "day",
            Self::Week => "week",
            Self::Month => "month",
            Self::Quarter => "quarter",
            Self::Year => "year",
        })
    }
}

impl FromStr for Grain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || {
            Error::Invalid(format!(
                "{text:?} is not a time grain; use second, minute, hour, day, week, month, quarter, year \
                 or a span such as \"15 minutes\""
            ))
        };
        let lower = text.trim().to_ascii_lowercase();
        let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).ok_or_else(unknown)?);
        let count: u64 = if digits.is_empty() { 1 } else { digits.parse().map_err(|_| unknown())? };
        let unit = unit.trim_start();
        match (count, unit.strip_suffix('s').unwrap_or(unit)) {
            (1, "day") => Self::Day,
            (1, "week") => Self::Week,
            (1, "month") => Self::Month,
            (1, "quarter") | (3, "month") => Self::Quarter,
            (1, "year") | (12, "month") => Self::Year,
            (_, "day") => Self::Every(Duration::from_secs(count.saturating_mul(86_400))),
            (_, unit) => {
                let (_, size) = UNITS.into_iter().find(|&(name, _)| name == unit).ok_or_else(unknown)?;
                Self::Every(Duration::from_nanos_u128((size * u128::from(count)).min(Duration::MAX.as_nanos())))
            }
        }
        .check()
    }
}

/// Where a grain cuts a clock's readings, which count microseconds from the reading 1970-01-01 00:00.
#[derive(Clone, Copy)]
pub(super) enum Cuts {
    Grid(Grid),
    /// At the start of every so many months from January.
    Months(i8),
}

impl Cuts {
    /// From the cut at or before a reading to the next.
    #[inline]
    pub(super) fn around(self, reading: i64) -> Range<i64> {
        match self {
            Self::Grid(grid) => grid.around(reading),
            Self::Months(months) => months_around(reading.div_euclid(DAY), months),
        }
    }

    pub(super) fn mean_micros(self) -> i64 {
        match self {
            Self::Grid(grid) => grid.step,
            Self::Months(months) => CYCLE_DAYS * DAY / 4_800 * i64::from(months),
        }
    }
}

fn months_around(day: i64, months: i8) -> Range<i64> {
    let date = super::EPOCH.date().saturating_add(SignedDuration::from_hours(24 * day.rem_euclid(CYCLE_DAYS)));
    let first_month = date.month() - (date.month() - 1) % months;
    let first = civil::date(date.year(), first_month, 1);
    let last = civil::date(date.year(), first_month + months - 1, 1).last_of_month();
    let midnight = |other: civil::Date| (day + i64::from(other.day_of_year() - date.day_of_year())) * DAY;
    midnight(first)..midnight(last) + DAY
}

/// Evenly spaced points.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub(super) origin: i64,
    pub(super) step: i64,
}

impl Grid {
    pub(super) const DAYS: Self = Self { origin: 0, step: DAY };

    #[inline]
    pub(super) fn around(self, point: i64) -> Range<i64> {
        let start = point - (point - self.origin).rem_euclid(self.step);
        start..start + self.step
    }

    /// The times at which a clock `offset` ahead of UTC reads these points.
    pub(super) fn in_utc(self, offset: i64) -> Self {
        Self { origin: self.origin - offset, ..self }
    }

    /// Whether every point of `other` is one of these.
    pub(super) fn includes(self, other: Self) -> bool {
        other.step % self.step == 0 && (other.origin - self.origin) % self.step == 0
    }
}
