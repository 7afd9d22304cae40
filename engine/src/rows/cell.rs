//! Single values of Arrow arrays.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch, downcast_dictionary_array};
use arrow_schema::{DataType, TimeUnit};
use furldb_codecs::{Column, ColumnType, Value};
use furldb_merge::Finished;

use crate::error::Result;

pub(crate) const DAY_MICROS: i64 = 86_400_000_000;

/// The microseconds of a time in `unit`, floored. One that is out of range stays so.
#[inline(always)]
pub(super) fn micros(time: i64, unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => time.saturating_mul(1_000_000),
        TimeUnit::Millisecond => time.saturating_mul(1_000),
        TimeUnit::Microsecond => time,
        TimeUnit::Nanosecond => time.div_euclid(1_000),
    }
}

/// The numbers of an array of 64-bit times, whatever their unit.
pub(super) fn raw_times(array: &dyn Array, unit: TimeUnit) -> &arrow_buffer::ScalarBuffer<i64> {
    match unit {
        TimeUnit::Second => array.as_primitive::<TimestampSecondType>().values(),
        TimeUnit::Millisecond => array.as_primitive::<TimestampMillisecondType>().values(),
        TimeUnit::Microsecond => array.as_primitive::<TimestampMicrosecondType>().values(),
        TimeUnit::Nanosecond => array.as_primitive::<TimestampNanosecondType>().values(),
    }
}

fn decimal(units: i128, scale: i8) -> Option<Value> {
    let units = units.checked_mul(10i128.checked_pow(scale.min(0).unsigned_abs().into())?)?;
    Some(Value::Decimal { units, scale: scale.max(0) as u8 })
}

/// The value at `row`; `None` if it is of a type that furl does not hold.
pub(crate) fn value_at(array: &dyn Array, row: usize) -> Option<Value> {
    macro_rules! at {
        ($type:ty) => {
            array.as_primitive::<$type>().value(row)
        };
    }
    Some(match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Null => Value::Null,
        DataType::Boolean => array.as_boolean().value(row).into(),
        DataType::Int8 => at!(Int8Type).into(),
        DataType::Int16 => at!(Int16Type).into(),
        DataType::Int32 => at!(Int32Type).into(),
        DataType::Int64 => at!(Int64Type).into(),
        DataType::UInt8 => at!(UInt8Type).into(),
        DataType::UInt16 => at!(UInt16Type).into(),
        DataType::UInt32 => at!(UInt32Type).into(),
        DataType::UInt64 => at!(UInt64Type).into(),
        DataType::Float16 => at!(Float16Type).to_f64().into(),
        DataType::Float32 => at!(Float32Type).into(),
        DataType::Float64 => at!(Float64Type).into(),
        DataType::Decimal32(_, scale) => decimal(at!(Decimal32Type).into(), *scale)?,
        DataType::Decimal64(_, scale) => decimal(at!(Decimal64Type).into(), *scale)?,
        DataType::Decimal128(_, scale) => decimal(at!(Decimal128Type), *scale)?,
        DataType::Decimal256(_, scale) => decimal(at!(Decimal256Type).to_i128()?, *scale)?,
        DataType::Timestamp(unit, _) => Value::Timestamp(micros(raw_times(array, *unit)[row], *unit)),
        DataType::Date32 => Value::Timestamp(i64::from(at!(Date32Type)).saturating_mul(DAY_MICROS)),
        DataType::Date64 => Value::Timestamp(micros(at!(Date64Type), TimeUnit::Millisecond)),
        DataType::Utf8 => array.as_string::<i32>().value(row).into(),
        DataType::LargeUtf8 => array.as_string::<i64>().value(row).into(),
        DataType::Utf8View => array.as_string_view().value(row).into(),
        DataType::Binary => array.as_binary::<i32>().value(row).into(),
        DataType::LargeBinary => array.as_binary::<i64>().value(row).into(),
        DataType::BinaryView => array.as_binary_view().value(row).into(),
        DataType::FixedSizeBinary(_) => array.as_fixed_size_binary().value(row).into(),
        DataType::Dictionary(..) => {
            downcast_dictionary_array!(array => value_at(array.values(), array.key(row)?)?, _ => return None)
        }
        _ => return None,
    })
}

/// One row of a batch that furl made.
pub(crate) fn values_at(batch: &RecordBatch, row: usize) -> Vec<Value> {
    batch.columns().iter().map(|column| value_at(column, row).unwrap_or(Value::Null)).collect()
}

/// The first value of a column of type `of`.
pub(crate) fn value_of(of: ColumnType, column: Column) -> Result<Value> {
    let rows = column.rows();
    let batch = super::export::batch([("", Finished::Plain(of, column))].into_iter(), rows)?;
    Ok(value_at(batch.column(0), 0).unwrap_or(Value::Null))
}

/// The text of a date or a UUID, which a [`Value`] alone does not show to be one.
pub(crate) fn usual_text(value: &Value, stored: &DataType) -> Option<String> {
    match (stored, value) {
        (DataType::Date32, Value::Timestamp(_)) => Some(value.to_string().split_once('T')?.0.into()),
        (DataType::FixedSizeBinary(16), Value::Bytes(bytes)) => Some(uuid::Uuid::from_slice(bytes).ok()?.to_string()),
        _ => None,
    }
}
