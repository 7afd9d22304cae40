//! PostgreSQL's templates for times, such as `YYYY-MM-DD HH24:MI`, for printing and for reading.

use datafusion::error::Result;

use super::clock::{Clock, DAY, Day, HOUR, JULIAN_1970, MINUTE, SECOND, in_range, within_rules};
use super::interval::Interval;
use super::time_text::{Cursor, offset_text};
use crate::error::refuse;

/// Each stands before those that it begins with.
const FIELDS: &[&str] = &[
    "HH24", "HH12", "HH", "MI", "SSSSS", "SSSS", "SS", "MS", "US", "FF1", "FF2", "FF3", "FF4", "FF5", "FF6", "AM",
    "PM", "A.M.", "P.M.", "Y,YYY", "YYYY", "YYY", "YY", "Y", "IYYY", "IYY", "IY", "IDDD", "ID", "IW", "I", "BC", "AD",
    "B.C.", "A.D.", "MONTH", "MON", "MM", "DAY", "DY", "DDD", "DD", "D", "WW", "W", "CC", "J", "Q", "RM", "TZH", "TZM",
    "TZ", "OF", "FX",
];
const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
const ROMAN: [&str; 12] = ["I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII"];

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Upper,
    Lower,
    Capitalised,
}

impl Case {
    fn apply(self, word: &str) -> String {
        match self {
            Self::Upper => word.to_ascii_uppercase(),
            Self::Lower => word.to_ascii_lowercase(),
            Self::Capitalised => word.into(),
        }
    }
}

struct Field {
    name: &'static str,
    case: Case,
    /// Whether it is filled to its width, which `FM` turns off.
    is_padded: bool,
    /// The case of an ordinal's suffix, which `TH` asks for.
    ordinal: Option<Case>,
}

enum Piece {
    Field(Field),
    Text(char),
}

/// What a field prints.
enum Shown {
    Number { value: i64, width: usize },
    Word { text: String, width: usize },
}

pub(crate) struct Template(Vec<Piece>);

/// Takes `word` if it comes next in capitals or in small letters.
fn take_cased(rest: &mut &str, word: &str) -> Option<Case> {
    let (next, after) = rest.split_at_checked(word.len())?;
    let case = match next {
        _ if next == word => Case::Upper,
        "Month" | "Mon" | "Day" | "Dy" if next.eq_ignore_ascii_case(word) => Case::Capitalised,
        _ if next == word.to_ascii_lowercase() => Case::Lower,
        _ => return None,
    };
    *rest = after;
    Some(case)
}

impl Template {
    pub fn parse(mut rest: &str) -> Self {
        let mut pieces = Vec::new();
        let mut is_quoted = false;
        loop {
            if !is_quoted {
                let is_padded = take_cased(&mut rest, "FM").or_else(|| take_cased(&mut rest, "TM")).is_none();
                if let Some((name, case)) = FIELDS.iter().find_map(|&name| Some((name, take_cased(&mut rest, name)?))) {
                    pieces.push(Piece::Field(Field { name, case, is_padded, ordinal: take_cased(&mut rest, "TH") }));
                    continue;
                }
            }
            let mut characters = rest.chars();
            match characters.next() {
                None => return Self(pieces),
                Some('"') => is_quoted = !is_quoted,
                Some('\\') if is_quoted || rest.starts_with("\\\"") => {
                    pieces.push(Piece::Text(characters.next().unwrap_or('\\')))
                }
                Some(character) => pieces.push(Piece::Text(character)),
            }
            rest = characters.as_str();
        }
    }

