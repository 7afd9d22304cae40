//! `+`, `-`, `*`, `/` and `%`. A result that does not fit is a failure, and so is a division by zero.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Decimal, Failure, MOST_DIGITS, Rounding, fits, multiply};

/// An arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`
    Divide,
    /// `%`, whose result has the sign of the dividend.
    Modulo,
}

/// The units of both numbers at the scale of the finer.
#[inline]
fn aligned(left: Decimal, right: Decimal) -> Option<(i128, i128)> {
    let scale = left.scale.max(right.scale).into();
    left.units_at(scale, Rounding::Nearest).zip(right.units_at(scale, Rounding::Nearest))
}

impl Operator {
    /// Whether a right side of zero is a failure.
    #[inline]
    pub fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Modulo)
    }

    /// A quotient is cut toward zero.
    #[inline]
    pub fn on_integers(self, left: i64, right: i64) -> Result<i64, Failure> {
        let result = match self {
            _ if self.divides() && right == 0 => return Err(Failure::DivisionByZero),
            Self::Add => left.checked_add(right),
            Self::Subtract => left.checked_sub(right),
            Self::Multiply => left.checked_mul(right),
            Self::Divide => left.checked_div(right),
            Self::Modulo => Some(left.wrapping_rem(right)),
        };
        result.ok_or_else(|| {
            Failure::out_of_range(format_args!("{left} {self} {right}"), "BIGINT; cast a side to NUMERIC or DOUBLE")
        })
    }

    /// It fails where finite numbers give infinity, or a product or quotient is too small to tell from zero.
    #[inline]
    pub fn on_floats(self, left: f64, right: f64) -> Result<f64, Failure> {
        let result = match self {
            _ if self.divides() && right == 0.0 && !left.is_nan() => return Err(Failure::DivisionByZero),
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => left / right,
            Self::Modulo => left % right,
        };
        let underflows = matches!(self, Self::Multiply | Self::Divide) && result == 0.0 && left != 0.0 && right != 0.0;
        if left.is_finite() && right.is_finite() && (result.is_infinite() || underflows) {
            return Err(Failure::out_of_range(format_args!("{left:e} {self} {right:e}"), "DOUBLE"));
        }
        Ok(result)
    }

    /// The units of the result. A product has the sum of the scales, a quotient is cut to a whole number, and the rest
    /// have the greater scale.
    #[inline]
    pub fn on_decimals(self, left: Decimal, right: Decimal) -> Result<i128, Failure> {
        let units = match self {
            _ if self.divides() && right.units == 0 => return Err(Failure::DivisionByZero),
            Self::Multiply => multiply(left.units, right.units).filter(|_| left.scale + right.scale <= MOST_DIGITS),
            Self::Add => aligned(left, right).and_then(|(left, right)| left.checked_add(right)),
            Self::Subtract => aligned(left, right).and_then(|(left, right)| left.checked_sub(right)),
            Self::Divide => aligned(left, right).and_then(|(left, right)| left.checked_div(right)),
            Self::Modulo => aligned(left, right).and_then(|(left, right)| left.checked_rem(right)),
        };
        units.filter(|&units| fits(units, MOST_DIGITS)).ok_or_else(|| {
            let advice = "a DECIMAL of 38 digits; round a side, or cast it to DOUBLE";
            Failure::out_of_range(format_args!("{left} {self} {right}"), advice)
        })
    }
}

impl Decimal {
    /// The quotient as a float, since it has no number of digits that suits all values.
    #[inline]
    pub fn over(self, divisor: Self) -> Result<f64, Failure> {
        match aligned(self, divisor) {
            _ if divisor.units == 0 => Err(Failure::DivisionByZero),
            Some((left, right)) => Ok(left as f64 / right as f64 + 0.0),
            None => Ok(self.to_float() / divisor.to_float() + 0.0),
        }
    }

    /// Compares two numbers of any scales.
    pub fn compare(self, other: Self) -> std::cmp::Ordering {
        match aligned(self, other) {
            Some((left, right)) => left.cmp(&right),
            // The one that has no room at the other's scale is the larger by far.
            None if self.scale < other.scale => self.units.cmp(&0),
            None => 0.cmp(&other.units),
        }
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Modulo => "%",
        })
    }
}
