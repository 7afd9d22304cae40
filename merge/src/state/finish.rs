//! Turns states into answers.

use furldb_codecs::expression::join_halves;
use furldb_codecs::number::{MOST_DIGITS, fits, power_of_ten};
use furldb_codecs::sketch::{BloomSet, Hll, Quantiles, Sketch};
use furldb_codecs::value::{code_to_float, float_to_code, unsigned_to_code};
use furldb_codecs::{Column, ColumnType, Error, Result, Strings};

use super::{Heap, State};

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
    /// Whether a bloom set may hold the value with this hash; `None` for a value that its column cannot have.
    MightContain(Option<u64>),
    /// The share of a bloom set's bits that are set.
    Fill,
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
    fn wide(scale: u8, rows: usize, units: impl Fn(usize) -> Option<i128>) -> Self {
        Self::Wide {
            scale,
            high: (0..rows).map(|row| Some((units(row)? >> 64) as i64)).collect(),
            low: (0..rows).map(|row| Some(unsigned_to_code(units(row)? as u64))).collect(),
        }
    }

    /// The decimals that have these [halves](furldb_codecs::expression::Function::High).
    pub fn of_halves(scale: u8, high: &Column, low: &Column) -> Self {
        Self::wide(scale, low.rows(), |row| Some(join_halves(high.get(row)?, low.codes[row])))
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

fn floats(rows: usize, value: impl Fn(usize) -> Option<f64>) -> Finished {
    Finished::Plain(ColumnType::Float64, (0..rows).map(|row| value(row).map(float_to_code)).collect())
}

/// The code that `read` makes of each stored sketch, or `missing`.
fn from_blobs(
    column: &Column,
    missing: Option<i64>,
    mut read: impl FnMut(&[u8]) -> Result<Option<i64>>,
) -> Result<Column> {
    let heaps = Heap::of(column);
    let answer = |row| {
        let mut answer = missing;
        if let Some(code) = column.get(row) {
            Heap::read(&heaps, code, |stored| read(stored).map(|code| answer = code))?;
        }
        Ok(answer)
    };
    (0..column.rows()).map(answer).collect()
}

impl State {
    /// Reads the state from its `columns`. Fails with [`Error::Invalid`] if a sum does not fit its type.
    pub fn finish(self, reading: Reading, columns: &[&Column]) -> Result<Finished> {
        let (first, rows) = (columns[0], columns[0].rows());
        let sum = |row: usize| Some(join_halves(columns[1].codes[row], first.get(row)?));
        if matches!(self, Self::Sum(ColumnType::Decimal { .. }))
            && !(0..rows).filter_map(sum).all(|sum| fits(sum, MOST_DIGITS))
        {
            return Err(Error::Invalid(format!("the sum is out of range for a DECIMAL of {MOST_DIGITS} digits")));
        }
        Ok(match (self, reading) {
            (Self::Count, _) if !first.has_nulls() => Finished::Plain(ColumnType::Int64, first.clone()),
            (Self::Sum(of @ ColumnType::Int64), Reading::Value)
                if columns[1].bounds().is_none_or(|high| high == (0, 0)) =>
            {
                Finished::Plain(of, first.clone())
            }
            (Self::Count, _) => {
                Finished::Plain(ColumnType::Int64, (0..rows).map(|row| first.get(row).or(Some(0))).collect())
            }
            (Self::Sum(of), Reading::Mean) => floats(rows, |row| {
                let total = match of {
                    ColumnType::Float64 => code_to_float(first.get(row)?),
                    ColumnType::Decimal { scale, .. } => sum(row)? as f64 / power_of_ten(scale) as f64,
                    _ => sum(row)? as f64,
                };
                Some(total / columns[columns.len() - 1].get(row)? as f64)
            }),
            (Self::Sum(of @ ColumnType::Float64) | Self::Min(of) | Self::Max(of), _) => {
                Finished::Plain(of, first.clone())
            }
            (Self::Sum(of @ ColumnType::Decimal { .. }), _) | (Self::Sum(of), Reading::Decimal) => {
                Finished::wide(of.scale(), rows, sum)
            }
            (Self::WideMin(scale) | Self::WideMax(scale), _) => Finished::of_halves(scale, first, columns[1]),
            (Self::Sum(of), _) => {
                let narrow = |sum: i128| {
                    let code =
                        if of == ColumnType::UInt64 { sum.try_into().map(unsigned_to_code) } else { sum.try_into() };
                    code.map_err(|_| Error::Invalid(format!("the sum {sum} does not fit {of}")))
                };
                Finished::Plain(of, (0..rows).map(|row| sum(row).map(narrow).transpose()).collect::<Result<_>>()?)
            }
            (Self::First(of) | Self::Last(of), _) => Finished::Plain(of, columns[1].clone()),
            (Self::Moments(_), Reading::Variance { sample, root }) => floats(rows, |row| {
                let freedom = Some(first.get(row)?.saturating_sub(sample.into())).filter(|&freedom| freedom > 0)?;
                let variance = code_to_float(columns[2].codes[row]) / freedom as f64;
                Some(if root { variance.sqrt() } else { variance })
            }),
            (Self::Hll(..) | Self::HllUnion(_), Reading::Image) => {
                let mut images = Strings::default();
                let column = from_blobs(first, None, |stored| {
                    images.push(&Hll::from_stored(stored)?.to_image());
                    Ok(Some(images.len() as i64 - 1))
                })?;
                Finished::Plain(ColumnType::Bytes, column.with_words(Some(images.into())))
            }
            (Self::Hll(..) | Self::HllUnion(_), _) => {
                let estimate = |stored: &[u8]| Ok(Some(Hll::from_stored(stored)?.estimate().round() as i64));
                Finished::Plain(ColumnType::Int64, from_blobs(first, Some(0), estimate)?)
            }
            (Self::Bloom(..), Reading::MightContain(hash)) => {
                let probe =
                    |stored: &[u8]| Ok(Some(hash.map_or(Ok(false), |hash| BloomSet::probe(stored, hash))?.into()));
                Finished::Plain(ColumnType::Boolean, from_blobs(first, Some(0), probe)?)
            }
            (Self::Bloom(..), Reading::Fill) => {
                let fill = |stored: &[u8]| Ok(Some(float_to_code(BloomSet::from_stored(stored)?.fill())));
                Finished::Plain(ColumnType::Float64, from_blobs(first, None, fill)?)
            }
            (Self::Bloom(..), _) => Finished::Plain(ColumnType::Bytes, first.clone()),
            (Self::Quantiles(_), Reading::Quantile(quantile)) => {
                let read = |stored: &[u8]| {
                    let mut sketch = Quantiles::new();
                    sketch.fold(stored)?;
                    Ok(sketch.quantile(quantile).map(float_to_code))
                };
                Finished::Plain(ColumnType::Float64, from_blobs(first, None, read)?)
            }
            (state, reading) => return Err(Error::Invalid(format!("{reading:?} cannot be read from {state:?}"))),
        })
    }
}