    /// The longest unit of `date_trunc` in which all readings of a clock print alike. `None` if it shows seconds or a zone.
    pub fn unit(&self) -> Option<&'static str> {
        const UNITS: [&str; 4] = ["minute", "hour", "day", "month"];
        let place_of = |piece: &Piece| match piece {
            Piece::Text(_) => Some(3),
            Piece::Field(field) => match field.name {
                "MI" => Some(0),
                "HH24" | "HH12" | "HH" | "AM" | "PM" | "A.M." | "P.M." => Some(1),
                "DAY" | "DY" | "DDD" | "DD" | "D" | "WW" | "W" | "J" | "IYYY" | "IDDD" | "ID" | "IW" => Some(2),
                "YYYY" | "YY" | "MONTH" | "MON" | "MM" | "Q" => Some(3),
                _ => None,
            },
        };
        let finest = self.0.iter().try_fold(3, |finest, piece| Some(place_of(piece)?.min(finest)))?;
        Some(UNITS[finest])
    }

    fn print(&self, show: impl Fn(&str) -> Option<Shown>) -> Result<String> {
        let mut out = String::new();
        for piece in &self.0 {
            let field = match piece {
                Piece::Field(field) => field,
                Piece::Text(character) => {
                    out.push(*character);
                    continue;
                }
            };
            let keeps_zeros = matches!(field.name, "MS" | "US") || field.name.starts_with("FF");
            let padding = |width: usize| if field.is_padded || keeps_zeros { width } else { 0 };
            match show(field.name) {
                None => {
                    refuse!("an interval has no {}; its patterns are YYYY, MM, DD, HH24, MI, SS, MS and US", field.name)
                }
                Some(Shown::Word { text, width }) => out += &format!("{:1$}", field.case.apply(&text), padding(width)),
                Some(Shown::Number { value, width }) => {
                    out += &format!("{value:00$}", padding(width + usize::from(value < 0)));
                    out.extend(field.ordinal.map(|case| case.apply(ordinal_suffix(value))));
                }
            }
        }
        Ok(out)
    }

    /// Without a clock the time is a reading, and has no zone to print.
    pub fn print_time(&self, micros: i64, clock: Option<&Clock>) -> Result<String> {
        let offset = clock.map_or(0, |clock| clock.offset_at(micros));
        let reading = micros.saturating_add(offset);
        let day = Day::of(reading);
        self.print(|name| {
            let text = match name {
                "TZ" => clock.map(|clock| clock.rules.to_offset_info(within_rules(micros)).abbreviation().into()),
                "OF" => Some(offset_text(offset / MINUTE * MINUTE)),
                "TZH" => Some(offset_text(offset)[..3].into()),
                "TZM" => Some(format!("{:02}", offset.abs() % HOUR / MINUTE)),
                "J" => return Some(Shown::Number { value: reading.div_euclid(DAY) + JULIAN_1970, width: 0 }),
                _ => return show_clock(name, reading.rem_euclid(DAY)).or_else(|| show_day(name, day)),
            };
            Some(Shown::Word { text: text.unwrap_or_default(), width: 0 })
        })
    }

    pub fn print_interval(&self, interval: Interval) -> Result<String> {
        self.print(|name| match name {
            "YYYY" => Some(Shown::Number { value: (interval.months / 12).into(), width: 4 }),
            "MM" => Some(Shown::Number { value: (interval.months % 12).into(), width: 2 }),
            "DD" if interval.days >= 0 => Some(Shown::Number { value: interval.days.into(), width: 2 }),
            "DD" => Some(Shown::Number { value: interval.days.into(), width: 0 }),
            _ => show_clock(name, interval.micros),
        })
    }

    /// The time that `text` spells. Fields that it ends before are at their least.
    pub fn read(&self, text: &str) -> Result<Reading> {
        let mut rest = Cursor(text);
        let mut fields = Fields { year: 0, month: 1, day: 1, ..Fields::default() };
        let mut is_readable = true;
        for (at, piece) in self.0.iter().enumerate() {
            let next = self.0.get(at + 1);
            match piece {
                _ if rest.0.is_empty() || !is_readable => break,
                Piece::Text(wanted) => {
                    let is_sign =
                        matches!(next, Some(Piece::Field(Field { name: "TZH", .. }))) && rest.0.starts_with(['+', '-']);
                    let fits =
                        |next: char| if wanted.is_alphanumeric() { next == *wanted } else { !next.is_alphanumeric() };
                    match rest.0.strip_prefix(fits) {
                        Some(after) if !is_sign => rest.0 = after,
                        _ => is_readable = !wanted.is_alphanumeric(),
                    }
                }
                Piece::Field(field) => {
                    let is_packed = matches!(next, Some(Piece::Field(_)));
                    rest.skip_spaces();
                    is_readable = fields.read(field.name, is_packed, &mut rest)?.is_some();
                }
            }
        }
        match fields.reading().filter(|_| is_readable && rest.0.trim_ascii().is_empty()) {
            Some(reading) => Ok(reading),
            None => refuse!("{text:?} is not a time in the form of its template"),
        }
    }
}

