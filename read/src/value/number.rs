//! Numbers as people write them: either decimal mark, thousands in groups, exponents.

use clap::ValueEnum;
use lexical_core::FromLexical;

use super::{Problem, digits};

const NOT_A_NUMBER: Problem = Problem::Invalid("is not a number");
pub const NOT_WHOLE: Problem = Problem::Invalid("is not a whole number");
const OUT_OF_RANGE: Problem = Problem::Invalid("is out of the column's range");

/// A decimal mark. The other of the two separates thousands.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

/// What is known of a file's decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marks {
    Known(Mark),
    /// Nothing speaks for a comma: `1.234` has decimals, but `1,234` is in doubt.
    LikelyPoint,
    /// Both `1.234` and `1,234` are in doubt.
    Unknown,
}

impl Marks {
    fn reads_points(self) -> bool {
        matches!(self, Self::Known(Mark::Point) | Self::LikelyPoint)
    }
}

/// A number rewritten as `-1234.5e6`.
#[derive(Clone, Copy, PartialEq)]
pub struct Plain {
    bytes: [u8; 64],
    len: usize,
}

impl Plain {
    /// Reads `text` with the given decimal mark. Groups of thousands must have three digits.
    pub fn with_mark(text: &[u8], mark: Mark) -> Option<Self> {
        let (decimal_mark, group_mark) = if mark == Mark::Point { (".", ",") } else { (",", ".") };
        let mut plain = Self { bytes: [0; 64], len: 0 };
        let unsigned = match text.strip_prefix(b"-").or_else(|| text.strip_prefix("\u{2212}".as_bytes())) {
            Some(unsigned) => plain.push(b"-").map(|()| unsigned)?,
            None => text.strip_prefix(b"+").unwrap_or(text),
        };
        let (whole, mut rest) = digits(unsigned);
        plain.push(whole)?;
        if matches!(whole, [b'1'..=b'9', ..]) && whole.len() <= 3 {
            let separators = [group_mark, " ", "'", "\u{a0}", "\u{202f}", "\u{2019}"].map(str::as_bytes);
            let separator = separators.into_iter().find(|separator| rest.starts_with(separator));
            while let Some(after) = separator.and_then(|separator| rest.strip_prefix(separator)) {
                let (group, after) = digits(after);
                plain.push(Some(group).filter(|group| group.len() == 3)?)?;
                rest = after;
            }
        }
        let mut fraction: &[u8] = b"";
        if let Some(after) = rest.strip_prefix(decimal_mark.as_bytes()) {
            (fraction, rest) = digits(after);
            plain.push(b".")?;
            plain.push(fraction)?;
        }
        if let [b'e' | b'E', exponent @ ..] = rest {
            lexical_core::parse::<i16>(exponent).ok()?;
            plain.push(b"e")?;
            plain.push(exponent)?;
            rest = b"";
        }
        (rest.is_empty() && whole.len() + fraction.len() > 0).then_some(plain)
    }

    fn read(text: &[u8], marks: Marks) -> Result<Self, Problem> {
        if let Marks::Known(mark) = marks
            && let Some(plain) = Self::with_mark(text, mark)
        {
            return Ok(plain);
        }
        match (marks, Self::with_mark(text, Mark::Point), Self::with_mark(text, Mark::Comma)) {
            (_, None, None) => Err(NOT_A_NUMBER),
            (_, Some(point), Some(comma)) if point != comma && (marks == Marks::Unknown || text.contains(&b',')) => {
                Err(Problem::Ambiguous("may have decimals or thousands: pass --decimal point or --decimal comma"))
            }
            (Marks::LikelyPoint | Marks::Unknown, Some(plain), _) | (Marks::Unknown, None, Some(plain)) => Ok(plain),
            (_, None, Some(_)) => Err(Problem::Invalid("is not a number with a decimal point (see --decimal)")),
            (_, Some(_), _) => Err(Problem::Invalid("is not a number with a decimal comma (see --decimal)")),
        }
    }

