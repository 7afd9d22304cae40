//! Rust's own types, and those of well-known crates, to and from [`Value`].

use std::time::{Duration, SystemTime};

use crate::{Error, Result, Value};

const NANOS_IN_SECOND: i128 = 1_000_000_000;

fn time_of_nanos(nanos: i128) -> Value {
    Value::Timestamp(nanos.div_euclid(1_000).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

fn fitting<T>(value: &Value, kind: &str, converted: Option<T>) -> Result<T> {
    converted.ok_or_else(|| Error::Invalid(format!("{value} is not {kind}")))
}

impl Value {
    fn micros(&self) -> Option<i64> {
        if let Self::Timestamp(micros) = *self { Some(micros) } else { None }
    }

    /// The digits and the scale of an exact number.
    fn exact(&self) -> Option<(i128, u8)> {
        match *self {
            Self::Int64(whole) => Some((whole.into(), 0)),
            Self::UInt64(whole) => Some((whole.into(), 0)),
            Self::Decimal { units, scale } => Some((units, scale)),
            _ => None,
        }
    }

    /// The digits of an exact number at another scale, if none is lost.
    fn units_at(&self, wanted: u8) -> Option<i128> {
        let (units, scale) = self.exact()?;
        let factor = 10_i128.checked_pow(wanted.abs_diff(scale).into())?;
        if wanted >= scale { units.checked_mul(factor) } else { (units % factor == 0).then_some(units / factor) }
    }
}

/// Nanoseconds are floored.
impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        time_of_nanos(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        })
    }
}

impl TryFrom<Value> for SystemTime {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let time = value.micros().and_then(|micros| {
            let distance = Duration::from_micros(micros.unsigned_abs());
            if micros < 0 { Self::UNIX_EPOCH.checked_sub(distance) } else { Self::UNIX_EPOCH.checked_add(distance) }
        });
        fitting(&value, "a time", time)
    }
}

/// Its seconds, as a decimal with nine places.
impl From<Duration> for Value {
    fn from(length: Duration) -> Self {
        Self::Decimal { units: length.as_nanos() as i128, scale: 9 }
    }
}

/// From a number of seconds. A float is rounded to nanoseconds.
impl TryFrom<Value> for Duration {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let length = match value {
            Value::Float64(seconds) => Self::try_from_secs_f64(seconds).ok(),
            _ => value.units_at(9).filter(|&nanos| nanos >= 0).and_then(|nanos| {
                Some(Self::new((nanos / NANOS_IN_SECOND).try_into().ok()?, (nanos % NANOS_IN_SECOND) as u32))
            }),
        };
        fitting(&value, "a number of seconds that a Duration holds", length)
    }
}

impl From<i128> for Value {
    fn from(whole: i128) -> Self {
        let narrow = i64::try_from(whole).map(Self::Int64).or(u64::try_from(whole).map(Self::UInt64));
        narrow.unwrap_or(Self::Decimal { units: whole, scale: 0 })
    }
}

/// From 2^127 on it is the nearest float, which is above all that a column of exact numbers holds.
impl From<u128> for Value {
    fn from(whole: u128) -> Self {
        i128::try_from(whole).map_or(Self::Float64(whole as f64), Self::from)
    }
}

impl TryFrom<Value> for i128 {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        fitting(&value, "a whole number", value.units_at(0))
    }
}

impl TryFrom<Value> for u128 {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        fitting(&value, "a whole number from 0 on", value.units_at(0).and_then(|whole| whole.try_into().ok()))
    }
}

#[cfg(feature = "chrono")]
impl<Zone: chrono::TimeZone> From<chrono::DateTime<Zone>> for Value {
    fn from(time: chrono::DateTime<Zone>) -> Self {
        Self::Timestamp(time.timestamp_micros())
    }
}

#[cfg(feature = "chrono")]
impl TryFrom<Value> for chrono::DateTime<chrono::Utc> {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        fitting(&value, "a time", value.micros().and_then(Self::from_timestamp_micros))
    }
}

/// Its midnight in UTC, which is how a column of dates holds it.
#[cfg(feature = "chrono")]
impl From<chrono::NaiveDate> for Value {
    fn from(date: chrono::NaiveDate) -> Self {
        date.and_time(chrono::NaiveTime::MIN).and_utc().into()
    }
}

/// Its midnight in UTC, which is how a column of dates holds it.
#[cfg(feature = "jiff")]
impl From<jiff::civil::Date> for Value {
    fn from(date: jiff::civil::Date) -> Self {
        time_of_nanos(date.duration_since(crate::value::EPOCH.date()).as_nanos())
    }
}

#[cfg(feature = "jiff")]
impl From<jiff::Timestamp> for Value {
    fn from(time: jiff::Timestamp) -> Self {
        time_of_nanos(time.as_nanosecond())
    }
}

#[cfg(feature = "jiff")]
impl TryFrom<Value> for jiff::Timestamp {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        fitting(&value, "a time", value.micros().and_then(|micros| Self::from_microsecond(micros).ok()))
    }
}

/// Its 16 bytes. A column of strings takes those as the UUID's usual text.
#[cfg(feature = "uuid")]
impl From<uuid::Uuid> for Value {
    fn from(id: uuid::Uuid) -> Self {
        Self::Bytes(id.as_bytes().into())
    }
}

#[cfg(feature = "uuid")]
impl TryFrom<Value> for uuid::Uuid {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        value.uuid_bytes().map(Self::from_bytes)
    }
}

impl Value {
    /// The UUID that it is, as bytes or as text.
    pub fn uuid_bytes(&self) -> Result<[u8; 16]> {
        let id = match self {
            Self::Bytes(bytes) => uuid::Uuid::from_slice(bytes).ok(),
            Self::String(text) => text.parse().ok(),
            _ => None,
        };
        fitting(self, "a UUID", id.map(uuid::Uuid::into_bytes))
    }

    /// What a column of strings takes it for, if it is a UUID.
    pub fn uuid_text(&self) -> Option<String> {
        #[cfg(feature = "uuid")]
        if let Self::Bytes(bytes) = self {
            return uuid::Uuid::from_slice(bytes).ok().map(|id| id.to_string());
        }
        None
    }
}

#[cfg(feature = "rust_decimal")]
impl From<rust_decimal::Decimal> for Value {
    fn from(number: rust_decimal::Decimal) -> Self {
        Self::Decimal { units: number.mantissa(), scale: number.scale() as u8 }
    }
}

#[cfg(feature = "rust_decimal")]
impl TryFrom<Value> for rust_decimal::Decimal {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        let number = value.exact().and_then(|(units, scale)| Self::try_from_i128_with_scale(units, scale.into()).ok());
        fitting(&value, "an exact number of up to 28 digits", number)
    }
}
