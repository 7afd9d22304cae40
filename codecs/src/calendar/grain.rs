//! The lengths of buckets, and how they cut a clock that never changes its offset.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use crate::{Error, Result};
use jiff::{SignedDuration, civil};
use serde::{Deserialize, Serialize};

use super::{CYCLE_DAYS, DAY, EPOCH};

/// The longest fixed span: 10,000 years.
const MAX_SPAN: Duration = Duration::from_micros((25 * CYCLE_DAYS * DAY) as u64);

const CYCLE_MONTHS: i64 = 4_800;
const MAX_MONTHS: u32 = 25 * CYCLE_MONTHS as u32;
const JANUARY_2000: i64 = 360;
const WEEK: i64 = 7 * DAY;
/// 1970-01-05.
const FIRST_MONDAY: i64 = 4 * DAY;
/// What stands between a length and its offset, as text.
const OFFSET: &str = " offset ";

/// The units in which a fixed span is written, with their nanoseconds.
const UNITS: [(&str, u128); 6] = [
    ("hour", 3_600_000_000_000),
    ("minute", 60_000_000_000),
    ("second", 1_000_000_000),
    ("millisecond", 1_000_000),
    ("microsecond", 1_000),
    ("nanosecond", 1),
];

/// The length of a time bucket. As text it is `hour`, `15 minutes`, `day offset 6 hours` and so on.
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
    /// A fixed span that is not counted from 1970-01-01. See [`Self::starting_at`] and [`Self::shifted_by`].
    Shifted {
        /// The length.
        span: Duration,
        /// How long after 1970-01-01 the first bucket starts. It is less than the span.
        offset: Duration,
    },
    /// Any other number of months, or months that start elsewhere. See [`Self::months`].
    Months {
        /// The length.
        count: u32,
        /// How many months after January 1970 the first bucket starts. It is less than the count.
        first: u32,
        /// The microseconds from the start of a month to that of a bucket.
        offset: i64,
    },
}

impl Grain {
    /// One second.
    pub const SECOND: Self = Self::Every(Duration::from_secs(1));
    /// One minute.
    pub const MINUTE: Self = Self::Every(Duration::from_secs(60));
    /// One hour.
    pub const HOUR: Self = Self::Every(Duration::from_secs(3_600));

    /// So many calendar months, counted from January 2000.
    pub fn months(count: u32) -> Self {
        Self::of(Cuts::Months(MonthCuts { count: count.into(), first: JANUARY_2000, offset: 0 }))
    }

    /// The same length, with a bucket that starts when the zone's clock is this many microseconds past 1970-01-01.
    /// Buckets of months go only by the month of that, and start on its first day.
    pub fn starting_at(self, reading: i64) -> Self {
        match self.check().map(Self::cuts) {
            Ok(Cuts::Grid(grid)) => Self::of(Cuts::Grid(Grid { origin: reading, ..grid })),
            Ok(Cuts::Months(months)) => {
                Self::of(Cuts::Months(MonthCuts { first: month_of(reading), offset: 0, ..months }))
            }
            Err(_) => self,
        }
    }

    /// The same buckets, each starting this many microseconds later.
    pub fn shifted_by(self, micros: i64) -> Self {
        match self.check().map(Self::cuts) {
            Ok(Cuts::Grid(grid)) => Self::of(Cuts::Grid(Grid { origin: grid.origin + micros % grid.step, ..grid })),
            Ok(Cuts::Months(months)) => {
                Self::of(Cuts::Months(MonthCuts { offset: months.offset.saturating_add(micros), ..months }))
            }
            Err(_) => self,
        }
    }

