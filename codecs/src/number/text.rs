//! Floats and booleans as PostgreSQL reads and prints them.

use std::fmt::{Display, LowerExp};
use std::str::FromStr;

use super::Failure;

/// The shortest digits that read back as the value, with an exponent if that is below -4 or at least `plain_digits`.
/// Of two that are equally near, it has the even one.
pub fn float_text<F: Display + LowerExp + FromStr + PartialEq>(value: F, plain_digits: u32) -> String {
    let mut scientific = format!("{value:e}");
    let mut plain = None;
    // Rust's shortest form rounds a half up, and one with a stated length rounds it to even. Only long ones have halves.
    if let Some((digits, exponent)) = scientific.split_once('e')
        && let places = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len())
        && places >= plain_digits as usize
        && let even = format!("{value:.places$e}")
        && even != scientific
        && even.parse().is_ok_and(|read: F| read == value)
    {
        let decimals = places.saturating_add_signed(-exponent.parse().unwrap_or(0));
        plain = Some(format!("{value:.decimals$}"));
        scientific = even;
    }
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific.replace("inf", "Infinity") };
    match exponent.parse::<i32>() {
        Ok(exponent) if exponent < -4 || exponent >= plain_digits as i32 => format!("{digits}e{exponent:+03}"),
        _ => plain.unwrap_or_else(|| value.to_string()),
    }
}

/// Fails for a number that would become zero or infinity.
pub fn parse_float<F: FromStr + Into<f64> + Copy>(text: &str) -> Result<F, Failure> {
    let Ok(value) = text.trim_ascii().parse::<F>() else {
        return Err(Failure::invalid(format!("{text:?} is not a number")));
    };
    let digits = text.split(['e', 'E']).next().unwrap_or_default();
    let wide: f64 = value.into();
    if (wide.is_infinite() || wide == 0.0) && digits.contains(|digit| ('1'..='9').contains(&digit)) {
        return Err(Failure::out_of_range(format!("{text:?}"), "a floating-point number"));
    }
    Ok(value)
}

/// Takes the start of `true`, `yes`, `on` or `1`, or of their opposites.
pub fn parse_boolean(text: &str) -> Result<bool, Failure> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|whole| whole.starts_with(&word));
    match (begins(["true", "yes", "on", "1"]), begins(["false", "no", "off", "0"])) {
        (truth, falsity) if truth != falsity => Ok(truth),
        _ => Err(Failure::invalid(format!("{text:?} is not a boolean; write true or false"))),
    }
}
