//! A type for decimals that are declared wider than the engine's, as Spark's and Oracle's are by default.

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, DecimalType};

use crate::error::Result;

/// The most digits of a column.
pub const PRECISION: u8 = 18;

/// What the values of a column of decimals need.
#[derive(Clone, Copy, Debug, Default)]
pub struct Digits {
    /// Before the point, where the values were looked at.
    whole: Option<u8>,
    /// After the point.
    fraction: u8,
    declared_scale: u8,
}

impl Digits {
    /// For values that are not looked at, since their type fits.
    pub fn declared(scale: u8) -> Self {
        Self { whole: None, fraction: scale, declared_scale: scale }
    }

    /// For no values yet.
    pub fn to_measure(scale: u8) -> Self {
        Self { whole: Some(0), fraction: 0, declared_scale: scale }
    }

    pub fn are_measured(self) -> bool {
        self.whole.is_some()
    }

    pub fn measure(&mut self, decimals: &dyn Array) -> Result<()> {
        let scale = self.declared_scale as i8;
        let decimals = cast(decimals, &DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale))?;
        for units in decimals.as_primitive::<Decimal256Type>().iter().flatten() {
            let text = Decimal256Type::format_decimal(units, DECIMAL256_MAX_PRECISION, scale);
            let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
            self.whole = self.whole.max(Some(whole.trim_start_matches(['-', '0']).len() as u8));
            self.fraction = self.fraction.max(fraction.trim_end_matches('0').len() as u8);
        }
        Ok(())
    }

    pub fn with(self, other: Self) -> Self {
        Self {
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
            declared_scale: self.declared_scale.max(other.declared_scale),
        }
    }

    /// Text if no decimal holds the values. Otherwise the digits that they leave free are shared between both sides of
    /// the point, for later files: 19.99 in a DECIMAL(38, 18) gives DECIMAL(18, 9).
    pub fn data_type(self) -> DataType {
        match PRECISION.checked_sub(self.whole.unwrap_or(0)).filter(|&room| room >= self.fraction) {
            Some(room) => {
                let scale = self.declared_scale.min(PRECISION / 2).clamp(self.fraction, room);
                DataType::Decimal128(PRECISION, scale as i8)
            }
            None => DataType::Utf8,
        }
    }
}