    fn push(&mut self, bytes: &[u8]) -> Option<()> {
        self.bytes.get_mut(self.len..self.len + bytes.len())?.copy_from_slice(bytes);
        self.len += bytes.len();
        Some(())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The number times `10^scale`, floored, and whether that is exact. `None` past 128 bits.
    pub fn scaled(&self, scale: i32) -> Option<(i128, bool)> {
        let mut parts = self.as_bytes().split(|&byte| byte == b'e');
        let mantissa = parts.next()?;
        let exponent = parts.next().map_or(Ok(0), lexical_core::parse::<i32>).ok()?;
        let decimals = mantissa.iter().position(|&byte| byte == b'.').map_or(0, |at| mantissa.len() - at - 1);
        let mut figures = mantissa.iter().filter(|byte| byte.is_ascii_digit());
        let size = figures.try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add(i128::from(digit - b'0')))?;
        let value = if mantissa.starts_with(b"-") { -size } else { size };
        let shift = scale + exponent - decimals as i32;
        if shift >= 0 {
            return Some((value.checked_mul(10i128.checked_pow(shift.unsigned_abs())?)?, true));
        }
        let divisor = 10i128.saturating_pow(shift.unsigned_abs());
        Some((value.div_euclid(divisor), value % divisor == 0))
    }
}

/// Reads a whole number exactly: `12.0` and `1.2e1` are 12, and `12.5` is refused.
#[inline]
pub fn integer<T: FromLexical + TryFrom<i128>>(text: &[u8], marks: Marks) -> Result<T, Problem> {
    lexical_core::parse(text).or_else(|_| match Plain::read(text, marks)?.scaled(0) {
        Some((value, true)) => T::try_from(value).map_err(|_| OUT_OF_RANGE),
        Some((_, false)) => Err(NOT_WHOLE),
        None => Err(OUT_OF_RANGE),
    })
}

/// Reads a number as units of `10^-scale`, refusing to round it.
pub fn decimal(text: &[u8], marks: Marks, precision: u8, scale: i8) -> Result<i128, Problem> {
    match Plain::read(text, marks)?.scaled(scale.into()) {
        Some((_, false)) => Err(Problem::Invalid("has more decimal places than the column")),
        Some((value, true)) if value.unsigned_abs() < 10u128.pow(precision.into()) => Ok(value),
        _ => Err(OUT_OF_RANGE),
    }
}

/// Reads a float. `NaN` and `inf` are values, but digits that overflow are refused.
#[inline]
pub fn float(text: &[u8], marks: Marks) -> Result<f64, Problem> {
    let direct = (marks.reads_points() || !text.contains(&b'.')).then(|| lexical_core::parse::<f64>(text).ok());
    let value = match direct.flatten() {
        Some(value) => value,
        None => lexical_core::parse(Plain::read(text, marks)?.as_bytes()).map_err(|_| NOT_A_NUMBER)?,
    };
    if value.is_infinite() && text.iter().any(u8::is_ascii_digit) { Err(OUT_OF_RANGE) } else { Ok(value) }
}

/// Whether a float gives this number back, to as many digits as it is written with.
#[inline]
pub fn fits_float(text: &[u8]) -> bool {
    // Any 15 digits come back, unless the exponent has three.
    let has_long_exponent =
        matches!(text, [.., b'e' | b'E', b'+' | b'-', _, _, _] | [.., b'e' | b'E', b'0'..=b'9', _, _]);
    (text.len() <= 15 && !has_long_exponent) || long_number_fits_float(text, has_long_exponent)
}

fn long_number_fits_float(text: &[u8], has_long_exponent: bool) -> bool {
    fn mantissa(text: &[u8]) -> &[u8] {
        text.split(|byte| matches!(byte, b'e' | b'E')).next().unwrap_or(text)
    }
    fn figures(text: &[u8]) -> impl Iterator<Item = &u8> {
        mantissa(text).iter().filter(|byte| byte.is_ascii_digit()).skip_while(|&&byte| byte == b'0')
    }
    let written = mantissa(text);
    let zeros = written.iter().rev().take_while(|byte| !matches!(byte, b'1'..=b'9')).filter(|&&byte| byte == b'0');
    let count = figures(text).count().saturating_sub(zeros.count());
    let decimals = written.iter().rposition(|byte| matches!(byte, b'.' | b',')).map_or(0, |at| written.len() - at - 1);
    // Programs print floats with up to 17 digits, and not all pick the nearest. Amounts have fewer decimals.
    let is_printed_float = count <= 17 && decimals > 4;
    let is_small_integer = || lexical_core::parse::<i64>(text).is_ok_and(|whole| whole.unsigned_abs() <= 1 << 53);
    if count == 0 || (!has_long_exponent && (count <= 15 || is_printed_float || is_small_integer())) {
        return true;
    }
    let value = float(text, Marks::Known(Mark::Point)).or_else(|_| float(text, Marks::Known(Mark::Comma)));
    value.is_ok_and(|value| {
        let printed = format!("{value:.*e}", count.min(400) - 1);
        (is_printed_float && value.is_normal()) || figures(printed.as_bytes()).eq(figures(text).take(count))
    })
}

