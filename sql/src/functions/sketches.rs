//! The approximate aggregates. Each is a file that defines an [`Approximate`], and a line in [`ALL`].

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use furldb::{ColumnType, Expr, Metric};

use super::folder::Folding;
use super::{bloom, histogram, hll, quantile};
use crate::error::refuse;

pub(super) static ALL: [&Approximate; 6] =
    [&hll::COUNT, &hll::IMAGE, &hll::PART, &quantile::QUANTILE, &bloom::FILTER, &histogram::HISTOGRAM];

/// An aggregate that is read from a sketch. Its arguments after the first are constants.
pub(crate) struct Approximate {
    /// Its name, and then its aliases.
    pub(super) names: &'static [&'static str],
    /// Whether it takes only numbers, and reads them as floats. Otherwise it takes any value, and ignores repeats.
    pub reads_floats: bool,
    pub(super) returns: fn() -> DataType,
    /// Whether it is 0, and not NULL, over no rows.
    pub(super) counts: bool,
    /// How DataFusion runs a call.
    pub(super) folder: fn(&Arguments) -> Result<Box<dyn Folding>>,
    /// The engine's metric of the same meaning.
    pub metric: fn(Expr, &Arguments) -> Result<Metric>,
}

impl Approximate {
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.into_iter().find(|function| function.names[0] == name)
    }
}

/// What is known of a call before it has any rows.
pub(crate) struct Arguments {
    /// The type of the values.
    pub of: ColumnType,
    /// If the values are a column of HLL images, their precision.
    pub images: Option<u8>,
    /// The arguments after the first.
    pub constants: Vec<ScalarValue>,
}

impl Arguments {
    /// Constant `at` of at most `most`.
    pub(super) fn number(&self, at: usize, most: usize) -> Result<Option<f64>> {
        match self.constants.get(at).map(|value| value.cast_to(&DataType::Float64)).transpose()? {
            _ if self.constants.len() > most => refuse!("the aggregate takes at most {} arguments", most + 1),
            Some(ScalarValue::Float64(Some(number))) => Ok(Some(number)),
            Some(_) => refuse!("argument {} of the aggregate cannot be NULL", at + 2),
            None => Ok(None),
        }
    }
}
