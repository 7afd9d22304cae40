//! From a written time or an epoch number to microseconds since 1970 UTC.

use std::str::FromStr;

use clap::ValueEnum;
use furldb::plumbing::calendar::{EPOCH, MAX_TIME, MIN_TIME};
use jiff::civil::{self, Date};
use jiff::fmt::strtime;
use jiff::tz::AmbiguousOffset;
use jiff::{SignedDuration, Timestamp};

use super::{Mark, Orders, Plain, Problem, Written, digits};
use crate::Options;

const NOT_A_TIME: Problem = Problem::Invalid("is not a time (--time-format takes other spellings)");
const OUT_OF_RANGE: Problem = Problem::Invalid("is not a time from 0001-01-01 to 9999-12-31");

pub const REPEATED: Problem = Problem::Ambiguous("occurs twice in that zone: pass --repeated-hour earlier or later");

/// One time for all rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum At {
    /// When each file is opened.
    Now,
    /// Microseconds since 1970 UTC.
    Micros(i64),
}

impl At {
    /// The time that it stands for at this moment.
    pub fn micros(self) -> i64 {
        match self {
            Self::Now => Timestamp::now().as_microsecond(),
            Self::Micros(micros) => micros,
        }
    }
}

impl FromStr for At {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "now" {
            return Ok(Self::Now);
        }
        let micros = timestamp(text.as_bytes(), TimeRules::default(), &Options::default());
        micros.map(Self::Micros).map_err(|_| "write it like 2025-01-31T09:30:00Z, or \"now\"")
    }
}

/// What a time written as a number counts.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum EpochUnit {
    /// Seconds since 1970
    S,
    /// Milliseconds since 1970
    Ms,
    /// Microseconds since 1970
    Us,
    /// Nanoseconds since 1970
    Ns,
    /// A spreadsheet's days since 1899-12-30, in local time
    Excel,
}

/// Which of its two instants a local time means when the clocks go back.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum RepeatedHour {
    /// Before the clocks go back
    Earlier,
    /// After the clocks go back
    Later,
}

/// What a column's other cells say about how to read one of its times.
#[derive(Clone, Copy, Debug)]
pub struct TimeRules {
    /// The orders in which all its dates are valid.
    pub orders: Orders,
    /// All its numbers could be dates without separators, such as 2024013110, as well as epoch times.
    pub digit_stamps: bool,
}

impl Default for TimeRules {
    fn default() -> Self {
        Self { orders: Orders::ANY, digit_stamps: false }
    }
}

pub fn timestamp(text: &[u8], rules: TimeRules, options: &Options) -> Result<i64, Problem> {
    if let Some(parsed) = options.time_format.as_ref().and_then(|pattern| strtime::parse(pattern, text).ok()) {
        return patterned(&parsed, options);
    }
    let written = match text.len() {
        8 | 14 if digits(text).1.is_empty() => options.epoch.is_none().then(|| digit_stamp(text)).flatten(),
        _ => Written::parse(text),
    };
    let Some(written) = written else { return epoch(text, rules, options) };
    let readings = || written.readings(options.date_order.map_or(rules.orders, Orders::only));
    match written.certain_date().map_or_else(readings, |date| (Some(date), None)) {
        (Some(date), None) => to_utc(midnight(date) + written.clock, written.offset, options),
        (Some(_), Some(_)) => Err(Problem::Ambiguous("can be read as two dates: pass --date-order dmy, mdy or ymd")),
        (None, _) => Err(Problem::Invalid("has its day and month in another order than the rest (see --date-order)")),
    }
}

/// Whether a number is a time from 1973 to 2286 in exactly one of the epoch units.
pub fn is_recent_epoch(text: &[u8]) -> bool {
    unit_by_size(digits(text).0.len()).is_some()
}

/// Whether a number also reads as a date of the years 1900 to 2099 and a time of day, without separators.
pub fn is_digit_stamp(text: &[u8]) -> bool {
    matches!(text, [b'1', b'9', ..] | [b'2', b'0', ..]) && digit_stamp(text).is_some()
}

