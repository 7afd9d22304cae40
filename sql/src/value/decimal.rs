//! The engine's exact numbers as literals.

use datafusion::scalar::ScalarValue;
pub(crate) use furldb::plumbing::parts::number::{Decimal, MOST_DIGITS, Numeral, Rounding, fits};

/// The value of an integer or decimal literal.
pub(crate) fn decimal_of(literal: &ScalarValue) -> Option<Decimal> {
    match *literal {
        ScalarValue::Int64(Some(units)) => Some(Decimal { units: units.into(), scale: 0 }),
        ScalarValue::UInt64(Some(units)) => Some(Decimal { units: units.into(), scale: 0 }),
        ScalarValue::Decimal128(Some(units), _, scale) => Some(Decimal { units, scale: scale.try_into().ok()? }),
        _ => None,
    }
}

/// A literal of the narrowest decimal type.
pub(crate) fn literal_of(number: Decimal) -> ScalarValue {
    let digits = number.units.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    ScalarValue::Decimal128(Some(number.units), digits.max(number.scale), number.scale as i8)
}
