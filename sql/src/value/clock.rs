//! Wall clocks, by the engine's zone rules. Those that Arrow has are older.
//!
//! An *instant* counts microseconds from 1970-01-01 00:00 UTC. A *reading* counts them on some zone's clock.

use std::ops::RangeInclusive;

use datafusion::error::Result;
use furldb::plumbing::calendar::CYCLE_DAYS;
pub(crate) use furldb::plumbing::calendar::Day;
use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::AmbiguousOffset::{Fold, Gap, Unambiguous};
use jiff::tz::{Offset, TimeZone};

use super::interval::Interval;
use crate::error::{from_engine, refuse};

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// The Julian day of 1970-01-01.
pub(crate) const JULIAN_1970: i64 = 2_440_588;
/// The days that a computed time may have: from PostgreSQL's first, in 4714 BC, to one in the year 275,760.
const DAYS: RangeInclusive<i64> = -JULIAN_1970..=100_000_000;

pub(crate) fn is_utc(zone: &str) -> bool {
    matches!(zone, "+00:00" | "UTC")
}

/// Whether a zone is written as an offset, such as `+05:30`.
pub(crate) fn is_offset(zone: &str) -> bool {
    zone.starts_with(['+', '-'])
}

/// A time that has been computed, unless that overflowed or left the calendar.
pub(crate) fn in_range(micros: Option<i64>) -> Result<i64> {
    match micros {
        Some(micros) if DAYS.contains(&micros.div_euclid(DAY)) => Ok(micros),
        _ => refuse!("a time is out of range: its year must be from 4713 BC to 275759"),
    }
}

/// The clocks of one zone.
#[derive(Clone)]
pub(crate) struct Clock {
    pub rules: TimeZone,
    /// The offset in microseconds, if it never changes.
    fixed: Option<i64>,
}

fn micros_of(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * SECOND
}

/// A time within jiff's years that has the same offset as `micros` in every zone.
pub(crate) fn within_rules(micros: i64) -> Timestamp {
    const CYCLE: i64 = CYCLE_DAYS * DAY;
    let late = 10 * CYCLE;
    let micros = if micros > late { late + micros % CYCLE } else { micros.max(-late) };
    // Offsets change on whole seconds.
    Timestamp::from_second(micros.div_euclid(SECOND)).unwrap_or_default()
}

impl Clock {
    pub const UTC: Self = Self { rules: TimeZone::UTC, fixed: Some(0) };

    /// The clocks of a zone as Arrow's types name it. With none, readings are taken as they are.
    pub fn of(zone: Option<&str>) -> Result<Self> {
        let rules = match zone {
            None => return Ok(Self::UTC),
            Some(name) if is_utc(name) => return Ok(Self::UTC),
            Some(name) if is_offset(name) => match DateTimeParser::new().parse_time_zone(name) {
                Ok(rules) => rules,
                Err(_) => refuse!("{name:?} is not a time zone; use an IANA name such as \"Europe/Berlin\""),
            },
            Some(name) => furldb::plumbing::calendar::zone(name).map_err(from_engine)?,
        };
        Ok(Self { fixed: rules.to_fixed_offset().ok().map(micros_of), rules })
    }

    /// How far the clocks are ahead of UTC at an instant, in microseconds.
    #[inline]
    pub fn offset_at(&self, instant: i64) -> i64 {
        self.fixed.unwrap_or_else(|| micros_of(self.rules.to_offset(within_rules(instant))))
    }

    #[inline]
    pub fn reading_at(&self, instant: i64) -> i64 {
        instant.saturating_add(self.offset_at(instant))
    }

    /// The instant at which the clocks show a reading. As in PostgreSQL, one that they show twice is the later, and one
    /// that they skip is read by the offset before.
    pub fn instant_of(&self, reading: i64) -> i64 {
        let offset = self.fixed.unwrap_or_else(|| {
            let shown = Offset::UTC.to_datetime(within_rules(reading));
            let (Unambiguous { offset } | Gap { before: offset, .. } | Fold { after: offset, .. }) =
                self.rules.to_ambiguous_timestamp(shown).offset();
            micros_of(offset)
        });
        reading.saturating_sub(offset)
    }

    /// An instant plus an interval. Months and then days move the wall clock, and the rest moves the instant.
    #[inline]
    pub fn add(&self, mut instant: i64, interval: Interval) -> Result<i64> {
        if interval.months != 0 {
            let reading = self.reading_at(instant);
            let midnight = Day::of(reading).plus_months(interval.months).and_then(Day::midnight);
            instant = self.instant_of(in_range(midnight)? + reading.rem_euclid(DAY));
        }
        if interval.days != 0 {
            let days = i64::from(interval.days).checked_mul(DAY);
            instant = self.instant_of(in_range(days.and_then(|days| days.checked_add(self.reading_at(instant))))?);
        }
        in_range(instant.checked_add(interval.micros))
    }
}
