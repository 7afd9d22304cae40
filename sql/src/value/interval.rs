//! Intervals: months, days and microseconds, which are kept apart because their lengths vary.

use std::fmt;

use datafusion::arrow::datatypes::IntervalMonthDayNano;
use datafusion::error::Result;

use super::clock::{DAY, HOUR, MINUTE, SECOND};
use super::time_text::{Cursor, clock_text};
use crate::error::refuse;

/// The days of a month, where an interval needs a length.
const MONTH_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

impl From<IntervalMonthDayNano> for Interval {
    #[inline]
    fn from(stored: IntervalMonthDayNano) -> Self {
        Self { months: stored.months, days: stored.days, micros: stored.nanoseconds / 1_000 }
    }
}

/// An interval that has been computed, as Arrow holds it, unless it overflowed or does not fit.
#[inline]
pub(crate) fn stored(interval: Option<Interval>) -> Result<IntervalMonthDayNano> {
    let narrow = |all: Interval| Some(IntervalMonthDayNano::new(all.months, all.days, all.micros.checked_mul(1_000)?));
    match interval.and_then(narrow) {
        Some(stored) => Ok(stored),
        None => {
            refuse!("an interval is out of range: it holds up to 2,147,483,647 months or days, and 2,562,047 hours")
        }
    }
}

impl Interval {
    /// The difference of two times: whole days of 24 hours, and the rest.
    #[inline]
    pub fn between(later: i64, earlier: i64) -> Option<Self> {
        let micros = later.checked_sub(earlier)?;
        Some(Self { months: 0, days: (micros / DAY) as i32, micros: micros % DAY })
    }

    /// The microseconds by which intervals compare: a month has 30 days, and a day 24 hours.
    #[inline]
    pub fn length(self) -> i128 {
        let days = i64::from(self.months) * MONTH_DAYS + i64::from(self.days);
        i128::from(days) * i128::from(DAY) + i128::from(self.micros)
    }

    pub fn plus(self, other: Self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_add(other.months)?,
            days: self.days.checked_add(other.days)?,
            micros: self.micros.checked_add(other.micros)?,
        })
    }

    pub fn negated(self) -> Option<Self> {
        Some(Self {
            months: self.months.checked_neg()?,
            days: self.days.checked_neg()?,
            micros: self.micros.checked_neg()?,
        })
    }

    /// Each field multiplied or divided by `scale`. Fractions of a month become days, and those of a day become time,
    /// so that half of `1 month 1 day` is `15 days 12:00:00`.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Option<Self> {
        let to_millionths = |value: f64| (value * 1e6).round_ties_even() / 1e6;
        let day_seconds = (DAY / SECOND) as f64;
        let months = scale(self.months.into());
        let days = scale(self.days.into());
        let days_of_months = to_millionths(months.fract() * MONTH_DAYS as f64);
        let seconds = to_millionths((days.fract() + days_of_months - days_of_months.trunc()) * day_seconds);
        let days = days.trunc() + days_of_months.trunc() + (seconds / day_seconds).trunc();
        let micros = (scale(self.micros as f64) + seconds % day_seconds * SECOND as f64).round_ties_even();
        let whole = |value: f64| value.is_finite().then_some(value as i128);
        Some(Self {
            months: whole(months)?.try_into().ok()?,
            days: whole(days)?.try_into().ok()?,
            micros: whole(micros)?.try_into().ok()?,
        })
    }

    /// Reads `1 day 2.5 hours`, `1-2 3 04:05:06`, `2 weeks ago` or `P1DT2H`.
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.trim_ascii().to_ascii_lowercase();
        let parts = match lower.strip_prefix('p') {
            Some(designated) => iso_parts(designated),
            None => parts(lower.strip_prefix('@').unwrap_or(&lower)),
        };
        let sum = |parts: Vec<Self>| parts.into_iter().try_fold(Self::default(), Self::plus);
        match parts.filter(|parts| !parts.is_empty()).and_then(sum) {
            Some(interval) => Ok(interval),
            None => refuse!("{text:?} is not an interval; write one such as '90 minutes' or '1 day 12:00:00'"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Months(i64),
    Days(i64),
    Micros(i64),
}

impl Unit {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "us" | "usec" | "usecs" | "microsecond" | "microseconds" => Self::Micros(1),
            "ms" | "msec" | "msecs" | "millisecond" | "milliseconds" => Self::Micros(1_000),
            "s" | "sec" | "secs" | "second" | "seconds" => Self::Micros(SECOND),
            "m" | "min" | "mins" | "minute" | "minutes" => Self::Micros(MINUTE),
            "h" | "hr" | "hrs" | "hour" | "hours" => Self::Micros(HOUR),
            "d" | "day" | "days" => Self::Days(1),
            "w" | "week" | "weeks" => Self::Days(7),
            "mon" | "mons" | "month" | "months" => Self::Months(1),
            "y" | "yr" | "yrs" | "year" | "years" => Self::Months(12),
            "dec" | "decs" | "decade" | "decades" => Self::Months(120),
            "c" | "cent" | "century" | "centuries" => Self::Months(1_200),
            "mil" | "mils" | "millennium" | "millennia" | "millenniums" => Self::Months(12_000),
            _ => return None,
        })
    }

    /// So many of the unit. A fraction goes to the finer fields, but that of a year only as far as months.
    fn times(self, number: &str) -> Option<Interval> {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let has_only_fraction = matches!(whole, "" | "-" | "+") && !fraction.is_empty();
        let whole: i64 = if has_only_fraction { 0 } else { whole.parse().ok()? };
        let fraction: f64 = format!("0.{fraction}0").parse().ok()?;
        let fraction = if number.starts_with('-') { -fraction } else { fraction };
        let of_days = |days: f64| Interval { months: 0, days: days as i32, micros: nearest(days.fract() * DAY as f64) };
        let none = Interval::default();
        match self {
            Self::Micros(size) => Some(Interval {
                micros: whole.checked_mul(size)?.checked_add(nearest(fraction * size as f64))?,
                ..none
            }),
            Self::Days(size) => Interval { days: whole.checked_mul(size)?.try_into().ok()?, ..none }
                .plus(of_days(fraction * size as f64)),
            Self::Months(1) => {
                Interval { months: whole.try_into().ok()?, ..none }.plus(of_days(fraction * MONTH_DAYS as f64))
            }
            Self::Months(size) => {
                let months = whole.checked_mul(size)?.checked_add((fraction * size as f64).round_ties_even() as i64)?;
                Some(Interval { months: months.try_into().ok()?, ..none })
            }
        }
    }
}