fn ordinal_suffix(number: i64) -> &'static str {
    match (number.abs() % 100, number.abs() % 10) {
        (11..=13, _) => "th",
        (_, 1) => "st",
        (_, 2) => "nd",
        (_, 3) => "rd",
        _ => "th",
    }
}

fn show_clock(name: &str, micros: i64) -> Option<Shown> {
    let hours = micros / HOUR;
    let fraction = |digits: usize| (micros % SECOND / 10i64.pow(6 - digits as u32), digits);
    let (value, width) = match name {
        "HH24" => (hours, 2),
        "HH12" | "HH" => (if hours % 12 == 0 { 12 } else { hours % 12 }, 2),
        "MI" => (micros % HOUR / MINUTE, 2),
        "SS" => (micros % MINUTE / SECOND, 2),
        "SSSS" | "SSSSS" => (micros / SECOND, 0),
        "MS" => fraction(3),
        "US" => fraction(6),
        "AM" | "PM" | "A.M." | "P.M." => {
            let half = if hours % 24 >= 12 { "P" } else { "A" };
            return Some(Shown::Word { text: format!("{half}{}", &name[1..]), width: 0 });
        }
        "FX" => return Some(Shown::Word { text: String::new(), width: 0 }),
        _ => fraction(name.strip_prefix("FF")?.parse().ok()?),
    };
    Some(Shown::Number { value, width })
}

fn show_day(name: &str, day: Day) -> Option<Shown> {
    let in_era = |year: i64| if year > 0 { year } else { 1 - year };
    let last_digits = |year: i64| in_era(year) % 10i64.pow(name.len() as u32);
    let word = |text: &str, width| Some(Shown::Word { text: text.into(), width });
    let year = day.year();
    let date = day.near;
    let month = date.month() as usize - 1;
    let weekday = date.weekday().to_sunday_zero_offset();
    let iso_weekday = i64::from(date.weekday().to_monday_one_offset());
    let (value, width) = match name {
        "YYYY" => (in_era(year), 4),
        "YYY" | "YY" | "Y" => (last_digits(year), name.len()),
        "IYYY" => (in_era(day.iso_year()), 4),
        "IYY" | "IY" | "I" => (last_digits(day.iso_year()), name.len()),
        "MM" => (date.month().into(), 2),
        "DDD" => (date.day_of_year().into(), 3),
        "IDDD" => (i64::from(date.iso_week_date().week() - 1) * 7 + iso_weekday, 3),
        "DD" => (date.day().into(), 2),
        "D" => (i64::from(weekday) + 1, 1),
        "ID" => (iso_weekday, 1),
        "W" => (i64::from(date.day() + 6) / 7, 1),
        "WW" => (i64::from(date.day_of_year() + 6) / 7, 2),
        "IW" => (date.iso_week_date().week().into(), 2),
        "CC" => (if year > 0 { (year + 99) / 100 } else { year / 100 - 1 }, 2),
        "Q" => (month as i64 / 3 + 1, 1),
        "Y,YYY" => return word(&format!("{},{:03}", in_era(year) / 1_000, in_era(year) % 1_000), 0),
        "BC" | "AD" => return word(if year > 0 { "AD" } else { "BC" }, 0),
        "B.C." | "A.D." => return word(if year > 0 { "A.D." } else { "B.C." }, 0),
        "MONTH" => return word(MONTHS[month], 9),
        "MON" => return word(&MONTHS[month][..3], 0),
        "RM" => return word(ROMAN[month], 4),
        "DAY" => return word(WEEKDAYS[weekday as usize], 9),
        "DY" => return word(&WEEKDAYS[weekday as usize][..3], 0),
        _ => return None,
    };
    Some(Shown::Number { value, width })
}