/// Whether text that reads as a number is more likely a postcode, a telephone number or an IP address.
pub fn looks_like_code(text: &[u8]) -> bool {
    let only = |extra: u8| text.iter().all(|&byte| byte.is_ascii_digit() || byte == extra);
    match text {
        [b'0', b'0'..=b'9', ..] => true,
        [b'+', _, _, _, _, _, _, ..] => only(b'+'),
        _ if text.len() < 9 => false,
        _ => (text.contains(&b' ') && only(b' ')) || (only(b'.') && text.split(|&byte| byte == b'.').count() == 4),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POINT: Marks = Marks::Known(Mark::Point);
    const COMMA: Marks = Marks::Known(Mark::Comma);

    #[test]
    fn floats_follow_the_decimal_mark() {
        for (text, marks, want) in [
            ("1,234.5", POINT, 1234.5),
            ("1.234,5", COMMA, 1234.5),
            ("1\u{a0}234,5", COMMA, 1234.5),
            ("1.234", COMMA, 1234.0),
            ("1.234", Marks::LikelyPoint, 1.234),
            ("0,234", Marks::Unknown, 0.234),
            ("\u{2212}2,5E+02", COMMA, -250.0),
            ("-inf", COMMA, f64::NEG_INFINITY),
        ] {
            assert_eq!(float(text.as_bytes(), marks), Ok(want), "{text}");
        }
        for (text, marks) in [("1,5", POINT), ("1.5", COMMA), ("1,23,4", POINT), (".", POINT), ("1e999", POINT)] {
            assert!(matches!(float(text.as_bytes(), marks), Err(Problem::Invalid(_))), "{text}");
        }
        for (text, marks) in [("1,234", Marks::LikelyPoint), ("1.234", Marks::Unknown)] {
            assert!(matches!(float(text.as_bytes(), marks), Err(Problem::Ambiguous(_))), "{text}");
        }
    }

    #[test]
    fn a_float_fits_the_numbers_that_it_gives_back() {
        // The second is how NumPy writes 0.1, and the third how PostgreSQL writes the quotient 1.0 / 10.
        for text in [
            "0.30000000000000004",
            "1.000000000000000056e-01",
            "0.10000000000000000000",
            "9007199254740992",
            "-1706706300.123456",
            "1.7976931348623157e308",
            "5e-324",
            "0e-999",
            "-123",
        ] {
            assert!(fits_float(text.as_bytes()), "{text}");
        }
        for text in
            ["9007199254740993", "1234567890123456.78", "900719925474099,31", "0.12345678901234567891", "1e-999"]
        {
            assert!(!fits_float(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn integers_and_decimals_are_exact_or_refused() {
        assert_eq!(integer(b"9007199254740993.0", POINT), Ok(9_007_199_254_740_993i64));
        assert_eq!(integer(b"-1.2e1", POINT), Ok(-12i64));
        assert_eq!(integer::<i64>(b"9223372036854775808", POINT), Err(OUT_OF_RANGE));
        assert_eq!(integer::<u64>(b"-1", POINT), Err(OUT_OF_RANGE));
        assert!(integer::<i64>(b"12.5", POINT).is_err());
        assert!(integer::<i64>(b"1e-999", POINT).is_err());
        assert_eq!(decimal(b"-19,9", COMMA, 4, 2), Ok(-1990));
        assert_eq!(decimal(b"100", POINT, 4, 2), Err(OUT_OF_RANGE));
        assert!(decimal(b"0.125", POINT, 4, 2).is_err());
    }
}