    /// The plainest grain that has these cuts.
    fn of(cuts: Cuts) -> Self {
        let duration = |micros: i64| Duration::from_micros(micros as u64);
        match cuts {
            Cuts::Grid(Grid { origin, step }) => match (step, origin.rem_euclid(step)) {
                (DAY, 0) => Self::Day,
                (WEEK, FIRST_MONDAY) => Self::Week,
                (_, 0) => Self::Every(duration(step)),
                (_, offset) => Self::Shifted { span: duration(step), offset: duration(offset) },
            },
            Cuts::Months(MonthCuts { count, first, offset }) => match (count, first.rem_euclid(count.max(1)), offset) {
                (1, 0, 0) => Self::Month,
                (3, 0, 0) => Self::Quarter,
                (12, 0, 0) => Self::Year,
                (_, first, _) => Self::Months { count: count as u32, first: first as u32, offset },
            },
        }
    }

    pub(super) fn check(self) -> Result<Self> {
        let is_whole = |span: Duration| span <= MAX_SPAN && span.subsec_nanos().is_multiple_of(1_000);
        let is_sound = match self {
            Self::Every(span) => !span.is_zero() && is_whole(span),
            Self::Shifted { span, offset } => offset < span && is_whole(span) && is_whole(offset),
            Self::Months { count, first, offset } => {
                first < count && count <= MAX_MONTHS && is_whole(Duration::from_micros(offset.unsigned_abs()))
            }
            _ => true,
        };
        if !is_sound {
            let limits = "use whole microseconds, from one to 10,000 years";
            return Err(Error::Invalid(format!("a time bucket cannot be {self}; {limits}")));
        }
        Ok(self)
    }

    #[inline]
    pub(super) fn cuts(self) -> Cuts {
        let from_january = |count| Cuts::Months(MonthCuts { count, first: 0, offset: 0 });
        match self {
            Self::Every(span) => Cuts::Grid(Grid { origin: 0, step: span.as_micros() as i64 }),
            Self::Shifted { span, offset } => {
                Cuts::Grid(Grid { origin: offset.as_micros() as i64, step: span.as_micros() as i64 })
            }
            Self::Day => Cuts::Grid(Grid::DAYS),
            Self::Week => Cuts::Grid(Grid { origin: FIRST_MONDAY, step: WEEK }),
            Self::Month => from_january(1),
            Self::Quarter => from_january(3),
            Self::Year => from_january(12),
            Self::Months { count, first, offset } => {
                Cuts::Months(MonthCuts { count: count.into(), first: first.into(), offset })
            }
        }
    }
}

fn write_span(f: &mut fmt::Formatter<'_>, span: Duration) -> fmt::Result {
    let nanos = span.as_nanos();
    let (unit, size) = UNITS.into_iter().find(|(_, size)| nanos.is_multiple_of(*size)).ok_or(fmt::Error)?;
    if nanos == size { f.write_str(unit) } else { write!(f, "{} {unit}s", nanos / size) }
}

impl fmt::Display for Grain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Every(span) => write_span(f, span),
            Self::Shifted { span, offset } => {
                write_span(f, span)?;
                f.write_str(OFFSET)?;
                write_span(f, offset)
            }
            Self::Day => f.write_str("day"),
            Self::Week => f.write_str("week"),
            Self::Month => f.write_str("month"),
            Self::Quarter => f.write_str("quarter"),
            Self::Year => f.write_str("year"),
            Self::Months { count, first, offset } => {
                write!(f, "{count} months")?;
                let later = (i64::from(first) - JANUARY_2000).rem_euclid(count.max(1).into());
                if later > 0 {
                    write!(f, "{OFFSET}{later} months")?;
                }
                if offset != 0 {
                    write!(f, "{OFFSET}{}", if offset < 0 { "-" } else { "" })?;
                    write_span(f, Duration::from_micros(offset.unsigned_abs()))?;
                }
                Ok(())
            }
        }
    }
}

