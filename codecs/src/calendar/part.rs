//! The parts of a reading of a clock.

use serde::{Deserialize, Serialize};

use super::{DAY, Day, Grain, HOUR, MINUTE};

/// A part of a time, as SQL's `extract` gives it. All are integers but for the three that say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Part {
    /// 3 from the year 2001.
    Millennium,
    /// 21 from the year 2001.
    Century,
    /// The year over ten.
    Decade,
    /// There is no year 0.
    Year,
    /// The year that the ISO week belongs to.
    IsoYear,
    /// 1 to 4.
    Quarter,
    /// 1 to 12.
    Month,
    /// The ISO week, 1 to 53.
    Week,
    /// The day of the month.
    Day,
    /// 0 for Sunday to 6 for Saturday.
    DayOfWeek,
    /// 1 for Monday to 7 for Sunday.
    IsoDayOfWeek,
    /// 1 to 366.
    DayOfYear,
    /// 0 to 23.
    Hour,
    /// 0 to 59.
    Minute,
    /// The seconds of the minute, as a decimal.
    Second,
    /// The same in milliseconds, as a decimal.
    Milliseconds,
    /// The same in microseconds.
    Microseconds,
    /// The seconds from 1970, as a decimal.
    Epoch,
}

/// The names of each part in SQL. The first is the usual one.
const NAMES: [(Part, &[&str]); 18] = [
    (Part::Millennium, &["millennium", "millennia", "mil", "mils"]),
    (Part::Century, &["century", "centuries", "c", "cent"]),
    (Part::Decade, &["decade", "decades", "dec", "decs"]),
    (Part::Year, &["year", "years", "y", "yr", "yrs"]),
    (Part::IsoYear, &["isoyear"]),
    (Part::Quarter, &["quarter", "qtr"]),
    (Part::Month, &["month", "months", "mon", "mons"]),
    (Part::Week, &["week", "weeks", "w"]),
    (Part::Day, &["day", "days", "d"]),
    (Part::DayOfWeek, &["dow"]),
    (Part::IsoDayOfWeek, &["isodow"]),
    (Part::DayOfYear, &["doy"]),
    (Part::Hour, &["hour", "hours", "h", "hr", "hrs"]),
    (Part::Minute, &["minute", "minutes", "m", "min", "mins"]),
    (Part::Second, &["second", "seconds", "s", "sec", "secs"]),
    (Part::Milliseconds, &["milliseconds", "millisecond", "ms", "msec", "msecs"]),
    (Part::Microseconds, &["microseconds", "microsecond", "us", "usec", "usecs"]),
    (Part::Epoch, &["epoch"]),
];

impl Part {
    /// The part that has this name in SQL, in lower case.
    pub fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(_, names)| names.contains(&name)).map(|&(part, _)| part)
    }

    /// Its name in SQL.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(part, _)| *part == self).map_or("", |(_, names)| names[0])
    }

    /// The digits that it has after the point.
    pub fn scale(self) -> u8 {
        match self {
            Self::Second | Self::Epoch => 6,
            Self::Milliseconds => 3,
            _ => 0,
        }
    }

    /// The longest grain in whose buckets it never changes; `None` if it changes with every microsecond.
    pub fn grain(self) -> Option<Grain> {
        Some(match self {
            Self::Millennium | Self::Century | Self::Decade | Self::Year => Grain::Year,
            Self::Quarter => Grain::Quarter,
            Self::Month => Grain::Month,
            Self::IsoYear | Self::Week => Grain::Week,
            Self::Day | Self::DayOfWeek | Self::IsoDayOfWeek | Self::DayOfYear => Grain::Day,
            Self::Hour => Grain::HOUR,
            Self::Minute => Grain::MINUTE,
            Self::Second | Self::Milliseconds | Self::Microseconds | Self::Epoch => return None,
        })
    }

    /// The least and greatest units of a part that comes round again. The others only ever rise with the time.
    pub(crate) fn cycle(self) -> Option<(i64, i64)> {
        Some(match self {
            Self::Quarter => (1, 4),
            Self::Month => (1, 12),
            Self::Week => (1, 53),
            Self::Day => (1, 31),
            Self::DayOfWeek => (0, 6),
            Self::IsoDayOfWeek => (1, 7),
            Self::DayOfYear => (1, 366),
            Self::Hour => (0, 23),
            Self::Minute => (0, 59),
            Self::Second | Self::Milliseconds | Self::Microseconds => (0, MINUTE - 1),
            Self::Millennium | Self::Century | Self::Decade | Self::Year | Self::IsoYear | Self::Epoch => return None,
        })
    }

    /// Its units in the microseconds since midnight, or in those of an interval, if it is a part of these.
    #[inline]
    pub fn of_clock(self, micros: i64) -> Option<i64> {
        match self {
            Self::Hour => Some(micros / HOUR),
            Self::Minute => Some(micros % HOUR / MINUTE),
            Self::Second | Self::Milliseconds | Self::Microseconds => Some(micros % MINUTE),
            _ => None,
        }
    }

    /// Its units in a day, if it is a part of that.
    #[inline]
    pub fn of_day(self, day: Day) -> Option<i64> {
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

    /// Its units in a reading of a clock, in microseconds from 1970.
    #[inline]
    pub fn of_reading(self, reading: i64) -> i64 {
        self.of_clock(reading.rem_euclid(DAY)).or_else(|| self.of_day(Day::of(reading))).unwrap_or(reading)
    }
}
