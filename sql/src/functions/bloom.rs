//! `bloom_filter_agg`, and the functions that read its filters.
//!
//! A value is two bytes that give the type of what the filter holds, a tag and a decimal's scale, and then the engine's
//! stored set. The type is what lets `might_contain(filter_of_floats, 2)` hash `2.0`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs};
use datafusion::scalar::ScalarValue;
use furldb::plumbing::{arrow_type, bloom_hash};
use furldb::sketch::{BloomFilter, BloomSet};
use furldb::{ColumnType, Metric};

use super::canonical::{stored_type, with_bytes};
use super::folder::{Folder, Folding, stored};
use super::scalar::{Scalar, argument};
use super::sketches::{Approximate, Arguments};
use crate::error::{from_engine, refuse};
use crate::translate::value_of;

pub(super) static FILTER: Approximate = Approximate {
    names: &["bloom_filter_agg"],
    reads_floats: false,
    returns: || DataType::Binary,
    counts: false,
    folder,
    metric: |value, arguments| size(arguments).map(|(capacity, rate)| Metric::bloom(value).bloom_size(capacity, rate)),
};

/// The capacity and the false-positive rate.
fn size(arguments: &Arguments) -> Result<(u64, f64)> {
    let capacity = arguments.number(0, 2)?.map_or(Metric::BLOOM_CAPACITY, |capacity| capacity as u64);
    let rate = arguments.number(1, 2)?.unwrap_or(Metric::BLOOM_RATE);
    BloomFilter::blocks_for(capacity, rate).map_err(from_engine)?;
    Ok((capacity, rate))
}

fn folder(arguments: &Arguments) -> Result<Box<dyn Folding>> {
    let (capacity, rate) = size(arguments)?;
    let of = arguments.of;
    Ok(Folder::new(
        BloomSet::new(capacity, rate).map_err(from_engine)?,
        |values, targets| targets.add(|row| with_bytes(values, row, BloomFilter::hash)),
        ScalarValue::Binary(None),
        move |set| Ok(ScalarValue::Binary(Some(tagged(of, &stored(set))))),
    ))
}

/// A type's tag is its place here. Users keep filters in columns, so the order is fixed.
fn types(scale: u8) -> [ColumnType; 8] {
    use ColumnType::*;
    [Boolean, Int64, UInt64, Decimal { precision: 18, scale }, Float64, String, Bytes, Timestamp]
}

fn tagged(of: ColumnType, stored: &[u8]) -> Vec<u8> {
    let scale = if let ColumnType::Decimal { scale, .. } = of { scale } else { 0 };
    let is_it = |other: &ColumnType| std::mem::discriminant(other) == std::mem::discriminant(&of);
    [&[types(scale).iter().position(is_it).unwrap_or_default() as u8, scale], stored].concat()
}

/// The engine's filters of a column of type `of`, as SQL's values.
pub(crate) fn with_type_tag(of: ColumnType, stored: &ArrayRef) -> ArrayRef {
    Arc::new(stored.as_binary::<i32>().iter().map(|stored| Some(tagged(of, stored?))).collect::<BinaryArray>())
}

fn not_a_filter<T>() -> Result<T> {
    refuse!("these bytes are not a filter that bloom_filter_agg made")
}

fn untagged(filter: &[u8]) -> Result<(ColumnType, &[u8])> {
    match filter {
        [tag, scale @ 0..=18, stored @ ..] if let Some(&of) = types(*scale).get(usize::from(*tag)) => Ok((of, stored)),
        _ => not_a_filter(),
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    data_type.is_null() || stored_type(data_type) == ColumnType::Bytes
}

pub(super) static MIGHT_CONTAIN: Scalar = Scalar {
    name: "might_contain",
    usage: "might_contain(bloom_filter_agg(column), value)",
    coerce: |types| match types {
        [filter, value] if is_bytes(filter) => Some(vec![DataType::Binary, arrow_type(stored_type(value))]),
        _ => None,
    },
    returns: |_| DataType::Boolean,
    run: might_contain,
};

fn might_contain(call: ScalarFunctionArgs) -> Result<ArrayRef> {
    // One large filter for all rows is not copied for each.
    let is_constant = matches!(call.args[0], ColumnarValue::Scalar(_));
    let (filters, values) =
        (call.args[0].to_array(if is_constant { 1 } else { call.number_rows })?, argument(&call, 1)?);
    let answer = |row: usize| {
        let (filters, at) = (filters.as_binary::<i32>(), if is_constant { 0 } else { row });
        if values.is_null(row) || filters.is_null(at) {
            return Ok(values.is_valid(row).then_some(false));
        }
        let (of, stored) = untagged(filters.value(at))?;
        let value = value_of(&ScalarValue::try_from_array(&values, row)?);
        match value.map(|value| bloom_hash(of, &value)).transpose().map_err(from_engine)?.flatten() {
            Some(hash) => BloomSet::probe(stored, hash).map(Some).or_else(|_| not_a_filter()),
            None => Ok(Some(false)),
        }
    };
    Ok(Arc::new((0..call.number_rows).map(answer).collect::<Result<BooleanArray>>()?))
}

pub(super) static BLOOM_FILL: Scalar = Scalar {
    name: "bloom_fill",
    usage: "bloom_fill(bloom_filter_agg(column))",
    coerce: |types| matches!(types, [filter] if is_bytes(filter)).then(|| vec![DataType::Binary]),
    returns: |_| DataType::Float64,
    run: |call| {
        let fill = |filter| {
            BloomSet::from_stored(untagged(filter)?.1).map_or_else(|_| not_a_filter(), |mut set| Ok(set.fill()))
        };
        let filters = argument(&call, 0)?;
        let fills = filters.as_binary::<i32>().iter().map(|filter| filter.map(fill).transpose());
        Ok(Arc::new(fills.collect::<Result<Float64Array>>()?))
    },
};
