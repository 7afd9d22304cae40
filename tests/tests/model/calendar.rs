//! Time buckets worked out with jiff, and the stretch of history in which a case plays.

use std::time::Duration;

use furldb::{Grain, Part, Value};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan, civil};

use crate::dice::Dice;

const MINUTE: i64 = 60_000_000;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;

/// Half-hour and quarter-hour offsets, and daylight saving of an hour and of half an hour.
pub const ZONES: [&str; 6] =
    ["America/New_York", "America/St_Johns", "Asia/Kolkata", "Asia/Kathmandu", "Australia/Lord_Howe", "Europe/Berlin"];

pub const PARTS: [Part; 20] = {
    use Part::*;
    [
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
        DayOfWeek,
        IsoDayOfWeek,
        DayOfYear,
        Hour,
        Hour,
        Minute,
        Second,
        Milliseconds,
        Microseconds,
        Epoch,
    ]
};

pub fn known_zone(name: &str) -> Option<&'static str> {
    ZONES.into_iter().find(|&zone| zone == name)
}

/// A part of what the clock of a zone shows at a time after the year 1.
pub fn part_of(time: i64, part: Part, zone: Option<&str>) -> Value {
    let zone = zone.map_or(TimeZone::UTC, |name| TimeZone::get(name).unwrap());
    let second = Timestamp::from_second(time.div_euclid(1_000_000)).unwrap();
    let shown = zone.to_datetime(second);
    let micros = i64::from(shown.second()) * 1_000_000 + time.rem_euclid(1_000_000);
    let reading = time + i64::from(zone.to_offset(second).seconds()) * 1_000_000;
    match part {
        Part::Millennium => ((shown.year() + 999) / 1000).into(),
        Part::Century => ((shown.year() + 99) / 100).into(),
        Part::Decade => (shown.year() / 10).into(),
        Part::Year => shown.year().into(),
        Part::IsoYear => shown.iso_week_date().year().into(),
        Part::Quarter => ((shown.month() - 1) / 3 + 1).into(),
        Part::Month => shown.month().into(),
        Part::Week => shown.iso_week_date().week().into(),
        Part::Day => shown.day().into(),
        Part::DayOfWeek => (shown.weekday().to_monday_one_offset() % 7).into(),
        Part::IsoDayOfWeek => shown.weekday().to_monday_one_offset().into(),
        Part::DayOfYear => shown.day_of_year().into(),
        Part::Hour => shown.hour().into(),
        Part::Minute => shown.minute().into(),
        Part::Second => Value::Decimal { units: micros.into(), scale: 6 },
        Part::Milliseconds => Value::Decimal { units: micros.into(), scale: 3 },
        Part::Microseconds => micros.into(),
        Part::Epoch => Value::Decimal { units: reading.into(), scale: 6 },
        other => panic!("the tests lack {other:?}"),
    }
}

const fn minutes(count: u64) -> Grain {
    Grain::Every(Duration::from_secs(60 * count))
}

/// Each with its rough length.
const GRAINS: [(Grain, i64); 12] = [
    (Grain::SECOND, MINUTE / 60),
    (Grain::MINUTE, MINUTE),
    (minutes(7), 7 * MINUTE),
    (minutes(15), 15 * MINUTE),
    (Grain::HOUR, HOUR),
    (minutes(90), 90 * MINUTE),
    (minutes(360), 6 * HOUR),
    (Grain::Day, DAY),
    (Grain::Week, 7 * DAY),
    (Grain::Month, 31 * DAY),
    (Grain::Quarter, 92 * DAY),
    (Grain::Year, 366 * DAY),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub grain: Grain,
    pub zone: Option<&'static str>,
}

impl Bucket {
    pub fn length(self) -> i64 {
        GRAINS.iter().find(|(grain, _)| *grain == self.grain).unwrap().1
    }

    pub fn suits_zones(self) -> bool {
        self.length() != 7 * MINUTE && self.length() != 90 * MINUTE
    }

