//! Turns a serde struct or map into one value for each column of a table.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use furldb_codecs::{ColumnType, Value, json};
use serde::Serialize;
use serde::ser::{self, Impossible, Serializer};

use crate::catalog::Schema;
use crate::define::ColumnDef;
use crate::error::{Error, Rejection};
use crate::timestamp::SERDE_NAME;

/// Why a row cannot be taken apart.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub(crate) struct Misfit {
    pub column: String,
    pub reason: String,
}

impl Misfit {
    /// The error for the row that has this number.
    pub fn of_row(self, row: u64) -> Error {
        Error::Rejected(Rejection { row: row as usize, column: self.column, reason: self.reason })
    }
}

impl ser::Error for Misfit {
    fn custom<T: Display>(reason: T) -> Self {
        Self { column: String::new(), reason: reason.to_string() }
    }
}

/// Sets `values` to those of `row`, in the order of the table's columns; defaults for those it lacks.
pub(crate) fn row_values(
    schema: &Schema,
    row: &(impl Serialize + ?Sized),
    now: i64,
    values: &mut Vec<Value>,
) -> Result<(), Misfit> {
    values.clear();
    let default_of =
        |column: &ColumnDef| column.default.as_ref().map_or(Value::Null, |it| it.value(column.column_type, now));
    values.extend(schema.def().columns.iter().map(default_of));
    let mut others = Vec::new();
    row.serialize(Row { schema, values, next: 0, others: &mut others, other_key: None })?;
    let Some(place) = schema.place_of_other_fields().filter(|_| !others.is_empty()) else { return Ok(()) };
    let mut object = format!("{{{}}}", others.join(","));
    if let Value::String(own) = &values[place] {
        let column = schema.def().columns[place].name.clone();
        let united = json::united(own, &object).map_err(|failure| Misfit { column, reason: failure.to_string() })?;
        object = String::from_utf8_lossy(&united).into_owned();
    }
    values[place] = Value::String(object);
    Ok(())
}

/// The JSON text of a value; `None` where that is `null`, as it is for `None`.
fn json_text(value: &(impl Serialize + ?Sized)) -> Result<Option<String>, Misfit> {
    let text = serde_json::to_string(value).map_err(<Misfit as ser::Error>::custom)?;
    Ok((text != "null").then_some(text))
}

/// Serializer methods that refuse their kind of value, with `Self::refusal`.
macro_rules! refuse {
    ($($method:ident($($argument:ty),*) -> $returns:ident;)+) => {$(
        fn $method(self, $(_: $argument),*) -> Result<Self::$returns, Misfit> {
            Err(ser::Error::custom(Self::REFUSAL))
        }
    )+};
}

/// What neither a row nor a value can be.
macro_rules! refuse_compounds {
    () => {
        type SerializeTuple = Impossible<Self::Ok, Misfit>;
        type SerializeTupleStruct = Impossible<Self::Ok, Misfit>;
        type SerializeTupleVariant = Impossible<Self::Ok, Misfit>;
        type SerializeStructVariant = Impossible<Self::Ok, Misfit>;

        refuse! {
            serialize_tuple(usize) -> SerializeTuple;
            serialize_tuple_struct(&'static str, usize) -> SerializeTupleStruct;
            serialize_tuple_variant(&'static str, u32, &'static str, usize) -> SerializeTupleVariant;
            serialize_struct_variant(&'static str, u32, &'static str, usize) -> SerializeStructVariant;
        }

        fn serialize_newtype_variant<T: Serialize + ?Sized>(
            self,
            _: &'static str,
            _: u32,
            _: &'static str,
            _: &T,
        ) -> Result<Self::Ok, Misfit> {
            Err(ser::Error::custom(Self::REFUSAL))
        }

        fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Self::Ok, Misfit> {
            value.serialize(self)
        }
    };
}

struct Row<'a> {
    schema: &'a Schema,
    values: &'a mut [Value],
    /// The column that the next field most likely is; in a map, the one whose key has just come.
    next: usize,
    /// The fields that the table has no columns for, as members of a JSON object.
    others: &'a mut Vec<String>,
    /// The key that has just come, if it is one of those.
    other_key: Option<String>,
}

