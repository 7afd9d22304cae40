//! A table for files that have none yet.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema};

use super::Options;
use super::binding::{Source, Target, find, ignores, listed, stated_time, time_parts};
use crate::error::{Result, fail};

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
    pub has_nulls: bool,
    /// Some values are below zero, or may be.
    pub signed: bool,
}

/// Adds another file's columns to `known`, widening the types of those that both have.
pub fn merge(known: &mut Vec<Guess>, file: Vec<Guess>) {
    use DataType::*;
    let names = names(known);
    let spelled_here = self::names(&file);
    for guess in file {
        let same =
            find(&names, &guess.name).filter(|&at| names[at] == guess.name || !spelled_here.contains(&names[at]));
        let Some(old) = same.map(|position| &mut known[position]) else {
            known.push(guess);
            continue;
        };
        old.signed |= guess.signed;
        old.has_nulls |= guess.has_nulls;
        old.times |= guess.times;
        old.epochs |= guess.epochs;
        old.data_type = match (old.data_type.clone(), guess.data_type) {
            (a, b) if a == b => a,
            (Null, other) | (other, Null) => other,
            (Int64, UInt64) | (UInt64, Int64) => {
                if old.signed {
                    Utf8
                } else {
                    UInt64
                }
            }
            (Decimal128(_, a), Decimal128(_, b)) => Decimal128(18, a.max(b)),
            (Decimal128(_, scale), Int64) | (Int64, Decimal128(_, scale)) => Decimal128(18, scale),
            (a, b) if a.is_numeric() && b.is_numeric() => Float64,
            (Binary, _) | (_, Binary) => Binary,
            _ => Utf8,
        };
    }
}

/// The table that holds these columns, with a new column for the time if no one of them is it.
pub fn table(mut guesses: Vec<Guess>, options: &Options) -> Result<Target> {
    guesses.retain(|guess| !ignores(options, &guess.name) || find(&options.time, &guess.name).is_some());
    if guesses.is_empty() {
        fail!("there is no such table, and the input has no rows to infer one from");
    }
    let names = names(&guesses);
    let Some(source) = stated_time(&names, options)?.or_else(|| likeliest_time(&guesses, &names)) else {
        fail!("none of {} looks like a time: name one with --time, or give all rows one with --at", listed(&names));
    };
    guesses.retain(|guess| {
        !ignores(options, &guess.name) || matches!(source, Source::Column(at) if names[at] == guess.name)
    });
    let mut fields: Vec<_> = guesses
        .into_iter()
        .map(|guess| {
            Field::new(guess.name, if guess.data_type.is_null() { DataType::Utf8 } else { guess.data_type }, true)
        })
        .collect();
    let time = match source {
        Source::Column(at) => {
            fields[at] = Field::new(&names[at], timestamp_type(), false);
            at
        }
        Source::Parts(_) | Source::Instant(_) => {
            let mut name = String::from("ts");
            while find(&names, &name).is_some() {
                name.push('_');
            }
            fields.insert(0, Field::new(name, timestamp_type(), false));
            0
        }
    };
    Ok(Target { schema: Arc::new(Schema::new(fields)), time })
}

fn names(guesses: &[Guess]) -> Vec<String> {
    guesses.iter().map(|guess| guess.name.clone()).collect()
}

fn likeliest_time(guesses: &[Guess], names: &[String]) -> Option<Source> {
    let named = || TIME_NAMES.iter().filter_map(|name| find(names, name));
    let parts = time_parts(names);
    let holds_time = |&column: &usize| guesses[column].times || guesses[column].epochs;
    // A `date` beside a `time` of day is half of the time, but beside a number it is all of it.
    let date_and_clock = match parts.as_ref().map(Source::columns) {
        Some(&[date, clock]) if !holds_time(&clock) && guesses[clock].data_type == DataType::Utf8 => Some(date),
        _ => None,
    };
    let hints_at_time = |&column: &usize| {
        let name = names[column].to_lowercase();
        guesses[column].epochs
            && (name.contains("time") || name.contains("date") || name.ends_with("_at") || name.ends_with("_ts"))
    };
    let candidates = named().filter(holds_time).chain((0..guesses.len()).filter(|&column| guesses[column].times));
    match candidates.min_by_key(|&column| guesses[column].has_nulls) {
        Some(column) if Some(column) != date_and_clock => Some(Source::Column(column)),
        _ => parts.or_else(|| (0..guesses.len()).find(hints_at_time).or_else(|| named().next()).map(Source::Column)),
    }
}