    pub fn floor(self, time: i64) -> i64 {
        if let (Grain::Every(_) | Grain::Day, None) = (self.grain, self.zone) {
            return time - time.rem_euclid(self.length());
        }
        let zone = self.zone.map_or(TimeZone::UTC, |name| TimeZone::get(name).unwrap());
        let second = Timestamp::from_second(time.div_euclid(1_000_000)).unwrap();
        let reading = time + i64::from(zone.to_offset(second).seconds()) * 1_000_000;
        let date = zone.to_datetime(second).date();
        let start = match self.grain {
            Grain::Every(_) if self.length() <= HOUR => {
                let change = zone.preceding(second + 1.second()).next().map(|change| change.timestamp());
                let cut = time - reading.rem_euclid(self.length());
                return change.map_or(cut, |change| cut.max(change.as_microsecond()));
            }
            Grain::Every(_) => date.at((reading.rem_euclid(DAY) / self.length() * self.length() / HOUR) as i8, 0, 0, 0),
            Grain::Day => date.into(),
            Grain::Week => (date - date.weekday().to_monday_zero_offset().days()).into(),
            Grain::Month => date.first_of_month().into(),
            Grain::Quarter => civil::date(date.year(), (date.month() - 1) / 3 * 3 + 1, 1).into(),
            Grain::Year => date.first_of_year().into(),
            other => panic!("the tests lack {other:?}"),
        };
        zone.to_timestamp(start).unwrap().as_microsecond()
    }

    pub fn ceil(self, time: i64) -> i64 {
        let later = (0..).map(|step| self.floor(time + step * (self.length() / 4)));
        later.into_iter().find(|&start| start >= time).unwrap()
    }

    /// Whether every bucket of `self` is sure to lie inside one of `other`.
    pub fn nests_in(self, other: Self) -> bool {
        let divides_days = |bucket: Self| DAY % bucket.length() == 0;
        let on_one_clock = match (self.grain, other.grain) {
            (_, Grain::Every(_)) => other.length() % self.length() == 0,
            (Grain::Month, Grain::Quarter | Grain::Year) | (Grain::Quarter, Grain::Year) => true,
            _ => divides_days(self),
        };
        self == other || (self.zone.is_none() && other.zone.is_none() && on_one_clock)
    }
}

/// The clock of a case, and the scale of its times, grains and retentions.
#[derive(Clone, Copy, Debug)]
pub struct Era {
    pub now: i64,
    pub unit: i64,
}

impl Era {
    /// Soon after a change of offset, a leap day, a new year or the start of 1970.
    pub fn random(dice: &Dice) -> Self {
        let day = dice.pick(&["2024-03-10", "2024-11-03", "2024-10-05", "2024-04-06", "2024-02-29", "2025-01-01"]);
        let day = if dice.one_in(6) { "1970-01-01" } else { day };
        let unit = dice.pick(&[15 * MINUTE, HOUR, HOUR, 6 * HOUR, DAY, 7 * DAY]);
        let start = format!("{day}T08:00Z").parse::<Timestamp>().unwrap().as_microsecond();
        Self { now: start + dice.between(0, 20 * unit), unit }
    }

    /// A recent time, often on a round figure or just beside one.
    pub fn time(self, dice: &Dice) -> i64 {
        let time = self.now + dice.between(-45 * self.unit, 3 * self.unit);
        let step = dice.pick(&[1, MINUTE / 60, MINUTE, 15 * MINUTE, HOUR, self.unit]);
        time - time.rem_euclid(step) + dice.pick(&[0, 0, 0, 0, 0, 0, -1, 1])
    }

    /// A time far from all others.
    pub fn stray_time(dice: &Dice) -> i64 {
        dice.pick(&[-700_000, -20_000, 46_800]) * DAY + dice.between(0, DAY)
    }

    pub fn retention(self, dice: &Dice) -> i64 {
        dice.between(5 * self.unit, 60 * self.unit)
    }

    pub fn bucket(self, dice: &Dice) -> Bucket {
        let near = GRAINS.iter().filter(|(_, length)| (self.unit / 6..=self.unit * 31).contains(length));
        let (grain, _) = if dice.one_in(8) { dice.pick(&GRAINS) } else { *dice.pick(&Vec::from_iter(near)) };
        let suits_zones = Bucket { grain, zone: None }.suits_zones();
        Bucket { grain, zone: dice.maybe(3, || dice.pick(&ZONES)).filter(|_| suits_zones) }
    }
}
