//! Sums, means and extremes of Arrow arrays, for joins and windows. DataFusion's sums of integers wrap, and its extremes
//! of floats depend on where the NaNs come. What a sum gives is the engine's [`number::Total`].

use std::collections::BTreeSet;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type, UInt64Type, i256};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::ColumnType;
use furldb::plumbing::parts::number::{self, MOST_DIGITS};
use furldb::sketch::{Error, Sketch};

use super::canonical;
use super::folder::{Folder, Folding, Targets};
use super::scalar::{Scalar, argument};
use crate::error::{from_engine, refuse};

pub(super) type Folded = std::result::Result<(), Error>;

pub(super) fn whole<const N: usize>(stored: &[u8]) -> std::result::Result<[u8; N], Error> {
    stored.try_into().map_err(|_| Error::Damaged("a partial aggregate is malformed".into()))
}

/// Visits the integers, or the units of decimals, of an array.
fn each_exact<S: Sketch>(values: &dyn Array, targets: Targets<S>, visit: impl Fn(&mut S, i128)) -> Result<()> {
    macro_rules! each {
        ($of:ty) => {{
            let values = values.as_primitive::<$of>().values();
            targets.try_each(|cell, row| {
                visit(cell, values[row].into());
                Ok(())
            })
        }};
    }
    match values.data_type() {
        DataType::Int64 => each!(Int64Type),
        DataType::UInt64 => each!(UInt64Type),
        _ => each!(Decimal128Type),
    }
}

fn add_exact<S: Sketch<Item = i128>>(values: &dyn Array, targets: Targets<S>) -> Result<()> {
    each_exact(values, targets, S::add)
}

pub(super) fn add_floats<S: Sketch<Item = f64>>(values: &dyn Array, targets: Targets<S>) -> Result<()> {
    let values = values.as_primitive::<Float64Type>().values();
    targets.add(|row| values[row])
}

/// A sum that no number of 128-bit values can overflow.
#[derive(Clone, Default)]
struct Total {
    sum: i256,
    count: i64,
}

impl Total {
    fn change(&mut self, sum: i256, count: i64) {
        (self.sum, self.count) = (self.sum.wrapping_add(sum), self.count + count);
    }

    /// The sum of values of type `of`, or their mean.
    fn finish(&self, of: &DataType, mean: bool) -> Result<ScalarValue> {
        let total = number::Total { units: self.sum.to_i128().unwrap_or(i128::MAX), of: terms_of(of)? };
        let units = total.decimal().map_err(from_engine)?;
        let has_terms = self.count > 0;
        Ok(match total.of {
            _ if mean => has_terms.then(|| total.mean(self.count)).into(),
            ColumnType::Decimal { precision, scale } => {
                ScalarValue::Decimal128(has_terms.then_some(units), precision, scale as i8)
            }
            ColumnType::UInt64 => {
                total.integer_code().map_err(from_engine)?;
                has_terms.then_some(units as u64).into()
            }
            _ => has_terms.then_some(total.integer_code().map_err(from_engine)?).into(),
        })
    }
}

/// The engine's type for the terms of an exact sum.
fn terms_of(of: &DataType) -> Result<ColumnType> {
    match *of {
        DataType::Decimal128(_, scale @ 0..) => Ok(ColumnType::Decimal { precision: MOST_DIGITS, scale: scale as u8 }),
        DataType::Decimal128(..) => {
            refuse!("decimals with a negative scale cannot be added up; cast them to DECIMAL(38, 0)")
        }
        _ => Ok(canonical::stored_type(of)),
    }
}

/// A sum of integers that was taken as a decimal, in the type of the second argument.
pub(crate) static NARROW_SUM: Scalar = Scalar {
    name: "furl_narrow_sum",
    usage: "furl_narrow_sum(sum, integer)",
    coerce: |types| matches!(types, [DataType::Decimal128(_, 0), _]).then(|| types.to_vec()),
    returns: |types| types[1].clone(),
    run: |call| {
        let sums = argument(&call, 0)?;
        let of = terms_of(call.return_type())?;
        for units in sums.as_primitive::<Decimal128Type>().iter().flatten() {
            number::Total { units, of }.integer_code().map_err(from_engine)?;
        }
        Ok(cast(&sums, call.return_type())?)
    },
};

