//! Values as text. Arrow prints all but intervals, UUIDs, and times, for which its zone rules are not the engine's.

use std::fmt::{self, Write};

use datafusion::arrow::array::{Array, AsArray, FixedSizeBinaryArray, IntervalMonthDayNanoArray};
use datafusion::arrow::buffer::{NullBuffer, ScalarBuffer};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, TimeUnit};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};
use jiff::civil::Time;
use jiff::fmt::StdFmtWrite;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::Result;
use crate::value::clock::Day;
use crate::value::types::UUID;

/// Prints the values of one array.
pub struct Values<'a> {
    formatter: ArrayFormatter<'a>,
    nulls: Option<NullBuffer>,
    /// Whether they are numbers, which need no quotes.
    pub is_number: bool,
}

impl<'a> Values<'a> {
    /// Fails for a type that has no text.
    pub fn new(array: &'a dyn Array) -> Result<Self> {
        let options = FormatOptions::new().with_null("NULL").with_formatter_factory(Some(&WithOurTimes));
        let formatter = match WithOurTimes.create_array_formatter(array, &options, None)? {
            Some(formatter) => formatter,
            None => ArrayFormatter::try_new(array, &options)?,
        };
        Ok(Self { formatter, nulls: array.logical_nulls(), is_number: array.data_type().is_numeric() })
    }

    /// Prints a row's value into `buffer` and returns it; `None` for NULL.
    pub fn text<'b>(&self, row: usize, buffer: &'b mut String) -> Result<Option<&'b str>> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(None);
        }
        buffer.clear();
        self.formatter.value(row).write(buffer)?;
        Ok(Some(buffer))
    }
}

#[derive(Debug)]
struct WithOurTimes;

impl ArrayFormatterFactory for WithOurTimes {
    fn create_array_formatter<'a>(
        &self,
        array: &'a dyn Array,
        options: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        if let Some(intervals) = array.as_primitive_opt() {
            return Ok(Some(ArrayFormatter::new(Box::new(Intervals(intervals)), options.safe())));
        }
        if let Some(ids) = Uuids::of(array) {
            return Ok(Some(ArrayFormatter::new(Box::new(ids), options.safe())));
        }
        Ok(Times::of(array)?.map(|times| ArrayFormatter::new(Box::new(times), options.safe())))
    }
}

/// An array of intervals, printed as PostgreSQL does.
struct Intervals<'a>(&'a IntervalMonthDayNanoArray);

impl DisplayIndex for Intervals<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        let text = self.0.is_valid(row).then(|| crate::print::interval(self.0.value(row)));
        Ok(out.write_str(text.as_deref().unwrap_or("NULL"))?)
    }
}

pub(super) struct Uuids<'a>(&'a FixedSizeBinaryArray);

impl<'a> Uuids<'a> {
    pub fn of(array: &'a dyn Array) -> Option<Self> {
        (*array.data_type() == UUID).then(|| Self(array.as_fixed_size_binary()))
    }

    pub fn at(&self, row: usize) -> uuid::Uuid {
        uuid::Uuid::from_slice(self.0.value(row)).unwrap_or_default()
    }
}

impl DisplayIndex for Uuids<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        Ok(if self.0.is_null(row) { out.write_str("NULL") } else { write!(out, "{}", self.at(row)) }?)
    }
}

/// An array of timestamps, printed in ISO 8601.
pub struct Times {
    values: ScalarBuffer<i64>,
    nulls: Option<NullBuffer>,
    unit: TimeUnit,
    zone: Option<TimeZone>,
}

impl Times {
    /// `None` if the array is of another type.
    pub fn of(array: &dyn Array) -> Result<Option<Self>, ArrowError> {
        let DataType::Timestamp(unit, zone) = array.data_type() else { return Ok(None) };
        let zone = zone.as_deref().map(|name| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name));
        let zone = zone.transpose().map_err(|error| ArrowError::ParseError(error.to_string()))?;
        let (_, values, nulls) = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().clone().into_parts();
        Ok(Some(Self { values, nulls, unit: *unit, zone }))
    }

    pub fn print(&self, row: usize, out: &mut dyn Write) -> fmt::Result {
        let value = self.values[row];
        let since_epoch = match self.unit {
            TimeUnit::Second => SignedDuration::from_secs(value),
            TimeUnit::Millisecond => SignedDuration::from_millis(value),
            TimeUnit::Microsecond => SignedDuration::from_micros(value),
            TimeUnit::Nanosecond => SignedDuration::from_nanos(value),
        };
        let offset =
            |zone: &TimeZone| Timestamp::from_duration(since_epoch).map_or(Offset::UTC, |at| zone.to_offset(at));
        print_time(since_epoch, self.zone.as_ref().map(offset), out)
    }
}

impl DisplayIndex for Times {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        let is_null = self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
        Ok(if is_null { out.write_str("NULL") } else { self.print(row, out) }?)
    }
}

fn print_time(since_epoch: SignedDuration, offset: Option<Offset>, out: &mut dyn Write) -> fmt::Result {
    let east = offset.map_or(0, Offset::seconds);
    let local = since_epoch.saturating_add(SignedDuration::from_secs(east.into()));
    match furldb::plumbing::calendar::EPOCH.checked_add(local) {
        Ok(wall) => DateTimePrinter::new().print_datetime(&wall, StdFmtWrite(&mut *out)).map_err(|_| fmt::Error)?,
        Err(_) => print_distant(local, out)?,
    }
    let (sign, size) = (if east < 0 { '-' } else { '+' }, east.abs());
    match offset {
        None => Ok(()),
        Some(_) if east == 0 => out.write_char('Z'),
        Some(_) if east % 60 == 0 => write!(out, "{sign}{:02}:{:02}", size / 3600, size / 60 % 60),
        Some(_) => write!(out, "{sign}{:02}:{:02}:{:02}", size / 3600, size / 60 % 60, size % 60),
    }
}

/// Prints a reading beyond the years of jiff's calendar.
fn print_distant(since_epoch: SignedDuration, out: &mut dyn Write) -> fmt::Result {
    const DAY_NANOS: i128 = 86_400 * 1_000_000_000;
    let nanos = since_epoch.as_nanos();
    let day = Day::after_epoch(nanos.div_euclid(DAY_NANOS) as i64);
    let time = Time::midnight().wrapping_add(SignedDuration::from_nanos(nanos.rem_euclid(DAY_NANOS) as i64));
    write!(out, "{}-{:02}-{:02}T{time}", day.year(), day.near.month(), day.near.day())
}

/// Microseconds since 1970 as a UTC time, to the second.
pub fn utc_text(micros: i64) -> String {
    let mut text = String::new();
    print_time(SignedDuration::from_secs(micros.div_euclid(1_000_000)), Some(Offset::UTC), &mut text).ok();
    text
}
