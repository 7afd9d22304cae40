//! A table for files that have none yet.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};

use crate::Options;
use crate::binding::{Source, Target, stated_time, time_parts};
use crate::columnar::Digits;
use crate::error::{Result, fail};
use crate::names::{find, listed, tidy};

/// Names that say "this is when it happened", best first.
const TIME_NAMES: [&str; 12] = [
    "ts",
    "timestamp",
    "@timestamp",
    "__time",
    "_time",
    "event_time",
    "datetime",
    "date_time",
    "time",
    "created_at",
    "date",
    "epoch",
];

pub fn timestamp_type() -> DataType {
    furldb::plumbing::arrow_type(furldb::ColumnType::Timestamp)
}

/// What a file's values say of one column.
#[derive(Clone, Debug)]
pub struct Guess {
    pub name: String,
    /// `Null` if it has no values.
    pub data_type: DataType,
    /// Most values are written as times.
    pub times: bool,
    /// All values are numbers of the size of epoch times.
    pub epochs: bool,
    /// Some value may be a time other than midnight.
    pub within_day: bool,
    /// Most values are times of day with no date.
    pub clocks: bool,
    pub has_nulls: bool,
    /// Some values are below zero, or may be.
    pub signed: bool,
    /// A float would change some value.
    pub too_precise: bool,
    /// Some values are JSON objects or arrays.
    pub nested: bool,
    /// What its decimals need.
    pub digits: Digits,
    /// For the user, if a few odd values have made it text.
    pub why_text: Option<String>,
}

impl Guess {
    /// A column of which only the type is known.
    pub fn new(name: &str, data_type: DataType) -> Self {
        Self {
            name: tidy(name),
            data_type,
            times: false,
            epochs: false,
            within_day: false,
            clocks: false,
            has_nulls: false,
            signed: false,
            too_precise: false,
            nested: false,
            digits: Digits::default(),
            why_text: None,
        }
    }

    /// The nullable column of a table that holds its values.
    pub fn field(&self) -> Field {
        match &self.data_type {
            DataType::Utf8 if self.nested => furldb::plumbing::arrow_field(&self.name, furldb::ColumnType::Json),
            DataType::Null => Field::new(&self.name, DataType::Utf8, true),
            other => Field::new(&self.name, other.clone(), true),
        }
    }

    fn holds_time(&self) -> bool {
        self.times || self.epochs
    }

    fn holds_only_dates(&self) -> bool {
        self.holds_time() && !self.within_day
    }

    fn holds_time_of_day(&self) -> bool {
        self.clocks || (self.data_type.is_integer() && ["hour", "hr"].contains(&&*self.name.to_lowercase()))
    }

    /// Takes in the same column of another file.
    fn widen(&mut self, other: Self) {
        use DataType::*;
        self.signed |= other.signed;
        self.has_nulls |= other.has_nulls;
        self.times |= other.times;
        self.epochs |= other.epochs;
        self.within_day |= other.within_day;
        self.clocks |= other.clocks;
        self.too_precise |= other.too_precise;
        self.nested |= other.nested;
        self.digits = self.digits.with(other.digits);
        self.why_text = self.why_text.take().or(other.why_text);
        self.data_type = match (self.data_type.clone(), other.data_type) {
            (Decimal128(..), Decimal128(..)) if self.digits.are_measured() => self.digits.data_type(),
            (a, b) if a == b => a,
            (Null, other) | (other, Null) => other,
            (Int64, UInt64) | (UInt64, Int64) if self.signed => Utf8,
            (Int64, UInt64) | (UInt64, Int64) => UInt64,
            (Decimal128(..), Decimal128(..) | Int64) | (Int64, Decimal128(..)) => self.digits.data_type(),
            (a, b) if a.is_numeric() && b.is_numeric() && !self.too_precise => Float64,
            (Binary, _) | (_, Binary) => Binary,
            _ => Utf8,
        };
    }
}

