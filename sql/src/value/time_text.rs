//! Dates and times as text. What is read is ISO 8601 with PostgreSQL's liberties, and what is printed is PostgreSQL's.

use std::fmt::Write;

use datafusion::error::Result;

use super::clock::{Clock, DAY, Day, HOUR, MINUTE, SECOND, in_range};
use crate::error::refuse;

/// What is left of a text.
pub(crate) struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn take_while(&mut self, passes: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.0.split_at(self.0.find(|next| !passes(next)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(|next| next.is_ascii_digit())
    }

    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    /// Takes `word`, in any letter case, if it comes next.
    pub fn take(&mut self, word: &str) -> bool {
        let is_next = self.0.get(..word.len()).is_some_and(|next| next.eq_ignore_ascii_case(word));
        if is_next {
            self.0 = &self.0[word.len()..];
        }
        is_next
    }

    /// The microseconds of `.25`, or 0 if no point comes next.
    fn fraction(&mut self) -> Option<i64> {
        if !self.take(".") {
            return Some(0);
        }
        let fraction: f64 = format!("0.{}0", self.digits()).parse().ok()?;
        Some((fraction * SECOND as f64).round_ties_even() as i64)
    }

    /// The microseconds of `hours:minutes[:seconds]` or `minutes:seconds.fraction`, with any number of hours.
    pub fn clock(&mut self) -> Option<i64> {
        let mut fields = vec![self.digits().parse::<i64>().ok()?];
        while self.take(":") {
            fields.push(self.digits().parse().ok()?);
        }
        let (hours, minutes, seconds) = match fields[..] {
            [minutes, seconds] if self.0.starts_with('.') => (0, minutes, seconds),
            [hours, minutes] => (hours, minutes, 0),
            [hours, minutes, seconds] => (hours, minutes, seconds),
            _ => return None,
        };
        if minutes >= 60 || seconds > 60 {
            return None;
        }
        hours.checked_mul(HOUR)?.checked_add(minutes * MINUTE + seconds * SECOND + self.fraction()?)
    }

    /// The year, month and day of `2024-05-06`, `2024/05/06` or `20240506`.
    fn date(&mut self) -> Option<[i64; 3]> {
        let year = self.digits();
        let Some(separator) = ["-", "/"].into_iter().find(|separator| self.take(separator)) else {
            let packed: i64 = year.parse().ok().filter(|_| year.len() == 8)?;
            return Some([packed / 10_000, packed / 100 % 100, packed % 100]);
        };
        let month = self.digits();
        if year.len() < 3 || month.len() > 2 || !self.take(separator) {
            return None;
        }
        Some([year.parse().ok()?, month.parse().ok()?, self.digits().parse().ok()?])
    }

    /// The microseconds of `13:30`, `1:30:00.5 pm` or `133000`.
    fn time_of_day(&mut self) -> Option<i64> {
        let micros = match Cursor(self.0).digits() {
            packed if packed.len() == 6 => {
                self.digits();
                Cursor(&[&packed[..2], &packed[2..4], &packed[4..]].join(":")).clock()? + self.fraction()?
            }
            _ => self.clock()?,
        };
        let mut ahead = Cursor(self.0.trim_ascii_start());
        let half = ahead.take_while(|next| next.is_ascii_alphabetic()).to_ascii_lowercase();
        if half != "am" && half != "pm" {
            return (micros <= DAY).then_some(micros);
        }
        self.0 = ahead.0;
        (micros < 13 * HOUR).then(|| micros % (12 * HOUR) + if half == "pm" { 12 * HOUR } else { 0 })
    }

    /// The microseconds of `+05`, `-0530` or `+05:30`.
    pub fn offset(&mut self) -> Option<i64> {
        let sign = if self.take("-") { -1 } else { self.take("+").then_some(1)? };
        let mut ahead = Cursor(self.0);
        let digits = ahead.digits();
        let size = if ahead.0.starts_with(':') {
            self.clock()?
        } else {
            self.0 = ahead.0;
            let number = i64::from(digits.parse::<u16>().ok()?);
            let (hours, minutes) = if digits.len() > 2 { (number / 100, number % 100) } else { (number, 0) };
            (minutes < 60).then_some(hours * HOUR + minutes * MINUTE)?
        };
        (size < 16 * HOUR).then_some(sign * size)
    }
}

/// A time as it is written.
pub(crate) struct WrittenTime {
    midnight: i64,
    time_of_day: i64,
    /// The offset that it was written with, or that its zone had.
    pub offset: Option<i64>,
}

impl WrittenTime {
    pub fn parse(text: &str) -> Result<Self> {
        match Self::read(text.trim_ascii()) {
            Some(time) => Ok(time),
            None => refuse!("{text:?} is not a time; write one such as '2024-05-06 10:00' or '2024-05-06T10:00:00Z'"),
        }
    }

    fn read(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("epoch") {
            return Some(Self { midnight: 0, time_of_day: 0, offset: Some(0) });
        }
        let before_christ = text.strip_suffix(" BC").or(text.strip_suffix(" bc"));
        let mut rest = Cursor(before_christ.unwrap_or(text));
        let [year, month, day] = rest.date().filter(|[year, ..]| *year > 0)?;
        let year = if before_christ.is_some() { 1 - year } else { year };
        let midnight = in_range(Day::new(year, month, day)?.midnight()).ok()?;
        rest.skip_spaces();
        let has_time = rest.take("T") || rest.0.starts_with(|next: char| next.is_ascii_digit());
        let time_of_day = if has_time { rest.time_of_day()? } else { 0 };
        rest.skip_spaces();
        let offset = match rest.0 {
            "" => None,
            name if ["Z", "UTC", "GMT"].iter().any(|utc| name.eq_ignore_ascii_case(utc)) => Some(0),
            name if name.contains('/') => {
                let reading = midnight + time_of_day;
                Some(reading - Clock::of(Some(name)).ok()?.instant_of(reading))
            }
            _ => Some(rest.offset().filter(|_| rest.0.is_empty())?),
        };
        Some(Self { midnight, time_of_day, offset })
    }

    /// The days from 1970 to its date.
    pub fn days(&self) -> i32 {
        (self.midnight / DAY) as i32
    }

    /// The instant, which is read on `clock` if it has no offset.
    pub fn instant(&self, clock: &Clock) -> i64 {
        let reading = self.midnight + self.time_of_day;
        self.offset.map_or_else(|| clock.instant_of(reading), |offset| reading - offset)
    }
}

pub(crate) fn parse_time_of_day(text: &str) -> Result<i64> {
    let mut rest = Cursor(text.trim_ascii());
    let alone = rest.time_of_day().filter(|_| rest.0.is_empty());
    let after_date = || Some(WrittenTime::read(text).filter(|_| text.contains(':'))?.time_of_day);
    match alone.or_else(after_date) {
        Some(micros) => Ok(micros),
        None => refuse!("{text:?} is not a time of day; write one such as '10:00:30'"),
    }
}

/// `10:00:30.25`, with any number of hours.
pub(crate) fn clock_text(micros: u64) -> String {
    let seconds = micros / SECOND as u64;
    let mut text = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    let fraction = micros % SECOND as u64;
    if fraction != 0 {
        text += format!(".{fraction:06}").trim_end_matches('0');
    }
    text
}

/// `+05`, `+05:30` or `-04:56:02`
pub(crate) fn offset_text(offset: i64) -> String {
    let full = clock_text(offset.unsigned_abs());
    format!("{}{}", if offset < 0 { '-' } else { '+' }, full.trim_end_matches(":00"))
}

/// The date of a reading, then `time`, then the era if that is BC.
fn dated(reading: i64, time: &str) -> String {
    let day = Day::of(reading);
    let year = day.year();
    let mut text = String::with_capacity(32);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " BC") };
    _ = write!(text, "{year:04}-{:02}-{:02}{time}{era}", day.near.month(), day.near.day());
    text
}

pub(crate) fn date_text(days: i32) -> String {
    dated(i64::from(days).saturating_mul(DAY), "")
}

/// `2024-05-06 10:00:00+02`. Without a clock the time is a reading, and has no offset.
pub(crate) fn timestamp_text(micros: i64, clock: Option<&Clock>) -> String {
    let offset = clock.map(|clock| clock.offset_at(micros));
    let reading = micros.saturating_add(offset.unwrap_or(0));
    let time = clock_text(reading.rem_euclid(DAY) as u64);
    dated(reading, &format!(" {time}{}", offset.map(offset_text).unwrap_or_default()))
}
