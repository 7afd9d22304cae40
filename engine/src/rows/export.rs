//! Columns as Arrow arrays. This is where ordinals at last become strings.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, RecordBatch, RecordBatchOptions,
};
use arrow_array::{Date32Array, FixedSizeBinaryArray, StringArray, TimestampMicrosecondArray, UInt64Array};
use arrow_buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Schema, TimeUnit};
use furldb_codecs::dictionary::Words;
use furldb_codecs::value::{code_to_float, code_to_unsigned};
use furldb_codecs::{Column, ColumnType, Strings};
use furldb_merge::Finished;

use super::json::{EXTENSION_KEY, JSON_EXTENSION};
use crate::error::{Error, Result};

/// Arrow reads a numeric offset without a zone database.
const UTC: &str = "+00:00";

/// The Arrow type that results have for a column of this type.
pub fn arrow_type(of: ColumnType) -> DataType {
    match of {
        ColumnType::Boolean => DataType::Boolean,
        ColumnType::Int64 => DataType::Int64,
        ColumnType::UInt64 => DataType::UInt64,
        ColumnType::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
        ColumnType::Float64 => DataType::Float64,
        ColumnType::String | ColumnType::Json => DataType::Utf8,
        ColumnType::Bytes => DataType::Binary,
        ColumnType::Date => DataType::Date32,
        ColumnType::Uuid => DataType::FixedSizeBinary(16),
        ColumnType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        _ => DataType::Null,
    }
}

/// The same as a nullable field. That of JSON has the extension type `arrow.json`.
pub fn arrow_field(name: impl Into<String>, of: ColumnType) -> Field {
    let extension = (of == ColumnType::Json).then(|| (EXTENSION_KEY.to_owned(), JSON_EXTENSION.to_owned()));
    Field::new(name, arrow_type(of), true).with_metadata(HashMap::from_iter(extension))
}

fn malformed(error: ArrowError) -> Error {
    Error::Damaged(format!("a segment is damaged: its values are malformed ({error})"))
}

/// A batch of named `columns`. Fails if the strings of one take more than 2 GiB.
pub(crate) fn batch<'a>(columns: impl Iterator<Item = (&'a str, Finished)>, rows: usize) -> Result<RecordBatch> {
    let (mut fields, mut arrays) = (Vec::new(), Vec::new());
    for (name, column) in columns {
        let is_json = matches!(column, Finished::Plain(ColumnType::Json, _));
        let array = array(column)?;
        fields.push(if is_json {
            arrow_field(name, ColumnType::Json)
        } else {
            Field::new(name, array.data_type().clone(), true)
        });
        arrays.push(array);
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options).map_err(malformed)
}

fn nulls(column: &Column) -> Option<NullBuffer> {
    column.has_nulls().then(|| BooleanBuffer::collect_bool(column.rows(), |row| column.get(row).is_some()).into())
}

fn array(column: Finished) -> Result<ArrayRef> {
    let (of, column) = match column {
        Finished::Plain(of, column) => (of, column),
        Finished::Wide { scale, high, low } => {
            let units = high
                .codes
                .iter()
                .zip(&low.codes)
                .map(|(&high, &low)| i128::from(high) << 64 | i128::from(code_to_unsigned(low)));
            return Ok(Arc::new(
                Decimal128Array::new(units.collect(), nulls(&high))
                    .with_data_type(DataType::Decimal128(38, scale as i8)),
            ));
        }
    };
    let nulls = nulls(&column);
    Ok(match of {
        ColumnType::Boolean => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(column.rows(), |row| column.codes[row] != 0), nulls))
        }
        ColumnType::Int64 => Arc::new(Int64Array::new(column.codes.into(), nulls)),
        ColumnType::UInt64 => {
            Arc::new(UInt64Array::new(column.codes.into_iter().map(code_to_unsigned).collect::<Vec<_>>().into(), nulls))
        }
        ColumnType::Float64 => {
            Arc::new(Float64Array::new(column.codes.into_iter().map(code_to_float).collect::<Vec<_>>().into(), nulls))
        }
        ColumnType::Decimal { .. } => Arc::new(
            Decimal128Array::new(column.codes.into_iter().map(i128::from).collect(), nulls)
                .with_data_type(arrow_type(of)),
        ),
        ColumnType::Timestamp => {
            Arc::new(TimestampMicrosecondArray::new(column.codes.into(), nulls).with_data_type(arrow_type(of)))
        }
        ColumnType::Date => Arc::new(Date32Array::new(
            column.codes.iter().map(|micros| (micros / super::DAY_MICROS) as i32).collect(),
            nulls,
        )),
        ColumnType::Bytes => Arc::new(bytes(column, nulls)?),
        ColumnType::Uuid => Arc::new(
            FixedSizeBinaryArray::try_from_sparse_iter_with_size(bytes(column, nulls)?.iter(), 16)
                .map_err(malformed)?,
        ),
        ColumnType::String | ColumnType::Json => {
            Arc::new(StringArray::try_from_binary(bytes(column, nulls)?).map_err(malformed)?)
        }
        _ => return Err(Error::Unsupported(format!("a result of type {of}"))),
    })
}

fn bytes(mut column: Column, nulls: Option<NullBuffer>) -> Result<BinaryArray> {
    let strings = match &column.words {
        Some(Words::Listed(strings)) => strings.clone(),
        _ => column.list_words()?,
    };
    if column.bounds().is_some_and(|(min, max)| min < 0 || max as usize >= strings.len()) {
        return Err(Words::Listed(strings).stray_ordinal().into());
    }
    let string = |row: usize| column.get(row).map_or(&[][..], |code| strings.get(code as usize));
    let total: usize = (0..column.rows()).map(|row| string(row).len()).sum();
    let most = i32::MAX as usize;
    if total > most {
        return Err(Error::OutOfMemory(most));
    }
    let mut gathered = Strings::with_capacity(column.rows(), total);
    (0..column.rows()).for_each(|row| gathered.push(string(row)));
    let (offsets, values) = gathered.into_parts();
    let offsets = Vec::from_iter(offsets.iter().map(|&offset| offset as i32));
    BinaryArray::try_new(OffsetBuffer::new(offsets.into()), values.into(), nulls).map_err(malformed)
}
