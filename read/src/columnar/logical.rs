//! Parquet's ENUM, UUID and JSON, which Arrow's reader gives as plain bytes and strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use furldb::plumbing::{ENUM_EXTENSION, EXTENSION_KEY, JSON_EXTENSION, UUID_EXTENSION};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use parquet::schema::types::ColumnDescPtr;
use uuid::Uuid;

/// The same footer, with fields that say which columns of bytes [are text](is_text), and which strings are JSON.
///
/// They are still read as bytes: asked for strings, the reader would not check that they are UTF-8.
pub fn with_logical_types(footer: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let mut leaves = footer.parquet_schema().columns().iter();
    let fields: Vec<_> = footer.schema().fields().iter().map(|field| marked(field, &mut leaves)).collect();
    if fields[..] == footer.schema().fields()[..] {
        return Ok(footer);
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
}

/// A field whose own leaves are the next of the file's, with the extension of each of those that has one.
fn marked(field: &FieldRef, leaves: &mut std::slice::Iter<ColumnDescPtr>) -> FieldRef {
    let mut field = Field::clone(field);
    if field.data_type().is_nested() {
        field.set_data_type(with_members(field.data_type(), |member| marked(member, leaves)));
        return field.into();
    }
    let Some(stored) = leaves.next().map(|leaf| leaf.self_type().get_basic_info()) else { return field.into() };
    let extension = match (field.data_type(), stored.logical_type_ref(), stored.converted_type()) {
        (DataType::Binary, Some(LogicalType::Enum), _) | (DataType::Binary, _, ConvertedType::ENUM) => ENUM_EXTENSION,
        (DataType::FixedSizeBinary(16), Some(LogicalType::Uuid), _) => UUID_EXTENSION,
        (DataType::Utf8, Some(LogicalType::Json), _) | (DataType::Utf8, _, ConvertedType::JSON) => JSON_EXTENSION,
        _ => return field.into(),
    };
    field.metadata_mut().insert(EXTENSION_KEY.into(), extension.into());
    field.into()
}

/// A nested type with a `change` to each of its members.
fn with_members(of: &DataType, mut change: impl FnMut(&FieldRef) -> FieldRef) -> DataType {
    match of {
        DataType::Struct(members) => DataType::Struct(members.iter().map(change).collect()),
        DataType::List(item) => DataType::List(change(item)),
        DataType::LargeList(item) => DataType::LargeList(change(item)),
        DataType::ListView(item) => DataType::ListView(change(item)),
        DataType::LargeListView(item) => DataType::LargeListView(change(item)),
        DataType::FixedSizeList(item, size) => DataType::FixedSizeList(change(item), *size),
        DataType::Map(entries, is_sorted) => DataType::Map(change(entries), *is_sorted),
        other => other.clone(),
    }
}

/// Whether a column of bytes is better kept as strings.
pub fn is_text(field: &Field) -> bool {
    is_uuid(field) || field.extension_type_name() == Some(ENUM_EXTENSION)
}

/// Whether a column holds UUIDs as their 16 bytes.
pub fn is_uuid(field: &Field) -> bool {
    *field.data_type() == DataType::FixedSizeBinary(16) && field.extension_type_name() == Some(UUID_EXTENSION)
}

/// The values of `field` for a column of the type `wanted`: UUIDs are spelled out for strings, and all else is as it is.
pub fn spelled(field: &Field, values: &ArrayRef, wanted: &DataType) -> ArrayRef {
    match values.as_fixed_size_binary_opt() {
        Some(uuids) if is_uuid(field) && wanted.is_string() => {
            let text = |bytes| Uuid::from_slice(bytes).ok().map(String::from);
            Arc::new(uuids.iter().map(|bytes| text(bytes?)).collect::<StringArray>())
        }
        _ => values.clone(),
    }
}