/// The nearest microsecond. A half goes toward zero, as in PostgreSQL.
fn nearest(micros: f64) -> i64 {
    if micros.fract().abs() == 0.5 { micros as i64 } else { micros.round() as i64 }
}

/// The parts of PostgreSQL's own form, in lower case.
fn parts(text: &str) -> Option<Vec<Interval>> {
    let before_ago = text.strip_suffix("ago");
    let mut rest = Cursor(before_ago.unwrap_or(text).trim_ascii());
    let mut parts = Vec::new();
    let mut units = Vec::new();
    while !rest.0.is_empty() {
        let sign = rest.take_while(|next| next == '-' || next == '+');
        rest.skip_spaces();
        let size = rest.take_while(|next| next.is_ascii_digit() || matches!(next, '.' | ':' | '-'));
        rest.skip_spaces();
        let name = rest.take_while(|next| next.is_ascii_alphabetic());
        rest.take_while(|next| next.is_ascii_whitespace() || next == ',');
        let signed = |part: Interval| if sign == "-" { part.negated() } else { Some(part) };
        let (unit, part) = if size.contains(':') && name.is_empty() {
            let mut clock = Cursor(size);
            let micros = clock.clock().filter(|_| clock.0.is_empty())?;
            units.extend([Unit::Micros(HOUR), Unit::Micros(MINUTE)]);
            (Unit::Micros(SECOND), signed(Interval { micros, ..Interval::default() })?)
        } else if let (Some((years, months)), "") = (size.split_once('-'), name) {
            let months = months.parse::<u8>().ok().filter(|&months| months < 12)?;
            let months = years.parse::<i32>().ok()?.checked_mul(12)?.checked_add(months.into())?;
            (Unit::Months(1), signed(Interval { months, ..Interval::default() })?)
        } else {
            let unit = match name {
                "" if rest.0.is_empty() && before_ago.is_none() => Unit::Micros(SECOND),
                "" if rest.0.split(' ').next()?.contains(':') => Unit::Days(1),
                _ => Unit::named(name)?,
            };
            (unit, unit.times(&format!("{sign}{size}"))?)
        };
        units.push(unit);
        parts.push(if before_ago.is_some() { part.negated()? } else { part });
        if (1..units.len()).any(|at| units[..at].contains(&units[at])) {
            return None;
        }
    }
    Some(parts)
}

/// The parts of what follows the `p` of ISO 8601.
fn iso_parts(text: &str) -> Option<Vec<Interval>> {
    let (date, time) = text.split_once('t').unwrap_or((text, ""));
    let mut parts = Vec::new();
    for (text, is_date) in [(date, true), (time, false)] {
        for part in text.split_inclusive(|next: char| next.is_ascii_alphabetic()) {
            let (number, name) = part.split_at_checked(part.len() - 1)?;
            let unit = match (name, is_date) {
                ("m", true) => Unit::Months(1),
                ("y" | "w" | "d", true) | ("h" | "m" | "s", false) => Unit::named(name)?,
                _ => return None,
            };
            parts.push(unit.times(number)?);
        }
    }
    Some(parts)
}

/// `1 year 2 mons -3 days +04:05:06`: a part after a negative one has its sign.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut separator = "";
        let mut plus = "";
        for (count, unit) in [(self.months / 12, "year"), (self.months % 12, "mon"), (self.days, "day")] {
            if count != 0 {
                let sign = if count > 0 { plus } else { "" };
                write!(f, "{separator}{sign}{count} {unit}{}", if count == 1 { "" } else { "s" })?;
                separator = " ";
                plus = if count < 0 { "+" } else { "" };
            }
        }
        if self.micros != 0 || separator.is_empty() {
            let sign = if self.micros < 0 { "-" } else { plus };
            write!(f, "{separator}{sign}{}", clock_text(self.micros.unsigned_abs()))?;
        }
        Ok(())
    }
}
