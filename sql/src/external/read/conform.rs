//! Brings what a file holds to the types of its table.
//!
//! Indexes, copies and queries all see values only through here, in the form that the engine keeps them in. That is
//! why they agree.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, SchemaRef, TimeUnit, TimestampMicrosecondType};
use datafusion::common::nested_struct::cast_column;
use furldb::ColumnType;
use furldb::plumbing::{arrow_type, json_texts};
use furldb_read::logical::spelled;

use crate::external::{Result, fail};
use crate::functions::{canonical_float, stored_type};
use crate::value::json::{from_texts, is_json};

/// The engine's type for the values of an Arrow type, if it has one that holds them all.
pub fn column_type(data_type: &DataType) -> Option<ColumnType> {
    let stored = stored_type(data_type);
    let holds_all = match (data_type, stored) {
        (DataType::Dictionary(_, values), _) => return column_type(values),
        (_, ColumnType::Json) => false,
        (_, ColumnType::String) => data_type.is_string(),
        (_, ColumnType::Float64) => data_type.is_floating(),
        (DataType::Decimal128(digits, _), _) => *digits <= 18,
        _ => true,
    };
    holds_all.then_some(stored)
}

/// The type that a table gives to values of this type: the engine's if there is one.
pub fn widened(data_type: &DataType) -> DataType {
    column_type(data_type).map_or_else(|| data_type.clone(), arrow_type)
}

/// A batch that may have no columns.
pub fn batch_of(schema: SchemaRef, columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(schema, columns, &RecordBatchOptions::new().with_row_count(Some(rows)))?)
}

/// The `wanted` columns of `batch`, matched by name. Those that it lacks are NULL.
pub fn conform(batch: &RecordBatch, wanted: &SchemaRef) -> Result<RecordBatch> {
    let columns = wanted.fields().iter().map(|field| match batch.schema_ref().column_with_name(field.name()) {
        Some((at, stored)) => convert(&spelled(stored, batch.column(at), field.data_type()), field.data_type())
            .map(canonical)
            .map_err(|error| format!("column {:?}: {error}", field.name()).into()),
        None => Ok(new_null_array(field.data_type(), batch.num_rows())),
    });
    batch_of(wanted.clone(), columns.collect::<Result<_>>()?, batch.num_rows())
}

/// With `-0.0` as `0.0` and every NaN as the one above infinity.
pub fn canonical(array: ArrayRef) -> ArrayRef {
    let Some(floats) = array.as_primitive_opt::<Float64Type>() else { return array };
    Arc::new(floats.unary::<_, Float64Type>(canonical_float))
}

fn convert(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    let (found, strict) = (array.data_type(), CastOptions { safe: false, ..CastOptions::default() });
    match (found, wanted) {
        _ if found == wanted => Ok(array.clone()),
        _ if is_json(wanted) => Ok(from_texts(json_texts(array)?)),
        // Arrow's own cast rounds times before 1970 up, and looks up a zone for each value.
        (DataType::Timestamp(unit, _), DataType::Timestamp(..)) => {
            let times = cast_with_options(array, &DataType::Int64, &strict)?;
            let times = times.as_primitive::<Int64Type>();
            let micros = match unit {
                TimeUnit::Second => times.unary(|time| time.saturating_mul(1_000_000)),
                TimeUnit::Millisecond => times.unary(|time| time.saturating_mul(1_000)),
                TimeUnit::Microsecond => times.reinterpret_cast::<TimestampMicrosecondType>(),
                TimeUnit::Nanosecond => times.unary(|time| time.div_euclid(1_000)),
            };
            Ok(Arc::new(micros.with_data_type(wanted.clone())))
        }
        _ if found.is_numeric() && wanted.is_temporal() => fail!("it holds numbers, of no known unit of time"),
        _ => {
            let converted = cast_column(array, wanted, &strict)?;
            let may_round = found.is_numeric() && *wanted != DataType::Float64 && widened(found) != *wanted;
            if may_round && *cast_with_options(&converted, found, &strict)? != **array {
                fail!("it holds {found} values that the table's type {wanted} would round");
            }
            Ok(converted)
        }
    }
}
