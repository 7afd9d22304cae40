//! Column types, values, and the one canonical form of a value.
//!
//! Every fixed-width value has a *code*: an `i64` that sorts as the value does. A string's code is its ordinal in a
//! sorted dictionary. Sorting, filtering, grouping, MIN and MAX all work on codes.

use std::fmt;

use jiff::{SignedDuration, civil};
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Times are counted from a reading of the clock, because jiff's instants end a day before the year 9999 does.
pub const EPOCH: civil::DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);

/// The type of a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ColumnType {
    /// True or false.
    Boolean,
    /// A signed 64-bit integer.
    Int64,
    /// An unsigned 64-bit integer.
    UInt64,
    /// An exact number.
    Decimal {
        /// The number of digits, from 1 to 18 in a column, and up to 38 in an expression.
        precision: u8,
        /// How many of them follow the point.
        scale: u8,
    },
    /// A 64-bit float. `-0.0` is stored as `0.0`, and all NaNs are one value, above infinity.
    Float64,
    /// UTF-8 text, ordered by its bytes.
    String,
    /// Any bytes.
    Bytes,
    /// A UTC instant in microseconds.
    Timestamp,
    /// Any JSON value, with the meaning of PostgreSQL's `jsonb`. As a [`Value`] it is a string of JSON text.
    Json,
    /// A day of the calendar. It is held, computed with and given as a [`Value`] as the timestamp of its midnight in UTC.
    Date,
    /// A UUID. It is held, computed with and given as a [`Value`] as its 16 bytes, and taken as text too.
    Uuid,
}

/// One value: a literal in a filter, or a cell of a row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// True or false.
    Boolean(bool),
    /// A signed integer.
    Int64(i64),
    /// An unsigned integer.
    UInt64(u64),
    /// The number `units / 10^scale`.
    Decimal {
        /// The digits.
        units: i128,
        /// How many of them follow the point, up to 38.
        scale: u8,
    },
    /// A float.
    Float64(f64),
    /// Text.
    String(String),
    /// Bytes.
    Bytes(Vec<u8>),
    /// Microseconds since 1970-01-01 UTC.
    Timestamp(i64),
}

/// Where a value falls among the codes of a fixed-width type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Below every code.
    Below,
    /// Exactly at this code.
    At(i64),
    /// Above this code and below any greater one.
    After(i64),
}

