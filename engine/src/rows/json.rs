//! Arrow's values as JSON.

use std::io::Write;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Float32Type;
use arrow_array::{Array, ArrayRef, StringArray, downcast_dictionary_array};
use arrow_schema::{DataType, Field, FieldRef};
use furldb_codecs::json::{self, Canonicalizer, write_string};
use furldb_codecs::{Strings, Value};

use super::cell::{micros, value_at};
use crate::error::{Error, Result};
use crate::limits;

/// The key of a field's metadata that names its extension type.
pub const EXTENSION_KEY: &str = "ARROW:extension:name";
/// Strings that are JSON text.
pub const JSON_EXTENSION: &str = "arrow.json";
/// UUIDs as their 16 bytes.
pub const UUID_EXTENSION: &str = "arrow.uuid";
/// Bytes that are the names of an enumeration's values.
pub const ENUM_EXTENSION: &str = "furl.enum";

/// Why a value cannot be stored.
type Written = Result<(), String>;

/// Whether the strings of a field are JSON text, as those of a JSON column are in a result.
pub fn is_json_field(field: &Field) -> bool {
    field.extension_type_name() == Some(JSON_EXTENSION)
}

/// The values that a JSON column would hold of an array: strings are JSON text, and structs, maps and lists are written out.
pub fn json_texts(array: &ArrayRef) -> Result<StringArray> {
    let mut converter = Converter::new(Some(array), &[]);
    let mut texts = StringBuilder::new();
    for row in 0..array.len() {
        texts.append_option(converter.row(row).map_err(Error::Invalid)?.map(String::from_utf8_lossy));
    }
    Ok(texts.finish())
}

/// Makes the canonical texts of one JSON column of a batch.
pub(super) struct Converter<'a> {
    own: Option<&'a ArrayRef>,
    /// The batch's columns that the table lacks, if this one takes them.
    others: &'a [(&'a FieldRef, &'a ArrayRef)],
    canonicalizer: Canonicalizer,
    united: Vec<u8>,
}

impl<'a> Converter<'a> {
    pub fn new(own: Option<&'a ArrayRef>, others: &'a [(&'a FieldRef, &'a ArrayRef)]) -> Self {
        Self { own, others, canonicalizer: Canonicalizer::default(), united: Vec::new() }
    }

    /// Room for the texts of so many `rows`.
    pub fn room(&self, rows: usize) -> Strings {
        let bytes = self.own.and_then(|own| own.to_data().get_slice_memory_size().ok()).unwrap_or(0);
        Strings::with_capacity(rows, bytes + bytes / 4)
    }

    /// The text of a row; `None` for NULL.
    #[inline]
    pub fn row(&mut self, row: usize) -> Result<Option<&[u8]>, String> {
        let mut written = Vec::new();
        let own = match self.own.and_then(|own| unpacked(own, row)) {
            Some((own, row)) if let Some(text) = text_at(own, row) => Some(text),
            Some((own, row)) => {
                write_value(own, row, None, limits::JSON_DEPTH, &mut written).map(|()| as_text(&written))?
            }
            None => None,
        };
        let mut others = Vec::new();
        if !self.others.is_empty() {
            let there = self.others.iter().copied().filter(|(_, values)| unpacked(values, row).is_some());
            write_object(there, row, limits::JSON_DEPTH, &mut others)?;
        }
        let text = match (own, as_text(&others).filter(|others| others.len() > "{}".len())) {
            (None, None) => return Ok(None),
            (Some(only), None) | (None, Some(only)) => self.canonicalizer.read(only),
            (Some(own), Some(others)) => json::united(own, others).map(|text| {
                self.united = text;
                &self.united[..]
            }),
        };
        text.map(Some).map_err(|failure| failure.to_string())
    }
}

fn as_text(written: &[u8]) -> Option<&str> {
    str::from_utf8(written).ok()
}

/// The array and the row that hold the value of a row, behind any dictionary; `None` for NULL.
#[inline]
fn unpacked(array: &dyn Array, row: usize) -> Option<(&dyn Array, usize)> {
    downcast_dictionary_array!(
        array => unpacked(array.values(), array.key(row)?),
        DataType::Null => None,
        _ => array.is_valid(row).then_some((array, row))
    )
}

