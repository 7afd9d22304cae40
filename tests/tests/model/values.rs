//! The model's own order of values, and their way into Arrow.

use std::cmp::Ordering;
use std::sync::Arc;

use furldb::arrow::array::types::Int32Type;
use furldb::arrow::array::*;
use furldb::{ColumnType, Direction, Value};

use crate::dice::Dice;
use crate::json;

pub const ASCENDING: Direction = Direction { descending: false, nulls_last: true };

/// A number as units and a scale. A float is only ever compared this way if it is whole hundredths.
pub fn exact(value: &Value) -> (i128, u8) {
    match *value {
        Value::Int64(whole) => (whole.into(), 0),
        Value::UInt64(whole) => (whole.into(), 0),
        Value::Decimal { units, scale } => (units, scale),
        Value::Float64(float) => ((float * 100.0).round() as i128, 2),
        _ => panic!("{value} is not a number"),
    }
}

pub fn units(value: &Value) -> i128 {
    exact(value).0
}

pub fn float(value: &Value) -> f64 {
    match (value, exact(value)) {
        (Value::Float64(float), _) => *float,
        (_, (units, scale)) => units as f64 / 10i128.pow(scale.into()) as f64,
    }
}

/// As [`float`], but a decimal is rounded only once.
pub fn nearest_float(value: &Value) -> f64 {
    match value {
        Value::Decimal { units, scale } if units.abs() > 1 << 53 || *scale > 22 => {
            format!("{units}e-{scale}").parse().unwrap()
        }
        _ => float(value),
    }
}

/// Whether it is a decimal that passes 64 bits.
pub fn is_wide(value: &Value) -> bool {
    matches!(value, Value::Decimal { units, .. } if i64::try_from(*units).is_err())
}

/// `stored` against a value of its type or a literal. Neither is null.
pub fn compare(stored: &Value, other: &Value) -> Ordering {
    match (stored, other) {
        (Value::Int64(left), Value::Int64(right)) | (Value::Timestamp(left), Value::Timestamp(right)) => {
            left.cmp(right)
        }
        (Value::Boolean(left), Value::Boolean(right)) => left.cmp(right),
        (Value::String(left), Value::String(right)) => left.cmp(right),
        (Value::Bytes(left), Value::Bytes(right)) => left.cmp(right),
        (Value::Float64(left), _) => {
            let right = nearest_float(other);
            left.partial_cmp(&right).unwrap_or_else(|| left.is_nan().cmp(&right.is_nan()))
        }
        (_, Value::Float64(far)) if far.is_nan() || far.abs() >= 1e9 => {
            float(stored).partial_cmp(far).unwrap_or(Ordering::Less)
        }
        _ => {
            let ((left, left_scale), (right, right_scale)) = (exact(stored), exact(other));
            let scaled =
                |units: i128, from: u8| units.saturating_mul(10i128.pow((left_scale.max(right_scale) - from).into()));
            scaled(left, left_scale).cmp(&scaled(right, right_scale))
        }
    }
}

pub fn order(left: &Value, right: &Value, direction: Direction) -> Ordering {
    match (matches!(left, Value::Null), matches!(right, Value::Null)) {
        (false, false) if direction.descending => compare(right, left),
        (false, false) => compare(left, right),
        (left, right) if direction.nulls_last => left.cmp(&right),
        (left, right) => right.cmp(&left),
    }
}

pub fn order_rows<'a>(
    left: impl IntoIterator<Item = &'a Value>,
    right: impl IntoIterator<Item = &'a Value>,
) -> Ordering {
    let orders = left.into_iter().zip(right).map(|(left, right)| order(left, right, ASCENDING));
    orders.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// Of one type and with the same bits.
pub fn is_same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Float64(left), Value::Float64(right)) => left.to_bits() == right.to_bits(),
        _ => left == right,
    }
}

/// What reading gives for a value that was written.
pub fn canonical(value: Value) -> Value {
    match value {
        Value::Float64(float) if float.is_nan() => Value::Float64(f64::NAN),
        Value::Float64(float) => Value::Float64(float + 0.0),
        other => other,
    }
}

/// What a sketch hashes.
pub fn hashed_bytes(value: &Value) -> Vec<u8> {
    match value {
        Value::String(text) => text.clone().into_bytes(),
        Value::Bytes(bytes) => bytes.clone(),
        Value::Float64(float) => float.to_le_bytes().into(),
        Value::Boolean(truth) => u64::from(*truth).to_le_bytes().into(),
        Value::Timestamp(micros) => micros.to_le_bytes().into(),
        _ => (units(value) as u64).to_le_bytes().into(),
    }
}

pub fn array(dice: &Dice, of: ColumnType, values: &[Value]) -> ArrayRef {
    macro_rules! collect {
        ($array:ty, $pattern:pat => $item:expr) => {
            values.iter().map(|value| if let $pattern = value { Some($item) } else { None }).collect::<$array>()
        };
    }
    match of {
        ColumnType::Boolean => Arc::new(collect!(BooleanArray, Value::Boolean(truth) => *truth)),
        ColumnType::Int64 => Arc::new(collect!(Int64Array, Value::Int64(whole) => *whole)),
        ColumnType::UInt64 => Arc::new(collect!(UInt64Array, Value::UInt64(whole) => *whole)),
        ColumnType::Float64 => Arc::new(collect!(Float64Array, Value::Float64(float) => *float)),
        ColumnType::Timestamp => Arc::new(collect!(TimestampMicrosecondArray, Value::Timestamp(micros) => *micros)),
        ColumnType::Bytes => Arc::new(collect!(BinaryArray, Value::Bytes(bytes) => bytes)),
        ColumnType::Decimal { precision, scale } => {
            let array = collect!(Decimal128Array, Value::Decimal { units, .. } => *units);
            Arc::new(array.with_precision_and_scale(precision, scale as i8).unwrap())
        }
        ColumnType::String => match dice.below(3) {
            0 => Arc::new(collect!(StringArray, Value::String(text) => text)),
            1 => Arc::new(collect!(StringViewArray, Value::String(text) => text)),
            _ => Arc::new(collect!(DictionaryArray<Int32Type>, Value::String(text) => text.as_str())),
        },
        ColumnType::Json => Arc::new(collect!(StringArray, Value::String(text) => json::parse(text).to_string())),
        other => panic!("the tests lack {other:?}"),
    }
}
