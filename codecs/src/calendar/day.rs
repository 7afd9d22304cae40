//! Days of any year, also beyond those that the library of dates has.

use jiff::SignedDuration;
use jiff::civil::Date;

use super::{CYCLE_DAYS, DAY, EPOCH};

const CYCLE_YEARS: i64 = 400;

/// A day of the proleptic Gregorian calendar. The year 0 is 1 BC.
#[derive(Clone, Copy)]
pub struct Day {
    /// The same day of a year near ours.
    pub near: Date,
    cycles: i64,
}

impl Day {
    /// `None` if the calendar has no such day.
    pub fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let near_year = 2000 + year.rem_euclid(CYCLE_YEARS);
        let near = Date::new(near_year as i16, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self { near, cycles: year.checked_sub(near_year)? / CYCLE_YEARS })
    }

    /// The day of a reading of a clock, in microseconds from 1970.
    pub fn of(reading: i64) -> Self {
        Self::after_epoch(reading.div_euclid(DAY))
    }

    /// The one so many days after 1970-01-01.
    pub fn after_epoch(days: i64) -> Self {
        let near = EPOCH.date().saturating_add(SignedDuration::from_hours(24 * days.rem_euclid(CYCLE_DAYS)));
        Self { near, cycles: days.div_euclid(CYCLE_DAYS) }
    }

    /// Its year.
    pub fn year(self) -> i64 {
        i64::from(self.near.year()) + self.cycles * CYCLE_YEARS
    }

    /// The year that the day's ISO week belongs to.
    pub fn iso_year(self) -> i64 {
        i64::from(self.near.iso_week_date().year()) + self.cycles * CYCLE_YEARS
    }

    /// The reading at its start.
    pub fn midnight(self) -> Option<i64> {
        let near_days = self.near.duration_since(EPOCH.date()).as_hours() / 24;
        self.cycles.checked_mul(CYCLE_DAYS)?.checked_add(near_days)?.checked_mul(DAY)
    }

    /// The same day of another month, or that month's last.
    pub fn plus_months(self, months: i32) -> Option<Self> {
        let month = self.year() * 12 + i64::from(self.near.month() - 1) + i64::from(months);
        let first = Self::new(month.div_euclid(12), month.rem_euclid(12) + 1, 1)?;
        let day = self.near.day().min(first.near.days_in_month());
        Some(Self { near: first.near.with().day(day).build().ok()?, ..first })
    }
}
