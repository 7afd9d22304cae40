//! The approximate aggregates.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::Float64Type;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::ColumnType;
use furldb::sketch::{BloomFilter, BloomSet, Hll, Quantiles, Sketch};

use super::Parameters;
use super::bloom::tagged;
use super::canonical::with_bytes;
use super::folder::{Feed, Folder, Folding, Targets, stored};
use crate::error::from_engine;

/// A distinct count, or its sketch as an `image`. The values are sketches themselves if `images` gives their precision.
pub(super) fn hll(parameters: &Parameters, images: Option<u8>, image: bool) -> Result<Box<dyn Folding>> {
    let add: Feed<Hll> = match images {
        Some(_) => |values, targets| {
            targets.try_each(|hll, row| hll.union_image(values.as_binary::<i32>().value(row)).map_err(from_engine))
        },
        None => add_values,
    };
    let empty = Hll::new(parameters.precision(images)?);
    Ok(if image {
        Folder::new(empty, add, ScalarValue::Binary(None), |hll| Ok(ScalarValue::Binary(Some(hll.to_image()))))
    } else {
        Folder::new(empty, add, 0i64.into(), |hll| Ok((hll.estimate().round() as i64).into()))
    })
}

/// A sketch loses its column's type in a view, an expression or a file, so there it is known by its bytes.
fn add_values(values: &dyn Array, targets: Targets<Hll>) -> Result<()> {
    let Some(values) = values.as_binary_opt::<i32>() else {
        return targets.add(|row| with_bytes(values, row, Hll::coupon));
    };
    targets.try_each(|hll, row| match values.value(row) {
        image if Hll::is_image(image) => hll.union_image(image).map_err(from_engine),
        bytes => {
            hll.add(Hll::coupon(bytes));
            Ok(())
        }
    })
}

pub(super) fn quantile(parameters: &Parameters) -> Result<Box<dyn Folding>> {
    let quantile = parameters.quantile()?;
    let add: Feed<Quantiles> = |values, targets| {
        let values = values.as_primitive::<Float64Type>();
        targets.add(|row| values.value(row))
    };
    Ok(Folder::new(Quantiles::new(), add, ScalarValue::Float64(None), move |sketch| {
        Ok(sketch.quantile(quantile).into())
    }))
}

pub(super) fn bloom(parameters: &Parameters, of: ColumnType) -> Result<Box<dyn Folding>> {
    let (capacity, rate) = parameters.bloom_size()?;
    Ok(Folder::new(
        BloomSet::new(capacity, rate).map_err(from_engine)?,
        |values, targets| targets.add(|row| with_bytes(values, row, BloomFilter::hash)),
        ScalarValue::Binary(None),
        move |set| Ok(ScalarValue::Binary(Some(tagged(of, &stored(set))))),
    ))
}