/// The code of a float that is neither `-0.0` nor an unusual NaN.
#[inline(always)]
pub(crate) fn finite_code(value: f64) -> i64 {
    let bits = value.to_bits() as i64;
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// The code of any float.
#[inline(always)]
pub fn float_to_code(value: f64) -> i64 {
    if value.is_nan() { 0x7ff8 << 48 } else { finite_code(value + 0.0) }
}

/// The float with this code.
#[inline(always)]
pub fn code_to_float(code: i64) -> f64 {
    f64::from_bits((code ^ ((code >> 63) as u64 >> 1) as i64) as u64)
}

/// The code of an unsigned integer.
#[inline(always)]
pub fn unsigned_to_code(value: u64) -> i64 {
    value as i64 ^ i64::MIN
}

/// The unsigned integer with this code.
#[inline(always)]
pub fn code_to_unsigned(code: i64) -> u64 {
    (code ^ i64::MIN) as u64
}

impl ColumnType {
    /// Whether codes are ordinals in a dictionary.
    #[inline]
    pub fn is_text(self) -> bool {
        matches!(self, Self::String | Self::Bytes | Self::Json | Self::Uuid)
    }

    /// The type that states and expressions have for its values.
    #[inline]
    pub fn held_as(self) -> Self {
        match self {
            Self::Date => Self::Timestamp,
            Self::Uuid => Self::Bytes,
            other => other,
        }
    }

    /// Whether values can be added up.
    pub fn is_number(self) -> bool {
        matches!(self, Self::Int64 | Self::UInt64 | Self::Decimal { .. } | Self::Float64)
    }

    /// The digits after the point: none, unless it is a decimal.
    #[inline]
    pub fn scale(self) -> u8 {
        if let Self::Decimal { scale, .. } = self { scale } else { 0 }
    }

    /// Its name in SQL.
    pub fn sql_name(self) -> String {
        match self {
            Self::Boolean => "BOOLEAN",
            Self::Int64 => "BIGINT",
            Self::UInt64 => "BIGINT UNSIGNED",
            Self::Decimal { precision, scale } => return format!("DECIMAL({precision}, {scale})"),
            Self::Float64 => "DOUBLE",
            Self::String => "VARCHAR",
            Self::Bytes => "BYTEA",
            Self::Timestamp => "TIMESTAMP",
            Self::Json => "JSONB",
            Self::Date => "DATE",
            Self::Uuid => "UUID",
        }
        .into()
    }

    /// What sketches hash for a code of a fixed-width type: the value's own 64 bits, little-endian.
    #[inline]
    pub fn canonical_bytes(self, code: i64) -> [u8; 8] {
        match self {
            Self::UInt64 => code_to_unsigned(code).to_le_bytes(),
            Self::Float64 => code_to_float(code).to_le_bytes(),
            _ => code.to_le_bytes(),
        }
    }

    /// The nearest float to the number with this code.
    #[inline]
    pub fn to_float(self, code: i64) -> f64 {
        match self {
            Self::Float64 => code_to_float(code),
            Self::UInt64 => code_to_unsigned(code) as f64,
            Self::Decimal { scale, .. } => code as f64 / crate::number::power_of_ten(scale) as f64,
            _ => code as f64,
        }
    }

    /// The value of a fixed-width type with this code.
    pub fn value_of(self, code: i64) -> Value {
        match self {
            Self::Boolean => Value::Boolean(code != 0),
            Self::UInt64 => Value::UInt64(code_to_unsigned(code)),
            Self::Decimal { scale, .. } => Value::Decimal { units: code.into(), scale },
            Self::Float64 => Value::Float64(code_to_float(code)),
            Self::Timestamp | Self::Date => Value::Timestamp(code),
            Self::Int64 | Self::String | Self::Bytes | Self::Json | Self::Uuid => Value::Int64(code),
        }
    }

    /// Where `value` falls among the codes of this fixed-width type. Numbers compare by what they are, so 7.5 falls
    /// between two integers; a float stands for the shortest decimal that prints it.
    pub fn place(self, value: &Value) -> Result<Place> {
        let scale = self.scale();
        let offset = if self == Self::UInt64 { i128::from(i64::MIN) } else { 0 };
        let exact = |units: i128, exponent: i32| place_exact(units, exponent + i32::from(scale), offset);
        Ok(match (self, value) {
            (Self::Boolean, Value::Boolean(value)) => Place::At((*value).into()),
            (Self::Timestamp | Self::Date, Value::Timestamp(micros)) => Place::At(*micros),
            (Self::Float64, Value::Float64(value)) => Place::At(float_to_code(*value)),
            (Self::Float64, Value::Int64(value)) => Place::At(float_to_code(*value as f64)),
            (Self::Float64, Value::UInt64(value)) => Place::At(float_to_code(*value as f64)),
            (Self::Float64, Value::Decimal { units, scale }) => {
                Place::At(float_to_code(format!("{units}e-{scale}").parse().unwrap_or(f64::NAN)))
            }
            (_, Value::Int64(value)) if self.is_number() => exact((*value).into(), 0),
            (_, Value::UInt64(value)) if self.is_number() => exact((*value).into(), 0),
            (_, Value::Decimal { units, scale }) if self.is_number() => exact(*units, -i32::from(*scale)),
            (_, Value::Float64(value)) if self.is_number() => match shortest_decimal(*value) {
                Some((units, exponent)) => exact(units, exponent),
                None if *value < 0.0 => Place::Below,
                None => Place::After(i64::MAX),
            },
            _ => return Err(Error::Invalid(format!("{value} is not a value of type {self}"))),
        })
    }
}

/// `value` as `(units, exponent)`; `None` if it is not finite or is beyond every code.
fn shortest_decimal(value: f64) -> Option<(i128, i32)> {
    if value.fract() == 0.0 {
        return (value.abs() < 1e30).then_some((value as i128, 0));
    }
    let text = format!("{value:e}");
    let (mantissa, exponent) = text.split_once('e')?;
    let fraction_digits = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    Some((mantissa.replace('.', "").parse().ok()?, exponent.parse::<i32>().ok()? - fraction_digits as i32))
}

/// The place of `units * 10^exponent + offset`.
fn place_exact(units: i128, exponent: i32, offset: i128) -> Place {
    let (floor, whole) = match 10i128.checked_pow(exponent.unsigned_abs()) {
        Some(power) if exponent >= 0 => (units.saturating_mul(power), true),
        Some(power) => (units.div_euclid(power), units.rem_euclid(power) == 0),
        None => (units.signum().min(0), units == 0),
    };
    match i64::try_from(floor.saturating_add(offset)) {
        Ok(code) if whole => Place::At(code),
        Ok(code) => Place::After(code),
        Err(_) if floor < 0 => Place::Below,
        Err(_) => Place::After(i64::MAX),
    }
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Int64 => "int64",
            Self::UInt64 => "uint64",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision}, {scale})"),
            Self::Float64 => "float64",
            Self::String => "string",
            Self::Bytes => "bytes",
            Self::Timestamp => "timestamp",
            Self::Json => "json",
            Self::Date => "date",
            Self::Uuid => "uuid",
        })
    }
}

/// Prints as a literal would be written: text is quoted, with control characters escaped.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => f.write_str("NULL"),
            Self::Boolean(value) => write!(f, "{value}"),
            Self::Int64(value) => write!(f, "{value}"),
            Self::UInt64(value) => write!(f, "{value}"),
            Self::Decimal { units, scale: 0 } => write!(f, "{units}"),
            Self::Decimal { units, scale } => {
                let digits = format!("{:0width$}", units.unsigned_abs(), width = usize::from(*scale) + 1);
                let (whole, fraction) = digits.split_at(digits.len() - usize::from(*scale));
                write!(f, "{}{whole}.{fraction}", if *units < 0 { "-" } else { "" })
            }
            Self::Float64(value) => write!(f, "{value:?}"),
            Self::String(text) => write!(f, "{text:?}"),
            Self::Bytes(bytes) => write!(f, "b\"{}\"", bytes.escape_ascii()),
            Self::Timestamp(micros) => match EPOCH.checked_add(SignedDuration::from_micros(*micros)) {
                Ok(reading) => write!(f, "{reading}Z"),
                Err(_) => write!(f, "{micros} microseconds from 1970"),
            },
        }
    }
}

macro_rules! value_from {
    ($($variant:ident: $($source:ty),+;)+) => {$($(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )+)+};
}

value_from! {
    Boolean: bool;
    Int64: i8, i16, i32, i64, u8, u16, u32;
    UInt64: u64;
    Float64: f32, f64;
    String: &str, &String, String;
    Bytes: &[u8], Vec<u8>;
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}
