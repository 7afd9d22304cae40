//! Reads the rows of a batch as serde types.

use std::time::{Duration, SystemTime};

use arrow_array::RecordBatch;
use arrow_schema::DataType;
use furldb_codecs::Value;
use serde::de::value::{Error as SerdeError, MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;

use super::cell::{usual_text, value_at};
use super::json::is_json_field;
use crate::error::{Error, Result};

/// The rows of a batch as structs or maps, whose fields are matched to columns by name, or as tuples.
///
/// A column that may be null needs an `Option`. A timestamp reads as a [`Timestamp`](crate::Timestamp), as microseconds,
/// or as any type that takes RFC 3339 text. A decimal reads as a float, or exactly as text or a decimal type.
/// JSON reads as any type that `serde_json` would make of it; what is no string also reads as a `String` of its text.
///
/// A type that takes whatever comes, as a flattened field or a JSON value does, gets a timestamp as text, and a decimal
/// as a float only if that prints as the same number.
pub fn rows_of<T: DeserializeOwned>(batch: &RecordBatch) -> Result<Vec<T>> {
    let read = |row| {
        T::deserialize(Row(batch, row)).map_err(|error| Error::Invalid(format!("row {row} cannot be read: {error}")))
    };
    (0..batch.num_rows()).map(read).collect()
}

struct Row<'a>(&'a RecordBatch, usize);

impl<'a> Row<'a> {
    fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let columns = self.0.schema_ref().fields().iter().zip(self.0.columns());
        columns.map(move |(field, column)| Cell {
            column: field.name(),
            value: value_at(column, self.1),
            is_json: is_json_field(field),
            stored: field.data_type(),
        })
    }
}

impl<'de> Deserializer<'de> for Row<'_> {
    type Error = SerdeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        MapDeserializer::new(self.cells().map(|cell| (cell.column, cell))).deserialize_any(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        SeqDeserializer::new(self.cells()).deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, SerdeError> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        self.deserialize_seq(visitor)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct map struct enum identifier ignored_any
    }
}

struct Cell<'a> {
    column: &'a str,
    /// `None` for a type that furl does not hold.
    value: Option<Value>,
    /// Whether a string is JSON text.
    is_json: bool,
    stored: &'a DataType,
}

type JsonReader<'a> = serde_json::Deserializer<serde_json::de::IoRead<&'a [u8]>>;

impl Cell<'_> {
    fn json(&self) -> Option<&str> {
        if let (Some(Value::String(text)), true) = (&self.value, self.is_json) { Some(text) } else { None }
    }

    fn read_json<T>(&self, read: impl FnOnce(&mut JsonReader) -> serde_json::Result<T>) -> Result<T, SerdeError> {
        read(&mut serde_json::Deserializer::from_reader(self.json().unwrap_or_default().as_bytes()))
            .map_err(|error| SerdeError::custom(format_args!("column {:?}: {error}", self.column)))
    }
}

impl IntoDeserializer<'_, SerdeError> for Cell<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

/// The float whose shortest spelling is the number `decimal`, if there is one.
fn exact_float(decimal: &str) -> Option<f64> {
    let float: f64 = decimal.parse().ok()?;
    let shortest = if decimal.contains('.') { decimal.trim_end_matches('0').trim_end_matches('.') } else { decimal };
    (float.to_string() == shortest).then_some(float)
}

/// Deserializer methods that first turn the value into the kind of number that they ask for.
macro_rules! numbers {
    ($convert:ident: $($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
            Self { value: self.value.map($convert), ..self }.deserialize_any(visitor)
        }
    )+};
}

fn as_integer(value: Value) -> Value {
    match value {
        Value::Timestamp(micros) => Value::Int64(micros),
        Value::Decimal { units, scale: 0 } => {
            i64::try_from(units).map(Value::Int64).or(u64::try_from(units).map(Value::UInt64)).unwrap_or(value)
        }
        other => other,
    }
}

fn as_float(value: Value) -> Value {
    match value {
        Value::Decimal { .. } => value.to_string().parse().map_or(value, Value::Float64),
        other => as_integer(other),
    }
}