#[inline]
fn text_at(array: &dyn Array, row: usize) -> Option<&str> {
    match array.data_type() {
        DataType::Utf8 => Some(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Some(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Some(array.as_string_view().value(row)),
        _ => None,
    }
}

/// Writes items with commas between two `brackets`.
fn write_items<T>(
    brackets: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Written,
) -> Written {
    out.push(brackets[0]);
    for (at, item) in items.into_iter().enumerate() {
        out.extend((at > 0).then_some(b','));
        write(item, out)?;
        if out.len() > 2 * limits::VALUE_BYTES {
            return Err(format!("a JSON value is longer than the limit of {} bytes", limits::VALUE_BYTES));
        }
    }
    out.push(brackets[1]);
    Ok(())
}

fn write_object<'a>(
    members: impl Iterator<Item = (&'a FieldRef, &'a ArrayRef)>,
    row: usize,
    levels_left: usize,
    out: &mut Vec<u8>,
) -> Written {
    write_items(*b"{}", members, out, |(field, values), out| {
        write_string(field.name().as_bytes(), out);
        out.push(b':');
        write_value(values, row, field.extension_type_name(), levels_left, out)
    })
}

/// The `extension` of its field may say that a string is JSON text, or that bytes are a UUID or a name.
fn write_value(
    array: &dyn Array,
    row: usize,
    extension: Option<&str>,
    levels_left: usize,
    out: &mut Vec<u8>,
) -> Written {
    let Some((array, row)) = unpacked(array, row) else { return write_scalar(&Value::Null, out) };
    let levels_left = match levels_left.checked_sub(array.data_type().is_nested().into()) {
        Some(left) => left,
        None => return Err(format!("a JSON value is nested more than {} levels deep", limits::JSON_DEPTH)),
    };
    let list = |item: &Field, items: ArrayRef, out: &mut Vec<u8>| {
        write_items(*b"[]", 0..items.len(), out, |at, out| {
            write_value(&items, at, item.extension_type_name(), levels_left, out)
        })
    };
    match array.data_type() {
        _ if let Some(text) = text_at(array, row) => {
            if extension == Some(JSON_EXTENSION) {
                out.extend(json::canonical(text).map_err(|failure| failure.to_string())?);
            } else {
                write_string(text.as_bytes(), out);
            }
            Ok(())
        }
        DataType::Struct(fields) => write_object(fields.iter().zip(array.as_struct().columns()), row, levels_left, out),
        DataType::List(item) => list(item, array.as_list::<i32>().value(row), out),
        DataType::LargeList(item) => list(item, array.as_list::<i64>().value(row), out),
        DataType::ListView(item) => list(item, array.as_list_view::<i32>().value(row), out),
        DataType::LargeListView(item) => list(item, array.as_list_view::<i64>().value(row), out),
        DataType::FixedSizeList(item, _) => list(item, array.as_fixed_size_list().value(row), out),
        DataType::Map(..) => {
            let map = array.as_map();
            let entries = map.value_offsets()[row] as usize..map.value_offsets()[row + 1] as usize;
            write_items(*b"{}", entries, out, |at, out| {
                let mut key = Vec::new();
                write_value(map.keys(), at, map.entries_fields().0.extension_type_name(), levels_left, &mut key)?;
                if key.starts_with(b"\"") {
                    out.extend(key)
                } else {
                    write_string(&key, out)
                }
                out.push(b':');
                write_value(map.values(), at, map.entries_fields().1.extension_type_name(), levels_left, out)
            })
        }
        DataType::Float32 => {
            // Its own shortest digits, and not those of the wider float that equals it.
            let digits = array.as_primitive::<Float32Type>().value(row).to_string();
            write_scalar(&digits.parse().map_or(Value::Null, Value::Float64), out)
        }
        of @ (DataType::Time32(unit) | DataType::Time64(unit)) => {
            let count = match of {
                DataType::Time32(_) => array.to_data().buffer::<i32>(0)[row].into(),
                _ => array.to_data().buffer::<i64>(0)[row],
            };
            let time = Value::Timestamp(micros(count, *unit)).to_string();
            write_scalar(&time.split_once('T').map_or(&*time, |(_, clock)| clock.trim_end_matches('Z')).into(), out)
        }
        of => match (value_at(array, row), of) {
            (Some(Value::Bytes(bytes)), DataType::FixedSizeBinary(16)) if extension == Some(UUID_EXTENSION) => {
                let parts = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hexadecimal(&bytes[part]));
                write_scalar(&parts.join("-").into(), out)
            }
            (Some(Value::Bytes(name)), _) if extension == Some(ENUM_EXTENSION) => {
                write_scalar(&String::from_utf8(name).map_err(|error| error.to_string())?.into(), out)
            }
            (Some(midnight), DataType::Date32 | DataType::Date64) => {
                let time = midnight.to_string();
                write_scalar(&time.split_once('T').map_or(&*time, |(date, _)| date).into(), out)
            }
            (Some(value), _) => write_scalar(&value, out),
            (None, _) => Err(format!("JSON cannot hold a value of type {of}")),
        },
    }
}

fn hexadecimal(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What JSON has no type for becomes a string, as it does in PostgreSQL.
fn write_scalar(value: &Value, out: &mut Vec<u8>) -> Written {
    let written = match value {
        Value::Null => write!(out, "null"),
        Value::String(text) => serde_json::to_writer(out, text).map_err(Into::into),
        Value::Float64(number) if !number.is_finite() => {
            write!(out, "\"{}\"", number.to_string().replace("inf", "Infinity"))
        }
        Value::Bytes(bytes) => write!(out, "\"\\\\x{}\"", hexadecimal(bytes)),
        Value::Timestamp(_) => write!(out, "\"{value}\""),
        _ => write!(out, "{value}"),
    };
    written.map_err(|error| error.to_string())
}
