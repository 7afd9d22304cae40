//! The usual spellings of a date and a time of day, read without deciding what is in doubt.

use clap::ValueEnum;
use jiff::civil::Date;

use super::digits;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// The order of the fields of a date that does not start with a four-digit year.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// Day, month, year
    Dmy,
    /// Month, day, year
    Mdy,
    /// Year, month, day
    Ymd,
}

/// A set of [`DateOrder`]s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Orders(u8);

impl Orders {
    pub const ANY: Self = Self(0b111);

    pub fn only(order: DateOrder) -> Self {
        Self(1 << order as u8)
    }

    pub fn and(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }
}

/// A date and time as written.
#[derive(Debug)]
pub struct Written {
    /// The date that each [`DateOrder`] would make of it. At least one is valid.
    dates: [Option<Date>; 3],
    /// Set for spellings that put the day first wherever they are used: `03.04.2025` and `03-Apr-25`.
    usually_day_first: bool,
    /// Microseconds since midnight.
    pub clock: i64,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

impl Written {
    #[inline]
    pub fn parse(text: &[u8]) -> Option<Self> {
        Self::parse_iso(text).or_else(|| Self::parse_any(text))
    }

    /// A short cut for `2024-01-31T13:05:00.5Z`, which machines write by the million.
    #[inline]
    fn parse_iso(text: &[u8]) -> Option<Self> {
        let (fixed, rest) = text.split_first_chunk::<19>()?;
        let [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', _, _, b':', _, _] = fixed else {
            return None;
        };
        let pair = |at: usize| {
            let (tens, ones) = (fixed[at].wrapping_sub(b'0'), fixed[at + 1].wrapping_sub(b'0'));
            (tens < 10 && ones < 10).then(|| i32::from(tens * 10 + ones))
        };
        let day = date((pair(0)? * 100 + pair(2)?, 4), pair(5)?, pair(8)?)?;
        let (hour, minute, second) = (pair(11)?, pair(14)?, pair(17)?);
        let mut scan = Scan(rest);
        let clock = i64::from(hour * 3600 + minute * 60 + second) * 1_000_000 + scan.fraction();
        let offset = match scan.0 {
            b"" => None,
            b"Z" => Some(0),
            _ => Some(scan.offset()?),
        };
        (hour < 24 && minute < 60 && second < 60).then_some(Self {
            dates: [Some(day); 3],
            usually_day_first: false,
            clock,
            offset,
        })
    }

    fn parse_any(text: &[u8]) -> Option<Self> {
        let mut scan = Scan(text);
        let (dates, usually_day_first) = scan.date()?;
        let mut written = Self { dates, usually_day_first, clock: 0, offset: None };
        if !scan.0.is_empty() {
            scan.skip(b"Tt ,:_").then_some(())?;
            written.clock = scan.clock()?;
            scan.skip(b" ");
        }
        if !scan.0.is_empty() {
            written.offset = Some(scan.offset()?);
        }
        dates.iter().any(Option::is_some).then_some(written)
    }

    /// The date, if the order of its fields makes no difference.
    #[inline]
    pub fn certain_date(&self) -> Option<Date> {
        self.dates[0].filter(|_| self.dates[0] == self.dates[1] && self.dates[1] == self.dates[2])
    }

    /// The orders in which this is a date.
    pub fn orders(&self) -> Orders {
        Orders((0..3).map(|order| u8::from(self.dates[order].is_some()) << order).sum())
    }

    /// The different dates that this can mean in the `allowed` orders: a first, and another if it is in doubt.
    pub fn readings(&self, allowed: Orders) -> (Option<Date>, Option<Date>) {
        let mut dates = (0..3).filter(|order| allowed.0 >> order & 1 == 1).filter_map(|order| self.dates[order]);
        let first = dates.next();
        let by_custom = self.usually_day_first && first == self.dates[DateOrder::Dmy as usize];
        (first, dates.find(|date| !by_custom && Some(*date) != first))
    }
}

/// Whether text is a time of day with no date, such as `13:05` or `1 PM`.
pub fn is_clock(text: &[u8]) -> bool {
    let mut scan = Scan(text);
    // Digits alone are a time of day only after a date.
    !digits(text).1.is_empty() && scan.clock().is_some() && (scan.0.is_empty() || scan.offset().is_some())
}

/// A run of digits: its value and its length.
type Figure = (i32, usize);

/// Two-digit years are 1969 to 2068, as in POSIX.
fn date((year, width): Figure, month: i32, day: i32) -> Option<Date> {
    let year = match width {
        4 => year,
        2 => year + if year < 69 { 2000 } else { 1900 },
        _ => return None,
    };
    Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()
}

/// The position in `names` of a name or of its abbreviation.
fn position(word: &[u8], names: &[&str]) -> Option<usize> {
    let starts = |name: &&str| name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    names.iter().position(starts).filter(|_| word.len() >= 3)
}

struct Scan<'a>(&'a [u8]);

impl<'a> Scan<'a> {
    fn eat(&mut self, among: &[u8]) -> Option<u8> {
        let (&first, rest) = self.0.split_first().filter(|(first, _)| among.iter().any(|byte| byte == *first))?;
        self.0 = rest;
        Some(first)
    }

    fn skip(&mut self, among: &[u8]) -> bool {
        let before = self.0.len();
        while self.eat(among).is_some() {}
        self.0.len() < before
    }

