//! Parquet's ENUM, UUID and JSON, which Arrow's reader gives as plain bytes and strings.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Field, Schema};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::basic::{ConvertedType, LogicalType};
use parquet::errors::ParquetError;
use uuid::Uuid;

const EXTENSION_KEY: &str = "ARROW:extension:name";
const UUID_EXTENSION: &str = "arrow.uuid";
const JSON_EXTENSION: &str = "arrow.json";
const ENUM_EXTENSION: &str = "furl.enum";

/// The same footer, with fields that say which columns of bytes [are text](is_text), and which strings are JSON.
///
/// They are still read as bytes: asked for strings, the reader would not check that they are UTF-8.
pub fn with_logical_types(footer: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    let mut fields = footer.schema().fields().to_vec();
    for (field, stored) in fields.iter_mut().zip(footer.parquet_schema().root_schema().get_fields()) {
        let stored = stored.get_basic_info();
        let extension = match (field.data_type(), stored.logical_type_ref(), stored.converted_type()) {
            (DataType::Binary, Some(LogicalType::Enum), _) | (DataType::Binary, _, ConvertedType::ENUM) => {
                ENUM_EXTENSION
            }
            (DataType::FixedSizeBinary(16), Some(LogicalType::Uuid), _) => UUID_EXTENSION,
            (DataType::Utf8, Some(LogicalType::Json), _) | (DataType::Utf8, _, ConvertedType::JSON) => JSON_EXTENSION,
            _ => continue,
        };
        Arc::make_mut(field).metadata_mut().insert(EXTENSION_KEY.into(), extension.into());
    }
    if fields[..] == footer.schema().fields()[..] {
        return Ok(footer);
    }
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields)));
    ArrowReaderMetadata::try_new(footer.metadata().clone(), options)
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