/// A length such as `hour` or `15 minutes`, in lower case.
fn parse_length(text: &str) -> Option<Grain> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let count: u64 = if digits.is_empty() { 1 } else { digits.parse().ok()? };
    let unit = unit.trim_start();
    Some(match (count, unit.strip_suffix('s').unwrap_or(unit)) {
        (1, "day") => Grain::Day,
        (1, "week") => Grain::Week,
        (1, "quarter") => Grain::Quarter,
        (1, "year") => Grain::Year,
        (_, "month") => Grain::months(count.try_into().ok()?),
        (_, "day") => Grain::Every(Duration::from_secs(count.saturating_mul(86_400))),
        (_, unit) => {
            let (_, size) = UNITS.into_iter().find(|&(name, _)| name == unit)?;
            Grain::Every(Duration::from_nanos_u128((size * u128::from(count)).min(Duration::MAX.as_nanos())))
        }
    })
}

/// `grain`, later by the length that `text` has, or with a minus sign earlier.
fn parse_offset(grain: Grain, text: &str) -> Option<Grain> {
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match (grain.check().ok()?.cuts(), parse_length(text.strip_prefix('-').unwrap_or(text))?.check().ok()?.cuts()) {
        (_, Cuts::Grid(by)) => Some(grain.shifted_by(sign * by.step)),
        (Cuts::Months(months), Cuts::Months(by)) => {
            Some(Grain::of(Cuts::Months(MonthCuts { first: months.first + sign * by.count, ..months })))
        }
        (Cuts::Grid(_), Cuts::Months(_)) => None,
    }
}

impl FromStr for Grain {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let mut parts = lower.split(OFFSET);
        let length = parts.next().and_then(parse_length);
        match length.and_then(|length| parts.try_fold(length, parse_offset)) {
            Some(grain) => grain.check(),
            None => Err(Error::Invalid(format!(
                "{text:?} is not a time grain; use second, minute, hour, day, week, month, quarter, year \
                 or a span such as \"15 minutes\""
            ))),
        }
    }
}

/// Where a grain cuts a clock's readings, which count microseconds from the reading 1970-01-01 00:00.
#[derive(Clone, Copy)]
pub(super) enum Cuts {
    Grid(Grid),
    Months(MonthCuts),
}

impl Cuts {
    /// From the cut at or before a reading to the next.
    #[inline]
    pub(super) fn around(self, reading: i64) -> Range<i64> {
        match self {
            Self::Grid(grid) => grid.around(reading),
            Self::Months(months) => months.around(reading),
        }
    }

    pub(super) fn mean_micros(self) -> i64 {
        match self {
            Self::Grid(grid) => grid.step,
            Self::Months(months) => CYCLE_DAYS * DAY / CYCLE_MONTHS * months.count,
        }
    }
}

/// Cuts at `offset` past the start of month `first`, and of every `count`th from there. January 1970 is month 0.
#[derive(Clone, Copy)]
pub(super) struct MonthCuts {
    pub(super) count: i64,
    pub(super) first: i64,
    pub(super) offset: i64,
}

impl MonthCuts {
    fn around(self, reading: i64) -> Range<i64> {
        let month = month_of(reading - self.offset);
        let start = month - (month - self.first).rem_euclid(self.count);
        start_of(start) + self.offset..start_of(start + self.count) + self.offset
    }

    /// Whether every cut of `other` is one of these.
    pub(super) fn includes(self, other: Self) -> bool {
        other.count % self.count == 0 && (other.first - self.first) % self.count == 0 && other.offset == self.offset
    }
}

fn month_of(reading: i64) -> i64 {
    let day = reading.div_euclid(DAY);
    let date = EPOCH.date().saturating_add(SignedDuration::from_hours(24 * day.rem_euclid(CYCLE_DAYS)));
    day.div_euclid(CYCLE_DAYS) * CYCLE_MONTHS + i64::from((date.year() - 1970) * 12) + i64::from(date.month() - 1)
}

fn start_of(month: i64) -> i64 {
    let in_cycle = month.rem_euclid(CYCLE_MONTHS) as i16;
    let date = civil::date(1970 + in_cycle / 12, (in_cycle % 12) as i8 + 1, 1);
    (month.div_euclid(CYCLE_MONTHS) * CYCLE_DAYS + date.duration_since(EPOCH.date()).as_hours() / 24) * DAY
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