impl Sketch for Total {
    type Item = i128;

    #[inline]
    fn add(&mut self, item: i128) {
        self.change(i256::from_i128(item), 1);
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        let stored = whole::<40>(stored)?;
        self.change(i256::from_le_bytes(whole(&stored[..32])?), i64::from_le_bytes(whole(&stored[32..])?));
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend(self.sum.to_le_bytes().into_iter().chain(self.count.to_le_bytes()));
    }
}

#[derive(Clone, Default)]
struct DistinctValues(BTreeSet<i128>);

impl Sketch for DistinctValues {
    type Item = i128;

    fn add(&mut self, item: i128) {
        self.0.insert(item);
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        stored.chunks(16).try_for_each(|item| whole(item).map(|item| self.add(i128::from_le_bytes(item))))
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.iter().flat_map(|item| item.to_le_bytes()));
    }

    fn heap_bytes(&self) -> usize {
        self.0.len() * 2 * size_of::<i128>()
    }
}

/// The sum, or the mean, of integers or decimals of type `of`.
pub(super) fn exact_total(of: &DataType, mean: bool, distinct: bool) -> Result<Box<dyn Folding>> {
    let (none, of) = (Total::default().finish(of, mean)?, of.clone());
    Ok(if distinct {
        Folder::new(DistinctValues::default(), add_exact, none, move |values| {
            let mut total = Total::default();
            values.0.iter().for_each(|&value| total.add(value));
            total.finish(&of, mean)
        })
    } else {
        Folder::new(Total::default(), add_exact, none, move |total| total.finish(&of, mean)).retracting(
            |values, targets| {
                each_exact(values, targets, |total, value| total.change(i256::from_i128(value).wrapping_neg(), -1))
            },
        )
    })
}

#[derive(Clone, Default)]
struct FloatTotal {
    sum: f64,
    count: f64,
}

impl Sketch for FloatTotal {
    type Item = f64;

    #[inline]
    fn add(&mut self, item: f64) {
        (self.sum, self.count) = (self.sum + item, self.count + 1.0);
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        let stored = whole::<16>(stored)?;
        self.sum += f64::from_le_bytes(whole(&stored[..8])?);
        self.count += f64::from_le_bytes(whole(&stored[8..])?);
        Ok(())
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend([self.sum, self.count].into_iter().flat_map(f64::to_le_bytes));
    }
}

pub(super) fn float_total(mean: bool) -> Box<dyn Folding> {
    Folder::new(FloatTotal::default(), add_floats, ScalarValue::Float64(None), move |total| {
        Ok(canonical::float(if mean { total.sum / total.count } else { total.sum }).into())
    })
}

#[derive(Clone)]
struct Extreme<const GREATEST: bool>(f64);

impl<const GREATEST: bool> Sketch for Extreme<GREATEST> {
    type Item = f64;

    #[inline]
    fn add(&mut self, item: f64) {
        let item = canonical::float(item);
        if item.total_cmp(&self.0).is_gt() == GREATEST {
            self.0 = item;
        }
    }

    fn fold(&mut self, stored: &[u8]) -> Folded {
        whole(stored).map(|item| self.add(f64::from_le_bytes(item)))
    }

    fn store(&mut self, out: &mut Vec<u8>) {
        out.extend(self.0.to_le_bytes());
    }
}

pub(super) fn float_extreme<const GREATEST: bool>() -> Box<dyn Folding> {
    let worst = Extreme::<GREATEST>(if GREATEST { f64::NEG_INFINITY } else { canonical::float(f64::NAN) });
    Folder::new(worst, add_floats, ScalarValue::Float64(None), |extreme| Ok(extreme.0.into()))
}
