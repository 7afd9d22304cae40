//! What an exact sum gives once all its terms are in, whoever has added them up.

use super::{MOST_DIGITS, fits, power_of_ten};
use crate::value::unsigned_to_code;
use crate::{ColumnType, Error, Result};

/// A sum of integers, or of the units of decimals.
#[derive(Clone, Copy, Debug)]
pub struct Total {
    /// One that has overflowed is any number of more than 38 digits.
    pub units: i128,
    /// The type of its terms.
    pub of: ColumnType,
}

impl Total {
    /// Its units as those of a decimal. Fails past 38 digits.
    #[inline]
    pub fn decimal(self) -> Result<i128> {
        if fits(self.units, MOST_DIGITS) {
            return Ok(self.units);
        }
        Err(Error::Invalid(format!("the sum is out of range for a DECIMAL of {MOST_DIGITS} digits")))
    }

    /// Its code in the type of its terms, which are integers. Fails if it has none.
    #[inline]
    pub fn integer_code(self) -> Result<i64> {
        let Self { units, of } = self;
        let code = if of == ColumnType::UInt64 { units.try_into().map(unsigned_to_code) } else { units.try_into() };
        code.map_err(|_| Error::Invalid(format!("the sum {units} does not fit {of}")))
    }

    /// The mean of its `count` terms. It means nothing where [`Self::decimal`] fails.
    #[inline]
    pub fn mean(self, count: i64) -> f64 {
        self.units as f64 / power_of_ten(self.of.scale()) as f64 / count as f64
    }
}