    fn figure(&mut self) -> Option<Figure> {
        let (run, rest) = digits(self.0);
        (1..=8).contains(&run.len()).then(|| {
            self.0 = rest;
            (run.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0')), run.len())
        })
    }

    fn small(&mut self) -> Option<i32> {
        self.figure().filter(|&(_, width)| width <= 2).map(|(value, _)| value)
    }

    /// Takes the next word if `meaning` knows it.
    fn word<T>(&mut self, meaning: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
        let (word, rest) = self.0.split_at(self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        let found = if word.is_empty() { None } else { meaning(word) }?;
        self.0 = rest;
        Some(found)
    }

    fn word_among(&mut self, words: &[&str]) -> Option<usize> {
        self.word(|word| words.iter().position(|known| word.eq_ignore_ascii_case(known.as_bytes())))
    }

    fn month_name(&mut self) -> Option<i32> {
        self.word(|word| position(word, &MONTHS)).map(|index| index as i32 + 1)
    }

    fn date(&mut self) -> Option<([Option<Date>; 3], bool)> {
        const ORDINALS: [&str; 4] = ["st", "nd", "rd", "th"];
        let certain = |date| Some(([date; 3], false));
        if self.word(|word| position(word, &WEEKDAYS)).is_some() {
            self.skip(b" ,.");
        }
        if let Some(month) = self.month_name() {
            self.skip(b" .-/");
            let day = self.small()?;
            self.word_among(&ORDINALS);
            self.skip(b" ,-/");
            return certain(date(self.figure()?, month, day));
        }
        let first = self.figure()?;
        if let (packed, 8) = first {
            return certain(date((packed / 10_000, 4), packed / 100 % 100, packed % 100));
        }
        self.word_among(&ORDINALS);
        let separator = self.eat(b"-/. ")?;
        self.skip(b" ");
        if let Some(month) = self.month_name() {
            self.skip(b" ,.-/");
            let last = self.figure()?;
            let (day_first, year_first) = (date(last, month, first.0), date(first, month, last.0));
            return Some(([day_first.or(year_first), day_first.or(year_first), year_first.or(day_first)], true));
        }
        let middle = self.figure().filter(|&(_, width)| width <= 2 && separator != b' ')?;
        self.eat(&[separator])?;
        let last = self.figure()?;
        match (first.1, middle.1, last.1) {
            (4, _, 1..=2) => certain(date(first, middle.0, last.0)),
            // 1.2.10 is a version.
            (1, _, 2) | (_, 1, 2) if separator == b'.' => None,
            (1..=2, _, _) => {
                let dates =
                    [date(last, middle.0, first.0), date(last, first.0, middle.0), date(first, middle.0, last.0)];
                Some((dates, separator == b'.'))
            }
            _ => None,
        }
    }

    /// The microseconds of a fraction of a second, if one comes next.
    #[inline]
    fn fraction(&mut self) -> i64 {
        let [b'.' | b',', after @ ..] = self.0 else { return 0 };
        let (fraction, rest) = digits(after);
        self.0 = rest;
        (0..6).fold(0, |sum, place| sum * 10 + fraction.get(place).map_or(0, |digit| i64::from(digit - b'0')))
    }

    fn clock(&mut self) -> Option<i64> {
        let (mut hour, minute, second) = match self.figure()? {
            (packed, 6) => (packed / 10_000, Some(packed / 100 % 100), Some(packed % 100)),
            (packed, 4) => (packed / 100, Some(packed % 100), None),
            (hour, 1..=2) => {
                let mut next = || if self.eat(b":").is_some() { self.small().map(Some) } else { Some(None) };
                (hour, next()?, next()?)
            }
            _ => return None,
        };
        let micros = if second.is_some() { self.fraction() } else { 0 };
        self.0 = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0).trim_ascii_start();
        match self.word_among(&["am", "pm"]) {
            Some(half) if hour <= 12 => hour = hour % 12 + 12 * half as i32,
            None if minute.is_some() => {}
            _ => return None,
        }
        let (minute, second) = (minute.unwrap_or(0), second.unwrap_or(0));
        // A leap second counts as the second before it, and 24:00 as the next midnight.
        let clock = i64::from(hour * 3600 + minute * 60 + second.min(59)) * 1_000_000 + micros;
        (minute < 60 && second <= 60 && clock <= 86_400_000_000).then_some(clock)
    }

    /// Reads all that is left. Abbreviations such as IST mean several zones, so they count only after a number.
    fn offset(&mut self) -> Option<i32> {
        if self.word_among(&["z", "utc", "gmt"]).is_some() && self.0.is_empty() {
            return Some(0);
        }
        let sign = if self.eat(b"+-")? == b'-' { -1 } else { 1 };
        let (hours, minutes) = match self.figure()? {
            (packed, 4) => (packed / 100, packed % 100),
            (hours, 1..=2) => (hours, if self.eat(b":").is_some() { self.small()? } else { 0 }),
            _ => return None,
        };
        let only_a_name_follows = matches!(self.0, [] | [b'[', .., b']'] | [b' ', b'(', .., b')'])
            || matches!(self.0, [b' ', name @ ..] if name.iter().all(u8::is_ascii_uppercase));
        (only_a_name_follows && hours < 24 && minutes < 60).then_some(sign * (hours * 3600 + minutes * 60))
    }
}
