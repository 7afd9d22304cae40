//! Exact numbers of up to 38 digits.

use std::fmt;

/// The most digits of a decimal.
pub const MOST_DIGITS: u8 = 38;

/// The powers of ten that 128 bits hold.
const POWERS: [i128; MOST_DIGITS as usize + 1] = {
    let mut powers = [1; MOST_DIGITS as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Ten to the power of at most [`MOST_DIGITS`].
#[inline]
pub fn power_of_ten(exponent: u8) -> i128 {
    POWERS[usize::from(exponent)]
}

/// Whether `units` have no more than `precision` digits.
#[inline]
pub fn fits(units: i128, precision: u8) -> bool {
    units.unsigned_abs() < power_of_ten(precision) as u128
}

/// What becomes of the digits that are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Rounding {
    /// A half goes away from zero.
    Nearest,
    /// They are cut off.
    TowardZero,
    /// Toward the lesser number.
    Down,
    /// Toward the greater number.
    Up,
}

/// `units / 10^scale`
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Decimal {
    /// The digits.
    pub units: i128,
    /// How many of them follow the point.
    pub scale: u8,
}

/// A number as it is written, which may have any number of digits.
pub struct Numeral<'a> {
    is_negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Numeral<'a> {
    /// `None` if the text is no number.
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim_ascii();
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let is_number =
            whole.len() + fraction.len() > 0 && whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit());
        let exponent = exponent.parse::<i32>().ok()?.into();
        is_number.then_some(Self { is_negative: text.starts_with('-'), whole, fraction, exponent })
    }

    /// The number with all its digits, if they are at most 38.
    pub fn exact(&self) -> Option<Decimal> {
        self.rounded((self.fraction.len() as i64 - self.exponent).max(0).try_into().ok()?)
    }

    /// The nearest number with `scale` digits after the point, if it has at most 38 in all.
    pub fn rounded(&self, scale: u8) -> Option<Decimal> {
        let mut digits = self.whole.bytes().chain(self.fraction.bytes()).map(|digit| i128::from(digit - b'0'));
        let kept = self.whole.len() as i64 + self.exponent + i64::from(scale);
        let mut units = 0i128;
        for _ in 0..kept {
            match digits.next() {
                None if units == 0 => break,
                digit => units = units.checked_mul(10)?.checked_add(digit.unwrap_or(0))?,
            }
        }
        if kept >= 0 && digits.next().is_some_and(|dropped| dropped >= 5) {
            units = units.checked_add(1)?;
        }
        let units = if self.is_negative { -units } else { units };
        (scale <= MOST_DIGITS && fits(units, MOST_DIGITS)).then_some(Decimal { units, scale })
    }
}

impl Decimal {
    /// The most digits after the point of an [exact quotient](Self::reciprocal). With more, products of such quotients
    /// would soon have no room before it.
    pub const MOST_QUOTIENT_SCALE: u8 = 9;

    /// What to multiply by in place of dividing by this number, if that ends after a few digits, as 0.01 does for 100.
    pub fn reciprocal(self) -> Option<Self> {
        (0..=Self::MOST_QUOTIENT_SCALE).find_map(|scale| {
            let one = 10i128.checked_pow(u32::from(scale + self.scale))?;
            (one.checked_rem(self.units)? == 0).then(|| Self { units: one / self.units, scale })
        })
    }

    /// The units, with `scale` digits after the point, of this number rounded to so many `places`.
    pub fn rounded_to(self, places: i64, rounding: Rounding, scale: u8) -> Option<i128> {
        let places = places.min(self.scale.into());
        let rounded = self.units_at(places, rounding)?;
        let units = match u8::try_from(i64::from(scale).saturating_sub(places)) {
            Ok(zeros @ ..=MOST_DIGITS) => multiply(rounded, power_of_ten(zeros))?,
            _ if rounded == 0 => 0,
            _ => return None,
        };
        fits(units, MOST_DIGITS).then_some(units)
    }

    /// A float's first `digits` significant digits, rounded to `scale`.
    pub fn from_float(value: f64, digits: u32, scale: u8) -> Option<Self> {
        Numeral::parse(&format!("{value:.*e}", digits as usize - 1))?.rounded(scale)
    }

    /// The nearest float.
    #[inline]
    pub fn to_float(self) -> f64 {
        // Both are exact as floats, so the quotient is rounded once.
        if self.units.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS && self.scale <= 22 {
            return self.units as i64 as f64 / power_of_ten(self.scale) as f64;
        }
        format!("{}e-{}", self.units, self.scale).parse().unwrap_or(f64::NAN)
    }

    /// The units of this number with `scale` digits after the point. With -2 they are hundreds.
    #[inline]
    pub fn units_at(self, scale: i64, rounding: Rounding) -> Option<i128> {
        let added = scale.saturating_sub(self.scale.into());
        let Some(&step) = POWERS.get(added.unsigned_abs() as usize) else {
            return (added < 0 || self.units == 0).then_some(0);
        };
        if added >= 0 {
            return multiply(self.units, step);
        }
        let rest = self.units % step;
        let goes_away_from_zero = match rounding {
            Rounding::Nearest => rest.abs() >= step / 2,
            Rounding::TowardZero => false,
            Rounding::Down => rest < 0,
            Rounding::Up => rest > 0,
        };
        Some(self.units / step + if goes_away_from_zero { rest.signum() } else { 0 })
    }
}

/// A checked product. That of two 64-bit numbers needs no check, which is much the faster way.
#[inline]
pub fn multiply(left: i128, right: i128) -> Option<i128> {
    match (i64::try_from(left), i64::try_from(right)) {
        (Ok(left), Ok(right)) => Some(i128::from(left) * i128::from(right)),
        _ => left.checked_mul(right),
    }
}

impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.units < 0 { "-" } else { "" };
        let size = self.units.unsigned_abs();
        let one = power_of_ten(self.scale) as u128;
        match usize::from(self.scale) {
            0 => write!(f, "{sign}{size}"),
            scale => write!(f, "{sign}{}.{:0scale$}", size / one, size % one),
        }
    }
}