fn digit_stamp(text: &[u8]) -> Option<Written> {
    let mut spaced = *b"00000000 000000";
    let (day, clock) = text.split_at_checked(8).filter(|_| matches!(text.len(), 8 | 10 | 12 | 14))?;
    spaced[..8].copy_from_slice(day);
    spaced[9..9 + clock.len()].copy_from_slice(clock);
    Written::parse(&spaced)
}

fn unit_by_size(digits: usize) -> Option<EpochUnit> {
    match digits {
        9 | 10 => Some(EpochUnit::S),
        12 | 13 => Some(EpochUnit::Ms),
        15 | 16 => Some(EpochUnit::Us),
        18 | 19 => Some(EpochUnit::Ns),
        _ => None,
    }
}

fn epoch(text: &[u8], rules: TimeRules, options: &Options) -> Result<i64, Problem> {
    let number =
        Plain::with_mark(text, Mark::Point).or_else(|| Plain::with_mark(text, Mark::Comma)).ok_or(NOT_A_TIME)?;
    let scaled = |scale| number.scaled(scale).and_then(|(value, _)| i64::try_from(value).ok()).ok_or(OUT_OF_RANGE);
    let unit = match options.epoch {
        Some(unit) => unit,
        None if rules.digit_stamps => {
            return Err(Problem::Ambiguous("may be a date or an epoch time: pass --time-format or --epoch"));
        }
        None => match scaled(0)? {
            0 if scaled(9)? == 0 => EpochUnit::S,
            whole => whole
                .checked_ilog10()
                .and_then(|magnitude| unit_by_size(magnitude as usize + 1))
                .ok_or(Problem::Ambiguous("is a time in an unknown unit: pass --epoch s, ms, us, ns or excel"))?,
        },
    };
    in_range(match unit {
        EpochUnit::S => scaled(6)?,
        EpochUnit::Ms => scaled(3)?,
        EpochUnit::Us => scaled(0)?,
        EpochUnit::Ns => scaled(-3)?,
        EpochUnit::Excel => {
            // Spreadsheets keep milliseconds, which a fraction of a day only approximates.
            let millis = (i128::from(scaled(12)?) * 864 + 5_000_000).div_euclid(10_000_000) as i64;
            return to_utc(in_range(midnight(civil::date(1899, 12, 30)) + millis * 1000)?, None, options);
        }
    })
}

fn patterned(parsed: &strtime::BrokenDownTime, options: &Options) -> Result<i64, Problem> {
    if let Ok(instant) = parsed.to_timestamp() {
        return Ok(instant.as_microsecond());
    }
    let local = parsed.to_datetime().map_err(|_| Problem::Invalid("is not a whole date in the --time-format"))?;
    let clock = local.time().duration_since(civil::Time::midnight()).as_micros() as i64;
    to_utc(midnight(local.date()) + clock, None, options)
}

fn midnight(date: Date) -> i64 {
    date.duration_since(EPOCH.date()).as_secs() * 1_000_000
}

fn in_range(micros: i64) -> Result<i64, Problem> {
    if (MIN_TIME..=MAX_TIME).contains(&micros) { Ok(micros) } else { Err(OUT_OF_RANGE) }
}

