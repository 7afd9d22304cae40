//! Floats, booleans and bytes as PostgreSQL reads and prints them.

use std::fmt::{Display, LowerExp, Write};
use std::str::FromStr;

use datafusion::error::Result;

use crate::error::refuse;

/// The shortest digits that read back as the value, with an exponent if that is below -4 or at least `plain_digits`.
pub(crate) fn float_text(value: impl Display + LowerExp, plain_digits: u32) -> String {
    let scientific = format!("{value:e}");
    let Some((digits, exponent)) = scientific.split_once('e') else { return scientific.replace("inf", "Infinity") };
    match exponent.parse::<i32>() {
        Ok(exponent) if exponent < -4 || exponent >= plain_digits as i32 => format!("{digits}e{exponent:+03}"),
        _ => value.to_string(),
    }
}

pub(crate) fn parse_float<F: FromStr + Into<f64> + Copy>(text: &str) -> Result<F> {
    let Ok(value) = text.trim_ascii().parse::<F>() else { refuse!("{text:?} is not a number") };
    let digits = text.split(['e', 'E']).next().unwrap_or_default();
    let wide: f64 = value.into();
    if (wide.is_infinite() || wide == 0.0) && digits.contains(|digit| ('1'..='9').contains(&digit)) {
        refuse!("{text:?} is out of range for a floating-point number");
    }
    Ok(value)
}

pub(crate) fn parse_boolean(text: &str) -> Result<bool> {
    let word = text.trim_ascii().to_ascii_lowercase();
    let begins = |words: [&str; 4]| words.iter().any(|whole| whole.starts_with(&word));
    match (begins(["true", "yes", "on", "1"]), begins(["false", "no", "off", "0"])) {
        (truth, falsity) if truth != falsity => Ok(truth),
        _ => refuse!("{text:?} is not a boolean; write true or false"),
    }
}

/// `\x01ff`
pub(crate) fn bytes_text(bytes: &[u8]) -> String {
    let mut text = String::from("\\x");
    for byte in bytes {
        _ = write!(text, "{byte:02x}");
    }
    text
}

/// Reads `\x01ff`, or text in which `\\` is a backslash and `\377` is a byte in octal.
pub(crate) fn parse_bytes(text: &str) -> Result<Vec<u8>> {
    match text.strip_prefix("\\x").map_or_else(|| unescaped(text.as_bytes()), from_hex) {
        Some(bytes) => Ok(bytes),
        None => refuse!(r"{text:?} is not a string of bytes; write one such as '\x01ff', or double each backslash"),
    }
}

fn from_hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16);
    let pairs = text.split_ascii_whitespace().flat_map(|run| run.as_bytes().chunks(2));
    pairs.map(|pair| Some((digit(&pair[0])? << 4 | digit(pair.get(1)?)?) as u8)).collect()
}

fn unescaped(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match *text {
            [] => return Some(bytes),
            [b'\\', b'\\', ref rest @ ..] => (b'\\', rest),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ref rest @ ..] => {
                ((high - b'0') << 6 | (middle - b'0') << 3 | (low - b'0'), rest)
            }
            [b'\\', ..] => return None,
            [byte, ref rest @ ..] => (byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}
