//! What can be read from states, and the answers that this gives.

use furldb_codecs::expression::join_halves;
use furldb_codecs::sketch::Rank;
use furldb_codecs::value::{code_to_unsigned, float_to_code, unsigned_to_code};
use furldb_codecs::{Column, ColumnType, Error};

/// What to read from a state.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// Its plain meaning: the count, sum, extreme, first or last value, or estimated distinct count. For a bloom set,
    /// its stored bytes.
    Value,
    /// A sum of integers as a decimal.
    Decimal,
    /// A sum over a count, whose column follows those of the sum.
    Mean,
    /// The variance of moments.
    Variance {
        /// Of a sample, and not of a whole population.
        sample: bool,
        /// Its square root.
        root: bool,
    },
    /// This quantile, from 0 to 1.
    Quantile(f64),
    /// An HLL sketch as a DataSketches image.
    Image,
    /// The same, [with all its coupons](furldb_codecs::sketch::Hll::to_lossless_image).
    LosslessImage,
    /// Whether a bloom set may hold the value with this hash; `None` for a value that its column cannot have.
    MightContain(Option<u64>),
    /// The share of a bloom set's bits that are set.
    Fill,
    /// The value of this rank among all of a group's.
    Rank(Rank),
    /// The number at this share of the way from the least of them to the greatest.
    Between(f64),
}

/// The answers for one metric.
#[derive(Clone)]
pub enum Finished {
    /// Values of a column type.
    Plain(ColumnType, Column),
    /// Decimals of up to 38 digits, as two columns that sort as they do.
    Wide {
        /// The digits after the point.
        scale: u8,
        /// The high 64 bits.
        high: Column,
        /// The code of the low 64 bits.
        low: Column,
    },
}

impl Finished {
    /// Decimals with these `units`.
    pub fn wide(scale: u8, rows: usize, units: impl Fn(usize) -> Option<i128>) -> Self {
        Self::Wide {
            scale,
            high: (0..rows).map(|row| Some((units(row)? >> 64) as i64)).collect(),
            low: (0..rows).map(|row| Some(unsigned_to_code(units(row)? as u64))).collect(),
        }
    }

    /// Floats.
    pub fn floats(rows: usize, value: impl Fn(usize) -> Option<f64>) -> Self {
        Self::Plain(ColumnType::Float64, (0..rows).map(|row| value(row).map(float_to_code)).collect())
    }

    /// The decimals that have these [halves](furldb_codecs::expression::Function::High).
    pub fn of_halves(scale: u8, high: &Column, low: &Column) -> Self {
        Self::wide(scale, low.rows(), |row| Some(join_halves(high.get(row)?, low.codes[row])))
    }

    /// The code of a row, or the units of a decimal.
    pub fn code(&self, row: usize) -> Option<i128> {
        match self {
            Self::Plain(_, column) => column.get(row).map(i128::from),
            Self::Wide { high, low, .. } => {
                Some(i128::from(high.get(row)?) << 64 | i128::from(code_to_unsigned(low.codes[row])))
            }
        }
    }

    /// The columns to sort by.
    pub fn columns(&self) -> Vec<&Column> {
        match self {
            Self::Plain(_, column) => vec![column],
            Self::Wide { high, low, .. } => vec![high, low],
        }
    }

    /// The given rows, in the given order.
    pub fn take(&self, rows: &[u32]) -> Self {
        match self {
            Self::Plain(of, column) => Self::Plain(*of, column.take(rows)),
            Self::Wide { scale, high, low } => Self::Wide { scale: *scale, high: high.take(rows), low: low.take(rows) },
        }
    }
}

impl Reading {
    /// The error for reading this from a state of another kind, such as `"moments"`.
    pub(super) fn not_of(self, state: &str) -> Error {
        Error::Invalid(format!("{self:?} cannot be read from {state}"))
    }
}