impl<'de> Deserializer<'de> for Cell<'_> {
    type Error = SerdeError;

    numbers!(as_integer: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64);
    numbers!(as_integer: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    numbers!(as_float: deserialize_f32 deserialize_f64);

    fn deserialize_i128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.value {
            _ if self.json().is_some() => self.read_json(|json| json.deserialize_i128(visitor)),
            Some(Value::Decimal { units, scale: 0 }) => visitor.visit_i128(units),
            _ => self.deserialize_i64(visitor),
        }
    }

    fn deserialize_u128<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.value {
            _ if self.json().is_some() => self.read_json(|json| json.deserialize_u128(visitor)),
            Some(Value::Decimal { units: units @ 0.., scale: 0 }) => visitor.visit_u128(units as u128),
            _ => self.deserialize_u64(visitor),
        }
    }

    /// serde reads a `SystemTime` and a `Duration` as seconds and nanoseconds.
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        let length = match (name, self.value.clone()) {
            ("SystemTime", Some(time @ Value::Timestamp(_))) => {
                let since =
                    SystemTime::try_from(time).ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
                since.ok_or_else(|| "serde reads no SystemTime before 1970; read it as a Timestamp".to_owned())
            }
            ("Duration", Some(seconds)) if !self.is_json && seconds != Value::Null => {
                Duration::try_from(seconds).map_err(|error| error.to_string())
            }
            _ => return self.deserialize_any(visitor),
        };
        let length = length.map_err(|error| SerdeError::custom(format_args!("column {:?}: {error}", self.column)))?;
        SeqDeserializer::new([length.as_secs(), length.subsec_nanos().into()].into_iter()).deserialize_any(visitor)
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        let visited = match self.value {
            _ if self.json().is_some() => return self.read_json(|json| json.deserialize_any(visitor)),
            None => Err(SerdeError::custom("furl has no such type")),
            Some(ref value) if let Some(text) = usual_text(value, self.stored) => visitor.visit_string(text),
            Some(Value::Null) => {
                visitor.visit_none().map_err(|_: SerdeError| SerdeError::custom("it is NULL; read it as an Option"))
            }
            Some(Value::Boolean(value)) => visitor.visit_bool(value),
            Some(Value::Int64(value)) => visitor.visit_i64(value),
            Some(Value::UInt64(value)) => visitor.visit_u64(value),
            Some(Value::Float64(value)) => visitor.visit_f64(value),
            Some(decimal @ Value::Decimal { .. }) => {
                let text = decimal.to_string();
                match exact_float(&text) {
                    Some(float) => visitor.visit_f64(float),
                    None => visitor.visit_string(text),
                }
            }
            Some(Value::String(text)) => visitor.visit_string(text),
            Some(Value::Bytes(bytes)) => visitor.visit_byte_buf(bytes),
            Some(other) => visitor.visit_string(other.to_string()),
        };
        visited.map_err(|error| SerdeError::custom(format_args!("column {:?}: {error}", self.column)))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        if self.value == Some(Value::Null) || self.json() == Some("null") {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_str<V: Visitor<'de>>(mut self, visitor: V) -> Result<V::Value, SerdeError> {
        if let Some(value @ (Value::Timestamp(_) | Value::Decimal { .. })) = &mut self.value {
            *value = Value::String(usual_text(value, self.stored).unwrap_or_else(|| value.to_string()));
        }
        self.is_json = self.json().is_some_and(|text| text.starts_with('"'));
        self.deserialize_any(visitor)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        match self.value {
            Some(Value::Bytes(bytes)) => bytes.into_deserializer().deserialize_any(visitor),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        if self.json().is_some() {
            return self.read_json(|json| json.deserialize_newtype_struct(name, visitor));
        }
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        match self.value {
            _ if self.json().is_some() => self.read_json(|json| json.deserialize_enum(name, variants, visitor)),
            Some(Value::String(name)) => visitor.visit_enum(name.into_deserializer()),
            _ => self.deserialize_any(visitor),
        }
    }

    /// Types such as addresses and UUIDs are then read from the text that they were written as.
    fn is_human_readable(&self) -> bool {
        !matches!(self.value, Some(Value::Timestamp(_) | Value::Bytes(_)))
    }

    forward_to_deserialize_any! {
        bool char bytes byte_buf unit unit_struct tuple tuple_struct map identifier ignored_any
    }
}
