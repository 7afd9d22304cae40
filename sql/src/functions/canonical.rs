//! Values in the form that the engine stores and hashes.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Float64Type, Int64Type, TimestampMicrosecondType, UInt64Type,
};
use furldb::ColumnType;

use super::scalar::{Scalar, argument};

/// Makes `-0.0` into `0.0`, and every NaN into the one that sorts above infinity.
pub(crate) static CANONICAL: Scalar = Scalar {
    name: "furl_canonical",
    usage: "furl_canonical(float)",
    coerce: |types| (types.len() == 1).then(|| vec![DataType::Float64]),
    returns: |_| DataType::Float64,
    run: |call| Ok(Arc::new(argument(&call, 0)?.as_primitive::<Float64Type>().unary::<_, Float64Type>(float))),
};

pub(crate) fn float(value: f64) -> f64 {
    if value.is_nan() { f64::from_bits(0x7ff8 << 48) } else { value + 0.0 }
}

pub(super) fn real(value: f32) -> f32 {
    if value.is_nan() { f32::from_bits(0x7fc << 20) } else { value + 0.0 }
}

/// The type of column that values of `data_type` would be stored in. Those that have none are taken as text.
pub(crate) fn stored_type(data_type: &DataType) -> ColumnType {
    use DataType::*;
    match *data_type {
        Dictionary(_, ref values) => stored_type(values),
        Boolean => ColumnType::Boolean,
        UInt64 => ColumnType::UInt64,
        _ if data_type.is_integer() => ColumnType::Int64,
        Decimal32(precision, scale @ 0..=18)
        | Decimal64(precision, scale @ 0..=18)
        | Decimal128(precision, scale @ 0..=18) => {
            ColumnType::Decimal { precision: precision.min(18), scale: scale as u8 }
        }
        _ if data_type.is_numeric() => ColumnType::Float64,
        Timestamp(..) | Date32 | Date64 => ColumnType::Timestamp,
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => ColumnType::Bytes,
        _ if crate::value::json::is_json(data_type) => ColumnType::Json,
        _ => ColumnType::String,
    }
}

/// Calls `visit` with the bytes that the engine hashes for a row of an array of a stored type.
pub(super) fn with_bytes<T>(array: &dyn Array, row: usize, visit: impl FnOnce(&[u8]) -> T) -> T {
    let fixed = match array.data_type() {
        DataType::Utf8 => return visit(array.as_string::<i32>().value(row).as_bytes()),
        DataType::Binary => return visit(array.as_binary::<i32>().value(row)),
        DataType::Boolean => i64::from(array.as_boolean().value(row)).to_le_bytes(),
        DataType::UInt64 => array.as_primitive::<UInt64Type>().value(row).to_le_bytes(),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)).to_le_bytes(),
        DataType::Decimal128(..) => (array.as_primitive::<Decimal128Type>().value(row) as i64).to_le_bytes(),
        DataType::Timestamp(..) => array.as_primitive::<TimestampMicrosecondType>().value(row).to_le_bytes(),
        _ => array.as_primitive::<Int64Type>().value(row).to_le_bytes(),
    };
    visit(&fixed)
}
