//! Instants.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use furldb_codecs::Value;
use furldb_codecs::calendar::EPOCH;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Result};

/// A UTC instant, in microseconds.
///
/// It parses from RFC 3339, or from a date or a date and time with no offset, which are taken as UTC.
///
/// ```
/// # use furldb::Timestamp;
/// assert_eq!("1970-01-01 00:01:00".parse::<Timestamp>()?, Timestamp::from_seconds(60));
/// # Ok::<(), furldb::Error>(())
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

/// How furl's own row serializer knows a timestamp from an integer.
pub(crate) const SERDE_NAME: &str = "furldb::Timestamp";

impl Timestamp {
    /// Before every instant: the open start of a range.
    pub const MIN: Self = Self(i64::MIN);
    /// After every instant: the open end of a range.
    pub const MAX: Self = Self(i64::MAX);

    /// The system clock's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// From microseconds since 1970.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// From milliseconds since 1970.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000))
    }

    /// From seconds since 1970.
    pub const fn from_seconds(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000))
    }

    /// Microseconds since 1970.
    pub const fn micros(self) -> i64 {
        self.0
    }
}

pub(crate) fn micros_of(duration: Duration) -> i64 {
    duration.as_micros().try_into().unwrap_or(i64::MAX)
}

fn floor_nanos(nanos: i128) -> Timestamp {
    Timestamp(nanos.div_euclid(1_000).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self::try_from(Value::from(time)).unwrap_or_default()
    }
}

impl TryFrom<Value> for Timestamp {
    type Error = Error;

    fn try_from(value: Value) -> Result<Self> {
        if let Value::Timestamp(micros) = value {
            Ok(Self(micros))
        } else {
            Err(Error::Invalid(format!("{value} is not a time")))
        }
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        Self::Timestamp(time.0)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(micros_of(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(micros_of(duration)))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = || {
            let pieces = jiff::fmt::temporal::Pieces::parse(text).ok()?;
            let offset = pieces
                .to_numeric_offset()
                .or(pieces.time_zone_annotation().is_none().then_some(jiff::tz::Offset::UTC))?;
            let reading = pieces.date().to_datetime(pieces.time().unwrap_or_default());
            Some(reading.duration_since(EPOCH) - offset.duration_since(jiff::tz::Offset::UTC))
        };
        let time =
            parse().ok_or_else(|| Error::Invalid(format!("{text:?} is not a time such as 2024-05-06T10:00:00Z")))?;
        Ok(floor_nanos(time.as_nanos()))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Value::from(*self).fmt(f)
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// RFC 3339 text in formats that people read, such as JSON, and microseconds in the others.
impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            serializer.serialize_newtype_struct(SERDE_NAME, &self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}
