//! Bytes as PostgreSQL reads and prints them.

use std::fmt::Write;

use datafusion::error::Result;

use crate::error::refuse;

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