impl Row<'_> {
    const REFUSAL: &'static str = "a row is a struct or a map";

    fn find(&mut self, name: &str) -> Result<(), Misfit> {
        if self.schema.def().columns.get(self.next).is_none_or(|column| column.name != name) {
            let def = self.schema.def();
            if def.other_fields.is_some() && def.find_column(name).is_none() {
                self.other_key = Some(name.into());
                return Ok(());
            }
            self.next = self
                .schema
                .position(name)
                .map_err(|error| Misfit { column: name.into(), reason: error.to_string() })?;
        }
        Ok(())
    }

    fn set(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Misfit> {
        if let Some(key) = self.other_key.take() {
            let text = json_text(value).map_err(|misfit| Misfit { column: key.clone(), ..misfit })?;
            self.others.extend(text.map(|text| format!("{}:{text}", serde_json::Value::String(key))));
            return Ok(());
        }
        let column = self
            .schema
            .def()
            .columns
            .get(self.next)
            .ok_or_else(|| <Misfit as ser::Error>::custom("a value has no key"))?;
        let cell = match column.column_type {
            ColumnType::Json => json_text(value).map(Value::from),
            of => value.serialize(Cell(of)),
        };
        self.values[self.next] = cell.map_err(|misfit| Misfit { column: column.name.clone(), ..misfit })?;
        self.next += 1;
        Ok(())
    }
}