/// Adds another file's columns to `known`, widening the types of those that both have.
pub fn merge(known: &mut Vec<Guess>, file: Vec<Guess>) {
    let names = names(known);
    let spelled_here = self::names(&file);
    for guess in file {
        let same =
            find(&names, &guess.name).filter(|&at| names[at] == guess.name || !spelled_here.contains(&names[at]));
        match same {
            Some(position) => known[position].widen(guess),
            None => known.push(guess),
        }
    }
}

/// The table that holds these columns, with a new column for the time if no one of them is it.
pub fn table(mut guesses: Vec<Guess>, options: &Options) -> Result<Target> {
    guesses.retain(|guess| !options.ignores(&guess.name) || find(&options.time, &guess.name).is_some());
    if guesses.is_empty() {
        fail!("there is no such table, and the input has no rows to infer one from");
    }
    let names = names(&guesses);
    let source = match stated_time(&names, options)? {
        Some(stated) => stated,
        None => likeliest_time(&guesses, &names)?,
    };
    let time_name = if let Source::Column(at) = source { Some(&names[at]) } else { None };
    guesses.retain(|guess| !options.ignores(&guess.name) || Some(&guess.name) == time_name);
    let field = |guess: &Guess| {
        if Some(&guess.name) == time_name { Field::new(&guess.name, timestamp_type(), false) } else { guess.field() }
    };
    let mut fields: Vec<_> = guesses.iter().map(field).collect();
    if time_name.is_none() {
        let mut name = String::from("ts");
        while find(&names, &name).is_some() {
            name.push('_');
        }
        fields.insert(0, Field::new(name, timestamp_type(), false));
    }
    let time = fields.iter().position(|field| !field.is_nullable());
    Ok(Target { schema: Arc::new(Schema::new(fields)), time, other_fields: None })
}

fn names(guesses: &[Guess]) -> Vec<String> {
    guesses.iter().map(|guess| guess.name.clone()).collect()
}

fn likeliest_time(guesses: &[Guess], names: &[String]) -> Result<Source> {
    let named = || TIME_NAMES.iter().filter_map(|name| find(names, name));
    let all = || 0..guesses.len();
    let parts = time_parts(names);
    let with_times =
        named().filter(|&column| guesses[column].holds_time()).chain(all().filter(|&column| guesses[column].times));
    if let Some(column) = with_times.min_by_key(|&column| guesses[column].has_nulls) {
        // A `date` beside a `time` of day is half of the time, but beside a number it is all of it.
        if let Some(&[date, clock]) = parts.as_ref().map(Source::columns) {
            let is_clock = !guesses[clock].holds_time() && guesses[clock].data_type == DataType::Utf8;
            if is_clock && date == column {
                return Ok(Source::Parts(vec![date, clock]));
            }
        }
        check_no_clock_beside(&guesses[column], guesses)?;
        return Ok(Source::Column(column));
    }
    let hints_at_time = |&column: &usize| {
        let name = names[column].to_lowercase();
        guesses[column].epochs
            && (name.contains("time") || name.contains("date") || name.ends_with("_at") || name.ends_with("_ts"))
    };
    match (parts, all().find(hints_at_time).or_else(|| named().next())) {
        (Some(parts), _) => Ok(parts),
        (None, Some(column)) => check_no_clock_beside(&guesses[column], guesses).map(|()| Source::Column(column)),
        (None, None) if guesses.iter().any(|guess| guess.nested) => fail!(
            "none of {} looks like a time: name one, or a path such as at.utc, with --time, give all rows one with \
             --at, or name the array that holds the rows with --rows",
            listed(names)
        ),
        (None, None) => {
            fail!("none of {} looks like a time: name one with --time, or give all rows one with --at", listed(names))
        }
    }
}

/// Fails if `time` is only a date, and one of the `others` may be the rest of it.
pub fn check_no_clock_beside(time: &Guess, others: &[Guess]) -> Result<()> {
    match others.iter().find(|other| other.holds_time_of_day()) {
        Some(clock) if time.holds_only_dates() => fail!(
            "{0:?} holds dates, and {1:?} may be their time of day: pass --time {2:?} if it is, or --time {0:?}",
            time.name,
            clock.name,
            format!("{},{}", time.name, clock.name)
        ),
        _ => Ok(()),
    }
}
