//! `approx_count_distinct` and `hll_sketch`.

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::Metric;
use furldb::plumbing::parts::{HllImage, lossless_hll_image};
use furldb::sketch::{Hll, Sketch};

use super::canonical::with_bytes;
use super::exact::Folded;
use super::folder::{Feed, Folder, Folding, Targets};
use super::sketches::{Approximate, Arguments};
use crate::error::{from_engine, refuse};

pub(super) static COUNT: Approximate = Approximate {
    names: &["approx_count_distinct", "approx_distinct"],
    reads_floats: false,
    returns: || DataType::Int64,
    counts: true,
    folder: |arguments| folder(arguments, HllImage::None),
    metric: |value, arguments| Ok(Metric::approx_distinct(value).precision(precision(arguments)?)),
};

pub(super) static IMAGE: Approximate = Approximate {
    names: &["hll_sketch"],
    reads_floats: false,
    returns: || DataType::Binary,
    counts: false,
    folder: |arguments| folder(arguments, HllImage::DataSketches),
    metric: |value, arguments| Ok(Metric::hll_image(value).precision(precision(arguments)?)),
};

/// What the engine gives for groups that DataFusion folds again.
pub(super) static PART: Approximate = Approximate {
    names: &["furl_hll_part"],
    reads_floats: false,
    returns: || DataType::Binary,
    counts: false,
    folder: |arguments| folder(arguments, HllImage::Lossless),
    metric: |value, arguments| Ok(lossless_hll_image(value).precision(precision(arguments)?)),
};

/// A union of images has at most their precision.
fn precision(arguments: &Arguments) -> Result<u8> {
    let least = *Hll::PRECISIONS.start();
    let most = arguments.images.unwrap_or(*Hll::PRECISIONS.end());
    match arguments.number(0, 1)? {
        None => Ok(arguments.images.unwrap_or(Hll::DEFAULT_PRECISION)),
        Some(bits) if bits.fract() == 0.0 && (least..=most).contains(&(bits as u8)) => Ok(bits as u8),
        Some(bits) => refuse!("the precision of a distinct count is from {least} to {most}, not {bits}"),
    }
}

/// A distinct count, or its sketch as an `image`.
fn folder(arguments: &Arguments, image: HllImage) -> Result<Box<dyn Folding>> {
    let add: Feed<Distinct> = match arguments.images {
        Some(_) => |values, targets| {
            targets.try_each(|count, row| count.unite(values.as_binary::<i32>().value(row)).map_err(from_engine))
        },
        None => add_values,
    };
    let is_open = arguments.images.is_none() && arguments.constants.is_empty();
    let empty = Distinct { hll: Hll::new(precision(arguments)?), is_open, has_values: false };
    let no_image = ScalarValue::Binary(None);
    Ok(match image {
        HllImage::None => {
            Folder::new(empty, add, 0i64.into(), |count| Ok((count.hll.estimate().round() as i64).into()))
        }
        HllImage::Lossless => {
            Folder::new(empty, add, no_image, |count| Ok(ScalarValue::Binary(Some(count.hll.to_lossless_image()))))
        }
        _ => Folder::new(empty, add, no_image, |count| Ok(ScalarValue::Binary(Some(count.hll.to_image())))),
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
