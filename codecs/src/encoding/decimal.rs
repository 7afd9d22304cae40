//! Floats that are short decimals, as integers: each value is `digits / 10^exponent`, bit for bit.
//!
//! `exponent: u8, has outliers: u8`, a block of the digits, then any outliers as codes.

use super::{DECIMAL, outliers};
use crate::kernels::Kernels;
use crate::value::{code_to_float, finite_code};
use crate::wire::Reader;
use crate::{BLOCK_ROWS, Error, Mask, Result};

const MAX_EXPONENT: u8 = 18;

/// Adding 1.5 * 2^52 rounds a float below 2^51 to an integer and leaves it in the low bits. Unlike a conversion
/// instruction, this vectorises on every processor.
const ROUNDER: f64 = (3u64 << 51) as f64;

#[inline(always)]
fn digits_of(code: i64, power: f64) -> i64 {
    ((code_to_float(code) * power + ROUNDER).to_bits() as i64).wrapping_sub(ROUNDER.to_bits() as i64) << 12 >> 12
}

#[inline(always)]
fn code_of(digits: i64, power: f64) -> i64 {
    finite_code((f64::from_bits(digits.wrapping_add(ROUNDER.to_bits() as i64) as u64) - ROUNDER) / power)
}

fn power(exponent: u8) -> f64 {
    10u64.pow(exponent.into()) as f64
}

/// Remembers the exponent of the block before, which usually fits the next.
#[derive(Default)]
pub(super) struct Encoder {
    exponent: Option<u8>,
}

impl Encoder {
    /// Appends `codes` and returns true if nearly all of them are short decimals.
    pub fn encode(&mut self, codes: &[i64], out: &mut Vec<u8>) -> bool {
        let mut digits = [0; BLOCK_ROWS];
        let digits = &mut digits[..codes.len()];
        let mut misfits = self.exponent.map(|exponent| convert(codes, exponent, digits));
        if misfits.is_none_or(|misfits| misfits.count() > 8) {
            self.exponent = choose_exponent(codes);
            misfits = self.exponent.map(|exponent| convert(codes, exponent, digits));
        }
        let (Some(exponent), Some(misfits)) = (self.exponent, misfits) else { return false };
        if misfits.count() > outliers::MOST.min(codes.len() / 4) {
            return false;
        }
        let mut filler = digits[(Mask::first(codes.len()) - misfits).end() - 1];
        misfits.for_each(|row| {
            filler = row.checked_sub(1).map_or(filler, |before| digits[before]);
            digits[row] = filler;
        });
        out.extend([DECIMAL, exponent, u8::from(!misfits.is_empty())]);
        super::encode_integers(digits, out);
        if !misfits.is_empty() {
            outliers::encode(codes, &misfits, out);
        }
        true
    }
}

/// Fills `digits`, and returns the rows that do not come back as they were.
fn convert(codes: &[i64], exponent: u8, digits: &mut [i64]) -> Mask {
    let (power, mut back) = (power(exponent), [0; BLOCK_ROWS]);
    crate::vectorized!(for ((digits, back), &code) in digits.iter_mut().zip(&mut back).zip(codes) {
        *digits = digits_of(code, power);
        *back = code_of(*digits, power);
    });
    Kernels::best().differing(codes, &back[..codes.len()])
}

/// The exponent that fits a sample. One value that needs far more digits than the others is left to be an outlier.
fn choose_exponent(codes: &[i64]) -> Option<u8> {
    let (mut needed, mut failed) = (Vec::with_capacity(16), 0);
    for &code in codes.iter().step_by(codes.len().div_ceil(16)) {
        let fits = |&exponent: &u8| {
            let digits = digits_of(code, power(exponent));
            digits.abs() < 1 << 47 && code_of(digits, power(exponent)) == code
        };
        match (0..=MAX_EXPONENT).find(fits) {
            Some(exponent) => needed.push(exponent),
            None if failed == 3 => return None,
            None => failed += 1,
        }
    }
    needed.sort_unstable();
    match needed[..] {
        [.., second, greatest] if greatest > second + 3 => Some(second),
        _ => needed.last().copied(),
    }
}

pub(super) fn decode(reader: &mut Reader, kept: Option<&Mask>, out: &mut [i64], depth: u32) -> Result<usize> {
    let (exponent, has_outliers) = (reader.byte()?, reader.byte()? != 0);
    if exponent > MAX_EXPONENT {
        return Err(Error::damaged("holds an impossible decimal exponent"));
    }
    let len = super::decode_nested(reader, kept.filter(|_| !has_outliers), out, depth)?;
    let power = power(exponent);
    crate::vectorized!(for value in &mut out[..len] {
        *value = code_of(*value, power);
    });
    if !has_outliers {
        return Ok(len);
    }
    let count = outliers::count(reader)?;
    outliers::patch(reader, count, out)?;
    Ok(super::close_up(out, kept))
}