fn to_utc(local: i64, offset: Option<i32>, options: &Options) -> Result<i64, Problem> {
    let seconds = match (offset, &options.timezone) {
        (Some(seconds), _) => seconds,
        (None, None) => 0,
        (None, Some(zone)) => {
            let wall = EPOCH.checked_add(SignedDuration::from_micros(local)).map_err(|_| OUT_OF_RANGE)?;
            match (zone.to_ambiguous_timestamp(wall).offset(), options.repeated_hour) {
                (AmbiguousOffset::Unambiguous { offset }, _)
                | (AmbiguousOffset::Fold { before: offset, .. }, Some(RepeatedHour::Earlier))
                | (AmbiguousOffset::Fold { after: offset, .. }, Some(RepeatedHour::Later)) => offset.seconds(),
                (AmbiguousOffset::Fold { .. }, None) => return Err(REPEATED),
                (AmbiguousOffset::Gap { .. }, _) => {
                    return Err(Problem::Invalid("does not occur in that zone, whose clocks went forward"));
                }
            }
        }
    };
    in_range(local - i64::from(seconds) * 1_000_000)
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;

    use super::*;
    use crate::value::DateOrder;

    fn read(text: &str, options: &Options) -> Result<String, Problem> {
        let micros = timestamp(text.as_bytes(), TimeRules::default(), options)?;
        Ok(Timestamp::from_microsecond(micros).unwrap().to_string())
    }

    #[test]
    fn the_usual_spellings_mean_the_same_instant() {
        for text in [
            "2024-01-31T13:05:00Z",
            "2024-01-31 13:05",
            "2024-01-31 18:35:00+05:30",
            "2024-01-31T08:05:00.000-0500",
            "2024-01-31 14:05:00 +0100 CET",
            "2024-01-31T14:05:00+01:00[Europe/Paris]",
            "2024/1/31 13:05:00 UTC",
            "31/01/2024 13:05",
            "1/31/24 1:05 PM",
            "31.01.2024, 13:05:00",
            "31-Jan-24 13:05",
            "January 31st, 2024 1:05pm",
            "Wed, 31 Jan 2024 13:05:00 GMT",
            "31/Jan/2024:09:05:00 -0400",
            "20240131T130500Z",
            "20240131130500",
            "1706706300",
            "1706706300000",
            "1706706300000000",
            "1706706300000000999",
            "1.7067063e9",
        ] {
            assert_eq!(read(text, &Options::default()).as_deref(), Ok("2024-01-31T13:05:00Z"), "{text}");
        }
    }

    #[test]
    fn edges_of_the_clock() {
        for (text, want) in [
            ("1969-12-31 23:59:59.9999999", "1969-12-31T23:59:59.999999Z"),
            ("2024-02-28 24:00", "2024-02-29T00:00:00Z"),
            ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59Z"),
            ("1/1/2024 12:30 AM", "2024-01-01T00:30:00Z"),
            ("03.04.2025", "2025-04-03T00:00:00Z"),
            ("1706706300.25", "2024-01-31T13:05:00.25Z"),
        ] {
            assert_eq!(read(text, &Options::default()).as_deref(), Ok(want), "{text}");
        }
        for text in ["2023-02-29", "2024-01-31 25:00", "2024-01-31 10:00 IST", "2024-01-31 13:00 PM", "1.2.10", "x"] {
            assert_eq!(read(text, &Options::default()), Err(NOT_A_TIME), "{text}");
        }
    }

    #[test]
    fn a_flag_settles_each_doubt() {
        let plain = Options::default;
        let berlin = || Options { timezone: TimeZone::get("Europe/Berlin").ok(), ..plain() };
        let later = Options { repeated_hour: Some(RepeatedHour::Later), ..berlin() };
        for (text, before, after, want) in [
            ("03/04/2025", plain(), Options { date_order: Some(DateOrder::Mdy), ..plain() }, "2025-03-04T00:00:00Z"),
            ("24/01/31", plain(), Options { date_order: Some(DateOrder::Ymd), ..plain() }, "2024-01-31T00:00:00Z"),
            ("-1500", plain(), Options { epoch: Some(EpochUnit::Ms), ..plain() }, "1969-12-31T23:59:58.5Z"),
            ("45322.545138889", plain(), Options { epoch: Some(EpochUnit::Excel), ..plain() }, "2024-01-31T13:05:00Z"),
            ("2024-10-27 02:30", berlin(), later, "2024-10-27T01:30:00Z"),
        ] {
            assert!(matches!(read(text, &before), Err(Problem::Ambiguous(_))), "{text}");
            assert_eq!(read(text, &after).as_deref(), Ok(want), "{text}");
        }
        assert!(matches!(read("2024-03-31 02:30", &berlin()), Err(Problem::Invalid(_))));
    }
}