/// A clock's reading, and that clock's offset if the text has it.
pub(crate) struct Reading {
    pub micros: i64,
    pub offset: Option<i64>,
}

#[derive(Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    hour: i64,
    /// Of the hour.
    micros: i64,
    has_twelve_hours: bool,
    is_afternoon: bool,
    offset: Option<i64>,
    is_west: bool,
}

impl Fields {
    /// `None` if the text does not have the field. One that `is_packed` against the next has just its usual width.
    fn read(&mut self, name: &str, is_packed: bool, rest: &mut Cursor) -> Result<Option<()>> {
        let digits = |rest: &mut Cursor, width: usize| {
            let all = Cursor(rest.0).digits().len();
            let (taken, after) = rest.0.split_at(if is_packed { all.min(width) } else { all });
            rest.0 = after;
            Some((taken.parse::<i64>().ok()?, taken.len() as u32))
        };
        let below =
            |rest: &mut Cursor, limit: i64| digits(rest, 2).map(|(number, _)| number).filter(|&number| number < limit);
        let place = |rest: &mut Cursor, names: &[&str]| {
            let is_short = name.len() <= 3 && name != "DAY";
            names.iter().position(|whole| rest.take(if is_short { &whole[..3] } else { whole }))
        };
        Ok(match name {
            "YYYY" => digits(rest, 4).filter(|&(year, _)| year > 0).map(|(year, _)| self.year = year),
            "YY" => below(rest, 100).map(|year| self.year = year + if year < 70 { 2000 } else { 1900 }),
            "MM" => below(rest, 13).map(|month| self.month = month),
            "DD" => below(rest, 32).map(|day| self.day = day),
            "HH24" => below(rest, 24).map(|hour| self.hour = hour),
            "HH12" | "HH" => {
                self.has_twelve_hours = true;
                below(rest, 13).map(|hour| self.hour = hour)
            }
            "MI" => below(rest, 60).map(|minutes| self.micros += minutes * MINUTE),
            "SS" => below(rest, 60).map(|seconds| self.micros += seconds * SECOND),
            "MS" | "US" => {
                let width = if name == "MS" { 3 } else { 6 };
                let fraction = digits(rest, width).filter(|&(_, length)| length as usize <= width);
                fraction.map(|(fraction, length)| self.micros += fraction * 10i64.pow(6 - length))
            }
            "AM" | "PM" => {
                self.has_twelve_hours = true;
                self.is_afternoon = rest.take("PM");
                (self.is_afternoon || rest.take("AM")).then_some(())
            }
            "MONTH" | "MON" => place(rest, &MONTHS).map(|month| self.month = month as i64 + 1),
            "DAY" | "DY" => place(rest, &WEEKDAYS).map(drop),
            "TZH" => {
                self.is_west = !rest.take("+") && rest.take("-");
                below(rest, 16).map(|hours| *self.offset.get_or_insert(0) += hours * HOUR)
            }
            "TZM" => below(rest, 60).map(|minutes| *self.offset.get_or_insert(0) += minutes * MINUTE),
            _ => refuse!("a time cannot be read by the pattern {name}; use those of years, months, days and the clock"),
        })
    }

    fn reading(&self) -> Option<Reading> {
        let hour = match self.hour {
            hour if !self.has_twelve_hours => hour,
            hour @ 1..=12 => hour % 12 + if self.is_afternoon { 12 } else { 0 },
            _ => return None,
        };
        let midnight = in_range(Day::new(self.year, self.month, self.day)?.midnight()).ok()?;
        let offset = self.offset.map(|size| if self.is_west { -size } else { size });
        Some(Reading { micros: midnight + hour * HOUR + self.micros, offset })
    }
}
