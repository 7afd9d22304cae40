//! Which values a column takes. A value is taken only if it is stored exactly, nanoseconds aside, and decimals going
//! into a column of floats.

use std::ops::RangeInclusive;

use furldb_codecs::calendar::{MAX_TIME, MIN_TIME};
use furldb_codecs::sketch::Hll;
use furldb_codecs::value::Place;
use furldb_codecs::{ColumnType, Value, json};

use super::closed::ClosedTimes;
use crate::catalog::time_literal;
use crate::define::{ColumnDef, TableDef};
use crate::limits;
use crate::timestamp::{Timestamp, micros_of};

/// A value as a column holds it.
pub(crate) enum Cell<'a> {
    Null,
    Code(i64),
    Bytes(&'a [u8]),
    /// Canonical text.
    Json(Vec<u8>),
    /// The text or the bytes of a UUID.
    Made(Vec<u8>),
}

/// The rules of one column.
pub(crate) struct Rules<'a> {
    pub column: &'a ColumnDef,
    /// The codes that it takes.
    pub codes: RangeInclusive<i64>,
    /// For the table's time, those of them that it no longer takes.
    pub closed: Option<&'a ClosedTimes>,
}

/// Fails unless the column takes its own default.
pub(crate) fn check_default(column: &ColumnDef) -> crate::Result<()> {
    let Some(default) = &column.default else { return Ok(()) };
    let closed = ClosedTimes::default();
    match Rules::new(&TableDef::lookup(""), column, 0, &closed).cell(&default.value(column.column_type, 0)) {
        Ok(_) => Ok(()),
        Err(reason) => crate::error::invalid!("the default of column {:?} does not suit it: {reason}", column.name),
    }
}

impl<'a> Rules<'a> {
    pub fn new(table: &TableDef, column: &'a ColumnDef, now: i64, closed: &'a ClosedTimes) -> Self {
        let is_time = column.column_type == ColumnType::Timestamp && column.name == table.time;
        let codes = match column.column_type {
            ColumnType::Decimal { precision, .. } => 1 - 10i64.pow(precision.into())..=10i64.pow(precision.into()) - 1,
            ColumnType::Timestamp if is_time => {
                let earliest =
                    table.accept_past.map_or(MIN_TIME, |most| now.saturating_sub(micros_of(most)).max(MIN_TIME));
                earliest
                    ..=table.accept_future.map_or(MAX_TIME, |most| now.saturating_add(micros_of(most)).min(MAX_TIME))
            }
            ColumnType::Timestamp | ColumnType::Date => MIN_TIME..=MAX_TIME,
            _ => i64::MIN..=i64::MAX,
        };
        Self { column, codes, closed: is_time.then_some(closed) }
    }

    /// What to store for `value`, or why it cannot be.
    pub fn cell<'v>(&self, value: &'v Value) -> Result<Cell<'v>, String> {
        let of = self.column.column_type;
        let bytes = match (of, value) {
            (_, Value::Null) if self.column.nullable => return Ok(Cell::Null),
            (_, Value::Null) => return Err("it cannot be null".into()),
            (ColumnType::String | ColumnType::Bytes, Value::String(text)) => text.as_bytes(),
            (ColumnType::Json, Value::String(text)) => {
                return json::canonical(text).map(Cell::Json).map_err(|failure| failure.to_string());
            }
            (ColumnType::Bytes, Value::Bytes(bytes)) => bytes,
            (ColumnType::String, _) if let Some(text) = value.uuid_text() => return Ok(Cell::Made(text.into())),
            (ColumnType::Uuid, _) => {
                return value.uuid_bytes().map(|id| Cell::Made(id.into())).map_err(|error| error.to_string());
            }
            _ => return self.code(value).map(Cell::Code),
        };
        if bytes.len() > limits::VALUE_BYTES {
            return Err(format!(
                "a value of {} bytes is longer than the limit of {}",
                bytes.len(),
                limits::VALUE_BYTES
            ));
        }
        if let Some(wanted) = self.column.hll_precision
            && let Some(bits) =
                Hll::check_image(bytes).map_err(|error| error.to_string())?.filter(|&bits| bits < wanted)
        {
            return Err(format!("an HLL image of precision {bits} is too coarse for the column's {wanted}"));
        }
        Ok(Cell::Bytes(bytes))
    }

    fn code(&self, value: &Value) -> Result<i64, String> {
        let of = self.column.column_type;
        let time = time_literal(of, value).map_err(|error| error.to_string())?;
        let value = time.as_ref().unwrap_or(value);
        let is_rounded = match (of, value) {
            (ColumnType::Float64, &Value::Int64(whole)) => whole as f64 as i128 != whole.into(),
            (ColumnType::Float64, &Value::UInt64(whole)) => whole as f64 as i128 != whole.into(),
            _ => false,
        };
        match of.place(value).map_err(|error| error.to_string())? {
            Place::At(code) if of == ColumnType::Date && code % super::DAY_MICROS != 0 => {
                Err(format!("{value} has a time of day, so it is not a date"))
            }
            Place::At(code) if self.codes.contains(&code) && !is_rounded => {
                match self.closed.and_then(|closed| closed.reason(code)) {
                    Some(reason) => Err(format!("{value} {reason}")),
                    None => Ok(code),
                }
            }
            Place::At(_) if of == ColumnType::Timestamp => {
                let [earliest, latest] =
                    [self.codes.start(), self.codes.end()].map(|&time| Timestamp::from_micros(time));
                Err(format!("{value} is outside the accepted times, {earliest} to {latest}"))
            }
            _ => Err(format!("{value} does not fit {of}")),
        }
    }
}
