//! The rounding of floats.

use super::{Decimal, Numeral, Rounding};

/// With no `places` a half goes to the even integer. With them the float is rounded as its 15 digits would be.
#[inline]
pub fn round_float(number: f64, places: Option<i64>, rounding: Rounding) -> f64 {
    let whole = |number: f64| match rounding {
        Rounding::Nearest if places.is_none() => number.round_ties_even(),
        Rounding::Nearest => number.round(),
        Rounding::TowardZero => number.trunc(),
        Rounding::Down => number.floor(),
        Rounding::Up => number.ceil(),
    };
    let Some(places) = places.filter(|_| number.is_finite()).map(|places| places.clamp(-400, 400) as i32) else {
        return whole(number);
    };
    let factor = 10f64.powi(places.abs());
    let mut shifted = if places < 0 { number / factor } else { number * factor };
    if shifted.is_nan() || shifted.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64 {
        return number;
    }
    // 1.005 is a little less as a float, and so is a hundred times that. Only near a half can it matter.
    let halves = shifted * 2.0;
    if (halves - halves.round()).abs() <= halves.abs() * 1e-14 && shifted.abs() < 1e14 {
        let digits = format!("{shifted:.14e}");
        shifted = Numeral::parse(&digits).and_then(|digits| digits.exact()).map_or(shifted, Decimal::to_float);
    }
    match whole(shifted) {
        0.0 => 0.0,
        rounded if places < 0 => rounded * factor,
        rounded => rounded / factor,
    }
}

/// A float with just the first `digits` significant digits, which are those that PostgreSQL takes of it for a `numeric`.
pub fn shortened(number: f64, digits: u32) -> f64 {
    let short = format!("{number:.*e}", digits as usize - 1).parse::<f64>();
    short.ok().filter(|short| short.is_finite()).unwrap_or(number)
}