impl Serializer for Row<'_> {
    type Ok = ();
    type Error = Misfit;
    type SerializeSeq = Impossible<(), Misfit>;
    type SerializeMap = Self;
    type SerializeStruct = Self;

    refuse_compounds!();
    refuse! {
        serialize_bool(bool) -> Ok; serialize_char(char) -> Ok; serialize_str(&str) -> Ok; serialize_bytes(&[u8]) -> Ok;
        serialize_i8(i8) -> Ok; serialize_i16(i16) -> Ok; serialize_i32(i32) -> Ok; serialize_i64(i64) -> Ok;
        serialize_u8(u8) -> Ok; serialize_u16(u16) -> Ok; serialize_u32(u32) -> Ok; serialize_u64(u64) -> Ok;
        serialize_f32(f32) -> Ok; serialize_f64(f64) -> Ok; serialize_none() -> Ok; serialize_unit() -> Ok;
        serialize_unit_struct(&'static str) -> Ok; serialize_unit_variant(&'static str, u32, &'static str) -> Ok;
        serialize_seq(Option<usize>) -> SerializeSeq;
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &'static str, value: &T) -> Result<(), Misfit> {
        value.serialize(self)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, Misfit> {
        Ok(self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, Misfit> {
        Ok(self)
    }
}

impl ser::SerializeStruct for Row<'_> {
    type Ok = ();
    type Error = Misfit;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Misfit> {
        self.find(name)?;
        self.set(value)
    }

    fn end(self) -> Result<(), Misfit> {
        Ok(())
    }
}

impl ser::SerializeMap for Row<'_> {
    type Ok = ();
    type Error = Misfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Misfit> {
        match key.serialize(Cell(ColumnType::String))? {
            Value::String(name) => self.find(&name),
            other => Err(ser::Error::custom(format_args!("the key {other} is not a column's name"))),
        }
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Misfit> {
        self.set(value)
    }

    fn end(self) -> Result<(), Misfit> {
        Ok(())
    }
}

/// Makes the value for a column of this type.
struct Cell(ColumnType);

impl Cell {
    const REFUSAL: &'static str = "lists, maps and structs need a column of ColumnType::Json";
}

macro_rules! plain_values {
    ($($method:ident($type:ty))+) => {$(
        fn $method(self, value: $type) -> Result<Value, Misfit> {
            Ok(value.into())
        }
    )+};
}

impl Serializer for Cell {
    type Ok = Value;
    type Error = Misfit;
    type SerializeSeq = ByteList;
    type SerializeMap = Impossible<Value, Misfit>;
    type SerializeStruct = Seconds;

    refuse_compounds!();
    refuse! {
        serialize_map(Option<usize>) -> SerializeMap;
        serialize_unit_struct(&'static str) -> Ok;
    }
    plain_values! {
        serialize_bool(bool) serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64) serialize_u8(u8)
        serialize_u16(u16) serialize_u32(u32) serialize_u64(u64) serialize_f32(f32) serialize_f64(f64) serialize_bytes(&[u8])
        serialize_i128(i128) serialize_u128(u128)
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Seconds, Misfit> {
        match name {
            "SystemTime" | "Duration" => Ok(Seconds { is_time: name == "SystemTime", length: Duration::ZERO }),
            _ => Err(ser::Error::custom(Self::REFUSAL)),
        }
    }

    /// Decimal types write themselves as text.
    fn serialize_str(self, text: &str) -> Result<Value, Misfit> {
        let decimal = || {
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let units = [whole, fraction]
                .concat()
                .parse()
                .ok()
                .filter(|_| fraction.bytes().all(|byte| byte.is_ascii_digit()))?;
            Some(Value::Decimal { units, scale: fraction.len().try_into().ok()? })
        };
        Ok(matches!(self.0, ColumnType::Decimal { .. }).then(decimal).flatten().unwrap_or_else(|| text.into()))
    }

    fn serialize_char(self, character: char) -> Result<Value, Misfit> {
        Ok(character.to_string().into())
    }

    fn serialize_none(self) -> Result<Value, Misfit> {
        Ok(Value::Null)
    }

    fn serialize_unit(self) -> Result<Value, Misfit> {
        Ok(Value::Null)
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> Result<Value, Misfit> {
        Ok(variant.into())
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: &'static str, value: &T) -> Result<Value, Misfit> {
        Ok(match value.serialize(self)? {
            Value::Int64(micros) if name == SERDE_NAME => Value::Timestamp(micros),
            other => other,
        })
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<ByteList, Misfit> {
        if self.0 == ColumnType::Bytes { Ok(ByteList(Vec::new())) } else { Err(ser::Error::custom(Self::REFUSAL)) }
    }

    /// Types such as addresses and UUIDs then give text to a column of strings.
    fn is_human_readable(&self) -> bool {
        !matches!(self.0, ColumnType::Timestamp | ColumnType::Bytes)
    }
}

/// A `Vec<u8>`, which serde gives byte by byte.
struct ByteList(Vec<u8>);

impl ser::SerializeSeq for ByteList {
    type Ok = Value;
    type Error = Misfit;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, element: &T) -> Result<(), Misfit> {
        match element.serialize(Cell(ColumnType::Int64))? {
            Value::Int64(byte @ 0..=255) => self.0.push(byte as u8),
            Value::UInt64(byte @ 0..=255) => self.0.push(byte as u8),
            other => return Err(ser::Error::custom(format_args!("{other} is not a byte"))),
        }
        Ok(())
    }

    fn end(self) -> Result<Value, Misfit> {
        Ok(Value::Bytes(self.0))
    }
}

/// A `SystemTime` or a `Duration`, which serde gives as seconds and nanoseconds.
struct Seconds {
    is_time: bool,
    length: Duration,
}

impl ser::SerializeStruct for Seconds {
    type Ok = Value;
    type Error = Misfit;

    fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Misfit> {
        let part = match (name, value.serialize(Cell(ColumnType::UInt64))?) {
            ("secs" | "secs_since_epoch", Value::UInt64(seconds)) => Duration::from_secs(seconds),
            ("nanos" | "nanos_since_epoch", Value::Int64(nanos @ 0..)) => Duration::from_nanos(nanos as u64),
            _ => return Err(ser::Error::custom(Cell::REFUSAL)),
        };
        self.length = self.length.saturating_add(part);
        Ok(())
    }

    fn end(self) -> Result<Value, Misfit> {
        if !self.is_time {
            return Ok(self.length.into());
        }
        Ok(SystemTime::UNIX_EPOCH.checked_add(self.length).map_or(Value::Timestamp(i64::MAX), Value::from))
    }
}
