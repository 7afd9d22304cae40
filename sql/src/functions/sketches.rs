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
use super::exact::Folded;
use super::folder::{Feed, Folder, Folding, Targets, stored};
use crate::error::from_engine;

/// A distinct count, or its sketch as an `image`. The values are sketches themselves if `images` gives their precision.
pub(super) fn hll(parameters: &Parameters, images: Option<u8>, image: bool) -> Result<Box<dyn Folding>> {
    let add: Feed<Distinct> = match images {
        Some(_) => |values, targets| {
            targets.try_each(|count, row| count.unite(values.as_binary::<i32>().value(row)).map_err(from_engine))
        },
        None => add_values,
    };
    let is_open = images.is_none() && parameters.0.is_empty();
    let empty = Distinct { hll: Hll::new(parameters.precision(images)?), is_open, has_values: false };
    Ok(if image {
        Folder::new(empty, add, ScalarValue::Binary(None), |count| Ok(ScalarValue::Binary(Some(count.hll.to_image()))))
    } else {
        Folder::new(empty, add, 0i64.into(), |count| Ok((count.hll.estimate().round() as i64).into()))
    })
}

/// A sketch loses its column's type in a view, an expression or a file, so there it is known by its bytes.
fn add_values(values: &dyn Array, targets: Targets<Distinct>) -> Result<()> {
    let Some(values) = values.as_binary_opt::<i32>() else {
        return targets.add(|row| with_bytes(values, row, Hll::coupon));
    };
    targets.try_each(|count, row| match values.value(row) {
        image if Hll::is_image(image) => count.unite(image).map_err(from_engine),
        bytes => {
            count.add(Hll::coupon(bytes));
            Ok(())
        }
    })
}

#[derive(Clone)]
struct Distinct {
    hll: Hll,
    /// Whether the call names no precision. The sketch then has the least of those that it unites.
    is_open: bool,
    has_values: bool,
}

impl Distinct {
    fn unite(&mut self, image: &[u8]) -> Folded {
        if self.is_open
            && let Some(precision) = Hll::precision_of_image(image)
        {
            self.make_room_for(precision)?;
        }
        self.hll.union_image(image)
    }

    fn make_room_for(&mut self, precision: u8) -> Folded {
        if !std::mem::replace(&mut self.has_values, true) {
            self.hll = Hll::new(precision);
        } else if precision < self.hll.precision() {
            let finer = self.hll.to_image();
            self.hll = Hll::new(precision);
            self.hll.union_image(&finer)?;
        }
        Ok(())
    }
}

impl Sketch for Distinct {
    type Item = u32;

    #[inline]
    fn add(&mut self, coupon: u32) {
        self.has_values = true;
        self.hll.add(coupon);
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        if Hll::precision_of_stored(stored) == self.hll.precision() {
            self.has_values = true;
            return self.hll.fold(stored);
        }
        let mut other = Hll::from_stored(stored)?;
        self.make_room_for(other.precision())?;
        if other.precision() == self.hll.precision() {
            self.hll.fold(stored)
        } else {
            self.hll.union_image(&other.to_image())
        }
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        self.hll.store(out);
    }

    fn heap_bytes(&self) -> usize {
        self.hll.heap_bytes()
    }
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
